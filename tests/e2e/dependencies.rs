//! Jobs that wait for other jobs.

use std::{fs, thread};

use orch::model::{Deployment, DeploymentPhase, Role};
use serde_json::{Value, json};

use crate::harness::*;
use crate::periodic::{lines, runs};
use crate::scenario::*;

fn after(mut job: Value, needed: &str, condition: &str) -> Value {
    job["spec"]["dependsOn"] = json!([{"job": needed, "condition": condition}]);
    job
}

#[track_caller]
fn wait_message(cluster: &Cluster, job: &str, text: &str) {
    let says = || cluster.job(job)["status"]["message"].as_str().is_some_and(|message| message.contains(text));
    wait_for(&format!("{job} to say {text:?}"), says);
}

/// Exits with the code that [`end_migration`] gives it.
fn migration(cluster: &Cluster, edition: u32) -> Value {
    let file = cluster.dir().join(format!("migration-{edition}"));
    let script = format!("until test -s {0}; do sleep 0.1; done; exit $(cat {0})", file.display());
    with_group(job("migrate", "batch", 1, &script), json!({"restart": {"attempts": 0}, "reschedule": {"attempts": 0}}))
}

fn end_migration(cluster: &Cluster, edition: u32, code: u8) {
    fs::write(cluster.dir().join(format!("migration-{edition}")), code.to_string()).unwrap();
}

#[test]
fn each_version_waits_for_its_migration_while_repair_scaling_and_stopping_do_not() {
    let cluster = Cluster::start(1);
    let web = |edition| after(with_group(cluster.web(edition, 1), json!({"count": null})), "migrate", "complete");
    let diff = cluster.orchctl_with("diff -f -", web(1)).stdout;
    assert!(
        diff.contains("waits for job migrate to complete (it does not exist)") && diff.contains("1 to place"),
        "{diff}"
    );
    let mut waiting =
        Background::start(&mut cluster.orchctl_command(&["apply", "--wait", "-f", "-"]), &web(1).to_string());
    waiting.wait_for_output("version 1 waits for job migrate to complete (it does not exist)");
    cluster.apply(migration(&cluster, 1));
    waiting.wait_for_output("(it has not finished)");
    cluster.assert_settles();
    assert!(cluster.orchctl("describe job web").ok().contains("waiting: it has not finished"));
    assert!(cluster.allocations("web").is_empty() && cluster.list::<Deployment>().is_empty());
    end_migration(&cluster, 1, 0);
    assert!(waiting.finish().ok().contains("rolled out version 1"));
    cluster.orchctl("gc").ok();
    assert!(!cluster.job("migrate").is_null(), "a job names it");

    // Whatever their order in the file, the migration goes first. The new group is a part of the rollout.
    let second = with_groups(web(2), &["main", "extra"]);
    end_migration(&cluster, 2, 1);
    let failure = cluster.orchctl_with("apply --wait -f -", json!([second, migration(&cluster, 2)])).err();
    assert!(failure.contains("version 2 waits for job migrate, which has failed"), "{failure}");
    wait_message(&cluster, "web", "(it has failed)");
    let lost = cluster.holder(Role::Primary).metadata.name;
    cluster.orchctl(&format!("stop alloc {lost}")).ok();
    cluster.orchctl("scale job/web --group main --count 2").ok();
    cluster.wait_running("web", 2);
    cluster.wait_editions(&[1, 1]);
    cluster.orchctl("gc").ok();
    cluster.controller().restart();
    cluster.assert_settles();
    assert_eq!((cluster.editions(), cluster.list::<Deployment>().len()), (vec![1, 1], 1));

    end_migration(&cluster, 3, 0);
    cluster.apply(migration(&cluster, 3));
    cluster.wait_rollout(2, DeploymentPhase::Successful);
    cluster.orchctl("delete job migrate").ok();
    cluster.orchctl("scale job/web --group extra --count 2 --wait").ok();
    cluster.wait_editions(&[2, 2, 2, 2]);

    cluster.apply(web(3));
    wait_message(&cluster, "web", "version 3 waits");
    cluster.assert_settles();
    assert_eq!(cluster.editions(), [2, 2, 2, 2]);
    cluster.orchctl("stop job web --wait").ok();
    assert!(cluster.editions().is_empty());
}

#[test]
fn batch_work_and_a_parents_runs_wait_for_a_healthy_service_and_say_why() {
    let cluster = Cluster::start(1);
    let work = |name: &str, count, edition: u32| {
        let script = format!("echo {edition} >> '{}/{name}'", cluster.dir().display());
        after(job(name, "batch", count, &script), "web", "healthy")
    };
    let mut parent = work("nightly", 1, 1);
    parent["spec"]["periodic"] = json!({"schedules": ["@yearly"], "suspended": true});
    cluster.hold("1");
    cluster.apply(json!([cluster.web(1, 1), work("once", 1, 1), parent]));
    cluster.orchctl("run nightly").ok();
    wait_message(&cluster, "once", "job web to be healthy (it has not rolled out)");
    wait_message(&cluster, "nightly", "its runs wait for job web");
    wait_message(&cluster, &runs(&cluster, "nightly")[0], "waits for job web");
    for (needed, condition, why) in [
        ("web", "complete", "a service job never completes"),
        ("once", "healthy", "a batch job has no health"),
        ("once", "complete", "it waits for its own dependencies"),
        ("nightly", "complete", "it only launches runs"),
    ] {
        cluster.apply(after(job("last", "batch", 1, "true"), needed, condition));
        wait_message(&cluster, "last", why);
    }
    assert!(lines(&cluster, "once").is_empty() && lines(&cluster, "nightly").is_empty());

    cluster.release("1");
    cluster.roll_out(&after(job("last", "batch", 1, "true"), "once", "complete"));
    wait_for("both to run", || lines(&cluster, "once") == ["1"] && lines(&cluster, "nightly") == ["1"]);
    cluster.orchctl("stop job web --wait").ok();
    assert_eq!(cluster.job("once")["status"]["phase"], "Dead", "once met, it stays met");

    // The larger count starts nothing of the old version.
    cluster.apply(work("once", 2, 2));
    wait_message(&cluster, "once", "(it is stopped)");
    cluster.assert_settles();
    assert_eq!(lines(&cluster, "once"), ["1"]);
    cluster.apply(cluster.web(1, 1));
    cluster.roll_out(&work("once", 2, 2));
    assert_eq!(lines(&cluster, "once"), ["1", "2", "2"]);

    cluster.controller().set_flag("--gc-age", "1s");
    cluster.controller().restart();
    wait_for("the chain to be collected from its end", || {
        cluster.job("last").is_null() && cluster.job("once").is_null()
    });
}

#[test]
fn correcting_a_periodic_jobs_dependency_stops_the_run_that_holds_up_its_schedule() {
    let cluster = Cluster::start(1);
    let nightly = |needed| {
        let script = format!("echo $ORCH_JOB_NAME >> '{}/ran'", cluster.dir().display());
        let mut parent = after(job("nightly", "batch", 1, &script), needed, "healthy");
        parent["spec"]["periodic"] = json!({"schedules": ["* * * * * *"], "noOverlap": true});
        parent
    };
    cluster.apply(json!([cluster.web(1, 1), nightly("wbe")]));
    let held = wait_some("a run", || runs(&cluster, "nightly").pop());
    wait_message(&cluster, "nightly", &format!("skipped while its run {held} waits"));
    cluster.apply(nightly("web"));
    wait_for("a later run", || !lines(&cluster, "ran").is_empty());
    assert!(!lines(&cluster, "ran").contains(&held));
    assert!(cluster.orchctl(&format!("describe job {held}")).ok().contains("DependenciesChanged"));
}

#[test]
fn a_cycle_is_refused_with_its_path_also_when_applies_race_and_for_undo() {
    let cluster = Cluster::start(0);
    let alone = |name: &str| job(name, "service", 1, SLEEP);
    let link = |name: &str, needed: &str| after(alone(name), needed, "healthy");
    assert!(cluster.orchctl_with("apply -f -", link("a", "a")).err().contains("a -> a"));
    cluster.apply(json!([link("a", "b"), link("b", "c")]));
    for command in ["apply -f -", "diff -f -"] {
        assert!(cluster.orchctl_with(command, link("c", "a")).err().contains("c -> a -> b -> c"));
    }
    cluster.apply(alone("b"));
    cluster.apply(link("c", "a"));
    assert!(cluster.orchctl("rollout undo job/b --to-version 1").err().contains("b -> c -> a -> b"));

    let urls = [cluster.url(), cluster.new_controller().start().url()];
    for round in 0..10 {
        let names = [format!("x{round}"), format!("y{round}")];
        let apply = |side: usize| {
            let url = format!("{}/apis/orch.io/v1/namespaces/default/jobs/{}/apply", urls[side], names[side]);
            send(http().put(url).json(&link(&names[side], &names[1 - side]))).code
        };
        let mut codes =
            thread::scope(|scope| [0, 1].map(|side| scope.spawn(move || apply(side))).map(|it| it.join().unwrap()));
        codes.sort_unstable();
        assert_eq!(codes, [201, 422]);
    }

    // Only an edit behind the API's back can make one.
    let key = cluster.etcd.keys("jobversions/default/b/").pop().unwrap();
    let mut version = cluster.etcd.get(&key).unwrap();
    version["spec"]["job"]["dependsOn"] = json!([{"job": "c", "condition": "healthy"}]);
    cluster.etcd.put(&key, version);
    wait_message(&cluster, "c", "form a cycle, c -> a -> b -> c");
    cluster.wait_quiet();
}
