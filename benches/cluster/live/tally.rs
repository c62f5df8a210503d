//! Watches etcd for when allocations are placed, running and healthy, and for leases that lapse.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use etcd_client::{Client, Event, EventType, WatchFilterType, WatchOptions, WatchStream};
use orch::model::{Allocation, AllocationPhase, AllocationReport, Health};
use orch::store::EtcdConfig;
use parking_lot::{Condvar, Mutex};
use tokio::runtime::Runtime;

const PREFIX: &str = EtcdConfig::DEFAULT_PREFIX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stage {
    Placed,
    Running,
    Healthy,
}

/// It counts by family, which is a job's name up to its last hyphen.
pub struct Tally {
    shared: Arc<(Mutex<Seen>, Condvar)>,
    _watches: Runtime,
}

#[derive(Default)]
struct Seen {
    /// By allocation ID.
    families: HashMap<String, String>,
    reached: HashSet<(String, Stage)>,
    /// When each of a family's allocations first reached a stage, in order.
    times: HashMap<(String, Stage), Vec<Instant>>,
    leases_lapsed: usize,
    is_broken: bool,
}

impl Tally {
    pub fn follow(etcd_url: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let etcd = runtime.block_on(Client::connect([etcd_url], None)).unwrap();
        let shared = Arc::<(Mutex<Seen>, Condvar)>::default();
        let deletions = || WatchOptions::new().with_filters([WatchFilterType::NoPut]);
        // One watch has both allocations and their reports, so that they come in order.
        for (key, options) in [
            ("alloc", WatchOptions::new().with_prefix()),
            ("nodeleases/", deletions().with_prefix()),
            ("leader", deletions()),
        ] {
            let (mut stream, shared) = (runtime.block_on(watch(&etcd, key, options)), shared.clone());
            runtime.spawn(async move {
                while let Some(message) = stream.message().await.ok().flatten().filter(|it| !it.canceled()) {
                    let now = Instant::now();
                    message.events().iter().for_each(|event| shared.0.lock().take(event, now));
                    shared.1.notify_all();
                }
                shared.0.lock().is_broken = true;
                shared.1.notify_all();
            });
        }
        Self { shared, _watches: runtime }
    }

    /// When that many of a family had reached a stage, unless the deadline comes first.
    pub fn wait(&self, family: &str, stage: Stage, count: usize, deadline: Instant) -> Option<Instant> {
        let (key, mut seen) = ((family.to_owned(), stage), self.shared.0.lock());
        let time = |seen: &Seen| seen.times.get(&key)?.get(count - 1).copied();
        self.shared.1.wait_while_until(&mut seen, |seen| time(seen).is_none() && !seen.is_broken, deadline);
        assert!(!seen.is_broken, "etcd ended a watch");
        time(&seen)
    }

    /// Those of nodes and of the leader.
    pub fn leases_lapsed(&self) -> usize {
        let seen = self.shared.0.lock();
        assert!(!seen.is_broken, "etcd ended a watch");
        seen.leases_lapsed
    }
}

impl Seen {
    fn take(&mut self, event: &Event, now: Instant) {
        let pair = event.kv().unwrap();
        let table = pair.key_str().unwrap()[PREFIX.len()..].split('/').next().unwrap();
        match (event.event_type(), table) {
            (EventType::Delete, "nodeleases" | "leader") => self.leases_lapsed += 1,
            (EventType::Put, "allocations") => {
                let Allocation { metadata, spec, .. } = serde_json::from_slice(pair.value()).unwrap();
                self.families.insert(metadata.name.clone(), spec.job_ref.name.rsplit_once('-').unwrap().0.into());
                self.reach(&metadata.name, Stage::Placed, now);
            }
            (EventType::Put, "allocstatus") => {
                let AllocationReport { metadata, status, .. } = serde_json::from_slice(pair.value()).unwrap();
                if status.phase == AllocationPhase::Running {
                    self.reach(&metadata.name, Stage::Running, now);
                    if status.health == Health::Healthy {
                        self.reach(&metadata.name, Stage::Healthy, now);
                    }
                }
            }
            _ => {}
        }
    }

    fn reach(&mut self, id: &str, stage: Stage, now: Instant) {
        if self.reached.insert((id.into(), stage)) {
            self.times.entry((self.families[id].clone(), stage)).or_default().push(now);
        }
    }
}

async fn watch(etcd: &Client, key: &str, options: WatchOptions) -> WatchStream {
    let mut client = etcd.watch_client().max_decoding_message_size(usize::MAX);
    let mut stream = client.watch(format!("{PREFIX}{key}"), Some(options)).await.unwrap();
    assert!(stream.message().await.unwrap().unwrap().created());
    stream
}
