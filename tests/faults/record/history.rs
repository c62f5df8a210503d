//! Records every revision of etcd, from whichever member answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use etcd_client::{Client, Event, EventType, GetOptions, KeyValue, WatchOptions};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::timeout;

use super::{Commit, Keys, Start, now, under};
use crate::harness::wait_for;
use crate::rig::etcd;
use crate::rig::network::{Host, MEMBERS};

const PREFIX: &str = orch::store::EtcdConfig::DEFAULT_PREFIX;
/// A member that is cut off is as silent as a quiet one, so the next is asked after this long.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Recorded {
    commits: Vec<Commit>,
    keys: Keys,
}

/// What has been recorded so far.
#[derive(Clone, Default)]
pub struct Tail(Arc<Mutex<Recorded>>);

#[derive(Default)]
pub struct History {
    tail: Tail,
    should_end: Arc<AtomicBool>,
    follower: Option<JoinHandle<()>>,
}

impl History {
    pub fn tail(&self) -> Tail {
        self.tail.clone()
    }

    /// Follows a new etcd, which began at that revision.
    pub fn follow(&mut self, start: Start, revision: i64) {
        let options = || Some(GetOptions::new().with_prefix().with_revision(revision));
        let listed = etcd::call(async |mut client| client.get(PREFIX, options()).await);
        let writes = listed.kvs().iter().filter_map(|pair| write(pair, true)).collect();
        self.tail.push(Commit { at: now(), revision, start: Some(start), writes });
        self.should_end = Arc::default();
        let (tail, should_end) = (self.tail(), self.should_end.clone());
        self.follower = Some(std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            for member in MEMBERS.into_iter().cycle().take_while(|_| !should_end.load(Ordering::SeqCst)) {
                runtime.block_on(tail.watch(member, &should_end));
                std::thread::sleep(Duration::from_millis(20));
            }
        }));
    }

    /// Waits until all that etcd has committed by now is recorded, and gives that revision.
    #[track_caller]
    pub fn catch_up(&self) -> i64 {
        let revision = etcd::revision();
        wait_for("the history to catch up", || self.tail.revision() >= revision);
        revision
    }

    pub fn stop(&mut self) {
        self.should_end.store(true, Ordering::SeqCst);
        self.follower.take().unwrap().join().unwrap();
    }
}

impl Tail {
    pub fn get(&self, key: &str) -> Option<Arc<Value>> {
        self.0.lock().keys.get(key).cloned()
    }

    pub fn under(&self, prefix: &str) -> Vec<(String, Arc<Value>)> {
        under(&self.0.lock().keys, prefix).map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub fn keys(&self) -> Keys {
        self.0.lock().keys.clone()
    }

    pub fn commits(&self) -> Vec<Commit> {
        self.0.lock().commits.clone()
    }

    pub fn position(&self) -> usize {
        self.0.lock().commits.len()
    }

    fn revision(&self) -> i64 {
        self.0.lock().commits.last().unwrap().revision
    }

    fn push(&self, commit: Commit) {
        let mut recorded = self.0.lock();
        if commit.start.is_some() {
            recorded.keys.clear();
        }
        for (key, value) in &commit.writes {
            match value {
                Some(value) => recorded.keys.insert(key.clone(), value.clone()),
                None => recorded.keys.remove(key),
            };
        }
        recorded.commits.push(commit);
    }

    /// It watches all keys, not only orch's, so that a missing revision shows.
    async fn watch(&self, member: Host, should_end: &AtomicBool) -> Option<()> {
        let options = WatchOptions::new().with_all_keys().with_start_revision(self.revision() + 1);
        let client = Client::connect([member.url()], None).await.ok()?;
        let mut client = client.watch_client().max_decoding_message_size(usize::MAX);
        let mut stream = timeout(PATIENCE, client.watch("", Some(options))).await.ok()?.ok()?;
        let revision = |event: &Event| event.kv().unwrap().mod_revision();
        let mut patience = PATIENCE;
        while !should_end.load(Ordering::SeqCst) {
            let response = timeout(patience, stream.message()).await.ok()?.ok()??;
            for events in response.events().chunk_by(|one, next| revision(one) == revision(next)) {
                let revision = revision(&events[0]);
                assert_eq!(revision, self.revision() + 1, "the recorded history has a gap");
                let writes = events.iter().filter_map(|it| write(it.kv()?, it.event_type() == EventType::Put));
                self.push(Commit { at: now(), revision, start: None, writes: writes.collect() });
                patience = PATIENCE * 2;
            }
        }
        Some(())
    }
}

fn write(pair: &KeyValue, is_put: bool) -> Option<(String, Option<Arc<Value>>)> {
    let key = pair.key_str().ok()?.strip_prefix(PREFIX)?;
    Some((key.into(), is_put.then(|| Arc::new(serde_json::from_slice(pair.value()).unwrap_or_default()))))
}
