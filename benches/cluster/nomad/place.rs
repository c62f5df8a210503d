//! Placement throughput: from the first submission until Raft has committed the last allocation.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::StepBy;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::agents::Nomad;
use super::nodes;
use crate::figures::rounded;
use crate::place::Options;
use crate::usage::{cpu_seconds, peak_rss_mib};

const CLIENTS: u32 = 8;

pub fn place(options: &Options) -> Value {
    let peer = super::peer();
    // The simulated nodes send no heartbeats.
    let nomad = Nomad::server(json!({"heartbeat_grace": "24h"}));
    let registering = Instant::now();
    let version = peer.trim_start_matches("Nomad v");
    share_out(options.nodes, |numbers| nodes::register(nomad.rpc_port, version, numbers));
    assert_eq!(nomad.ready_nodes(), options.nodes as usize, "ready nodes");
    let node_register_seconds = registering.elapsed().as_secs_f64();

    let pids = [nomad.server_pid(), std::process::id()];
    let (cpu_before, start) = (pids.map(cpu_seconds), Instant::now());
    let deadline = start + Duration::from_secs(options.timeout.into());
    share_out(options.jobs, |numbers| {
        numbers.take_while(|_| Instant::now() < deadline).for_each(|number| submit(&nomad, number, options));
    });
    let submit_seconds = start.elapsed().as_secs_f64();
    let (placed, end) = wait_placed(&nomad, options, deadline);
    let seconds = (end - start).as_secs_f64();
    let [server_cpu, own_cpu] = std::array::from_fn(|i| cpu_seconds(pids[i]) - cpu_before[i]);
    let raft = std::fs::metadata(nomad.dir().join("server/server/raft/raft.db")).ok();

    let mut result = json!({
        "peer": peer,
        "command": "place",
        "nodes": options.nodes,
        "jobs": options.jobs,
        "count": options.count,
        "spread": options.spread,
        "timeout": options.timeout,
        "complete": false,
        "placed": placed,
        "seconds": rounded(seconds),
        "placements_per_second": rounded(placed as f64 / seconds),
        "server_cpu_seconds": rounded(server_cpu),
        "server_peak_rss_mib": rounded(peak_rss_mib(nomad.server_pid())),
        "script_cpu_seconds": rounded(own_cpu),
        "submit_seconds": rounded(submit_seconds),
        "node_register_seconds": rounded(node_register_seconds),
        "raft_mib": raft.map(|file| rounded(file.len() as f64 / f64::from(1 << 20))),
        "evaluations": evaluations(&nomad),
    });
    let wanted = u64::from(options.jobs) * u64::from(options.count);
    if placed >= wanted {
        let (listed, nodes_used) = census(&nomad);
        result["complete"] = (listed == wanted && placed == wanted).into();
        result["nodes_used"] = nodes_used.into();
    }
    result
}

/// Deals the numbers below `total` to clients that work side by side.
fn share_out(total: u32, work: impl Fn(StepBy<Range<u32>>) + Sync) {
    std::thread::scope(|scope| {
        for client in 0..CLIENTS {
            let work = &work;
            scope.spawn(move || work((client..total).step_by(CLIENTS as usize)));
        }
    });
}

fn job_name(number: u32) -> String {
    format!("job-{number:06}")
}

fn submit(nomad: &Nomad, number: u32, options: &Options) {
    let mut job = super::job(&job_name(number), options.count, nodes::TASK_MEGAHERTZ, "exec sleep 3600");
    if options.spread {
        job["Job"]["TaskGroups"][0]["Spreads"] = json!([{"Attribute": "${meta.rack}", "Weight": 100}]);
    }
    nomad.call(nomad.request("POST", "/v1/jobs").json(&job));
}

/// How many allocations there are once all are placed or the time is up, and when that was.
///
/// Listing every job again and again would slow the server, so this waits on the last one that is short.
fn wait_placed(nomad: &Nomad, options: &Options, deadline: Instant) -> (u64, Instant) {
    let count = u64::from(options.count);
    let mut last = job_name(options.jobs - 1);
    loop {
        let mut index = 0;
        while Instant::now() < deadline {
            let summary = nomad.call(nomad.request("GET", &format!("/v1/job/{last}/summary?wait=1s&index={index}")));
            if placed(&summary) >= count {
                break;
            }
            index = summary["ModifyIndex"].as_u64().unwrap();
        }
        let seen = Instant::now();
        let jobs = nomad.list("/v1/jobs");
        let total = jobs.iter().map(|job| placed(&job["JobSummary"])).sum();
        let short = jobs.iter().filter(|job| placed(&job["JobSummary"]) < count);
        match short.filter_map(|job| job["ID"].as_str()).max() {
            Some(name) if seen < deadline => last = name.into(),
            _ => return (total, seen),
        }
    }
}

/// A job's summary is committed with its allocations, and on simulated nodes they stay `Starting`.
fn placed(summary: &Value) -> u64 {
    summary["Summary"]["main"]["Starting"].as_u64().unwrap()
}

/// The allocations that are meant to run, and the nodes that hold them. Listed in parts, by the start of their id.
fn census(nomad: &Nomad) -> (u64, usize) {
    let parts =
        (0..=u8::MAX).flat_map(|byte| nomad.list(&format!("/v1/allocations?task_states=false&prefix={byte:02x}")));
    let (mut count, mut nodes) = (0, BTreeSet::new());
    for allocation in parts.filter(|allocation| allocation["DesiredStatus"] == "run") {
        count += 1;
        nodes.insert(allocation["NodeID"].to_string());
    }
    (count, nodes.len())
}

fn evaluations(nomad: &Nomad) -> BTreeMap<String, u32> {
    let mut counts = BTreeMap::new();
    for evaluation in nomad.list("/v1/evaluations") {
        let words = ["TriggeredBy", "Status"].map(|field| evaluation[field].as_str().unwrap_or_default());
        *counts.entry(words.join(" ")).or_default() += 1;
    }
    counts
}
