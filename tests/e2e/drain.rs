//! Moving work off a node.

use orch::model::{Allocation, Desired, Reason};
use serde_json::{Value, json};

use crate::harness::*;
use crate::history::{History, is_live, serves};
use crate::scenario::*;

/// Rolls a job out on node-1, and then adds an empty node-2.
fn start(job: impl Fn(&Cluster) -> Value) -> Cluster {
    let cluster = Cluster::start(1);
    cluster.roll_out(&job(&cluster));
    cluster.new_agent("node-2").start();
    cluster
}

fn wait_asked_to_stop(cluster: &Cluster, job: &str) {
    wait_for("the order to stop", || cluster.allocations(job).iter().any(|one| one.spec.desired == Desired::Stop));
}

#[test]
fn a_cordoned_node_keeps_its_work_and_gets_no_more() {
    let cluster = start(|cluster| cluster.web(1, 1));
    let pid = cluster.pids("web")[0];
    cluster.orchctl("cordon node-1").ok();
    cluster.orchctl("scale job/web --count 4 --wait").ok();
    assert_eq!(cluster.hosts("web"), ["node-1", "node-2", "node-2", "node-2"]);
    assert!(is_alive(pid));
}

#[test]
fn draining_two_nodes_together_moves_one_instance_of_a_group_at_a_time() {
    for (stop_first, fewest, most) in [(false, 2, 3), (true, 1, 2)] {
        let cluster = Cluster::start(2);
        let mut web = with_group(cluster.web(1, 2), json!({"migrate": {"maxParallel": 1, "stopFirst": stop_first}}));
        group(&mut web)["tasks"][0]["resources"]["cpu"] = "3".into();
        cluster.roll_out(&web);
        let spares = ["node-3", "node-4"];
        for spare in spares {
            cluster.new_agent(spare).start();
            cluster.hold(spare);
        }
        let start = cluster.etcd.revision();
        cluster.orchctl("cordon node-1 node-2").ok();
        cluster.orchctl("drain node-1 --detach").ok();
        cluster.orchctl("drain node-2 --detach").ok();
        spares.iter().for_each(|spare| cluster.release(spare));
        wait_for("both to move", || cluster.hosts("web") == spares);
        let history = History::of(&cluster, "web").since(start);
        assert_eq!((history.fewest(serves), history.most(Allocation::should_run)), (fewest, most));
    }
}

#[test]
fn the_stand_in_is_healthy_before_the_old_instance_stops() {
    let cluster = start(|cluster| cluster.web(1, 1));
    let start = cluster.etcd.revision();
    cluster.hold("node-2");
    let mut drain = cluster.orchctl_background("drain node-1");
    wait_for("the stand-in", || cluster.hosts("web").len() == 2);
    holds_for(2, "both run", || cluster.hosts("web") == ["node-1", "node-2"] && drain.is_running());
    cluster.release("node-2");
    drain.finish().ok();
    assert_eq!(cluster.hosts("web"), ["node-2"]);
    assert_eq!(History::of(&cluster, "web").since(start).fewest(serves), 1);
}

fn assert_never_runs_twice_in_a_drain(policy: Value) {
    let cluster = start(|cluster| with_group(lingering(cluster, cluster.web(1, 1)), policy.clone()));
    let mut drain = cluster.orchctl_background("drain node-1");
    wait_asked_to_stop(&cluster, "web");
    holds_for(2, "only the old one runs", || cluster.hosts("web") == ["node-1"]);
    cluster.let_exit();
    drain.finish().ok();
    cluster.wait_serving(1);
    assert_eq!(cluster.hosts("web"), ["node-2"]);
    assert_eq!(History::of(&cluster, "web").most(is_live), 1);
}

#[test]
fn with_stop_first_the_old_process_is_gone_before_the_new_one_starts() {
    assert_never_runs_twice_in_a_drain(json!({"migrate": {"stopFirst": true}}));
}

#[test]
fn a_group_that_must_not_run_twice_gets_no_stand_in() {
    assert_never_runs_twice_in_a_drain(json!({"disconnect": {"replace": false}}));
}

#[test]
fn system_jobs_go_last_and_drain_returns_only_when_every_process_is_gone() {
    let cluster = start(|cluster| lingering(cluster, cluster.web(1, 1)));
    cluster.roll_out(&job("logger", "system", 0, SLEEP));
    let mut drain = cluster.orchctl_background("drain node-1");
    wait_asked_to_stop(&cluster, "web");
    holds_for(2, "both wait for the service", || drain.is_running() && cluster.hosts("logger") == ["node-1", "node-2"]);

    cluster.let_exit();
    drain.finish().ok();
    assert!(cluster.processes().iter().all(|process| process.var("ORCH_NODE_NAME") != "node-1"));
    let is_there = |one: &Allocation| one.spec.node_name == "node-1" && is_live(one);
    let last_service = History::of(&cluster, "web").0.into_iter().rfind(|moment| moment.count(is_there) > 0).unwrap();
    let logger = History::of(&cluster, "logger");
    assert!(logger.first(|moment| moment.count(|one| one.spec.stop.is_some()) > 0).revision > last_service.revision);

    cluster.orchctl("uncordon node-1").ok();
    wait_for("the system job to return", || cluster.hosts("logger") == ["node-1", "node-2"]);
}

#[test]
fn the_deadline_stops_what_is_left_and_not_before_its_time() {
    let cluster = start(|cluster| cluster.web(1, 2));
    let mut batch = job("long", "batch", 1, SLEEP);
    group(&mut batch)["constraints"] = json!([{"attribute": "node.name", "value": "node-1"}]);
    cluster.apply(batch);
    cluster.wait_running("long", 1);
    cluster.hold("node-2");
    cluster.orchctl("drain node-1 --deadline 2s").ok();
    assert!(cluster.processes().iter().all(|process| process.var("ORCH_NODE_NAME") != "node-1"));

    let deadline = cluster.find::<orch::model::Node>("node-1").unwrap().spec.drain.unwrap().deadline;
    let stops: Vec<_> = cluster.list::<Allocation>().into_iter().filter_map(|one| one.spec.stop).collect();
    assert!(
        stops.len() == 3 && stops.iter().all(|stop| stop.cause.reason == Reason::Drain && stop.at >= deadline),
        "{stops:?}"
    );
    wait_for("the service to be whole", || cluster.hosts("web") == ["node-2", "node-2"]);
}
