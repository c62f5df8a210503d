//! Steady churn on a small cluster, after which nothing may still be growing.

mod churn;
mod levels;
mod sample;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::value_parser;
use serde_json::json;

use self::churn::Churn;
use crate::harness::{Cluster, Daemon, Setup};

const NODES: [&str; 2] = ["node-1", "node-2"];
const ROUNDS_A_MINUTE: u32 = 6;
const ROUND: Duration = Duration::from_secs(60 / ROUNDS_A_MINUTE as u64);

#[derive(clap::Args)]
pub struct Options {
    /// How long the churn lasts
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(1..=100_000))]
    pub minutes: u32,
    /// Sets of new jobs in each round of ten seconds
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(1..=8))]
    pub sets: u32,
    /// The folder with orchd, orchctl and orch-shim [default: those built with this program]
    #[arg(long, value_name = "DIR")]
    pub binaries: Option<PathBuf>,
}

/// Prints a table, and JSON as the last line. True if all has levelled off and nothing is left behind.
pub fn run(options: &Options) -> bool {
    let binaries = options.binaries.clone().unwrap_or_else(|| Setup::default().binaries);
    let (cluster, daemons) = start(std::path::absolute(binaries).unwrap());
    let first_revision = cluster.etcd.revision();
    let mut churn = Churn::begin(&cluster, options.sets);

    let (started, mut samples, mut late_rounds, mut history_full_at) = (Instant::now(), Vec::new(), 0, None);
    for round in 1..=options.minutes * ROUNDS_A_MINUTE {
        churn.round(round);
        // Rounds keep to a timetable, so that a slow spell does not lower the rate.
        match (ROUND * round).checked_sub(started.elapsed()) {
            Some(rest) => sleep(rest),
            None => late_rounds += 1,
        }
        let sample = sample::take(&cluster, &daemons);
        if history_full_at.is_none() && has_forgotten(&cluster, first_revision) {
            history_full_at = Some(started.elapsed().as_secs());
        }
        if round % ROUNDS_A_MINUTE == 0 {
            eprintln!("after {} s: {}", started.elapsed().as_secs(), json!(sample));
        }
        samples.push(sample);
    }
    let seconds = started.elapsed().as_secs_f64();
    let share = |daemon: &Daemon| (daemon.name.clone(), json!(sample::cpu_seconds(daemon.pid()) / seconds));
    let cores: serde_json::Map<_, _> = daemons.iter().map(Arc::as_ref).chain([&*cluster.etcd]).map(share).collect();

    let (done, mut problems) = churn.end();
    problems.extend(leftovers(&cluster));
    let levels = levels::compare(&samples);
    levels::print(&levels);
    problems.extend(levels.iter().filter(|level| !level.holds()).map(|level| format!("{} is not level", level.name)));
    problems.iter().for_each(|problem| println!("problem: {problem}"));
    let result = json!({
        "passed": problems.is_empty(),
        "problems": problems,
        "seconds": seconds.round(),
        "lateRounds": late_rounds,
        "watchHistoryFullAfterSeconds": history_full_at,
        "revisions": cluster.etcd.revision() - first_revision,
        "churn": done,
        "cores": cores,
        "levels": levels,
    });
    println!("{result}");
    problems.is_empty()
}

/// The leases are long because a busy machine must not turn the soak into a test of failover.
fn start(binaries: PathBuf) -> (Cluster, Vec<Arc<Daemon>>) {
    let cluster = Cluster::stopped(Setup { binaries, durable: true });
    // etcd holds its log in memory until it takes a snapshot, which by default would be after the run.
    cluster.etcd.set_flag("--snapshot-count", 1000);
    cluster.etcd.start();
    // A period that shares no factor with a round's, so that samples fall on every phase of compaction.
    let controller = cluster.new_controller().flag("--compact-every", "17s").flag("--gc-age", "2s");
    let mut daemons = vec![controller.flag("--lease-ttl", "30s").start()];
    daemons.extend(NODES.map(|name| cluster.new_agent(name).flag("--lease-ttl", "30s").flag("--cpu", 32).start()));
    (cluster, daemons)
}

/// A controller's memory rightly grows until the history that it keeps for watches is full, which this shows.
fn has_forgotten(cluster: &Cluster, revision: i64) -> bool {
    let path = format!("nodes?resourceVersion={revision}&resourceVersionMatch=Exact");
    cluster.api("GET", &path, &json!(null)).code == 410
}

/// What is wrong with a cluster whose jobs have all been deleted.
fn leftovers(cluster: &Cluster) -> Vec<String> {
    cluster.wait_quiet();
    let audit = cluster.orchctl("doctor");
    let mut problems = Vec::from_iter((audit.code != 0).then(|| format!("doctor: {}{}", audit.stdout, audit.stderr)));

    let lasting = ["format", "leader", "sync", "controllers", "namespaces", "nodes", "nodeleases"];
    let is_stray = |key: &String| !lasting.contains(&key.split('/').next().unwrap_or_default());
    problems.extend(cluster.etcd.keys("").into_iter().filter(is_stray).map(|key| format!("the key {key} is left")));
    problems.extend(cluster.processes().iter().map(|process| format!("the process {:?} is left", process.args)));
    for node in NODES {
        let data = &cluster.agent(node).data_dir;
        let paths = sample::children(&data.join("allocations")).into_iter().chain(sample::cgroups(data));
        problems.extend(paths.map(|path| format!("{} is left", path.display())));
    }
    problems
}
