//! Where and when work runs, on real agents.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use orch::model::{
    Allocation, AllocationPhase, Deployment, DeploymentPhase, Evaluation, EvaluationPhase, Node, Reason, Unplaced,
};
use serde_json::{Value, json};

use crate::harness::*;

const SLEEP: &str = "exec sleep 600";

fn group(job: &mut Value) -> &mut Value {
    &mut job["spec"]["groups"][0]
}

fn sized(name: &str, count: u32, cpu: &str, memory: &str) -> Value {
    let mut job = job(name, "service", count, SLEEP);
    group(&mut job)["tasks"][0]["resources"] = json!({"cpu": cpu, "memory": memory});
    job
}

fn nodes(allocations: &[Allocation]) -> BTreeSet<&str> {
    allocations.iter().map(|allocation| allocation.spec.node_name.as_str()).collect()
}

fn blocked(cluster: &Cluster, job: &str) -> Option<Unplaced> {
    let mut all = cluster.list::<Evaluation>();
    all.retain(|one| one.spec.job_ref.name == job && one.status.phase == EvaluationPhase::Blocked);
    assert!(all.len() <= 1, "{all:?}");
    all.pop()?.status.unplaced.remove("main")
}

/// How many nodes were ruled out for reasons that mention `word`.
fn ruled_out(unplaced: &Unplaced, word: &str) -> u32 {
    unplaced.ruled_out.iter().filter(|(why, _)| why.to_lowercase().contains(word)).map(|(_, nodes)| nodes).sum()
}

#[test]
fn a_service_fills_its_slots_and_follows_its_count() {
    let cluster = Cluster::start(1);
    cluster.orchctl_with("apply --wait -f -", job("web", "service", 3, SLEEP)).ok();
    let slots = || -> BTreeMap<String, u32> {
        cluster.tasks("web").iter().map(|task| (task.var("ORCH_ALLOC_INDEX").into(), task.pid)).collect()
    };
    let before = slots();
    assert!(before.keys().eq(["0", "1", "2"]), "{before:?}");

    cluster.apply(job("web", "service", 1, SLEEP));
    cluster.wait_running("web", 1);
    assert_eq!(slots(), [("0".into(), before["0"])].into());
    cluster.assert_settles();
}

#[test]
fn each_slot_of_a_batch_runs_once_even_after_gc_and_a_new_leader() {
    let cluster = Cluster::start(2);
    let log = cluster.dir().join("runs");
    let batch = job("once", "batch", 4, &format!("echo $ORCH_ALLOC_INDEX >> '{}'", log.display()));
    cluster.orchctl_with("apply --wait -f -", &batch).ok();
    let status = &cluster.job("once")["status"];
    assert_eq!((&status["phase"], &status["groups"]["main"]["complete"]), (&json!("Dead"), &json!(4)));

    assert!(cluster.apply(&batch).contains("unchanged"));
    cluster.orchctl("gc").ok();
    cluster.controller().restart();
    cluster.orchctl_with("apply --wait -f -", job("proof", "batch", 1, "true")).ok();
    cluster.assert_settles();
    let mut runs: Vec<String> = fs::read_to_string(log).unwrap().lines().map(Into::into).collect();
    runs.sort();
    assert_eq!(runs, ["0", "1", "2", "3"]);
}

#[test]
fn a_system_job_runs_once_on_every_node_including_new_ones() {
    let cluster = Cluster::start(2);
    cluster.apply(job("everywhere", "system", 0, SLEEP));
    assert_eq!(nodes(&cluster.wait_running("everywhere", 2)), ["node-1", "node-2"].into());
    cluster.new_agent("late").start();
    assert_eq!(nodes(&cluster.wait_running("everywhere", 3)), ["late", "node-1", "node-2"].into());
    cluster.assert_settles();
    assert_eq!(cluster.tasks("everywhere").len(), 3);
}

#[test]
fn work_is_packed_so_that_a_whole_node_stays_free() {
    let cluster = Cluster::start(2);
    let mut used = BTreeSet::new();
    for name in ["a", "b", "c"] {
        cluster.apply(sized(name, 1, "1", "1Gi"));
        used.insert(cluster.wait_running(name, 1).remove(0).spec.node_name);
    }
    assert_eq!(used.len(), 1);
    cluster.apply(sized("whole", 1, "4", "4Gi"));
    assert!(!used.contains(&cluster.wait_running("whole", 1)[0].spec.node_name));
    cluster.assert_settles();
}

#[test]
fn a_static_port_is_given_once_on_a_node_and_dynamic_ones_come_from_its_range() {
    let cluster = Cluster::start(2);
    let fixed = cluster.port();
    let mut web = job("web", "service", 3, SLEEP);
    group(&mut web)["ports"] = json!([{"name": "front", "static": fixed}, {"name": "a"}, {"name": "b"}]);
    cluster.apply(web);
    let running = cluster.wait_running("web", 2);
    assert_eq!(nodes(&running).len(), 2);
    let unplaced = wait_some("the third to be blocked", || blocked(&cluster, "web"));
    assert_eq!((unplaced.count, ruled_out(&unplaced, "port")), (1, 2), "{unplaced:?}");

    let tasks = cluster.tasks("web");
    for Allocation { metadata, spec, .. } in &running {
        let range = cluster.find::<Node>(&spec.node_name).unwrap().status.info.port_range.ports();
        let [front, a, b] = ["front", "a", "b"].map(|name| spec.ports[name]);
        assert!(front == fixed && a != b && range.contains(&a) && range.contains(&b), "{:?}", spec.ports);
        let task = tasks.iter().find(|task| task.var("ORCH_ALLOC_ID") == metadata.name).unwrap();
        assert_eq!([task.var("ORCH_PORT_front"), task.var("ORCH_PORT_a")], [front.to_string(), a.to_string()]);
    }
}

#[test]
fn a_blocked_job_says_what_ruled_out_each_node_and_wakes_for_a_node_that_suits() {
    let cluster = Cluster::start(0);
    let agent = |name, datacenter, disk| {
        cluster.new_agent(name).flag("--datacenter", datacenter).flag("--meta", format!("disk={disk}"))
    };
    agent("elsewhere", "west", "ssd").start();
    agent("slow", "east", "hdd").start();
    agent("small", "east", "ssd").flag("--memory", "512Mi").start();
    let mut db = sized("db", 2, "1", "1Gi");
    db["spec"]["datacenters"] = json!(["east"]);
    group(&mut db)["constraints"] = json!([{"attribute": "meta.disk", "operator": "=", "value": "ssd"}]);
    cluster.apply(db);

    let unplaced = wait_some("a blocked evaluation", || blocked(&cluster, "db"));
    assert_eq!((unplaced.count, unplaced.nodes), (2, 3));
    assert_eq!(["datacenter", "meta.disk", "memory"].map(|word| ruled_out(&unplaced, word)), [1; 3], "{unplaced:?}");
    wait_for("describe to explain", || cluster.orchctl("describe job db").ok().contains("meta.disk = ssd"));
    assert!(cluster.allocations("db").is_empty());

    agent("right", "east", "ssd").start();
    assert_eq!(nodes(&cluster.wait_running("db", 2)), ["right"].into());
    assert!(blocked(&cluster, "db").is_none());
    cluster.assert_settles();
}

#[test]
fn a_blocked_job_wakes_when_another_gives_up_its_room() {
    let cluster = Cluster::start(1);
    cluster.apply(sized("first", 1, "3", "64Mi"));
    cluster.wait_running("first", 1);
    cluster.apply(sized("second", 1, "3", "64Mi"));
    assert_eq!(ruled_out(&wait_some("a blocked evaluation", || blocked(&cluster, "second")), "cpu"), 1);
    cluster.orchctl("stop job first").ok();
    cluster.wait_running("second", 1);
    assert!(cluster.tasks("first").is_empty());
    cluster.assert_settles();
}

#[test]
fn a_failed_allocation_is_rescheduled_on_another_node() {
    let cluster = Cluster::start(2);
    let mut web = job("web", "service", 1, SLEEP);
    group(&mut web)["restart"] = json!({"attempts": 0});
    group(&mut web)["reschedule"] = json!({"delay": "1s"});
    cluster.orchctl_with("apply --wait -f -", web).ok();
    let first = cluster.wait_running("web", 1).remove(0);

    signal(cluster.pids("web")[0], Signal::KILL);
    wait_for("the failure", || cluster.allocations_in("web", AllocationPhase::Failed).len() == 1);
    let second = cluster.wait_running("web", 1).remove(0).spec;
    assert_ne!(second.node_name, first.spec.node_name);
    assert_eq!((second.replaces, second.cause.reason), (Some(first.metadata.name), Reason::Reschedule));
    cluster.assert_settles();
}

/// Three instances, each healthy while the file `VERSION-INDEX` is in the cluster's folder.
fn gated(cluster: &Cluster, version: &str) -> Value {
    let mut web = job("web", "service", 3, SLEEP);
    let script = format!("test -e '{}'/$VERSION-$ORCH_ALLOC_INDEX", cluster.dir().display());
    let check = json!({"command": {"command": "sh", "args": ["-c", script]}, "interval": "1s", "timeout": "1s"});
    group(&mut web)["services"] = json!([{"name": "web", "checks": [check]}]);
    group(&mut web)["tasks"][0]["env"] = json!({"VERSION": version});
    web
}

fn make_healthy(cluster: &Cluster, version: &str, index: &str) {
    fs::write(cluster.dir().join(format!("{version}-{index}")), "").unwrap();
}

fn start_gated(cluster: &Cluster) {
    ["0", "1", "2"].iter().for_each(|index| make_healthy(cluster, "old", index));
    cluster.orchctl_with("apply --wait -f -", gated(cluster, "old")).ok();
}

fn slots_at(cluster: &Cluster, version: &str) -> Vec<String> {
    let tasks = cluster.tasks("web").into_iter().filter(|task| task.args.first().is_some_and(|name| name == "sleep"));
    tasks.filter(|task| task.var("VERSION") == version).map(|task| task.var("ORCH_ALLOC_INDEX").into()).collect()
}

fn rollout(cluster: &Cluster, version: u64) -> Option<DeploymentPhase> {
    cluster.list::<Deployment>().iter().find(|one| one.spec.job_ref.version == version).map(|one| one.status.phase)
}

#[test]
fn a_rolling_update_goes_on_only_as_each_new_instance_becomes_healthy() {
    let cluster = Cluster::start(1);
    start_gated(&cluster);
    cluster.apply(gated(&cluster, "new"));
    for updated in 1..=3 {
        let counts = || (slots_at(&cluster, "new").len(), slots_at(&cluster, "old").len());
        wait_for("one more instance to be replaced", || counts() == (updated, 3 - updated));
        holds_for(2, "the rollout waits", || counts() == (updated, 3 - updated));
        assert_eq!(rollout(&cluster, 2), Some(DeploymentPhase::Running));
        assert_eq!(cluster.job("web")["status"]["stableVersion"], 1);
        slots_at(&cluster, "new").iter().for_each(|index| make_healthy(&cluster, "new", index));
    }
    wait_for("the version to be stable", || cluster.job("web")["status"]["stableVersion"] == 2);
    assert_eq!(rollout(&cluster, 2), Some(DeploymentPhase::Successful));
    cluster.assert_settles();
}

#[test]
fn an_update_that_misses_its_deadline_fails_and_leaves_the_rest_running() {
    let cluster = Cluster::start(1);
    start_gated(&cluster);
    let mut broken = gated(&cluster, "broken");
    broken["spec"]["update"] = json!({"minHealthyTime": "100ms", "healthyDeadline": "2s", "progressDeadline": "4s"});
    cluster.orchctl_with("apply --wait -f -", broken).err();
    assert_eq!(rollout(&cluster, 2), Some(DeploymentPhase::Failed));
    cluster.assert_settles();
    assert!(slots_at(&cluster, "old").len() >= 2);
    let status = &cluster.job("web")["status"];
    assert_eq!((&status["stable"], &status["stableVersion"]), (&json!(false), &json!(1)));
}
