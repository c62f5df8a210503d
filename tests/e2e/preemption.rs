//! Who gets room when there is too little.

use orch::model::{AllocationPhase, Event, Reason};
use serde_json::{Value, json};

use crate::harness::*;
use crate::placement::{configure, wait_blocked, wait_hosts, with_resources, with_spec};
use crate::scenario::*;

fn ranked(job: Value, priority: u8, cpu: &str) -> Value {
    with_spec(with_resources(job, json!({"cpu": cpu, "memory": "32Mi"})), json!({"priority": priority}))
}

fn service(name: &str, priority: u8, cpu: &str) -> Value {
    ranked(job(name, "service", 1, SLEEP), priority, cpu)
}

fn wait_for_cpu(cluster: &Cluster, job: &str) {
    wait_blocked(cluster, job, json!({"insufficient cpu": 1}));
}

#[test]
fn a_system_job_preempts_the_lowest_work_as_the_diff_says_and_that_work_runs_later() {
    let cluster = Cluster::start(1);
    let script = format!("until test -e {}/finish; do sleep 0.1; done", cluster.dir().display());
    let batch = with_group(job("batch", "batch", 1, &script), json!({"reschedule": {"attempts": 0}}));
    cluster.apply(ranked(batch, 10, "2"));
    cluster.apply(service("web", 30, "2"));
    cluster.wait_running("batch", 1);
    let web = cluster.wait_running("web", 1).remove(0);

    let system = ranked(job("system", "system", 0, SLEEP), 50, "1");
    let said = cluster.orchctl_with("diff -f -", &system).stdout;
    assert!(said.contains("Would preempt") && said.contains("default/batch: 1") && !said.contains("/web"), "{said}");
    cluster.apply(system);
    cluster.wait_running("system", 1);
    wait_for_cpu(&cluster, "batch");
    cluster.assert_settles();

    let stop = cluster.allocations("batch").remove(0).spec.stop.unwrap().cause;
    assert_eq!(
        (stop.reason, stop.message.as_str()),
        (Reason::Preempted, "preempted by job default/system of priority 50")
    );
    let events = cluster.list::<Event>();
    for (job, reason) in [("batch", "Preempted"), ("system", "MadeRoom")] {
        assert_eq!(events.iter().filter(|it| it.spec.regarding.name == job && it.spec.reason == reason).count(), 1);
    }
    assert_eq!(cluster.job("batch")["status"]["phase"], "Pending", "it is neither complete nor failed");
    assert_eq!(cluster.wait_running("web", 1)[0].metadata.name, web.metadata.name);

    cluster.orchctl("stop job system").ok();
    assert_eq!(cluster.wait_running("batch", 1)[0].spec.cause.reason, Reason::Preempted);
    std::fs::write(cluster.dir().join("finish"), "").unwrap();
    wait_for("the work to finish", || cluster.job("batch")["status"]["groups"]["main"]["complete"] == 1);
    assert!(cluster.allocations_in("batch", AllocationPhase::Running).is_empty());
}

#[test]
fn a_blocked_service_preempts_once_it_is_allowed_to_or_its_rival_steps_down() {
    let cluster = Cluster::start(1);
    let port = json!({"ports": [{"name": "http", "static": cluster.port()}]});
    cluster.apply(with_group(service("old", 20, "1"), port.clone()));
    cluster.wait_running("old", 1);
    cluster.apply(with_group(service("new", 60, "1"), port.clone()));
    let in_use = json!({format!("port {} in use", port["ports"][0]["static"]): 1});
    wait_blocked(&cluster, "new", in_use.clone());
    configure(&cluster, json!({"preemption": {"service": true}}));
    cluster.wait_running("new", 1);
    wait_blocked(&cluster, "old", in_use);

    cluster.apply(with_group(service("new", 10, "1"), port));
    wait_hosts(&cluster, "new", "");
    cluster.wait_running("old", 1);
    cluster.assert_settles();
    assert_eq!(["old", "new"].map(|job| cluster.allocations(job).len()), [2, 1], "nothing goes back and forth");
}

#[test]
fn room_that_appears_goes_to_the_highest_priority_also_under_a_new_leader() {
    let cluster = Cluster::start(1);
    cluster.apply(service("hog", 50, "4"));
    cluster.wait_running("hog", 1);
    for (name, priority) in [("a", 10), ("b", 60), ("c", 70)] {
        cluster.apply(service(name, priority, "4"));
        wait_for_cpu(&cluster, name);
    }
    cluster.orchctl("stop job hog").ok();
    cluster.wait_running("c", 1);

    // The room appears while there is no leader.
    cluster.wait_quiet();
    let controller = cluster.controller();
    let offer = cluster.etcd.get("nodeleases/node-1").unwrap()["spec"]["capacity"]["cpu"].take();
    controller.kill();
    let agent = cluster.agent("node-1");
    agent.set_flag("--cpu", "8");
    agent.restart();
    wait_for("the larger offer", || {
        cluster.etcd.get("nodeleases/node-1").is_some_and(|lease| lease["spec"]["capacity"]["cpu"] != offer)
    });
    controller.start();
    cluster.wait_running("b", 1);
    assert!(cluster.allocations("a").is_empty());
}
