//! orchctl's commands that change and wait: `--wait`, rollout, scale, stop, delete, gc, cordon and drain.

use orch::model::{AllocationPhase, Node, NodePhase};
use serde_json::{Value, json};

use crate::harness::{Cluster, Output, job, wait_for};

/// Each edition has another command, so going from one to another replaces the instances.
fn web(edition: u32, count: u32) -> Value {
    job("web", "service", count, &format!("exec sleep 60{edition}"))
}

fn failing(mut job: Value) -> Value {
    let group = &mut job["spec"]["groups"][0];
    group["tasks"][0]["process"] = json!({"command": "/no/such/program"});
    group["restart"] = json!({"attempts": 0, "mode": "fail"});
    group["reschedule"] = json!({"attempts": 0, "unlimited": false});
    job
}

fn apply_and_wait(cluster: &Cluster, job: &Value) -> Output {
    cluster.orchctl_with("apply --wait -f -", job)
}

#[track_caller]
fn assert_ends(output: Output, last_line: &str) {
    let stdout = output.ok();
    assert_eq!(stdout.lines().last(), Some(last_line), "{stdout}");
}

#[test]
fn a_wait_ends_when_services_have_rolled_out_and_batch_work_is_complete() {
    let cluster = Cluster::start(1);
    assert_ends(apply_and_wait(&cluster, &web(1, 2)), "job/web rolled out version 1");
    assert_eq!(cluster.job("web")["status"]["stable"], true);
    assert_eq!(cluster.tasks("web").len(), 2);
    assert_ends(apply_and_wait(&cluster, &web(1, 2)), "job/web is ready at version 1");
    assert_ends(
        apply_and_wait(&cluster, &job("probe", "system", 0, "exec sleep 600")),
        "job/probe rolled out version 1",
    );
    assert_ends(apply_and_wait(&cluster, &job("once", "batch", 2, "true")), "job/once completed");
    assert_eq!(cluster.allocations_in("once", AllocationPhase::Complete).len(), 2);
}

#[test]
fn a_wait_fails_with_the_deepest_cause_and_fails_again_for_the_same_file() {
    let cluster = Cluster::start(1);
    for broken in [failing(web(1, 1)), failing(job("once", "batch", 1, ""))] {
        for outcome in ["created", "unchanged"] {
            let output = apply_and_wait(&cluster, &broken);
            assert_eq!(output.code, 1, "{output:?}");
            assert!(output.stdout.contains(outcome) && output.stderr.contains("/no/such/program"), "{output:?}");
        }
    }
    assert!(cluster.orchctl("rollout status job/web").err().contains("version 1 failed"));
}

#[test]
fn a_wait_shows_what_holds_it_up_and_ends_on_a_timeout_a_newer_version_or_a_delete() {
    let cluster = Cluster::start(0);
    let output = cluster.orchctl_with("apply --wait --timeout 1s -f -", web(1, 1));
    assert!(output.err().contains("gave up waiting for job/web after 1s"));

    let mut overtaken = cluster.orchctl_background("rollout status job/web");
    overtaken.wait_for_output("the cluster has no nodes");
    cluster.apply(web(2, 1));
    assert!(overtaken.finish().err().contains("version 1 was cancelled"));

    let mut orphaned = cluster.orchctl_background("rollout status job web");
    orphaned.wait_for_output("version 2");
    assert!(cluster.orchctl("rollout status web --watch=false").ok().contains("version 2"));
    assert_eq!(cluster.orchctl("delete job web").ok(), "job/web deleted\n");
    assert!(orphaned.finish().err().contains("job/web was deleted"));
}

#[test]
fn canaries_end_a_wait_and_the_rollout_is_steered_by_hand() {
    let cluster = Cluster::start(1);
    let with_canary = |edition| {
        let mut job = web(edition, 2);
        job["spec"]["update"]["canary"] = 1.into();
        job
    };
    apply_and_wait(&cluster, &with_canary(1)).ok();
    assert!(cluster.orchctl("rollout promote job/web").err().contains("web"));
    let advice = "job/web has healthy canaries of version 2; to go on: orchctl rollout promote job/web";
    assert_ends(apply_and_wait(&cluster, &with_canary(2)), advice);

    assert_eq!(cluster.orchctl("rollout pause job/web").ok(), "job/web paused\n");
    assert!(cluster.orchctl("rollout status job/web --watch=false").ok().contains("version 2 is paused"));
    assert_eq!(cluster.orchctl("rollout resume job/web").ok(), "job/web resumed\n");
    assert!(cluster.orchctl("rollout promote job/web --group other").err().contains("other"));
    assert_eq!(cluster.orchctl("rollout promote job/web --group main").ok(), "job/web promoted\n");
    assert_ends(cluster.orchctl("rollout status job/web"), "job/web rolled out version 2");

    apply_and_wait(&cluster, &with_canary(3)).ok();
    cluster.orchctl("rollout fail job/web").ok();
    assert!(cluster.orchctl("rollout status job/web").err().contains("version 3 failed"));

    let mut automatic = with_canary(4);
    automatic["spec"]["update"]["autoPromote"] = true.into();
    assert_ends(apply_and_wait(&cluster, &automatic), "job/web rolled out version 4");
}

#[test]
fn history_shows_what_made_each_version_and_what_it_changed() {
    let cluster = Cluster::start(1);
    apply_and_wait(&cluster, &web(1, 1)).ok();
    apply_and_wait(&cluster, &failing(web(2, 1))).err();
    assert!(cluster.orchctl("rollout undo job/web --to-version 9").err().contains('9'));
    assert_ends(cluster.orchctl("rollout undo job/web --wait"), "job/web rolled out version 3");
    let before = cluster.pids("web");
    assert_ends(cluster.orchctl("rollout restart job/web --wait"), "job/web rolled out version 4");
    assert_ne!(cluster.pids("web"), before);

    let history = cluster.orchctl("rollout history job/web").ok();
    let rows: Vec<_> =
        history.lines().map(|row| row.split_whitespace().skip(2).collect::<Vec<_>>().join(" ")).collect();
    let expected = ["Apply yes Successful", "Apply no Failed", "Undo to 1 yes Successful", "Restart yes Successful"];
    assert!(rows.len() == 5 && rows[1..].iter().zip(expected).all(|(row, start)| row.starts_with(start)), "{history}");

    let change = "~ spec.groups[main].tasks[main].process.command: \"sh\" -> \"/no/such/program\" (replace)";
    assert!(cluster.orchctl("rollout history job/web --diff").ok().contains(change));
    assert!(cluster.orchctl("rollout diff job/web 1 2").ok().contains(change));
    assert_eq!(cluster.orchctl("rollout diff job web 1 3").ok(), "Version 1 -> 3:\n  no differences\n");
    assert!(cluster.orchctl("rollout diff job/web 3").ok().contains("restartedAtVersion"));
    assert!(cluster.orchctl("get job web --version 2").ok().contains("command: /no/such/program"));
    assert!(cluster.orchctl("get job web --version 9").err().contains("has no version 9; it has 1, 2, 3, 4"));
}

#[test]
fn scale_stop_and_gc_have_taken_effect_when_they_return() {
    let cluster = Cluster::start(1);
    apply_and_wait(&cluster, &web(1, 1)).ok();
    assert_ends(cluster.orchctl("scale job/web --count 3 --wait"), "job/web is ready at version 1");
    assert_eq!(cluster.tasks("web").len(), 3);
    assert_eq!(cluster.orchctl("scale job web --group main --replicas 3").ok(), "job/web unchanged\n");
    assert!(cluster.orchctl("scale job/web --group other --count 1").err().contains("other"));

    let id = cluster.allocations("web").remove(0).metadata.name;
    assert_ends(cluster.orchctl(&format!("stop alloc {} --wait", &id[..8])), &format!("allocation/{id} has stopped"));
    assert!(cluster.tasks("web").iter().all(|task| task.var("ORCH_ALLOC_ID") != id));
    cluster.wait_running("web", 3);

    assert_ends(cluster.orchctl("stop job web --wait"), "job/web has stopped");
    assert!(cluster.tasks("web").is_empty());
    assert_eq!(cluster.orchctl("stop job/web").ok(), "job/web already stopped\n");
    assert!(cluster.orchctl("get job web").ok().contains("Dead,Stopped"));
    assert_eq!(cluster.orchctl("gc").ok(), "garbage collected\n");
    assert_eq!(cluster.allocations("web"), []);
}

#[test]
fn drain_returns_when_the_processes_are_gone_and_uncordon_reopens_the_node() {
    let cluster = Cluster::start(2);
    assert_eq!(cluster.orchctl("cordon node-2").ok(), "node/node-2 cordoned\n");
    assert_eq!(cluster.orchctl("cordon node/node-2").ok(), "node/node-2 already cordoned\n");
    apply_and_wait(&cluster, &web(1, 2)).ok();

    let mut drain = cluster.orchctl_background("drain node-1");
    drain.wait_for_output("2 allocations left: 2 of job/web");
    assert_eq!(cluster.orchctl("uncordon node-1").ok(), "node/node-1 uncordoned\n");
    assert!(drain.finish().err().contains("called off"));
    assert_eq!(cluster.find::<Node>("node-1").unwrap().spec, Default::default());

    cluster.orchctl("uncordon node-2").ok();
    assert_ends(cluster.orchctl("drain node-1 --deadline 10m"), "node/node-1 drained");
    assert!(cluster.tasks("web").iter().all(|task| task.var("ORCH_NODE_NAME") == "node-2"));
    assert!(cluster.orchctl("get node node-1").ok().contains("Ready,Drained"));
    assert!(cluster.orchctl("drain node-9").err().contains("node-9"));

    cluster.orchctl("drain node-2 --detach --deadline 0").ok();
    wait_for("the deadline to stop what has nowhere to go", || cluster.tasks("web").is_empty());
}

#[test]
fn a_drain_of_a_node_that_is_down_says_that_it_cannot_be_confirmed() {
    let cluster = Cluster::start(1);
    apply_and_wait(&cluster, &web(1, 1)).ok();
    cluster.agent("node-1").kill();
    cluster.wait_node("node-1", NodePhase::Down);
    assert!(cluster.orchctl("drain node-1").err().contains("its processes cannot be confirmed gone"));
    assert_eq!(cluster.orchctl("delete node node-1").ok(), "node/node-1 deleted\n");
}

#[test]
fn undo_goes_back_to_neither_a_stop_nor_a_version_that_failed() {
    let cluster = Cluster::start(1);
    apply_and_wait(&cluster, &web(1, 1)).ok();
    cluster.orchctl("stop job web --wait").ok();
    apply_and_wait(&cluster, &failing(web(2, 1))).err();
    apply_and_wait(&cluster, &web(3, 1)).ok();
    cluster.orchctl("rollout undo job/web").ok();
    assert_eq!(cluster.get("namespaces/default/jobversions/web.v5")["spec"]["restores"], 1);
}
