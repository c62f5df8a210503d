//! Finished work stays finished, and what it leaves is collected.

use std::collections::BTreeSet;
use std::fs;

use orch::model::Event;
use serde_json::{Value, json};

use crate::harness::*;
use crate::history::{History, writes};
use crate::scenario::*;

#[test]
fn finished_batch_work_does_not_run_again_when_its_node_is_drained_or_deleted() {
    let cluster = Cluster::start(1);
    let log = cluster.dir().join("runs");
    let mut batch = job("once", "batch", 1, &format!("echo ran >> '{}'", log.display()));
    let mut helper = group(&mut batch)["tasks"][0].clone();
    helper["name"] = "helper".into();
    group(&mut batch)["tasks"].as_array_mut().unwrap().push(helper);
    cluster.roll_out(&batch);
    cluster.new_agent("node-2").start();
    let finished = cluster.job("once")["status"].take();

    cluster.orchctl("drain node-1").ok();
    cluster.agent("node-1").kill_machine();
    cluster.expire("node-1");
    cluster.orchctl("delete node node-1").ok();
    wait_for("its allocation to go with the node", || cluster.allocations("once").is_empty());
    cluster.assert_settles();
    assert_eq!(cluster.job("once")["status"], finished);
    assert_eq!(History::of(&cluster, "once").created().len(), 1);
    assert_eq!(fs::read_to_string(log).unwrap(), "ran\nran\n");
}

#[test]
fn finished_jobs_get_no_evaluations_and_are_collected_while_their_node_keeps_changing() {
    const JOBS: usize = 50;
    let cluster = Cluster::empty();
    cluster.new_controller().flag("--gc-age", "3s").start();
    cluster.new_agent("node-1").flag("--cpu", "8").start();
    cluster.apply((0..JOBS).map(|number| job(&format!("once-{number}"), "batch", 1, "true")).collect::<Value>());

    let mut round = 0;
    wait_for("every trace of the jobs to go", || {
        round += 1;
        let metadata = json!({"name": "node-1", "labels": {"round": round.to_string()}});
        let node = json!({"apiVersion": "orch.io/v1", "kind": "Node", "metadata": metadata});
        assert_eq!(cluster.api("PUT", "nodes/node-1", &node).code, 200);
        !json!(cluster.etcd.entries("")).to_string().contains("once-") && cluster.etcd.keys("alloc").is_empty()
    });
    let keys: BTreeSet<String> = writes(&cluster).into_iter().map(|write| write.key).collect();
    let ever = |table: &str| keys.iter().filter(|key| key.starts_with(table)).count();
    assert_eq!([ever("evaluations/"), ever("allocations/"), ever("allocstatus/")], [JOBS; 3]);
}

#[test]
fn events_are_bounded_in_number_and_in_age() {
    let cluster = Cluster::start(0);
    cluster.apply(cluster.web(1, 1));
    cluster.rollout(1);
    for _ in 0..55 {
        cluster.orchctl("rollout pause job/web").ok();
        cluster.orchctl("rollout resume job/web").ok();
    }
    cluster.orchctl("rollout fail job/web").ok();
    wait_for("the oldest events to go", || cluster.list::<Event>().len() == 100);
    assert!(cluster.orchctl("get events").ok().contains("failed on request"));

    cluster.controller().set_flag("--gc-age", "1s");
    cluster.controller().restart();
    wait_for("every event to expire", || cluster.etcd.keys("events/").is_empty());
}
