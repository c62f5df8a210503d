//! With a built-in loop disabled, each test does that loop's work through the API.

use std::fs;

use orch::model::{Allocation, Deployment, DeploymentPhase, Evaluation, Event, Request, Resource, Role};
use serde_json::{Value, json};

use crate::custom_kinds::{assert_ok, assert_refused, patch};
use crate::harness::*;
use crate::history::History;
use crate::scenario::*;

fn without(name: &str) -> Cluster {
    let cluster = Cluster::empty();
    cluster.new_controller().flag("--disable-loop", name).flag("--gc-age", "1s").start();
    cluster.start_agents(1);
    cluster
}

fn path<R: Resource>(object: &R) -> String {
    format!("namespaces/default/{}/{}", R::PLURAL, object.metadata().name)
}

#[track_caller]
fn delete(cluster: &Cluster, path: &str) -> Reply {
    cluster.api("DELETE", path, &Value::Null)
}

/// Runs a command that makes a request, and serves that by `work`.
#[track_caller]
fn serve(cluster: &Cluster, line: &str, work: impl FnOnce()) {
    let mut command = cluster.orchctl_background(line);
    let request: Request = wait_some("the request", || cluster.list().pop());
    assert!(request.metadata.annotations.contains_key(Request::DISABLED_LOOP));
    assert!(cluster.orchctl("doctor").stdout.contains("waits for a replacement"));
    work();
    assert_ok(delete(cluster, &path(&request)));
    let output = command.finish();
    assert!(output.stderr.contains("loop is disabled"), "{output:?}");
    output.ok();
}

/// Asks for the deletion of every object of a kind, and gives the reasons of the refusals.
fn collect<R: Resource>(cluster: &Cluster) -> String {
    let replies = cluster.list::<R>().into_iter().map(|object| delete(cluster, &path(&object)));
    let refused = replies.filter(|reply| reply.code != 200).inspect(|reply| assert_eq!(reply.code, 409, "{reply:?}"));
    refused.map(|reply| reply.body["message"].to_string()).collect()
}

#[test]
fn a_replacement_for_gc_deletes_what_has_finished_and_is_told_why_the_rest_must_stay() {
    let cluster = without("gc");
    let log = cluster.dir().join("runs");
    cluster.roll_out(&job("once", "batch", 2, &format!("echo ran >> '{}'", log.display())));
    cluster.roll_out(&cluster.web(1, 1));
    cluster.roll_out(&cluster.web(2, 1));
    cluster.wait_quiet();
    assert_eq!(cluster.list::<Allocation>().len(), 4);
    let (finished, pids) = (cluster.job("once")["status"].take(), cluster.pids("web"));
    let version = |name: &str| delete(&cluster, &format!("namespaces/default/jobversions/{name}"));
    assert_refused(version("web.v1"), 409, &["an allocation refers to it"]);
    assert_refused(version("web.v2"), 409, &["the current one"]);

    serve(&cluster, "gc", || {
        assert!(collect::<Allocation>(&cluster).contains("has not ended"));
        assert!(collect::<Deployment>(&cluster).contains("the version that runs"));
        assert_eq!(collect::<Evaluation>(&cluster) + &collect::<Event>(&cluster), "");
        assert_ok(version("web.v1"));
    });
    cluster.assert_settles();
    let left = ["allocations/", "allocstatus/", "deployments/", "evaluations/", "events/", "jobversions/"];
    assert_eq!(left.map(|table| cluster.etcd.keys(table).len()), [1, 1, 1, 0, 0, 2]);
    assert_eq!((cluster.job("once")["status"].take(), cluster.pids("web")), (finished, pids));
    assert_eq!(History::of(&cluster, "once").created().len(), 2);
    assert_eq!(fs::read_to_string(log).unwrap(), "ran\nran\n");

    // The keys that the API cannot name still go with their job.
    assert_ok(delete(&cluster, "namespaces/default/jobs/once"));
    wait_for("every trace of the job to go", || cluster.etcd.keys("").iter().all(|key| !key.contains("/once")));
}

#[test]
fn a_replacement_for_the_deployment_loop_promotes_and_ends_rollouts() {
    let cluster = without("deployment");
    let write = |version: u64, status: Value| {
        let is_it = |one: &Deployment| one.spec.job_ref.version == version;
        let deployment = wait_some("the rollout", || cluster.list().into_iter().find(is_it));
        patch(&cluster, &format!("{}/status", path(&deployment)), json!({"status": status}))
    };
    let web = |edition| with_update(cluster.web(edition, 2), json!({"canary": 1, "autoPromote": true}));
    cluster.apply(web(1));
    cluster.wait_serving(2);
    cluster.wait_quiet();
    assert_eq!(cluster.rollout(1).phase, DeploymentPhase::Running);
    assert!(assert_ok(write(1, json!({"phase": "Successful"})))["status"]["finishedAt"].is_string());
    assert_refused(write(1, json!({"phase": "Running"})), 422, &["the rollout is over"]);
    wait_for("the version to be stable", || cluster.job("web")["status"]["stable"] == true);

    cluster.apply(web(2));
    cluster.holder(Role::Canary);
    cluster.wait_serving(3);
    assert_refused(write(2, json!({"phase": "Successful"})), 422, &["wait for promotion"]);
    assert_refused(write(2, json!({"groups": {"main": {"canaries": 0}}})), 422, &["follow from the job"]);
    assert_refused(write(2, json!({"phaze": "Paused"})), 422, &["did you mean \"phase\""]);
    serve(&cluster, "rollout promote job/web", || {
        assert_ok(write(2, json!({"groups": {"main": {"promoted": true}}})));
    });
    cluster.wait_editions(&[2, 2]);

    assert_ok(write(2, json!({"phase": "Failed", "message": "the error rate rose"})));
    assert_ok(cluster.api("POST", "namespaces/default/jobs/web/undo", &json!({})));
    cluster.wait_editions(&[1, 1]);
    assert_ok(write(3, json!({"phase": "Successful"})));
    cluster.assert_settles();
}

#[test]
fn a_replacement_for_the_periodic_loop_launches_the_runs_and_no_other_loop_can_be_disabled() {
    let cluster = Cluster::empty();
    let mut wrong = std::process::Command::new(cluster.binary("orchd"));
    wrong.args(["controller", "--etcd", &cluster.etcd.url(), "--listen", "127.0.0.1:0", "--disable-loop", "scheduler"]);
    assert!(run(&mut wrong, "").err().contains("gc, periodic, deployment"));

    cluster.new_controller().flag("--disable-loop", "periodic").repeat_flag("--disable-loop", "gc").start();
    cluster.start_agents(1);
    let mut tick = job("tick", "batch", 1, "true");
    tick["spec"]["periodic"] = json!({"schedules": ["* * * * * *"]});
    cluster.apply(tick);
    cluster.wait_quiet();
    assert_eq!(cluster.etcd.keys("jobs/"), ["jobs/default/tick"]);
    assert_eq!(cluster.api("POST", "namespaces/default/jobs/tick/run", &Value::Null).code, 201);
    wait_for("the run to complete", || cluster.job("tick")["status"]["runs"]["complete"] == 1);
    cluster.assert_settles();
}
