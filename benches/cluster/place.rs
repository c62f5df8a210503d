//! Placement throughput on simulated nodes: from the first apply until etcd has committed the last allocation.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use clap::value_parser;
use orch::model::Evaluation;
use serde_json::{Value, json};

use crate::figures::rounded;
use crate::rig::Rig;
use crate::usage::{cpu_seconds, peak_rss_mib};
use crate::verify::{Expected, verify};
use crate::watch::Allocations;
use crate::{nodes, submit};

#[derive(clap::Args)]
pub struct Options {
    /// Nodes of 8 cores and 64Gi
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    pub nodes: u32,
    /// Service jobs
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    pub jobs: u32,
    /// Instances of each job, of 25m and 64Mi
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..=100_000))]
    pub count: u32,
    /// Spread each job over 10 racks
    #[arg(long)]
    pub spread: bool,
    /// Report a partial result after this many seconds
    #[arg(long, default_value_t = 240)]
    pub timeout: u32,
}

impl Options {
    pub fn expected(&self) -> Expected {
        let jobs = (0..self.jobs).map(|index| (submit::job_name(index), self.count)).collect();
        Expected { nodes: self.nodes, jobs, spread: self.spread, lost_nodes: Vec::new() }
    }
}

pub fn run(options: &Options) -> Value {
    let rig = Rig::start(None);
    let mut result = fill(&rig, options);
    if result["complete"] == true {
        let census = verify(&rig, &options.expected());
        result["nodes_used"] = census.used_nodes.len().into();
        result["allocation_bytes"] = census.allocation_bytes.into();
    }
    result["evaluations"] = json!(evaluations(&rig));
    result
}

/// Registers the nodes, places the jobs and lets the cluster settle. The caller has yet to verify it.
pub fn fill(rig: &Rig, options: &Options) -> Value {
    let registering = Instant::now();
    nodes::register(&rig.store, options.nodes);
    let node_register_seconds = registering.elapsed().as_secs_f64();
    rig.settle();

    let wanted = options.jobs as usize * options.count as usize;
    let limit = Duration::from_secs(options.timeout.into());
    let mut allocations = Allocations::watch(&rig.store);
    let pids = [rig.controller.pid(), rig.store.cluster.etcd.pid(), std::process::id()];
    let (cpu_before, start) = (pids.map(cpu_seconds), Instant::now());
    let submit = async {
        let apply = async |name: &str| submit::apply(rig, name, options.count, options.spread).await;
        let outcome = tokio::time::timeout(limit, submit::for_each_job(options.jobs, apply)).await;
        outcome.ok().map(|()| start.elapsed().as_secs_f64())
    };
    let count = async { (allocations.count_created(wanted, limit).await, start.elapsed().as_secs_f64()) };
    let (submit_seconds, (placed, seconds)) = rig.store.runtime.block_on(async { tokio::join!(submit, count) });
    let [controller_cpu, etcd_cpu, own_cpu] = std::array::from_fn(|i| cpu_seconds(pids[i]) - cpu_before[i]);
    if placed == wanted {
        rig.settle();
    }
    // The peak covers the work that follows the last placement, and not the reads that verify it.
    let [controller_rss, etcd_rss] = rig.pids().map(peak_rss_mib);

    // "server" is the controller and etcd together, and "raft" is etcd's database file.
    json!({
        "peer": concat!("orch ", env!("CARGO_PKG_VERSION")),
        "build": if cfg!(debug_assertions) { "debug" } else { "release" },
        "command": "place",
        "nodes": options.nodes,
        "jobs": options.jobs,
        "count": options.count,
        "spread": options.spread,
        "timeout": options.timeout,
        "complete": placed == wanted,
        "placed": placed,
        "seconds": rounded(seconds),
        "placements_per_second": rounded(placed as f64 / seconds),
        "server_cpu_seconds": rounded(controller_cpu + etcd_cpu),
        "server_peak_rss_mib": rounded(controller_rss + etcd_rss),
        "etcd_cpu_seconds": rounded(etcd_cpu),
        "etcd_peak_rss_mib": rounded(etcd_rss),
        "script_cpu_seconds": rounded(own_cpu),
        "submit_seconds": submit_seconds.map(rounded),
        "node_register_seconds": rounded(node_register_seconds),
        "raft_mib": rounded(rig.store.database_mib()),
    })
}

fn evaluations(rig: &Rig) -> BTreeMap<String, u32> {
    let mut counts = BTreeMap::new();
    for evaluation in rig.store.cluster.list::<Evaluation>() {
        *counts.entry(format!("{} {:?}", evaluation.spec.triggered_by, evaluation.status.phase)).or_default() += 1;
    }
    counts
}
