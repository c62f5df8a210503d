//! What a small apply, a read, a change of leader and a loss of nodes cost on a full cluster.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Subject;
use crate::figures::{median, rounded};
use crate::harness::{self, Signal};
use crate::rig::{PATIENCE, until};
use crate::usage::{cpu_seconds, peak_rss_mib};
use crate::watch::Allocations;
use crate::{nodes, submit};

/// Keeps one apply from sharing a transaction with what follows from the one before.
const BETWEEN_APPLIES: Duration = Duration::from_millis(20);
const GETS: usize = 5;

/// The time runs from the apply until its allocation is committed. The CPU time runs until the cluster has settled.
pub fn small_applies(subject: &mut Subject, applies: u32) -> Value {
    subject.rig.settle();
    let mut watch = Allocations::watch(&subject.rig.store);
    let (pids, allocations) = (subject.rig.pids(), subject.expected.jobs.values().sum::<u32>());
    let cpu_before = pids.map(cpu_seconds);
    let apply = |index: u32| {
        sleep(BETWEEN_APPLIES);
        let start = Instant::now();
        milliseconds(place_one(subject, &mut watch, format!("small-{index:06}")) - start)
    };
    let times: Vec<f64> = (0..applies).map(apply).collect();
    subject.rig.settle();
    let [controller, etcd] = [0, 1].map(|i| (cpu_seconds(pids[i]) - cpu_before[i]) * 1000.0 / f64::from(applies));
    json!({
        "nodes": subject.expected.nodes,
        "allocations": allocations,
        "applies": applies,
        "max_ms": times.iter().copied().fold(0.0, f64::max),
        "p50_ms": median(times),
        "cpu_ms": rounded(controller + etcd),
        "etcd_cpu_ms": rounded(etcd),
    })
}

/// A whole run of `orchctl get allocations --job`.
pub fn get(subject: &Subject) -> Value {
    let name = submit::job_name(0);
    let count = subject.expected.jobs[&name] as usize;
    let get = |_| {
        let mut command = subject.rig.store.cluster.orchctl_command(&["get", "allocations", "--job", &name]);
        let start = Instant::now();
        let output = command.output().unwrap();
        let time = milliseconds(start.elapsed());
        assert!(output.status.success(), "orchctl get: {}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(String::from_utf8_lossy(&output.stdout).lines().skip(1).count(), count, "rows");
        time
    };
    json!({"allocations": count, "p50_ms": median((0..GETS).map(get).collect())})
}

/// Starts a standby, then times it from the leader's SIGTERM until it has placed a new job.
pub fn new_leader(subject: &mut Subject, grace: u32) -> Value {
    let start = Instant::now();
    let standby = subject.rig.store.new_controller().flag("--node-grace", format!("{grace}s")).spawn();
    until("the standby to be ready", Duration::from_millis(20), || {
        assert!(standby.is_running(), "the standby exited:\n{}", standby.log());
        standby.http().get(standby.url() + "/readyz").send().is_ok_and(|answer| answer.status().is_success())
    });
    let (ready_seconds, standby_rss) = (start.elapsed().as_secs_f64(), peak_rss_mib(standby.pid()));
    let old = std::mem::replace(&mut subject.rig.controller, standby);
    subject.rig.settle();

    let mut watch = Allocations::watch(&subject.rig.store);
    let (term, start) = (subject.rig.store.term(), Instant::now());
    harness::signal(old.pid(), Signal::TERM);
    // Any sooner, and the old leader might be the one to place it.
    until("the leader to resign", Duration::from_millis(1), || subject.rig.store.term() != term);
    let placed = place_one(subject, &mut watch, "after-the-election".into());
    until("the old leader to exit", Duration::from_millis(50), || !old.is_running());
    json!({
        "standby_ready_seconds": rounded(ready_seconds),
        "standby_peak_rss_mib": rounded(standby_rss),
        "first_placement_ms": milliseconds(placed - start),
    })
}

/// From deleting the nodes' lease keys until every replacement is committed, which includes the grace.
pub fn lose_nodes(subject: &mut Subject, lost: Vec<u32>, grace: u32) -> Value {
    subject.rig.settle();
    let store = &subject.rig.store;
    let held: usize = lost.iter().map(|node| store.count(&format!("allocations/{}/", nodes::name(*node)))).sum();
    subject.expected.lost_nodes.clone_from(&lost);
    let mut watch = Allocations::watch(store);
    let start = Instant::now();
    nodes::lose(store, &lost);
    let replaced = store.runtime.block_on(watch.count_created(held, PATIENCE));
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(replaced, held, "replacements, and allocations that were lost");
    json!({"nodes": lost.len(), "replaced": replaced, "grace_seconds": grace, "seconds": rounded(seconds)})
}

/// Applies a job of one instance, and tells when its allocation was seen.
fn place_one(subject: &mut Subject, watch: &mut Allocations, name: String) -> Instant {
    subject.expected.jobs.insert(name.clone(), 1);
    let seen = async { (watch.count_created(1, PATIENCE).await, Instant::now()) };
    let both = async { tokio::join!(submit::apply(&subject.rig, &name, 1, false), seen) };
    let ((), (created, at)) = subject.rig.store.runtime.block_on(both);
    assert_eq!(created, 1, "allocations of {name}");
    at
}

fn milliseconds(time: Duration) -> f64 {
    rounded(time.as_secs_f64() * 1000.0)
}
