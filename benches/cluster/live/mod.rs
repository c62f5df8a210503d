//! A fleet of simulated agents, which hold leases, watch and report: from the first apply until all is healthy.
//!
//! First come many jobs, and then one with as many instances as all of those. Small jobs are applied during both.

mod tally;

use std::collections::BTreeSet;
use std::process::Command;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use clap::value_parser;
use orch::model::{Allocation, AllocationPhase, Desired, Diagnosis, Health, Node, NodePhase};
use serde_json::{Value, json};

use crate::figures::rounded;
use crate::harness::{self, Background, Cluster, Setup, wait_for};
use crate::usage::{cpu_seconds, peak_rss_mib};
use tally::{Stage, Tally};

const SUBMITTERS: usize = 8;
const MIN_HEALTHY_SECONDS: u32 = 10;
/// Of each node's 8000, what the many jobs and the large one ask for. So the work needs nearly every node.
const MILLICORES: [u32; 2] = [7000, 500];
const BETWEEN_SMALL_JOBS: Duration = Duration::from_millis(200);
/// As long as an agent's lease, and as the time between its probes.
const REST: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    /// Simulated agents of 8 cores and 64Gi
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    agents: u32,
    /// Service jobs
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..=1000))]
    jobs: u32,
    /// Instances of each job, sized so that together they take seven eighths of the fleet
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..=100_000))]
    count: u32,
    /// Report a partial result when a load is not healthy after this many seconds
    #[arg(long, default_value_t = 240)]
    timeout: u32,
}

pub fn run(options: &Options) -> Value {
    let cluster = Cluster::stopped(Setup { durable: true, ..Setup::default() });
    cluster.etcd.start();
    let controller = cluster.new_controller().without_flag("--lease-ttl").without_flag("--node-grace").start();
    cluster.leader();
    let tally = Tally::follow(&cluster.etcd.url());

    let (registering, agents) = (Instant::now(), options.agents.to_string());
    let mut command = Command::new(cluster.binary("orchd"));
    command.args(["simulate-agents", "--agents", &agents, "--etcd", &cluster.etcd.url()]);
    let mut fleet = Background::start(&mut command, "");
    wait_for("every node to be ready", || {
        assert!(fleet.is_running(), "the agents exited: {}", fleet.stderr());
        let nodes = cluster.list::<Node>();
        nodes.iter().filter(|node| node.status.phase == NodePhase::Ready).count() == options.agents as usize
    });
    let node_register_seconds = registering.elapsed().as_secs_f64();

    let pids = [controller.pid(), cluster.etcd.pid(), fleet.pid()];
    let bench = Bench { cluster: &cluster, tally: &tally, pids, timeout: Duration::from_secs(options.timeout.into()) };
    let total = options.jobs * options.count;
    let [many_cpu, large_cpu] = MILLICORES.map(|share| (share / total.div_ceil(options.agents)).max(1));
    let many = bench.load("many", options.jobs, options.count, many_cpu);
    let large = bench.load("large", 1, total, large_cpu);

    let (cpu_before, resting) = (pids.map(cpu_seconds), Instant::now());
    sleep(REST);
    let cores_at_rest = by_process(|i| (cpu_seconds(pids[i]) - cpu_before[i]) / resting.elapsed().as_secs_f64());
    let peak_rss = by_process(|i| peak_rss_mib(pids[i]));

    let loads = [&many, &large];
    let all_healthy = loads.iter().all(|load| !load["seconds_to_healthy"].is_null());
    let small_jobs: u64 = loads.iter().filter_map(|load| load["small_jobs"].as_u64()).sum();
    let nodes_used =
        (all_healthy && tally.leases_lapsed() == 0).then(|| verify(&cluster, 2 * total as usize + small_jobs as usize));
    json!({
        "peer": concat!("orch ", env!("CARGO_PKG_VERSION")),
        "build": if cfg!(debug_assertions) { "debug" } else { "release" },
        "command": "live",
        "agents": options.agents,
        "jobs": options.jobs,
        "count": options.count,
        "timeout": options.timeout,
        "complete": nodes_used.is_some() && tally.leases_lapsed() == 0,
        "min_healthy_seconds": MIN_HEALTHY_SECONDS,
        "seconds_to_running": many["seconds_to_running"],
        "seconds_to_healthy": many["seconds_to_healthy"],
        "leases_lapsed": tally.leases_lapsed(),
        "small_job_ms": loads.iter().filter_map(|load| load["small_job_ms"].as_f64()).reduce(f64::max),
        "many_jobs": many,
        "one_large_job": large,
        "session_ends_logged": fleet.stderr().matches("any tasks keep running").count(),
        "cores_at_rest": cores_at_rest,
        "peak_rss_mib": peak_rss,
        "node_register_seconds": rounded(node_register_seconds),
        "nodes_used": nodes_used,
    })
}

struct Bench<'a> {
    cluster: &'a Cluster,
    tally: &'a Tally,
    /// In the order of [`by_process`].
    pids: [u32; 3],
    timeout: Duration,
}

impl Bench<'_> {
    /// Applies jobs and waits until they are healthy. Until they run, it applies one small job after another.
    fn load(&self, family: &str, jobs: u32, count: u32, millicores: u32) -> Value {
        let wanted = jobs as usize * count as usize;
        let (cpu_before, start) = (self.pids.map(cpu_seconds), Instant::now());
        let deadline = start + self.timeout;
        let mut small_ms = scope(|threads| {
            for lane in 0..SUBMITTERS {
                let share = (0..jobs).skip(lane).step_by(SUBMITTERS);
                threads.spawn(move || share.for_each(|i| self.apply(&format!("{family}-{i}"), count, millicores)));
            }
            // A small job that came first would have nothing to wait for.
            self.tally.wait(family, Stage::Placed, 1, deadline);
            let mut small_ms = Vec::new();
            loop {
                small_ms.push(self.small_job(&format!("small-{family}{}", small_ms.len()), deadline));
                let pause = Instant::now() + BETWEEN_SMALL_JOBS;
                if self.tally.wait(family, Stage::Running, wanted, pause).is_some() || pause > deadline {
                    return small_ms;
                }
            }
        });
        small_ms.sort_by(f64::total_cmp);
        let seconds_to =
            |stage| Some(rounded((self.tally.wait(family, stage, wanted, deadline)? - start).as_secs_f64()));
        json!({
            "seconds_to_placed": seconds_to(Stage::Placed),
            "seconds_to_running": seconds_to(Stage::Running),
            "seconds_to_healthy": seconds_to(Stage::Healthy),
            "small_jobs": small_ms.len(),
            "small_job_ms": small_ms.last(),
            "small_job_p50_ms": small_ms[small_ms.len() / 2],
            "cpu_seconds": by_process(|i| cpu_seconds(self.pids[i]) - cpu_before[i]),
        })
    }

    /// Milliseconds from its apply until etcd has its allocation, or else until the deadline. It is a family alone.
    fn small_job(&self, family: &str, deadline: Instant) -> f64 {
        let start = Instant::now();
        self.apply(&format!("{family}-0"), 1, 1);
        let placed = self.tally.wait(family, Stage::Placed, 1, deadline).unwrap_or_else(Instant::now);
        rounded((placed - start).as_secs_f64() * 1000.0)
    }

    fn apply(&self, name: &str, count: u32, millicores: u32) {
        let mut job = harness::job(name, "service", count, "exec sleep 3600");
        job["spec"]["update"] = json!({"minHealthyTime": format!("{MIN_HEALTHY_SECONDS}s")});
        job["spec"]["groups"][0]["tasks"][0]["resources"] = json!({"cpu": format!("{millicores}m"), "memory": "16Mi"});
        let reply = self.cluster.api("PUT", &format!("namespaces/default/jobs/{name}/apply"), &job);
        assert!((200..300).contains(&reply.code), "applying {name}: {reply:?}");
    }
}

/// Checks that each slot has one allocation, which is healthy, and that the audit is clean. Gives the nodes used.
fn verify(cluster: &Cluster, wanted: usize) -> usize {
    cluster.wait_quiet();
    let allocations = cluster.list::<Allocation>();
    let is_well = |allocation: &&Allocation| {
        let state = allocation.status.as_ref().map(|status| (status.phase, status.health));
        allocation.spec.desired == Desired::Run && state == Some((AllocationPhase::Running, Health::Healthy))
    };
    let slots: BTreeSet<_> =
        allocations.iter().filter(is_well).map(|it| (&it.spec.job_ref.name, it.spec.index)).collect();
    assert_eq!((allocations.len(), slots.len()), (wanted, wanted), "allocations, and slots with a healthy one");
    let diagnosis: Diagnosis = serde_json::from_value(cluster.get("diagnosis")).unwrap();
    assert!(diagnosis.findings.is_empty(), "the audit found: {:?}", diagnosis.findings);
    allocations.iter().map(|allocation| &allocation.spec.node_name).collect::<BTreeSet<_>>().len()
}

fn by_process(figure: impl Fn(usize) -> f64) -> Value {
    json!({"controller": rounded(figure(0)), "etcd": rounded(figure(1)), "agents": rounded(figure(2))})
}
