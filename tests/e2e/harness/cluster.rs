//! Starts and ends a cluster's processes.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::command::tail;
use super::daemon::Role;
use super::{Daemon, Etcd, Launch, Ports, Process, Proxy, etcd, processes, wait_some};

/// How long etcd must go without a write to count as quiet.
const QUIET: Duration = Duration::from_secs(3);

/// What few clusters need to choose.
pub struct Setup {
    /// The folder with orchd, orchctl and orch-shim.
    pub binaries: PathBuf,
    /// Whether etcd waits for the disk, as it does in production.
    pub durable: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self { binaries: Path::new(env!("CARGO_BIN_EXE_orchd")).parent().unwrap().into(), durable: false }
    }
}

pub struct Cluster {
    pub etcd: Etcd,
    daemons: Mutex<Vec<Arc<Daemon>>>,
    binaries: PathBuf,
    /// The first block gives single ports, and each other is an agent's range.
    ports: Mutex<Vec<Ports>>,
    root: TempDir,
}

impl Cluster {
    /// etcd, a controller, and agents named `node-1` and so on, all ready.
    #[track_caller]
    pub fn start(agents: usize) -> Self {
        let cluster = Self::empty();
        cluster.new_controller().start();
        cluster.start_agents(agents);
        cluster
    }

    /// Only etcd.
    #[track_caller]
    pub fn empty() -> Self {
        let cluster = Self::stopped(Setup::default());
        cluster.etcd.start();
        cluster
    }

    /// A folder and ports, with nothing running, not even etcd.
    pub fn stopped(setup: Setup) -> Self {
        Self::with(setup, false)
    }

    pub(super) fn with(setup: Setup, is_secure: bool) -> Self {
        let root = TempDir::with_prefix_in("orch-", std::env::temp_dir().canonicalize().unwrap()).unwrap();
        let mut ports = Ports::reserve();
        let etcd = Etcd::new(root.path(), ports.take(), ports.take(), setup.durable, is_secure);
        Self { etcd, daemons: Mutex::default(), binaries: setup.binaries, ports: Mutex::new(vec![ports]), root }
    }

    /// Starts agents named `node-1` and so on.
    #[track_caller]
    pub fn start_agents(&self, count: usize) {
        for number in 1..=count {
            self.new_agent(&format!("node-{number}")).start();
        }
    }

    /// A controller with a lease of 4 s, a node grace of 3 s and a key for secrets.
    pub fn new_controller(&self) -> Launch<'_> {
        let name = format!("controller-{}", self.with_role(Role::Controller).len() + 1);
        let key = self.dir().join("secrets.key");
        if let Ok(mut file) = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&key) {
            file.write_all(b"MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=\n").unwrap();
        }
        let is_ready = |controller: &Daemon| {
            controller.http().get(controller.url() + "/readyz").send().is_ok_and(|answer| answer.status().is_success())
        };
        let launch = self
            .launch(Role::Controller, &name, is_ready)
            .flag("--lease-ttl", "4s")
            .flag("--node-grace", "3s")
            .flag("--secrets-key", key.display());
        let credentials = [
            ("--tls", "tls"),
            ("--etcd-tls", "etcd"),
            ("--signer", "signer"),
            ("--agent-etcd-tls", "agent-etcd"),
            ("--secrets-key", "secrets.key"),
        ];
        let credentials = credentials.into_iter().filter(|_| self.is_secure());
        credentials
            .fold(launch, |launch, (flag, name)| launch.flag(flag, self.pki().join("controller").join(name).display()))
    }

    /// An agent with 4 cores, 4Gi, 63 dynamic ports of its own, the process driver and a lease of 5 s.
    /// On a secure cluster it joins first, unless its data folder has.
    pub fn new_agent(&self, name: &str) -> Launch<'_> {
        let (place, key) = (etcd::Place::of(&self.etcd), format!("nodeleases/{name}"));
        let is_ready = move |_: &Daemon| etcd::entries(&place, &key).is_some_and(|found| found.contains_key(&key));
        let launch = self.launch(Role::Agent, name, is_ready);
        let launch = if self.is_secure() {
            self.orchd(&format!("join --server {} --tls pki/enroller --name {name} --data-dir {name}", self.url()))
                .ok();
            launch.without_flag("--etcd")
        } else {
            launch.flag("--name", name)
        };
        launch
            .flag("--data-dir", self.dir().join(name).display())
            .flag("--drivers", "process")
            .flag("--lease-ttl", "5s")
            .flag("--port-range", self.port_range())
            .flag("--cpu", "4")
            .flag("--memory", "4Gi")
    }

    fn launch(&self, role: Role, name: &str, ready: impl Fn(&Daemon) -> bool + Send + Sync + 'static) -> Launch<'_> {
        let port = self.port();
        let mut daemon = Daemon::new(role, name, self.binary("orchd"), port, self.dir(), Box::new(ready));
        daemon.tls = self.is_secure().then(|| self.pki().join("admin"));
        let daemon = Arc::new(daemon);
        self.daemons.lock().push(daemon.clone());
        Launch { cluster: self, daemon }.flag("--etcd", self.etcd.url()).flag("--listen", format!("127.0.0.1:{port}"))
    }

    fn is_secure(&self) -> bool {
        self.etcd.tls.is_some()
    }

    /// The first agent that was given that name.
    #[track_caller]
    pub fn agent(&self, name: &str) -> Arc<Daemon> {
        self.with_role(Role::Agent).into_iter().find(|agent| agent.name == name).expect("no such agent")
    }

    /// The controller that requests go to: the first that is running and not paused, else the first.
    #[track_caller]
    pub fn controller(&self) -> Arc<Daemon> {
        self.live_controller().or_else(|| self.with_role(Role::Controller).into_iter().next()).expect("no controller")
    }

    /// Waits until a running controller leads.
    #[track_caller]
    pub fn leader(&self) -> Arc<Daemon> {
        wait_some("a leader", || {
            let leader = self.etcd.get("leader")?;
            let record = self.etcd.get(&format!("controllers/{}", leader["metadata"]["name"].as_str()?))?;
            self.with_role(Role::Controller).into_iter().find(|one| one.can_answer() && record["address"] == one.url())
        })
    }

    pub(super) fn live_controller(&self) -> Option<Arc<Daemon>> {
        self.with_role(Role::Controller).into_iter().find(|controller| controller.can_answer())
    }

    fn with_role(&self, role: Role) -> Vec<Arc<Daemon>> {
        self.daemons.lock().iter().filter(|daemon| daemon.role == role).cloned().collect()
    }

    /// The URL of [`Cluster::controller`].
    pub fn url(&self) -> String {
        self.controller().url()
    }

    /// A way to etcd that can be cut. Give its URL to a daemon as `--etcd`.
    pub fn etcd_proxy(&self) -> Proxy {
        Proxy::start(self.port(), self.etcd.port)
    }

    /// A free port, outside every agent's dynamic range.
    pub fn port(&self) -> u16 {
        self.ports.lock()[0].take()
    }

    /// A range of free ports, as `--port-range` takes it.
    pub fn port_range(&self) -> String {
        let block = Ports::reserve();
        let range = block.as_flag();
        self.ports.lock().push(block);
        range
    }

    /// The cluster's folder. Tests may keep files in it.
    pub fn dir(&self) -> &Path {
        self.root.path()
    }

    pub fn binary(&self, name: &str) -> PathBuf {
        self.binaries.join(name)
    }

    /// Every live shim and task process, with their descendants.
    pub fn processes(&self) -> Vec<Process> {
        processes::workloads(self.dir())
    }

    /// The top process of each live task of a job, by pid.
    pub fn tasks(&self, job: &str) -> Vec<Process> {
        let mut all = self.processes();
        all.retain(|process| !process.is_shim() && process.var("ORCH_JOB_NAME") == job);
        let is_top = |process: &&Process| all.iter().all(|other| other.pid != process.parent);
        // A command check has its task's environment, and the agent or its helper for a parent. Its processes come
        // and go while the list is made, so the parent is read again, and what has ended by then does not count.
        let is_task = |process: &&Process| {
            let starts_checks =
                |parent: &Process| parent.name == "orchd" || parent.args.get(1).is_some_and(|it| it == "--exec");
            let was_missed = |parent: &Process| !parent.is_shim() && parent.var("ORCH_JOB_NAME") == job;
            Process::read(process.parent).is_none_or(|parent| !starts_checks(&parent) && !was_missed(&parent))
                && processes::is_alive(process.pid)
        };
        all.iter().filter(is_top).filter(is_task).cloned().collect()
    }

    /// The pids of [`Cluster::tasks`]. While they stay the same, nothing was restarted.
    pub fn pids(&self, job: &str) -> Vec<u32> {
        self.tasks(job).iter().map(|process| process.pid).collect()
    }

    /// Waits until nothing has been written to etcd for a while, and gives its revision.
    #[track_caller]
    pub fn wait_quiet(&self) -> i64 {
        let (mut revision, mut since) = (0, Instant::now());
        wait_some("etcd to go quiet", || {
            let (asked, latest) = (Instant::now(), self.etcd.revision());
            if latest != revision {
                (revision, since) = (latest, Instant::now());
            }
            (asked.saturating_duration_since(since) >= QUIET).then_some(revision)
        })
    }

    fn print_evidence(&self) {
        for daemon in self.daemons.lock().iter().map(Arc::as_ref).chain([&*self.etcd]) {
            let state = if daemon.is_running() { "running" } else { "not running" };
            eprintln!("--- {} ({state})\n{}", daemon.name, tail(&daemon.log()));
        }
        let entries = self
            .etcd
            .can_answer()
            .then(|| etcd::entries(&etcd::Place::of(&self.etcd), ""))
            .flatten()
            .unwrap_or_default();
        eprintln!("--- {} keys", entries.len());
        for (key, mut value) in entries.into_iter().take(80) {
            if let Some(fields) = value.as_object_mut() {
                fields.retain(|name, _| !matches!(name.as_str(), "apiVersion" | "kind" | "metadata"));
            }
            eprintln!("{key} {:.900}", value.to_string());
        }
        eprintln!("--- processes");
        for process in self.processes().iter().take(40) {
            eprintln!("{} (child of {}) {:?}", process.pid, process.parent, process.args);
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_evidence();
        }
        self.daemons.lock().iter().for_each(|daemon| daemon.kill());
        self.etcd.kill();
        processes::kill_workloads(self.dir());
    }
}
