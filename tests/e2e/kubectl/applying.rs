//! `kubectl apply` of a file that has not changed.

use serde_json::{Value, json};

use super::tool::*;
use crate::harness::*;

const MARK: &str = "hunter2";

#[track_caller]
fn assert_unchanged(printed: &str, count: usize) {
    assert_eq!(printed.lines().filter(|line| line.ends_with(" unchanged")).count(), count, "{printed}");
}

fn object(kind: &str, name: &str, fields: Value) -> Value {
    let mut object = json!({"apiVersion": "orch.io/v1", "kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut object, &fields);
    object
}

#[test]
fn every_example_is_unchanged_when_applied_again() {
    let cluster = Cluster::empty();
    // One example runs on the hour.
    cluster.new_controller().flag("--disable-loop", "periodic").start();
    let Some(kubectl) = Kubectl::of(&cluster) else { return };
    let files = manifests("examples");
    for definition in definitions(&files) {
        kubectl.apply(definition);
    }
    kubectl.with_files("apply", &files).ok();
    let revision = cluster.wait_quiet();
    assert_unchanged(&kubectl.with_files("apply", &files).ok(), documents(&files).len());
    assert_eq!(kubectl.with_files("diff", &files).ok(), "");
    for file in &files {
        run(&mut cluster.orchctl_command(&["apply", "-f", file.to_str().unwrap()]), "").ok();
    }
    assert_unchanged(&kubectl.with_files("apply", &files).ok(), documents(&files).len());
    assert_eq!(cluster.etcd.revision(), revision);
}

#[test]
fn every_kind_is_unchanged_however_it_is_spelt() {
    let cluster = Cluster::start(1);
    let Some(kubectl) = Kubectl::of(&cluster) else { return };
    let web = job("web", "service", 1, "exec sleep 600");
    cluster.apply(&web);
    cluster.wait_running("web", 1);
    let pids = cluster.pids("web");
    let mut respelt = web.clone();
    respelt["spec"]["update"]["minHealthyTime"] = "0s 100ms".into();
    respelt["spec"]["groups"][0].as_object_mut().unwrap().remove("count");
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "spec": {"holderIdentity": "me"}});
    let event = json!({"regarding": {"kind": "Job", "name": "web"}, "type": "Normal", "reason": "A", "message": "b"});
    let others = [
        object("Namespace", "team", json!({"metadata": {"labels": {"a": "b"}}})),
        object("Node", "node-1", json!({"spec": {"unschedulable": false}})),
        object("SchedulerConfig", "default", json!({"spec": {"algorithm": "Spread"}})),
        object("Secret", "db", json!({"data": {"a": "aGVs\nbG8="}, "stringData": {"b": "c"}})),
        object("Lease", "lock", lease),
        object("Event", "noted", json!({"spec": event})),
    ];
    for job in [web, respelt] {
        let file = list(others.iter().cloned().chain([job]));
        kubectl.apply(&file);
        let revision = cluster.wait_quiet();
        assert_unchanged(&kubectl.apply(&file), 7);
        assert_eq!(cluster.etcd.revision(), revision);
    }
    assert_eq!((&cluster.job("web")["status"]["version"], cluster.pids("web")), (&json!(1), pids));
    assert_eq!(kubectl.table("get schedulerconfigs")[1][..2], ["default", "spread"]);
}

#[test]
fn a_secret_follows_its_file_and_its_values_are_never_stored_or_listed_in_the_clear() {
    let cluster = Cluster::start(0);
    let Some(kubectl) = Kubectl::of(&cluster) else { return };
    let stored = || cluster.get("namespaces/default/secrets/db")["data"].clone();
    let (mark, other) = ("aHVudGVyMg==", "eA==");
    for (fields, expected) in [
        (json!({"stringData": {"a": MARK, "b": "x", "c": "x"}}), json!({"a": mark, "b": other, "c": other})),
        (json!({"stringData": {"a": "x", "b": MARK}}), json!({"a": other, "b": mark})),
        (json!({"stringData": {"a": "x"}, "data": {"b": mark}}), json!({"a": other, "b": mark})),
        (json!({"stringData": {"a": "x", "b": MARK}}), json!({"a": other, "b": mark})),
        (json!({"data": {"b": mark}}), json!({"b": mark})),
        (json!({"stringData": {"a": MARK}}), json!({"a": mark})),
    ] {
        let file = object("Secret", "db", fields);
        kubectl.apply(&file);
        assert_eq!(stored(), expected, "{file}");
        assert_unchanged(&kubectl.apply(&file), 1);
        assert_eq!(kubectl.with("diff -f -", &file).ok(), "");
    }
    let file = object("Secret", "db", json!({"stringData": {"a": MARK}}));
    kubectl.edit("secret db", &format!("s/{mark}/{other}/")).ok();
    assert_eq!(stored(), json!({"a": other}));
    let diff = kubectl.with("diff -f -", &file);
    assert!(diff.code == 1 && !diff.stdout.contains(mark) && !diff.stdout.contains(MARK), "{diff:?}");
    assert_eq!(kubectl.apply(&file), "secret.orch.io/db configured\n");
    kubectl.run("label secret db tier=back").ok();
    assert_eq!(stored(), json!({"a": mark}));

    assert_eq!(kubectl.table("get secret db")[1][..2], ["db", "a"]);
    let (listed, in_etcd) = (kubectl.run("get secrets -o yaml").ok(), json!(cluster.etcd.entries("")).to_string());
    for text in [listed, kubectl.run("describe secret db").ok(), in_etcd, cluster.controller().log()] {
        assert!(!text.contains(MARK) && !text.contains(mark), "{text}");
    }
}
