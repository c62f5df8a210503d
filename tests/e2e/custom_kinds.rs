//! Definitions, the objects of custom kinds, leases, and events and conditions from outside.

use orch::model::{Event, EventType, Node, NodePhase};
use serde_json::{Value, json};

use crate::harness::*;
use crate::history::writes;
use crate::scenario::*;

pub const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const WIDGETS: &str = "/apis/example.com/v1/namespaces/default/widgets";
pub const EVENTS: &str = "namespaces/default/events";

/// With what kubebuilder and kube-rs put into the files that they generate.
pub fn definition(kind: &str, scope: &str) -> Value {
    let spec = json!({"type": "object", "required": ["size"], "properties": {
        "size": {"type": "integer", "format": "uint32", "minimum": 0.0, "maximum": 10.0},
        "color": {"type": "string", "enum": ["red", "blue", null], "nullable": true, "default": "red"},
        "host": {"type": "string", "pattern": "^[\\w-]{1,63}$"},
        "port": {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": true},
        "tags": {"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"},
    }});
    let status = json!({"type": "object", "nullable": true, "properties": {"size": {"type": "integer"}}});
    let fields = json!({"kind": {"type": "string"}, "metadata": {"type": "object"}, "spec": spec, "status": status});
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "title": kind, "required": ["spec"], "properties": fields}},
        "subresources": {"status": {}, "scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}},
        "additionalPrinterColumns": [{"name": "Size", "type": "integer", "jsonPath": ".spec.size"}],
        "selectableFields": [{"jsonPath": ".spec.color"}],
    });
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com"), "creationTimestamp": null},
        "spec": {
            "group": "example.com", "scope": scope, "versions": [version],
            "names": {"kind": kind, "plural": plural, "categories": [], "shortNames": []},
        },
        "status": {"acceptedNames": {"kind": "", "plural": ""}, "conditions": [], "storedVersions": []},
    })
}

pub fn widget(name: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": {"size": 1}})
}

#[track_caller]
pub fn create(cluster: &Cluster, collection: &str, object: &Value) -> Value {
    let reply = cluster.api("POST", collection, object);
    assert_eq!(reply.code, 201, "{}", reply.body);
    reply.body
}

#[track_caller]
pub fn patch(cluster: &Cluster, path: &str, patch: Value) -> Reply {
    send(cluster.request("PATCH", path).header("Content-Type", "application/merge-patch+json").body(patch.to_string()))
}

#[track_caller]
pub fn assert_ok(reply: Reply) -> Value {
    assert_eq!(reply.code, 200, "{}", reply.body);
    reply.body
}

#[track_caller]
pub fn assert_refused(reply: Reply, code: u16, words: &[&str]) {
    let message = reply.body["message"].as_str().unwrap_or_default();
    assert!(reply.code == code && words.iter().all(|word| message.contains(word)), "{}: {}", reply.code, reply.body);
}

#[test]
fn a_definition_is_checked_and_established_and_its_schema_holds_its_objects() {
    let cluster = Cluster::start(0);
    let written = definition("Widget", "Namespaced");
    let schema = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";
    let mistakes = json!([
        ["/metadata", "name", "other.example.com", "widgets.example.com"],
        ["/spec", "group", "orch.io", "is built in"],
        ["/spec", "scope", "Namespace", "did you mean \"Namespaced\""],
        ["/spec", "conversion", {"strategy": "Webhook"}, "conversion webhook"],
        ["/spec/names", "kind", "Wid/get", "spec.names.kind"],
        ["/spec/versions/0", "storage", false, "exactly one"],
        ["/spec/versions/0/additionalPrinterColumns/0", "jsonPath", "spec[", "jsonPath"],
        ["/spec/versions/0/subresources/scale", "specReplicasPath", ".status.size", "starts with .spec."],
        [schema, "x-kubernetes-validations", [{"rule": "self.size > 0"}], "CEL"],
        [schema, "type", null, "spec.type: is required"],
        [schema, "default", {"size": 11}, "default.size: 11 is more than 10"],
    ]);
    for mistake in mistakes.as_array().unwrap() {
        let (mut wrong, text) = (written.clone(), |position: usize| mistake[position].as_str().unwrap());
        wrong.pointer_mut(text(0)).unwrap()[text(1)] = mistake[2].clone();
        assert_refused(cluster.api("POST", DEFINITIONS, &wrong), 422, &[text(3)]);
    }

    let path = format!("{DEFINITIONS}/widgets.example.com");
    let stored = create(&cluster, &format!("{DEFINITIONS}?fieldValidation=Strict"), &written);
    assert_eq!(stored["spec"]["versions"], written["spec"]["versions"]);
    assert_eq!(stored["status"]["acceptedNames"]["singular"], "widget");
    assert_eq!(stored["status"]["storedVersions"], json!(["v1"]));
    assert_eq!(stored["status"]["conditions"][1]["type"], "Established");
    assert_eq!(assert_ok(cluster.api("PUT", &path, &written)), stored);
    assert_refused(patch(&cluster, &path, json!({"spec": {"scope": "Cluster"}})), 422, &["cannot be changed"]);
    let mut rival = definition("Gadget", "Cluster");
    rival["spec"]["names"]["shortNames"] = json!(["widget"]);
    assert_refused(cluster.api("POST", DEFINITIONS, &rival), 422, &["taken by widgets.example.com"]);

    let mut wrong = widget("a");
    wrong["spec"] = json!({"sise": 1, "color": "bleu", "host": "é", "port": 1.5, "tags": ["x", "x"]});
    let causes =
        ["did you mean \"size\"", "spec.size: is required", "\"blue\"", "spec.host", "spec.port", "spec.tags[1]"];
    assert_refused(cluster.api("POST", &format!("{WIDGETS}?fieldValidation=Strict"), &wrong), 422, &causes);
    let mut loose = widget("a");
    loose["spec"] = json!({"size": 9, "host": null, "extra": 1});
    set(&mut loose["metadata"], json!({"managedFields": [], "selfLink": "", "creationTimestamp": null}));
    assert_eq!(create(&cluster, WIDGETS, &loose)["spec"], json!({"size": 9, "color": "red"}));

    // A stricter schema locks no object, and a new storage version is noted.
    let mut stricter = written.clone();
    stricter.pointer_mut(schema).unwrap()["properties"]["size"]["maximum"] = 5.into();
    let mut next = stricter["spec"]["versions"][0].clone();
    set(&mut next, json!({"name": "v2"}));
    set(
        &mut stricter["spec"]["versions"][0],
        json!({"storage": false, "deprecated": true, "deprecationWarning": "use v2"}),
    );
    stricter["spec"]["versions"].as_array_mut().unwrap().push(next);
    assert_eq!(assert_ok(cluster.api("PUT", &path, &stricter))["status"]["storedVersions"], json!(["v1", "v2"]));
    let object = format!("{WIDGETS}/a");
    let reply = patch(&cluster, &object, json!({"spec": {"color": "blue"}}));
    assert_eq!(reply.headers["warning"], "299 - \"use v2\"");
    assert_ok(reply);
    assert_refused(patch(&cluster, &object, json!({"spec": {"size": 8}})), 422, &["8 is more than 5"]);
    assert_refused(patch(&cluster, &format!("{object}/status"), json!({"status": {"size": -1}})), 422, &["a count"]);

    let leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
    let lease = |time: &str| json!({"metadata": {"name": "lock"}, "spec": {"holderIdentity": "me", "renewTime": time}});
    assert_refused(cluster.api("POST", leases, &lease("soon")), 422, &["spec.renewTime"]);
    let time = "2030-01-02T03:04:05.000006Z";
    assert_eq!(create(&cluster, leases, &lease(time))["spec"]["renewTime"], time);
    cluster.assert_settles();
}

#[test]
fn a_damaged_key_gets_one_event_and_a_malformed_definition_deletes_nothing() {
    let cluster = Cluster::empty();
    cluster.new_controller().flag("--gc-age", "1s").start();
    create(&cluster, DEFINITIONS, &definition("Widget", "Namespaced"));
    create(&cluster, WIDGETS, &widget("a"));
    let definition_key = "custom/apiextensions.k8s.io/CustomResourceDefinition/_/widgets.example.com";
    let intact = cluster.etcd.get(definition_key).unwrap();
    let mut malformed = intact.clone();
    malformed["spec"]["versions"] = json!([]);
    let cleanup = "customresourcecleanup.apiextensions.k8s.io";
    set(&mut malformed["metadata"], json!({"deletionTimestamp": "2020-01-01T00:00:00Z", "finalizers": [cleanup]}));
    cluster.etcd.put(definition_key, malformed);
    cluster.etcd.put("secrets/default/plain", json!({"metadata": "hunter2"}));

    let warnings = || {
        let events = cluster.list::<Event>();
        assert!(
            events.iter().all(|it| it.spec.event_type == EventType::Warning && !it.spec.message.contains("hunter2"))
        );
        let mut keys: Vec<String> = events.into_iter().map(|event| event.spec.regarding.name).collect();
        keys.sort();
        keys
    };
    wait_for("an event for each key", || warnings() == [definition_key, "secrets/default/plain"]);
    let event = format!("{EVENTS}/{}", cluster.list::<Event>()[0].metadata.name);
    assert_refused(cluster.api("DELETE", &event, &Value::Null), 409, &["mended"]);
    cluster.controller().terminate().ok();
    cluster.controller().start();
    cluster.leader();
    cluster.wait_quiet();
    assert_eq!(writes(&cluster).iter().filter(|write| write.key.starts_with("events/")).count(), 2);
    let report = cluster.orchctl("doctor").stdout;
    assert!(report.contains(definition_key) && report.contains("have no definition"), "{report}");

    cluster.etcd.put(definition_key, intact);
    cluster.etcd.delete("secrets/default/plain");
    wait_for("the events to go with the damage", || warnings().is_empty());
    assert_eq!(cluster.get(&format!("{WIDGETS}/a"))["spec"]["size"], 1);
    cluster.assert_settles();
}

#[test]
fn events_about_any_kind_are_bounded_and_go_with_their_object() {
    let cluster = Cluster::start(0);
    create(&cluster, DEFINITIONS, &definition("Widget", "Namespaced"));
    let uid = create(&cluster, WIDGETS, &widget("same"))["metadata"]["uid"].take();
    cluster.apply(job("same", "service", 0, SLEEP));
    let event = |api_version: &str, kind: &str, message: String| {
        let regarding = json!({"apiVersion": api_version, "kind": kind, "name": "same"});
        let spec = json!({"regarding": regarding, "type": "Normal", "reason": "Seen", "message": message});
        json!({"apiVersion": "orch.io/v1", "kind": "Event", "spec": spec})
    };
    let messages = |kind: &str| -> Vec<String> {
        let is_it = |event: &Event| event.spec.regarding.kind == kind && event.spec.reason == "Seen";
        cluster.list().into_iter().filter(is_it).map(|event| event.spec.message).collect()
    };
    let wrong = event("", "Widget", "x".repeat(5000));
    assert_refused(cluster.api("POST", EVENTS, &wrong), 422, &["spec.regarding.kind", "spec.message"]);
    create(&cluster, EVENTS, &event("orch.io/v1", "Job", "kept".into()));
    for number in 0..103 {
        let stored = create(&cluster, EVENTS, &event("example.com/v1", "Widget", number.to_string()));
        assert_eq!(stored["spec"]["regarding"]["uid"], uid);
    }
    wait_for("the oldest to go", || messages("Widget").len() == 100);
    assert!(!messages("Widget").contains(&"2".into()));

    assert_ok(cluster.api("DELETE", &format!("{WIDGETS}/same"), &Value::Null));
    create(&cluster, WIDGETS, &widget("same"));
    wait_for("the rest to go with their object", || messages("Widget").is_empty());
    assert_eq!(messages("Job"), ["kept"]);
    create(&cluster, EVENTS, &event("example.com/v1", "Widget", "old".into()));
    cluster.controller().set_flag("--gc-age", "1s");
    cluster.controller().restart();
    wait_for("every event to expire", || cluster.etcd.keys("events/").is_empty());
}

#[test]
fn others_conditions_on_jobs_and_nodes_outlast_the_loops_and_computed_status_cannot_be_written() {
    let cluster = Cluster::start(1);
    cluster.roll_out(&job("web", "service", 1, SLEEP));
    let paths = ["namespaces/default/jobs/web", "nodes/node-1"];
    let conditions = |path: &str| -> Vec<String> {
        let all = cluster.get(path)["status"]["conditions"].take();
        all.as_array().unwrap().iter().map(|it| format!("{}={}", it["type"], it["status"]).replace('"', "")).collect()
    };
    for path in paths {
        wait_for("it to be ready", || conditions(path) == ["Ready=True"]);
        let write = |status: Value| patch(&cluster, &format!("{path}/status"), json!({"status": status}));
        let own = json!({"conditions": [{"type": "example.com/Audited", "status": "Unknown"}]});
        let first = assert_ok(write(own.clone()));
        assert_eq!(assert_ok(write(own))["status"]["conditions"], first["status"]["conditions"]);
        assert_refused(write(json!({"phase": "Dead"})), 422, &["status.phase", "orch computes"]);
        assert_refused(write(json!({"conditions": [{"type": "Ready", "status": "False"}]})), 422, &["orch alone"]);
        assert_refused(write(json!({"conditions": [{"type": "A", "status": "Yes"}]})), 422, &["conditions[0].status"]);
    }

    cluster.agent("node-1").kill_machine();
    cluster.expire("node-1");
    cluster.wait_node("node-1", NodePhase::Down);
    assert_eq!(cluster.find::<Node>("node-1").unwrap().status.conditions[0].reason, "Down");
    for path in paths {
        wait_for("it not to be ready", || conditions(path) == ["Ready=False", "example.com/Audited=Unknown"]);
    }
    cluster.agent("node-1").start();
    for path in paths {
        wait_for("it to be ready again", || conditions(path) == ["Ready=True", "example.com/Audited=Unknown"]);
        assert_ok(patch(&cluster, &format!("{path}/status"), json!({"status": {"conditions": []}})));
        assert_eq!(conditions(path), ["Ready=True"]);
    }
    cluster.assert_settles();
}
