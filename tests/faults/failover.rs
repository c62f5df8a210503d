//! How long a cluster takes to get over the death of a node, and of its leader.

use std::fs;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use clap::value_parser;
use etcd_client::{Client, GetOptions};
use orch::store::EtcdConfig;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::harness::{Cluster, DEADLINE, Setup, job, wait_some};

/// How far past its configured time a failover may end.
const SLACK_SECONDS: f64 = 1.0;
const POLL: Duration = Duration::from_millis(5);

// etcd tells a lease's time in whole seconds, in which the renewals of one under 5 s do not show.
#[derive(clap::Args)]
pub struct Options {
    /// Deaths of each kind, each in a new cluster
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    pub runs: u32,
    /// The agents' --lease-ttl
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = value_parser!(u32).range(5..=30))]
    pub node_ttl: u32,
    /// The controller's --node-grace
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = value_parser!(u32).range(1..=30))]
    pub node_grace: u32,
    /// The controllers' --lease-ttl
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = value_parser!(u32).range(5..=30))]
    pub leader_ttl: u32,
    /// The folder with orchd, orchctl and orch-shim [default: those built with this program]
    #[arg(long, value_name = "DIR")]
    pub binaries: Option<PathBuf>,
}

/// Prints a table, and JSON as the last line. True if no failover ended more than a second late.
pub fn run(options: &Options) -> bool {
    let (mut node, mut leader, mut loads) = (Vec::new(), Vec::new(), Vec::new());
    for run in 1..=options.runs {
        let times = (node_death(options), leader_death(options));
        eprintln!("run {run}: node {:.3} s, leader {:.3} s", times.0, times.1);
        node.push(times.0);
        leader.push(times.1);
        loads.push(load_average());
    }
    println!("{:<16}{:>12}{:>9}{:>9}{:>9}", "seconds after", "configured", "best", "median", "worst");
    let node = summarise("a node dies", options.node_ttl + options.node_grace, node);
    let leader = summarise("the leader dies", options.leader_ttl, leader);
    let passed = node["worstWithin"] == true && leader["worstWithin"] == true;
    println!("{}", json!({"passed": passed, "node": node, "leader": leader, "loadAverages": loads}));
    passed
}

/// Seconds from the death of a machine to the first instruction of its task's replacement.
fn node_death(options: &Options) -> f64 {
    let cluster = start(options, 1, 2);
    let starts = cluster.dir().join("starts");
    cluster.apply(job("web", "service", 1, &format!("date +%s.%N >> '{}'; exec sleep 600", starts.display())));
    let start_number = |number: usize| -> f64 {
        wait_some("a task's start", || fs::read_to_string(&starts).ok()?.lines().nth(number)?.parse().ok())
    };
    start_number(0);
    let node = cluster.wait_running("web", 1).remove(0).spec.node_name;

    Probe::of(&cluster).wait_renewal(&format!("nodeleases/{node}"));
    let died = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    cluster.agent(&node).kill_machine();
    let seconds = start_number(1) - died;

    assert_ne!(cluster.wait_running("web", 1)[0].spec.node_name, node);
    assert_eq!(cluster.tasks("web").len(), 1);
    seconds
}

/// Seconds from the leader's `kill -9` until etcd holds the allocation of a job that was applied just after it.
fn leader_death(options: &Options) -> f64 {
    let cluster = start(options, 2, 1);
    let (leader, mut probe) = (cluster.leader(), Probe::of(&cluster));

    probe.wait_renewal("leader");
    let died = Instant::now();
    leader.kill();
    cluster.apply(job("web", "service", 1, "exec sleep 600"));
    poll("a placement", || probe.has_allocation());
    let seconds = died.elapsed().as_secs_f64();

    assert_ne!(cluster.leader().name, leader.name);
    cluster.wait_running("web", 1);
    seconds
}

fn start(options: &Options, controllers: u32, agents: u32) -> Cluster {
    let binaries = options.binaries.clone().unwrap_or_else(|| Setup::default().binaries);
    let cluster = Cluster::stopped(Setup { binaries: std::path::absolute(binaries).unwrap(), durable: true });
    cluster.etcd.start();
    // etcd looks for expired leases twice a second. This puts the renewals anywhere in that cycle.
    sleep(Duration::from_millis(fastrand::u64(..500)));
    for _ in 0..controllers {
        let controller = cluster.new_controller().flag("--lease-ttl", format!("{}s", options.leader_ttl));
        controller.flag("--node-grace", format!("{}s", options.node_grace)).start();
    }
    for number in 1..=agents {
        cluster.new_agent(&format!("node-{number}")).flag("--lease-ttl", format!("{}s", options.node_ttl)).start();
    }
    cluster
}

/// Prints a row of the table, and gives it as JSON.
fn summarise(what: &str, configured: u32, runs: Vec<f64>) -> Value {
    let mut sorted = runs.clone();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len() - 1;
    let (best, median, worst) = (sorted[0], sorted[last / 2].midpoint(sorted[last.div_ceil(2)]), sorted[last]);
    let [median_within, worst_within] = [median, worst].map(|time| time <= f64::from(configured) + SLACK_SECONDS);
    let verdict = match (median_within, worst_within) {
        (_, true) => "both within 1 s",
        (true, false) => "the worst is LATE",
        (false, false) => "both are LATE",
    };
    println!("{what:<16}{configured:>12}{best:>9.2}{median:>9.2}{worst:>9.2}  {verdict}");
    json!({
        "configured": configured,
        "median": median,
        "worst": worst,
        "medianWithin": median_within,
        "worstWithin": worst_within,
        "runs": runs,
    })
}

fn load_average() -> f64 {
    fs::read_to_string("/proc/loadavg").unwrap().split(' ').next().unwrap().parse().unwrap()
}

/// The harness's waits slow down to a quarter of a second, which is too coarse for timing.
#[track_caller]
fn poll(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < DEADLINE, "gave up waiting for {what}");
        sleep(POLL);
    }
}

/// One connection to etcd, for asking often.
struct Probe {
    client: Client,
    runtime: Runtime,
}

impl Probe {
    fn of(cluster: &Cluster) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { client: runtime.block_on(Client::connect([cluster.etcd.url()], None)).unwrap(), runtime }
    }

    /// Returns just after a key's lease was renewed, which is the worst time for its holder to die.
    fn wait_renewal(&mut self, key: &str) {
        let found = self.runtime.block_on(self.client.get(format!("{}{key}", EtcdConfig::DEFAULT_PREFIX), None));
        let (lease, mut before) = (found.unwrap().kvs()[0].lease(), i64::MAX);
        poll("a renewal", || {
            let left = self.runtime.block_on(self.client.lease_time_to_live(lease, None)).unwrap().ttl();
            left > std::mem::replace(&mut before, left)
        });
    }

    fn has_allocation(&mut self) -> bool {
        let table = format!("{}allocations/", EtcdConfig::DEFAULT_PREFIX);
        let options = GetOptions::new().with_prefix().with_count_only();
        self.runtime.block_on(self.client.get(table, Some(options))).unwrap().count() > 0
    }
}
