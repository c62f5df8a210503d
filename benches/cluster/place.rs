//! Placement throughput: from the first apply until etcd has committed the last allocation.
//!
//! The nodes are keys in etcd. They hold a lease that needs no renewal, and run nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use clap::value_parser;
use etcd_client::{Client, EventType, PutOptions, Txn, TxnOp, WatchOptions, WatchStream};
use orch::model::{Allocation, Desired, Diagnosis, Evaluation, Node, NodeLease, NodePhase};
use orch::store::EtcdConfig;
use serde_json::{Value, json};

use crate::harness::{self, Cluster, Setup, wait_for};
use crate::usage::{cpu_seconds, peak_rss_mib};

const SUBMITTERS: u32 = 8;
const RACKS: u32 = 10;
const PREFIX: &str = EtcdConfig::DEFAULT_PREFIX;
const DAY: i64 = 24 * 60 * 60;

#[derive(clap::Args)]
pub struct Options {
    /// Nodes of 8 cores and 64Gi
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    nodes: u32,
    /// Service jobs
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    jobs: u32,
    /// Instances of each job, of 25m and 64Mi
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..=100_000))]
    count: u32,
    /// Spread each job over 10 racks
    #[arg(long)]
    spread: bool,
    /// Report a partial result after this many seconds
    #[arg(long, default_value_t = 240)]
    timeout: u32,
}

pub fn run(options: &Options) -> Value {
    let cluster = Cluster::stopped(Setup { durable: true, ..Setup::default() });
    cluster.etcd.start();
    let controller = cluster.new_controller().start();
    cluster.leader();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut etcd = runtime.block_on(Client::connect([cluster.etcd.url()], None)).unwrap();

    let registering = Instant::now();
    runtime.block_on(register_nodes(&mut etcd, options.nodes, cluster.port()));
    wait_for("every node to be ready", || {
        let nodes = cluster.list::<Node>();
        nodes.iter().filter(|node| node.status.phase == NodePhase::Ready).count() == options.nodes as usize
    });
    let node_register_seconds = registering.elapsed().as_secs_f64();

    let wanted = options.jobs as usize * options.count as usize;
    let mut allocations = runtime.block_on(watch_allocations(&etcd));
    crate::harness::choose_cryptography();
    let (url, http) = (cluster.url(), reqwest::Client::builder().no_proxy().build().unwrap());
    let pids = [controller.pid(), cluster.etcd.pid(), std::process::id()];
    let (cpu_before, start) = (pids.map(cpu_seconds), Instant::now());
    let submit = async {
        futures::future::join_all((0..SUBMITTERS).map(|lane| submit_lane(&http, &url, lane, options))).await;
        start.elapsed().as_secs_f64()
    };
    let count = async {
        let placed = count_created(&mut allocations, wanted, Duration::from_secs(options.timeout.into())).await;
        (placed, start.elapsed().as_secs_f64())
    };
    let (submit_seconds, (placed, seconds)) = runtime.block_on(async { tokio::join!(submit, count) });
    let [controller_cpu, etcd_cpu, own_cpu] = std::array::from_fn(|i| cpu_seconds(pids[i]) - cpu_before[i]);
    let [controller_rss, etcd_rss, _] = pids.map(peak_rss_mib);
    let database = std::fs::metadata(cluster.etcd.data_dir.join("member/snap/db")).unwrap();

    // "server" is the controller and etcd together, and "raft" is etcd's database file.
    let mut result = json!({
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
        "submit_seconds": rounded(submit_seconds),
        "node_register_seconds": rounded(node_register_seconds),
        "raft_mib": rounded(database.len() as f64 / f64::from(1 << 20)),
    });
    if placed >= wanted {
        result["nodes_used"] = verify(&cluster, options).into();
    }
    result["evaluations"] = json!(evaluations(&cluster));
    result
}

fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

async fn register_nodes(etcd: &mut Client, nodes: u32, unused_port: u16) {
    let lease = etcd.lease_grant(DAY, None).await.unwrap().id();
    let put = |index: u32| {
        let name = format!("node-{index}");
        let node = json!({
            "apiVersion": "orch.io/v1",
            "kind": "NodeLease",
            "metadata": {"name": name},
            "spec": {
                "id": uuid::Uuid::new_v4().to_string(),
                "datacenter": "dc1",
                "address": format!("127.0.0.1:{unused_port}"),
                "capacity": {"cpu": "8", "memory": "64Gi"},
                "portRange": "20000-32000",
                "drivers": {"process": {"available": true}},
                "attributes": {"kernel.name": "linux"},
                "meta": {"rack": format!("rack-{}", index % RACKS)},
            },
        });
        let value = serde_json::to_vec(&serde_json::from_value::<NodeLease>(node).unwrap()).unwrap();
        TxnOp::put(format!("{PREFIX}nodeleases/{name}"), value, Some(PutOptions::new().with_lease(lease)))
    };
    for batch in (0..nodes).map(put).collect::<Vec<_>>().chunks(100) {
        etcd.txn(Txn::new().and_then(batch)).await.unwrap();
    }
}

async fn submit_lane(http: &reqwest::Client, url: &str, lane: u32, options: &Options) {
    for index in (lane..options.jobs).step_by(SUBMITTERS as usize) {
        let name = format!("job-{index:06}");
        let mut job = harness::job(&name, "service", options.count, "exec sleep 3600");
        job["spec"]["update"] = json!({});
        job["spec"]["datacenters"] = json!(["dc1"]);
        job["spec"]["groups"][0]["tasks"][0]["resources"] = json!({"cpu": "25m", "memory": "64Mi"});
        if options.spread {
            job["spec"]["groups"][0]["spreads"] = json!([{"attribute": "meta.rack", "weight": 100}]);
        }
        let request = http.put(format!("{url}/apis/orch.io/v1/namespaces/default/jobs/{name}/apply")).json(&job);
        let response = request.send().await.unwrap();
        let (status, body) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "applying {name}: {status} {body}");
    }
}

async fn watch_allocations(etcd: &Client) -> WatchStream {
    let mut client = etcd.watch_client().max_decoding_message_size(usize::MAX);
    let mut stream =
        client.watch(format!("{PREFIX}allocations/"), Some(WatchOptions::new().with_prefix())).await.unwrap();
    assert!(stream.message().await.unwrap().unwrap().created());
    stream
}

/// Counts new keys until there are `wanted` or the time is up.
async fn count_created(stream: &mut WatchStream, wanted: usize, limit: Duration) -> usize {
    let (mut created, deadline) = (0, tokio::time::Instant::now() + limit);
    while created < wanted {
        let Ok(message) = tokio::time::timeout_at(deadline, stream.message()).await else { break };
        let message = message.unwrap().filter(|message| !message.canceled()).expect("etcd ended the watch");
        let puts = message.events().iter().filter(|event| event.event_type() == EventType::Put);
        created += puts.filter(|event| event.kv().is_some_and(|pair| pair.version() == 1)).count();
    }
    created
}

/// Checks that every slot has exactly one allocation and that the audit is clean. Gives the number of nodes used.
fn verify(cluster: &Cluster, options: &Options) -> usize {
    cluster.wait_quiet();
    let allocations = cluster.list::<Allocation>();
    let specs = || allocations.iter().map(|allocation| &allocation.spec);
    assert!(specs().all(|spec| spec.desired == Desired::Run && spec.index < options.count));
    let slots: BTreeSet<_> = specs().map(|spec| (&spec.job_ref.name, spec.index)).collect();
    let wanted = options.jobs as usize * options.count as usize;
    assert_eq!((allocations.len(), slots.len()), (wanted, wanted), "allocations, and distinct slots");
    if options.spread {
        let mut per_rack = BTreeMap::<_, u32>::new();
        for spec in specs() {
            let node: u32 = spec.node_name.trim_start_matches("node-").parse().unwrap();
            *per_rack.entry((&spec.job_ref.name, node % RACKS)).or_default() += 1;
        }
        let most = options.count.div_ceil(RACKS.min(options.nodes));
        assert_eq!(per_rack.iter().find(|(_, count)| **count > most), None, "a rack has more than its share");
    }
    let diagnosis: Diagnosis = serde_json::from_value(cluster.get("diagnosis")).unwrap();
    assert!(diagnosis.findings.is_empty(), "the audit found: {:?}", diagnosis.findings);
    specs().map(|spec| &spec.node_name).collect::<BTreeSet<_>>().len()
}

fn evaluations(cluster: &Cluster) -> BTreeMap<String, u32> {
    let mut counts = BTreeMap::new();
    for evaluation in cluster.list::<Evaluation>() {
        *counts.entry(format!("{} {:?}", evaluation.spec.triggered_by, evaluation.status.phase)).or_default() += 1;
    }
    counts
}
