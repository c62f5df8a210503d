//! A durable etcd and a controller with stock settings, and the ways in which the measures reach them.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use etcd_client::{Client, GetOptions};
use orch::store::EtcdConfig;
use tokio::runtime::Runtime;

use crate::harness::{self, Cluster, Daemon, Launch, Setup};
use crate::usage::cpu_seconds;

pub const PREFIX: &str = EtcdConfig::DEFAULT_PREFIX;
/// No wait of a working cluster comes near this, at any size.
pub const PATIENCE: Duration = Duration::from_secs(300);
const QUIET: Duration = Duration::from_secs(1);
const IDLE_CPU_SECONDS: f64 = 0.1;

/// A durable etcd alone.
pub struct Store {
    pub cluster: Cluster,
    pub etcd: Client,
    pub runtime: Runtime,
}

impl Store {
    pub fn start(quota_bytes: Option<u64>) -> Self {
        let cluster = Cluster::stopped(Setup { durable: true, ..Setup::default() });
        if let Some(bytes) = quota_bytes {
            cluster.etcd.set_flag("--quota-backend-bytes", bytes);
        }
        cluster.etcd.start();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let etcd = runtime.block_on(Client::connect([cluster.etcd.url()], None)).unwrap();
        Self { cluster, etcd, runtime }
    }

    /// Runs `work` to its end, which must come within [`PATIENCE`].
    pub fn finish<T>(&self, what: &str, work: impl Future<Output = T>) -> T {
        let outcome = self.runtime.block_on(async { tokio::time::timeout(PATIENCE, work).await });
        outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
    }

    /// How many keys start with `prefix`, which is given without orch's own.
    pub fn count(&self, prefix: &str) -> usize {
        let (mut etcd, options) = (self.etcd.kv_client(), GetOptions::new().with_prefix().with_count_only());
        self.finish("a count of keys", etcd.get(format!("{PREFIX}{prefix}"), Some(options))).unwrap().count() as usize
    }

    pub fn revision(&self) -> i64 {
        let mut etcd = self.etcd.kv_client();
        self.finish("etcd's revision", etcd.get(format!("{PREFIX}format"), None)).unwrap().header().unwrap().revision()
    }

    /// The revision at which the present leader was elected.
    pub fn term(&self) -> Option<i64> {
        let mut etcd = self.etcd.kv_client();
        let answer = self.finish("the leader's key", etcd.get(format!("{PREFIX}leader"), None)).unwrap();
        answer.kvs().first().map(|pair| pair.create_revision())
    }

    pub fn database_mib(&self) -> f64 {
        let file = std::fs::metadata(self.cluster.etcd.data_dir.join("member/snap/db")).unwrap();
        file.len() as f64 / f64::from(1 << 20)
    }

    /// A controller without the short times that tests give theirs.
    pub fn new_controller(&self) -> Launch<'_> {
        self.cluster.new_controller().without_flag("--lease-ttl").without_flag("--node-grace")
    }
}

impl Drop for Store {
    /// After a panic the harness would read every key of a running etcd.
    fn drop(&mut self) {
        self.cluster.etcd.kill();
    }
}

pub struct Rig {
    pub store: Store,
    /// The one that leads, and that requests go to.
    pub controller: Arc<Daemon>,
    pub http: reqwest::Client,
}

impl Rig {
    pub fn start(quota_bytes: Option<u64>) -> Self {
        let store = Store::start(quota_bytes);
        let controller = store.new_controller().start();
        store.cluster.leader();
        harness::choose_cryptography();
        Self { store, controller, http: reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap() }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}/apis/orch.io/v1/{path}", self.controller.url())
    }

    /// The controller's, then etcd's.
    pub fn pids(&self) -> [u32; 2] {
        [self.controller.pid(), self.store.cluster.etcd.pid()]
    }

    /// Waits for a second in which nothing is written and the controller is idle.
    pub fn settle(&self) {
        let look = || (self.store.revision(), cpu_seconds(self.controller.pid()), Instant::now());
        let mut since = look();
        until("the cluster to settle", Duration::from_millis(100), || {
            let now = look();
            if now.0 != since.0 || now.1 - since.1 > IDLE_CPU_SECONDS {
                since = now;
            }
            now.2 - since.2 >= QUIET
        });
    }
}

/// Asks again and again until `condition` holds, which it must within [`PATIENCE`].
pub fn until(what: &str, every: Duration, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(every);
    }
}
