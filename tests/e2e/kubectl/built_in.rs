//! Every command, on orch's own kinds.

use serde_json::{Value, json};

use super::tool::*;
use crate::harness::*;

fn web(count: u32) -> Value {
    job("web", "service", count, "exec sleep 600")
}

#[test]
fn a_job_is_run_inspected_changed_and_deleted() {
    let cluster = Cluster::start(1);
    let Some(kubectl) = Kubectl::of(&cluster) else { return };
    assert_eq!(kubectl.with("apply --dry-run=server -f -", web(1)).ok(), "job.orch.io/web created (server dry run)\n");
    assert!(cluster.job("web").is_null());
    assert_eq!(kubectl.apply(web(1)), "job.orch.io/web created\n");
    let watch = Background::start(&mut kubectl.command("get jobs -w"), "");
    kubectl.run("wait job/web --for=condition=Ready --timeout=80s").ok();
    kubectl.run("wait job/web --for=jsonpath={.status.stable}=true --timeout=80s").ok();
    watch.wait_for_output("1/1");

    let jobs = kubectl.table("get jobs");
    assert_eq!(jobs[0], ["NAME", "TYPE", "STATUS", "READY", "VERSION", "STABLE", "AGE"]);
    assert_eq!(jobs[1][..6], ["web", "service", "Running", "1/1", "1", "yes"]);
    assert_eq!(kubectl.table("get job web -o wide")[1][7..], ["main", "default", "<none>"]);
    assert_eq!(kubectl.table("get allocs")[1][1..7], ["web", "main[0]", "1", "node-1", "Run", "Running"]);
    assert_eq!(kubectl.table("get nodes")[1][..2], ["node-1", "Ready"]);
    assert_eq!(kubectl.table("get ns")[1][0], "default");
    assert_has(&kubectl.run("get all").ok(), &["job.orch.io/web", "allocation.orch.io/", "deployment.orch.io/"]);
    let others = kubectl.run("get jobversions,evaluations,events -A -o wide").ok();
    assert_has(&others, &["web.v1", "main: place=1", "job/web"]);
    let events = cluster.get("events?fieldSelector=spec.regarding.name%3Dweb");
    let message = events["items"][0]["spec"]["message"].as_str().unwrap();
    assert_has(&kubectl.run("describe job web").ok(), &["Min Healthy Time:", message]);
    assert_has(&kubectl.run("events --for job/web").ok(), &[message]);
    let events = cluster.get("events?fieldSelector=spec.regarding.kind%3DNode");
    assert_has(&kubectl.run("describe node node-1").ok(), &[events["items"][0]["spec"]["reason"].as_str().unwrap()]);

    // None of these makes a version or touches the task.
    let pids = cluster.pids("web");
    kubectl.run("label job web tier=front").ok();
    kubectl.run("annotate job web note=hello").ok();
    kubectl.run("label allocs --all seen=yes").ok();
    assert_eq!(kubectl.table("get allocs -l seen").len(), 2);
    let stop = format!("patch alloc {} --type merge -p ", cluster.allocations("web")[0].metadata.name);
    assert_has(&kubectl.run(&(stop + r#"{"spec":{"desired":"Stop"}}"#)).err(), &["spec: cannot be changed"]);
    assert_eq!(kubectl.apply(web(1)), "job.orch.io/web unchanged\n");
    assert_eq!(kubectl.with("diff -f -", web(1)).ok(), "");
    let diff = kubectl.with("diff -f -", web(2));
    assert_eq!(diff.code, 1, "{diff:?}");
    assert_has(&diff.stdout, &["-  - count: 1", "+  - count: 2"]);
    assert_eq!(kubectl.run("get jobs -l tier=front -o name").ok(), "job.orch.io/web\n");
    assert_eq!(kubectl.run("get jobs --field-selector status.phase=Dead -o name").ok(), "");
    assert_eq!(kubectl.run("scale job web --replicas=2").ok(), "job.orch.io/web scaled\n");
    assert_has(&kubectl.run("scale job web --current-replicas=1 --replicas=9").err(), &["was 2"]);
    kubectl.run("scale job web --current-replicas=2 --replicas=3").ok();
    watch.wait_for_output("3/3");
    assert_eq!(kubectl.table("get job web --subresource=scale"), [["NAME", "DESIRED", "AVAILABLE"], ["web", "3", "3"]]);
    assert_eq!(kubectl.run("get job web --subresource=status -o jsonpath={.status.version}").ok(), "1");
    let add = json!([{"op": "add", "path": "/status/conditions/-", "value": {"type": "Audited", "status": "True"}}]);
    kubectl.run(&format!("patch job web --subresource=status --type json -p {add}")).ok();
    kubectl.run("wait job/web --for=condition=Audited --timeout=80s").ok();
    assert!(cluster.pids("web").contains(&pids[0]));
    let slots = kubectl.run("get allocs --chunk-size=1 --sort-by=.spec.index -o jsonpath={.items[*].spec.index}");
    assert_eq!(slots.ok(), "0 1 2");
    assert_eq!(kubectl.table("get allocs --chunk-size=2 --sort-by=.spec.index")[3][2], "main[2]");

    let version = || cluster.job("web")["status"]["version"].clone();
    assert_eq!(kubectl.edit("job web", "/sleep.600/s/600/601/").ok(), "job.orch.io/web edited\n");
    kubectl.run(r#"patch job web --type merge -p {"spec":{"priority":70}}"#).ok();
    kubectl.run(r#"patch job web --type json -p [{"op":"replace","path":"/spec/priority","value":71}]"#).ok();
    assert_eq!((version(), &cluster.job("web")["spec"]["priority"]), (json!(4), &json!(71)));
    assert_eq!(kubectl.with("replace -f -", web(1)).ok(), "job.orch.io/web replaced\n");
    assert_eq!((version(), &cluster.job("web")["spec"]), (json!(5), &web(1)["spec"]));

    kubectl.run(r#"patch node node-1 --type merge -p {"spec":{"unschedulable":true}}"#).ok();
    assert_eq!(kubectl.table("get no")[1][1], "Ready,Cordoned");
    let mut gone = Background::start(&mut kubectl.command("wait job/web --for=delete --timeout=80s"), "");
    assert_has(&kubectl.run("delete job web").ok(), &["deleted"]);
    gone.finish().ok();
    wait_for("the tasks to end", || cluster.tasks("web").is_empty());
    cluster.assert_settles();
}

#[test]
fn kinds_are_discovered_and_explained_and_what_is_not_served_is_refused_clearly() {
    let cluster = Cluster::start(0);
    let Some(kubectl) = Kubectl::of(&cluster) else { return };
    assert_has(&kubectl.run("version").ok(), &["Server Version: v1.34.0+orch-"]);
    let resources = kubectl.run("api-resources -o name");
    assert_eq!(resources.stderr, "");
    assert_has(&resources.ok(), &["jobs.orch.io", "customresourcedefinitions.apiextensions.k8s.io", "leases.coord"]);
    assert_has(&kubectl.run("explain job.spec.groups.count").ok(), &["KIND:       Job", "FIELD: count <integer>"]);
    assert_has(&kubectl.run("explain jobs --recursive").ok(), &["killTimeout", "ownerReferences"]);
    assert_has(&kubectl.run("explain nodes.spec").ok(), &["unschedulable", "Cordons it"]);

    cluster.apply(json!({"apiVersion": "orch.io/v1", "kind": "Namespace", "metadata": {"name": "team"}}));
    kubectl.apply(web(0));
    let revision = cluster.wait_quiet();
    let mut misspelt = web(0);
    misspelt["spec"]["datacentres"] = json!(["dc1"]);
    for manifest in [list([misspelt.clone()]), misspelt] {
        assert_has(&kubectl.with("apply -f -", manifest).err(), &["spec.datacentres: unknown field", "datacenters"]);
    }
    assert_has(&kubectl.with("apply --server-side -f -", web(1)).err(), &["leave out --server-side"]);
    for (line, why) in [
        ("get job web -n team", "job \"web\" not found"),
        ("get job web -n nowhere", "namespace \"nowhere\" not found"),
        ("get pods", "doesn't have a resource type \"pods\""),
        ("logs web", "doesn't have a resource type \"pods\""),
        ("create namespace other", "`apiVersion: orch.io/v1` and `kind: Namespace`"),
        ("create secret generic db --from-literal=a=b", "`kind: Secret`"),
        ("create configmap settings", "`kubectl api-resources` lists them"),
        ("create job once --image=busybox", "batch/v1 is not served"),
        (r#"patch job web -p {"spec":{"priority":70}}"#, "add --type merge"),
        ("get jobs --field-selector spec.type=batch", "status.phase"),
        ("delete ns default", "cannot be deleted"),
    ] {
        assert_has(&kubectl.run(line).err(), &[why]);
    }
    assert_eq!(cluster.etcd.revision(), revision);
}
