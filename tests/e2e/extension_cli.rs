//! orchctl on definitions, leases and custom kinds.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Cluster, job, run, send, wait_for};

const DEFINITION: &str = "\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  names: {kind: Widget, plural: widgets, shortNames: [wd]}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Size, type: integer, jsonPath: .spec.size}
        - {name: Colour, type: string, priority: 1, jsonPath: .spec.colour}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                size: {type: integer, minimum: 1}
                colour: {type: string}
                extra: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
";
const LEASE: &str =
    "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: lock}, spec: {holderIdentity: me}}";
const WIDGETS: &str = "/apis/example.com/v1/namespaces/default/widgets";

fn widget(name: &str, spec: &str) -> String {
    format!("apiVersion: example.com/v1\nkind: Widget\nmetadata: {{name: {name}}}\nspec:\n  {spec}\n")
}

fn file(documents: &[&str]) -> String {
    documents.join("\n---\n")
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    let squeezed = text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(squeezed.contains(part), "no {part:?} in:\n{text}");
    }
}

fn patch(cluster: &Cluster, path: &str, patch: &Value) {
    let reply = send(cluster.request("PATCH", path).header("Content-Type", "application/merge-patch+json").json(patch));
    assert_eq!(reply.code, 200, "{reply:?}");
}

#[test]
fn validate_holds_objects_to_the_definitions_beside_them_and_says_what_it_could_not_check() {
    // With no usable address, it can reach no server.
    let validate = |text: &str| {
        run(
            Command::new(env!("CARGO_BIN_EXE_orchctl")).args(["validate", "-f", "-"]).env("ORCH_SERVER", "none://"),
            text,
        )
    };
    assert_eq!(
        validate(&file(&[&widget("a", "size: 1"), LEASE, DEFINITION])).ok(),
        "customresourcedefinition.apiextensions.k8s.io/widgets.example.com valid\n\
         widget.example.com/a valid\nlease.coordination.k8s.io/lock valid\n"
    );
    assert_has(&validate(&widget("a", "size: 0")).ok(), &["widget.example.com/a not checked beyond its metadata"]);
    let mistaken = file(&[&widget("a", "size: 0\n  color: red\n  colour: 1.10"), DEFINITION]);
    assert_has(
        &validate(&mistaken).err(),
        &["<stdin>:5: spec.size", "<stdin>:6: spec.color", "<stdin>:7: spec.colour"],
    );
    for (text, mistake) in [
        (widget("Upper", "size: 1"), "<stdin>:3: metadata.name"),
        (file(&[&widget("a", "size: 1"), &widget("a", "size: 2")]), "is given twice"),
        (file(&[&widget("a", "size: 1").replace("/v1", "/v2"), DEFINITION]), "<stdin>:1: apiVersion: is not served"),
        (DEFINITION.replace("plural: widgets", "plural: gadgets"), "<stdin>:3: metadata.name"),
        (LEASE.replace("holderIdentity", "holder"), "spec.holder"),
        (LEASE.replace("Lease", "Leas"), "did you mean \"Lease\""),
        (job("a", "batch", 1, "true").to_string().replace("orch.io", "orch.oi"), "orch.io/v1"),
        (job("a", "batch", 1, "true").to_string().replace("orch.io", "batch"), "Kubernetes Job"),
    ] {
        assert_has(&validate(&text).err(), &[mistake]);
    }
}

#[test]
fn custom_kinds_are_applied_compared_listed_and_watched() {
    let cluster = Cluster::start(0);
    let (a, b) =
        (widget("a", "{size: 1, colour: red, extra: {n: 0x10, f: .5, t: true, s: '1'}}"), widget("b", "size: 2"));
    assert_has(&cluster.orchctl_with("apply -f -", &a).err(), &["no kind Widget in example.com/v1; apply its"]);
    let team = "{apiVersion: orch.io/v1, kind: Namespace, metadata: {name: team}}";
    let all =
        file(&[&a, &b.replace("name: b", "name: b, namespace: team, labels: {v: 1.10}"), LEASE, DEFINITION, team]);
    let planned = cluster.orchctl_with("diff -f -", &all);
    assert_eq!((planned.code, planned.stdout.matches("would be created").count()), (1, 5), "{planned:?}");
    assert_eq!(cluster.apply(&all).matches(" created\n").count(), 5);
    let revision = cluster.etcd.revision();
    assert_eq!(cluster.apply(&all).matches(" unchanged\n").count(), 5);
    assert_eq!(cluster.orchctl_with("diff -f -", &all).ok(), "");
    assert_eq!(cluster.apply(cluster.orchctl("get crds,widgets -A -o yaml").ok()).matches(" unchanged\n").count(), 3);

    // The server's definition is consulted before anything is written.
    let mistaken = file(&[&widget("c", "size: 0"), &widget("d", "size: 1"), &a.replace("Widget", "Wigdet")]);
    assert_has(
        &cluster.orchctl_with("apply -f -", mistaken).err(),
        &["<stdin>:5: spec.size", "did you mean \"Widget\""],
    );
    let resized = cluster.orchctl_with("diff -f -", a.replace("size: 1", "size: 3"));
    assert_eq!(resized.stdout, "widget.example.com/a would be configured\n  ~ spec.size: 1 -> 3\n");
    let renamed = cluster.orchctl_with("diff -f -", file(&[&a, DEFINITION]).replace("colour", "shade"));
    assert_has(&renamed.stdout, &["widget.example.com/a would be configured", "until its definition is applied"]);
    assert_eq!(cluster.etcd.revision(), revision);

    for name in ["widgets", "widget", "Widget", "wd", "widgets.example.com", "widgets.v1.example.com"] {
        assert_eq!(cluster.orchctl(&format!("get {name}")).ok(), "NAME   SIZE\na      1\n", "{name}");
    }
    let wide = cluster.orchctl("get wd -A -o wide").ok();
    assert_has(&wide, &["NAMESPACE NAME SIZE COLOUR\n", "default a 1 red\n", "team b 2 <none>\n"]);
    assert_eq!(cluster.orchctl("get wd -A -l v=1.10 -o name").ok(), "widget.example.com/b\n");
    let extra = &cluster.orchctl("get widget.example.com/a -o json").json()["spec"]["extra"];
    assert_eq!(*extra, json!({"n": 16, "f": 0.5, "t": true, "s": "1"}));
    assert_has(&cluster.orchctl("get crds,leases,ns").ok(), &["widgets.example.com", "lock", "team"]);
    assert_has(&cluster.orchctl("get wigdets").err(), &["did you mean \"widgets\""]);
    assert_has(&cluster.orchctl("get widget nope").err(), &["not found"]);

    let watch = cluster.orchctl_background("get widgets -w");
    watch.wait_for_output("a      1\n");
    cluster.apply(widget("a", "size: 7"));
    watch.wait_for_output("a      7\n");
    cluster.controller().restart();
    assert_eq!(cluster.orchctl("delete wd a").ok(), "widget.example.com/a deleted\n");
    watch.wait_for_output("(deleted)");
    assert_eq!(watch.stdout().lines().count(), 4, "{}", watch.stdout());

    // A second kind of that name, without namespaces.
    cluster.apply(file(&[DEFINITION, &b]).replace("example.com", "example.org").replace("Namespaced", "Cluster"));
    assert_has(&cluster.orchctl("get widgets").err(), &["widgets.example.com or widgets.example.org"]);
    assert_eq!(cluster.orchctl("get widgets.example.org -A -n team").ok(), "NAME   SIZE\nb      2\n");

    let deleted = cluster.orchctl_with("delete --ignore-not-found -f -", &all).ok();
    assert!(deleted.starts_with("widget.example.com/b deleted\n") && deleted.ends_with("namespace/team deleted\n"));
    wait_for("the definition to go", || cluster.orchctl("get crds -o name").ok().lines().count() == 1);
    assert_eq!(cluster.orchctl_with("delete --ignore-not-found -f -", &a).ok(), "");
    assert_has(&cluster.orchctl_with("delete -f -", &a).err(), &["no kind Widget"]);
}

#[test]
fn describe_and_delete_show_owners_finalizers_conditions_and_events() {
    let cluster = Cluster::start(0);
    cluster.apply(file(&[DEFINITION, &widget("first", "size: 1"), &widget("second", "size: 2")]));
    let reference = |name: &str| {
        let uid = &cluster.get(&format!("{WIDGETS}/{name}"))["metadata"]["uid"];
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": name, "uid": uid})
    };
    for (name, finalizers) in [("first", json!(["example.com/archive"])), ("second", json!([]))] {
        let mut owned = job(name, "service", 0, "true");
        owned["metadata"] = json!({"name": name, "ownerReferences": [reference(name)], "finalizers": finalizers});
        owned["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] = true.into();
        cluster.apply(owned);
    }
    let ready = json!({"type": "Ready", "status": "False", "reason": "Stuck", "message": "out of \u{1b}[2Jpaint"});
    patch(&cluster, &format!("{WIDGETS}/first/status"), &json!({"status": {"conditions": [ready], "coats": 2}}));
    let spec = json!({"regarding": reference("first"), "type": "Warning", "reason": "Dry", "message": "no paint left"});
    let event = json!({"apiVersion": "orch.io/v1", "kind": "Event", "spec": spec});
    assert_eq!(cluster.api("POST", "namespaces/default/events", &event).code, 201);

    let page = cluster.orchctl("describe widget first").ok();
    assert_has(&page, &["Status: NotReady\nWhy: out of \\u{1b}[2Jpaint", "size: 1", "coats: 2", "Ready False"]);
    assert_has(&page, &["Warning Dry no paint left"]);
    assert_eq!(cluster.orchctl("describe widgets").ok().matches("no paint left").count(), 1);
    assert_has(&cluster.orchctl("describe crd widgets.example.com").ok(), &["Established"]);
    assert_has(&cluster.orchctl("get events").ok(), &["Warning Dry widget.example.com/first no paint left"]);

    let held = cluster.orchctl("delete widget first --cascade foreground").ok();
    assert_eq!(held, "widget.example.com/first marked for deletion, and held by foregroundDeletion\n");
    wait_for("its job to be marked", || cluster.orchctl("get job first").ok().contains("Terminating"));
    assert_eq!(
        cluster.orchctl("delete job first").ok(),
        "job/first marked for deletion, and held by example.com/archive\n"
    );
    let page = cluster.orchctl("describe job first").ok();
    assert_has(
        &page,
        &["waits for its finalizers", "Owners: widget.example.com/first", "Finalizers: example.com/archive"],
    );
    assert_has(&cluster.orchctl("describe widget first").ok(), &["Status: Terminating"]);
    patch(&cluster, "namespaces/default/jobs/first", &json!({"metadata": {"finalizers": null}}));

    cluster.orchctl("delete widget second --cascade orphan").ok();
    wait_for("both widgets to go", || cluster.orchctl("get widgets -o name").ok().is_empty());
    cluster.assert_settles();
    assert_eq!(cluster.orchctl("get jobs -o name").ok(), "job/second\n");
}
