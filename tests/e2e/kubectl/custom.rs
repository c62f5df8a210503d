//! Every command, on a custom kind.

use serde_json::{Value, json};

use super::tool::*;
use crate::harness::*;

const DEFINITION: &str = r#"
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: caches.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Cache, plural: caches, shortNames: [cch], categories: [all]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}
      selectableFields: [{jsonPath: .spec.engine}]
      additionalPrinterColumns:
        - {name: Size, type: integer, jsonPath: .spec.size}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Engine, type: string, jsonPath: .spec.engine, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                size: {type: integer, maximum: 9, description: How many copies there are.}
                engine: {type: string, default: redis}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
"#;

fn cache(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Cache", "metadata": {"name": name}, "spec": spec})
}

fn defined() -> Option<(Cluster, Kubectl)> {
    let cluster = Cluster::start(0);
    let kubectl = Kubectl::of(&cluster)?;
    // kubectl now has the kinds in its cache.
    assert_has(&kubectl.run("get caches").err(), &["doesn't have a resource type"]);
    kubectl.apply(DEFINITION);
    Some((cluster, kubectl))
}

#[test]
fn a_custom_kind_works_as_soon_as_it_is_defined() {
    let Some((cluster, kubectl)) = defined() else { return };
    let file = list([cache("one", json!({"size": 2})), cache("two", json!({"size": 1, "engine": "memcached"}))]);
    assert_eq!(kubectl.apply(&file), "cache.example.com/one created\ncache.example.com/two created\n");
    kubectl.run("wait crd/caches.example.com --for=condition=Established").ok();
    let revision = cluster.wait_quiet();
    assert_eq!(kubectl.apply(&file), "cache.example.com/one unchanged\ncache.example.com/two unchanged\n");
    assert_has(&kubectl.apply(DEFINITION), &["unchanged"]);
    assert_has(&kubectl.with("diff -f -", cache("one", json!({"size": 3}))).stdout, &["-  size: 2", "+  size: 3"]);
    assert_has(&kubectl.with("apply -f -", cache("one", json!({"sise": 2}))).err(), &["spec.sise", "unknown field"]);
    assert_has(&kubectl.run("scale cache one --replicas=10").err(), &["spec.size"]);
    assert_has(&kubectl.run("explain cache.spec.size").ok(), &["How many copies there are."]);
    assert_eq!(cluster.etcd.revision(), revision);

    let mut watch = Background::start(&mut kubectl.command("get cache one -w"), "");
    watch.wait_for_output("one");
    let mut ready = Background::start(&mut kubectl.command("wait cache/one --for=condition=Ready --timeout=80s"), "");
    let status = json!({"status": {"size": 2, "conditions": [{"type": "Ready", "status": "True"}]}});
    kubectl.run(&format!("patch cache one --subresource=status --type merge -p {status}")).ok();
    ready.finish().ok();
    watch.wait_for_output("True");
    let table = kubectl.table("get cch -o wide --sort-by=.spec.size --chunk-size=1");
    let expected =
        [&["NAME", "SIZE", "READY", "ENGINE"][..], &["two", "1", "memcached"], &["one", "2", "True", "redis"]];
    assert_eq!(table, expected);
    assert_eq!(kubectl.table("get all")[0], ["NAME", "SIZE", "READY"]);
    assert_eq!(kubectl.run("get caches --field-selector spec.engine=redis -o name").ok(), "cache.example.com/one\n");

    let size = || kubectl.run("get cache one -o jsonpath={.spec.size}/{.metadata.generation}").ok();
    kubectl.run("label cache one tier=front").ok();
    kubectl.run("scale cache -l tier=front --current-replicas=2 --replicas=3").ok();
    assert_eq!(size(), "3/2");
    kubectl.edit("cache one", "/size:.3/s/3/4/").ok();
    assert_eq!(size(), "4/3");
    kubectl.with("replace -f -", cache("one", json!({"size": 5}))).ok();
    kubectl.run("wait cache/one --for=jsonpath={.status.size}=2").ok();
    assert_eq!(size(), "5/4");

    // As a client library records an event.
    let about = json!({"apiVersion": "example.com/v1", "kind": "Cache", "name": "one", "namespace": "default"});
    let event = json!({
        "metadata": {"generateName": "one."},
        "involvedObject": about,
        "type": "Warning",
        "reason": "Cold",
        "message": "nothing is cached yet",
        "source": {"component": "warmer"},
    });
    let recorded = cluster.api("POST", "/api/v1/namespaces/default/events", &event);
    assert_eq!((recorded.code, &recorded.body["involvedObject"]["kind"]), (201, &json!("Cache")), "{recorded:?}");
    assert_has(recorded.headers["warning"].to_str().unwrap(), &["do not keep source"]);
    assert_has(&kubectl.run("describe cache one").ok(), &["Engine:", "Cold", "nothing is cached yet"]);
    assert!(!kubectl.run("describe cache two").ok().contains("Cold"));
    assert_has(&kubectl.run("get events").ok(), &["cache/one"]);

    kubectl.run("delete crd caches.example.com").ok();
    assert_eq!(cluster.etcd.keys("custom/"), [""; 0]);
    watch.finish().ok();
}

#[test]
fn delete_cascades_in_each_mode() {
    let Some((cluster, kubectl)) = defined() else { return };
    for mode in ["background", "foreground", "orphan"] {
        let uid = kubectl.with("create -o jsonpath={.metadata.uid} -f -", cache(mode, json!({}))).ok();
        let mut owned = job(mode, "service", 0, "true");
        let owner = json!({"apiVersion": "example.com/v1", "kind": "Cache", "name": mode, "uid": uid, "blockOwnerDeletion": true});
        owned["metadata"]["ownerReferences"] = json!([owner]);
        kubectl.apply(owned);
        kubectl.run(&format!("delete cache {mode} --cascade={mode}")).ok();
        match mode {
            "background" => wait_for("the job to go", || cluster.job(mode).is_null()),
            "foreground" => assert!(cluster.job(mode).is_null()),
            _ => assert!(cluster.job(mode)["metadata"]["ownerReferences"].is_null()),
        }
    }
    cluster.assert_settles();
    assert_eq!(kubectl.run("get caches,jobs -o name").ok(), "job.orch.io/orphan\n");
}
