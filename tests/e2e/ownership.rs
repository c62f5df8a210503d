//! Owner references, cascading deletion and finalizers, across custom and built-in kinds.

use orch::model::NodePhase;
use serde_json::{Value, json};

use crate::custom_kinds::{DEFINITIONS, WIDGETS, assert_ok, assert_refused, create, definition, patch, widget};
use crate::harness::*;
use crate::scenario::*;

const JOBS: &str = "namespaces/default/jobs";
const HOLD: &str = "example.com/hold";

fn reference(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "blockOwnerDeletion": true})
}

fn owned(mut object: Value, owners: &[&Value]) -> Value {
    object["metadata"]["ownerReferences"] = owners.iter().map(|owner| reference(owner)).collect();
    object
}

fn held(mut object: Value) -> Value {
    object["metadata"]["finalizers"] = json!([HOLD]);
    object
}

fn at(name: &str) -> String {
    format!("{WIDGETS}/{name}")
}

#[track_caller]
fn delete(cluster: &Cluster, path: &str, policy: &str) {
    assert_ok(cluster.api("DELETE", path, &json!({"propagationPolicy": policy})));
}

#[track_caller]
fn wait_gone(cluster: &Cluster, path: &str) {
    wait_for(&format!("{path} to go"), || cluster.get(path).is_null());
}

#[track_caller]
fn wait_marked(cluster: &Cluster, path: &str) {
    wait_for(&format!("{path} to be marked"), || cluster.get(path)["metadata"]["deletionTimestamp"].is_string());
}

#[track_caller]
fn release(cluster: &Cluster, path: &str) {
    assert_ok(patch(cluster, path, json!({"metadata": {"finalizers": null}})));
}

#[test]
fn deletion_cascades_in_the_background_or_the_foreground_or_orphans_and_cycles_end() {
    let cluster = Cluster::start(1);
    create(&cluster, DEFINITIONS, &definition("Widget", "Namespaced"));
    let make = |object: Value| create(&cluster, WIDGETS, &object);

    // From a custom object to a job, and on to a secret. What has a second owner stays.
    let (top, other) = (make(widget("top")), make(widget("other")));
    let web = create(&cluster, JOBS, &owned(job("web", "service", 1, SLEEP), &[&top]));
    let secret =
        json!({"apiVersion": "orch.io/v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "b"}});
    create(&cluster, "namespaces/default/secrets", &owned(secret, &[&web]));
    make(owned(widget("shared"), &[&top, &other]));
    cluster.wait_running("web", 1);
    delete(&cluster, &at("top"), "Background");
    make(widget("top"));
    wait_gone(&cluster, "namespaces/default/secrets/s");
    wait_for("the job's task to end", || cluster.tasks("web").is_empty());
    let owners = |name: &str| cluster.get(&at(name))["metadata"]["ownerReferences"].clone();
    wait_for("the lost owner to be forgotten", || owners("shared") == json!([reference(&other)]));
    make(owned(widget("late"), &[&top]));
    wait_gone(&cluster, &at("late"));

    delete(&cluster, &at("other"), "Orphan");
    wait_gone(&cluster, &at("other"));
    assert_eq!(owners("shared"), Value::Null);

    let first = make(widget("first"));
    let second = make(owned(widget("second"), &[&first]));
    make(held(owned(widget("third"), &[&second])));
    delete(&cluster, &at("first"), "Foreground");
    wait_marked(&cluster, &at("third"));
    cluster.controller().terminate().ok();
    cluster.controller().start();
    cluster.wait_quiet();
    for name in ["first", "second"] {
        assert_eq!(cluster.get(&at(name))["metadata"]["finalizers"], json!(["foregroundDeletion"]));
    }
    release(&cluster, &at("third"));
    wait_gone(&cluster, &at("first"));

    for policy in ["Foreground", "Background"] {
        let egg = make(widget("egg"));
        let hen = make(owned(widget("hen"), &[&egg]));
        assert_ok(cluster.api("PUT", &at("egg"), &owned(egg, &[&hen])));
        delete(&cluster, &at("egg"), policy);
        ["egg", "hen"].into_iter().for_each(|name| wait_gone(&cluster, &at(name)));
    }

    let mut wrong = owned(widget("wrong"), &[&top, &other]);
    wrong["metadata"]["finalizers"] = json!(["no spaces"]);
    let references = &mut wrong["metadata"]["ownerReferences"];
    set(&mut references[0], json!({"controller": true, "uid": null}));
    set(&mut references[1], json!({"controller": true, "apiVersion": "orch.io/v1", "kind": "Allocation"}));
    let causes = ["finalizers[0]", "[0].uid: is required", "[1].kind", "only one may have controller"];
    assert_refused(cluster.api("POST", WIDGETS, &wrong), 422, &causes);
    cluster.assert_settles();
    assert_eq!(
        cluster.etcd.keys("custom/example.com/"),
        ["shared", "top"].map(|it| format!("custom/example.com/Widget/default/{it}"))
    );
}

#[test]
fn an_owner_in_doubt_deletes_nothing_and_a_deleted_definition_takes_its_objects_and_theirs() {
    let cluster = Cluster::start(0);
    create(&cluster, DEFINITIONS, &definition("Widget", "Namespaced"));
    let owner = create(&cluster, WIDGETS, &widget("owner"));
    let gadget = json!({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": {"name": "g", "uid": "1"}});
    create(&cluster, JOBS, &owned(job("of-widget", "service", 0, SLEEP), &[&owner]));
    create(&cluster, JOBS, &owned(job("of-gadget", "service", 0, SLEEP), &[&gadget]));
    let key = "custom/example.com/Widget/default/owner";
    let intact = cluster.etcd.get(key).unwrap();
    cluster.etcd.put(key, "not JSON");
    cluster.controller().terminate().ok();
    cluster.controller().start();
    cluster.leader();
    cluster.wait_quiet();
    assert_eq!(cluster.etcd.keys("jobs/").len(), 2);
    cluster.etcd.put(key, intact);
    create(&cluster, DEFINITIONS, &definition("Gadget", "Cluster"));
    wait_gone(&cluster, &format!("{JOBS}/of-gadget"));
    assert!(cluster.job("of-widget").is_object());

    create(&cluster, WIDGETS, &held(widget("slow")));
    let path = format!("{DEFINITIONS}/widgets.example.com");
    delete(&cluster, &path, "Background");
    wait_marked(&cluster, &at("slow"));
    assert_refused(cluster.api("POST", WIDGETS, &widget("new")), 403, &["being deleted"]);
    let of_slow = owned(job("of-slow", "service", 0, SLEEP), &[&cluster.get(&at("slow"))]);
    create(&cluster, JOBS, &of_slow);
    release(&cluster, &at("slow"));
    wait_gone(&cluster, &path);
    assert_eq!([cluster.etcd.keys("custom/example.com/"), cluster.etcd.keys("jobs/")].concat(), [""; 0]);
    cluster.assert_settles();
}

#[test]
fn gc_waits_for_finalizers_on_dead_jobs_and_down_nodes_and_spares_a_job_that_has_an_owner() {
    let cluster = Cluster::empty();
    cluster.new_controller().flag("--gc-age", "1s").start();
    cluster.start_agents(1);
    create(&cluster, DEFINITIONS, &definition("Widget", "Namespaced"));
    let owner = create(&cluster, WIDGETS, &widget("owner"));
    create(&cluster, JOBS, &owned(job("owned", "batch", 1, "true"), &[&owner]));
    create(&cluster, JOBS, &held(job("held", "batch", 1, "true")));
    cluster.wait_node("node-1", NodePhase::Ready);
    assert_ok(patch(&cluster, "nodes/node-1", json!({"metadata": {"finalizers": [HOLD]}})));
    wait_for("the owned job to end", || cluster.job("owned")["status"]["phase"] == "Dead");
    let held_job = format!("{JOBS}/held");
    wait_marked(&cluster, &held_job);
    cluster.agent("node-1").kill_machine();
    cluster.expire("node-1");
    wait_marked(&cluster, "nodes/node-1");
    cluster.orchctl("gc").ok();
    cluster.assert_settles();
    assert_eq!(cluster.etcd.keys("jobs/"), ["jobs/default/held", "jobs/default/owned"]);

    release(&cluster, &held_job);
    release(&cluster, "nodes/node-1");
    delete(&cluster, &at("owner"), "Background");
    wait_for("all to go", || ["job", "node", "ledgers"].iter().all(|prefix| cluster.etcd.keys(prefix).is_empty()));
}
