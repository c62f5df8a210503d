//! A million allocations: how fast they are placed, in how much memory, and what each kind of change then costs.

mod changes;
mod purge;

use std::time::Instant;

use clap::value_parser;
use serde_json::{Value, json};

use crate::figures::{attempt, rounded};
use crate::place;
use crate::rig::Rig;
use crate::usage::peak_rss_mib;
use crate::verify::{Expected, verify};

const QUOTA_BYTES: u64 = 8 << 30;
/// How many times smaller the cluster is that a small apply is compared on.
const SHRINK: u32 = 100;

#[derive(clap::Args)]
pub struct Options {
    /// Nodes of 8 cores and 64Gi
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(3..))]
    nodes: u32,
    /// Service jobs
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    jobs: u32,
    /// Instances of each job, of 25m and 64Mi
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=100_000))]
    count: u32,
    /// Jobs of one instance to apply, one after another
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    applies: u32,
    /// Nodes to lose; at most those that hold allocations, and fewer than half of all
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    lose: u32,
    /// The --node-grace, in seconds, under which they are lost
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(1..=120))]
    grace: u32,
    /// Jobs to purge; at most all
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    purge: u32,
    /// Give up placing after this many seconds
    #[arg(long, default_value_t = 900)]
    timeout: u32,
}

/// A full cluster, and what it should hold after the changes so far.
struct Subject {
    rig: Rig,
    expected: Expected,
}

pub fn run(options: &Options) -> Value {
    let &Options { nodes, jobs, count, timeout, .. } = options;
    let full = place::Options { nodes, jobs, count, timeout, spread: false };
    let mut result = json!({"command": "scale", "etcd_quota_mib": QUOTA_BYTES >> 20, "complete": true});
    stage(&mut result, "small_apply_on_a_hundredth", || on_a_hundredth(&full, options.applies));

    let mut subject = Subject { rig: Rig::start(Some(QUOTA_BYTES)), expected: full.expected() };
    if stage(&mut result, "place", || place::fill(&subject.rig, &full)) {
        change(&mut subject, options, &mut result);
    }
    if result["complete"] != true {
        let log = subject.rig.controller.log();
        let lines: Vec<_> = log.lines().collect();
        eprintln!("--- the controller's log ends:\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
    }
    for (ratio, field) in [("small_apply_time_ratio", "p50_ms"), ("small_apply_cpu_ratio", "cpu_ms")] {
        let [large, small] = ["small_apply", "small_apply_on_a_hundredth"].map(|name| result[name][field].as_f64());
        result[ratio] = json!(large.zip(small).map(|(large, small)| rounded(large / small)));
    }
    result
}

fn change(subject: &mut Subject, options: &Options, result: &mut Value) {
    let mut used_nodes = Vec::new();
    let is_verified = stage(result, "verify_placed", || {
        used_nodes = verify(&subject.rig, &subject.expected).used_nodes;
        json!({"nodes_used": used_nodes.len()})
    });
    if !is_verified {
        result["place"]["complete"] = false.into();
        return;
    }
    // Losing half of the nodes would slow replacement, by design.
    used_nodes.truncate(options.lose.min((options.nodes - 1) / 2) as usize);
    stage(result, "small_apply", || changes::small_applies(subject, options.applies));
    stage(result, "get", || changes::get(subject));
    // Only the new leader has the grace that was asked for.
    if stage(result, "new_leader", || changes::new_leader(subject, options.grace)) {
        stage(result, "lost_nodes", || changes::lose_nodes(subject, used_nodes, options.grace));
    }
    stage(result, "purge", || purge::run(subject, options.purge.min(options.jobs)));
    stage(result, "verify_changed", || {
        subject.rig.settle();
        let [controller, etcd] = subject.rig.pids().map(peak_rss_mib);
        verify(&subject.rig, &subject.expected);
        assert_eq!(subject.rig.store.count("allocstatus/"), 0, "reports that were left behind");
        json!({"server_peak_rss_mib": rounded(controller + etcd), "raft_mib": rounded(subject.rig.store.database_mib())})
    });
}

fn on_a_hundredth(full: &place::Options, applies: u32) -> Value {
    let size = place::Options { nodes: full.nodes.div_ceil(SHRINK), jobs: full.jobs.div_ceil(SHRINK), ..*full };
    let mut subject = Subject { rig: Rig::start(Some(QUOTA_BYTES)), expected: size.expected() };
    let filled = place::fill(&subject.rig, &size);
    assert!(filled["complete"] == true, "not all were placed: {filled}");
    let result = changes::small_applies(&mut subject, applies);
    verify(&subject.rig, &subject.expected);
    result
}

/// Keeps the result of `measure` under `name`, and tells whether it is complete.
fn stage(result: &mut Value, name: &str, measure: impl FnOnce() -> Value) -> bool {
    eprintln!("scale: {name}");
    let start = Instant::now();
    let mut outcome = attempt(measure);
    eprintln!("  after {:.1?}: {outcome}", start.elapsed());
    let is_complete = outcome["complete"] != false;
    outcome["complete"] = is_complete.into();
    result[name] = outcome;
    result["complete"] = (is_complete && result["complete"] == true).into();
    is_complete
}
