//! A job from `orchctl apply` to real tasks, through the death of each part, to nothing left behind.

use std::collections::BTreeSet;

use orch::model::{Allocation, AllocationPhase, Desired, Node, NodePhase, Reason};
use serde_json::Value;

use crate::harness::*;

const SLEEP: &str = "exec sleep 600";

fn names(allocations: &[Allocation]) -> BTreeSet<&str> {
    allocations.iter().map(|allocation| allocation.metadata.name.as_str()).collect()
}

/// No machine could run so many tasks as it has room for, so this node is only a key.
pub fn add_vast_node(cluster: &Cluster) {
    let node = serde_json::json!({
        "apiVersion": "orch.io/v1", "kind": "NodeLease", "metadata": {"name": "vast"},
        "spec": {
            "id": "vast", "datacenter": "dc1", "address": format!("127.0.0.1:{}", cluster.port()),
            "capacity": {"cpu": "1000", "memory": "1000Gi"}, "portRange": "20000-32000",
            "drivers": {"process": {"available": true}},
        },
    });
    cluster.etcd.put("nodeleases/vast", node);
    cluster.wait_node("vast", NodePhase::Ready);
}

#[test]
fn the_example_job_answers_http_on_its_allocated_ports() {
    let cluster = Cluster::start(1);
    cluster.orchctl_with("apply --wait -f -", include_str!("../../examples/web.yaml")).ok();
    let ports: BTreeSet<u16> = cluster.wait_running("web", 3).iter().map(|one| one.spec.ports["http"]).collect();
    assert_eq!(ports.len(), 3);
    assert!(ports.iter().all(|port| http_get(*port).is_some()));
    assert!(cluster.tasks("web").iter().all(|task| task.var("GREETING") == "hello"));
    let status = &cluster.job("web")["status"];
    assert_eq!((&status["phase"], &status["version"], &status["stable"]), (&"Running".into(), &1.into(), &true.into()));

    cluster.orchctl("stop job web").ok();
    wait_for("the job to be dead", || cluster.job("web")["status"]["phase"] == "Dead");
    assert!(ports.iter().all(|port| http_get(*port).is_none()));
    cluster.assert_settles();
}

#[test]
fn every_example_is_accepted_and_those_of_processes_run() {
    let cluster = Cluster::start(1);
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    run(&mut cluster.orchctl_command(&["apply", "-f", folder]), "").ok();
    wait_for("the batch to complete", || cluster.allocations_in("shards", AllocationPhase::Complete).len() == 4);
    let shard = &cluster.allocations("shards")[2].metadata.name;
    assert_eq!(cluster.orchctl(&format!("logs {shard}")).ok(), "shard 2 ran on node-1\n");
    cluster.wait_running("load-report", 1);
}

#[test]
fn a_dead_nodes_work_moves_and_gc_removes_every_trace_of_it() {
    let cluster = Cluster::start(3);
    // Two of these fill a node, so three need two nodes and fit on any two.
    let mut web = job("web", "service", 3, SLEEP);
    web["spec"]["groups"][0]["tasks"][0]["resources"]["cpu"] = "2".into();
    cluster.orchctl_with("apply --wait -f -", web).ok();
    let before = cluster.wait_running("web", 3);
    let victim = before[0].spec.node_name.clone();
    let (lost, kept): (Vec<_>, Vec<_>) = before.into_iter().partition(|one| one.spec.node_name == victim);

    cluster.agent(&victim).kill_machine();
    cluster.wait_node(&victim, NodePhase::Down);
    wait_for("its work to be lost", || names(&cluster.allocations_in("web", AllocationPhase::Lost)) == names(&lost));
    let after = cluster.wait_running("web", 3);
    assert!(names(&after).is_superset(&names(&kept)));
    for old in &lost {
        let new = &after[old.spec.index as usize].spec;
        assert_ne!(new.node_name, victim);
        assert_eq!((new.replaces.as_ref(), new.cause.reason), (Some(&old.metadata.name), Reason::NodeLost));
    }
    assert_eq!(cluster.tasks("web").len(), 3);

    // With every age short, the loop needs nobody to ask.
    cluster.controller().set_flag("--gc-age", "1s");
    cluster.controller().restart();
    wait_for("every trace of the node to go", || {
        let mut entries = cluster.etcd.entries("");
        // A replacement goes on saying which node's loss caused it.
        for value in entries.values_mut().filter(|value| value["kind"] == "Allocation") {
            value["spec"]["cause"].take();
        }
        entries.iter().all(|(key, value)| !format!("{key} {value}").contains(&victim))
    });
    assert_eq!(cluster.list::<Node>().len(), 2);
    assert_eq!(names(&cluster.allocations("web")), names(&after));
    cluster.assert_settles();
}

#[test]
fn killing_the_leader_in_the_middle_of_a_placement_gives_no_duplicate_and_no_gap() {
    const COUNT: u32 = 6000;
    let cluster = Cluster::empty();
    let link = cluster.etcd_proxy();
    let leader = cluster.new_controller().flag("--etcd", link.url()).start();
    assert_eq!(cluster.leader().name, leader.name);
    cluster.new_controller().start();
    add_vast_node(&cluster);

    // That is more than etcd takes in one transaction, and less than the whole plan.
    link.stall_after(2 << 20);
    cluster.apply(job("many", "service", COUNT, SLEEP));
    wait_for("the leader's link to stall", || link.is_stalled());
    let placed =
        wait_some("a part of the plan", || Some(cluster.etcd.keys("allocations/")).filter(|keys| !keys.is_empty()));
    leader.kill();
    assert!(placed.len() < COUNT as usize, "the placement was over before the leader died");

    wait_for("the other controller to finish", || cluster.job("many")["status"]["groups"]["main"]["starting"] == COUNT);
    cluster.assert_settles();
    let allocations = cluster.allocations("many");
    assert!(allocations.iter().map(|one| one.spec.index).eq(0..COUNT));
    assert!(allocations.iter().all(|one| one.spec.desired == Desired::Run));
    assert!(BTreeSet::from_iter(cluster.etcd.keys("allocations/")).is_superset(&BTreeSet::from_iter(placed)));
}

#[test]
fn restarting_the_controller_etcd_or_an_agent_restarts_no_task() {
    let cluster = Cluster::empty();
    // However slowly a restart goes, the node is not given up.
    let controller = cluster.new_controller().flag("--node-grace", "5m").start();
    let agent = cluster.new_agent("node-1").start();
    cluster.orchctl_with("apply --wait -f -", job("web", "service", 2, SLEEP)).ok();
    let (allocations, pids) = (cluster.wait_running("web", 2), cluster.pids("web"));
    assert_eq!(pids.len(), 2);

    let restarts =
        [(&*controller, true), (&*controller, false), (&*agent, true), (&*agent, false), (&*cluster.etcd, false)];
    for (round, (daemon, gently)) in restarts.into_iter().enumerate() {
        if gently {
            daemon.terminate().ok();
        }
        daemon.restart();
        // New work getting done shows that every part is back and has looked at the old.
        let proof = format!("proof-{round}");
        wait_for("an apply", || cluster.orchctl_with("apply -f -", job(&proof, "batch", 1, "true")).code == 0);
        wait_for("new work to be done", || cluster.job(&proof)["status"]["phase"] == "Dead");
        assert_eq!(cluster.pids("web"), pids, "after restarting {}", daemon.name);
        assert_eq!(names(&cluster.allocations("web")), names(&allocations));
    }
    cluster.assert_settles();
    assert_eq!(cluster.pids("web"), pids);
}

#[test]
fn etcdctl_shows_a_jobs_life_as_json_and_then_nothing() {
    let cluster = Cluster::start(1);
    let from = (cluster.etcd.revision() + 1).to_string();
    let watch = Background::start(&mut cluster.etcd.etcdctl(&["watch", "--prefix", "/orch/v1/", "--rev", &from]), "");
    let web = job("web", "service", 2, SLEEP);
    cluster.orchctl_with("apply --wait -f -", &web).ok();

    let settled = cluster.wait_quiet();
    assert!(cluster.apply(&web).contains("unchanged"));
    cluster.orchctl("describe job web").ok();
    // Longer than both leases, so that their renewal is covered.
    holds_for(6, "nothing is written", || cluster.etcd.revision() == settled);

    cluster.orchctl("delete job web").ok();
    wait_for("the tasks to end", || cluster.processes().is_empty());
    wait_for("only the cluster's own keys to be left", || {
        cluster.orchctl("gc").ok();
        let own = ["format", "leader", "sync", "controllers/", "namespaces/", "nodes/", "nodeleases/", "events/"];
        cluster.etcd.keys("").iter().all(|key| own.iter().any(|prefix| key.starts_with(prefix)))
    });
    watch.wait_for_output("DELETE\n/orch/v1/allocations/");

    let text = watch.stdout();
    let lines: Vec<&str> = text.lines().collect();
    let mut written = BTreeSet::new();
    for event in lines.chunks_exact(3).filter(|event| event[0] == "PUT") {
        let value: Value = serde_json::from_str(event[2]).unwrap();
        let is_object = value["apiVersion"] == "orch.io/v1" && value["kind"].is_string();
        assert!(is_object && value["metadata"]["name"].is_string(), "{event:?}");
        assert!(value["metadata"]["resourceVersion"].is_null(), "{event:?}");
        written.insert(event[1].split('/').nth(3).unwrap());
    }
    for kind in ["jobs", "jobversions", "jobstatus", "evaluations", "deployments", "allocations", "allocstatus"] {
        assert!(written.contains(kind), "no {kind} among {written:?}");
    }
    cluster.assert_settles();
}
