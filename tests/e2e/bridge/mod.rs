//! orch-bridge, between a real kube-apiserver and a real cluster.

mod rig;

use serde_json::{Value, json};

use crate::harness::*;
use rig::*;

#[test]
fn an_object_runs_shows_its_status_is_held_to_its_spec_and_is_cleaned_up() {
    let cluster = Cluster::secure(1);
    let Some(kubernetes) = kubernetes_with_jobs(&cluster) else { return };
    let flags = flags_for(&cluster);
    let replicas = [(); 2].map(|()| Bridge::start(&cluster, &kubernetes, &flags));

    let mut web = service("web", 2);
    web["metadata"]["labels"] = json!({"tier": "front"});
    web["spec"]["update"]["autoRevert"] = true.into();
    kubernetes.put(&web);
    kubernetes.wait_condition("web", "Ready");
    assert_eq!(cluster.tasks("web").len(), 2);
    let table = kubernetes.kubectl("get jobs.orch.io").ok();
    let words: Vec<&str> = table.split_whitespace().collect();
    assert_eq!(words[..12].join(" "), "NAME STATUS READY VERSION SYNC AGE MESSAGE web Running True 1 Applied");
    let object = kubernetes.object("web");
    assert_eq!(object["status"]["groups"]["main"]["running"], 2);
    assert_eq!(object["metadata"]["finalizers"], json!(["orch.io/bridge"]));
    assert_eq!(cluster.job("web")["metadata"]["labels"], json!({"tier": "front"}));

    // Two replicas make one version of one change.
    web["spec"]["groups"][0]["count"] = 1.into();
    kubernetes.put(&web);
    assert_eq!(kubernetes.wait_sync("web", "Applied")["observedGeneration"], 2);
    wait_for("one task", || cluster.tasks("web").len() == 1);
    assert_eq!(cluster.job("web")["status"]["version"], 2);

    let is_repaired = || {
        let job = cluster.job("web");
        job["spec"] == web["spec"] && job["metadata"]["labels"] == web["metadata"]["labels"]
    };
    for drift in ["scale job/web --replicas 3", "stop job web", "apply -f -", "delete job web"] {
        cluster.orchctl_with(drift, job("web", "service", 0, "true")).ok();
        wait_for(&format!("the repair of {drift}"), is_repaired);
    }
    wait_for("a stable job", || cluster.job("web")["status"]["stable"] == true);

    // A revert is no drift.
    let mut broken = web.clone();
    broken["spec"]["groups"][0]["tasks"][0]["process"]["args"][1] = "exit 1".into();
    broken["spec"]["update"] =
        json!({"autoRevert": true, "minHealthyTime": "1s", "healthyDeadline": "2s", "progressDeadline": "3s"});
    kubernetes.put(&broken);
    assert_eq!(condition(&kubernetes.wait_sync("web", "Reverted"), "Ready")["status"], "False");
    cluster.orchctl("rollout restart job/web").ok();
    let restarted = cluster.job("web")["metadata"]["generation"].clone();

    // Finished work is not collected and run again, and the runs of a parent are not the bridge's.
    let ran = cluster.dir().join("ran");
    kubernetes.put(&job("once", "batch", 1, &format!("echo once >> {}", ran.display())));
    kubernetes.wait_condition("once", "Complete");
    cluster.orchctl("gc").ok();
    cluster.orchctl("delete job once").ok();
    assert_eq!(condition(&kubernetes.wait_sync("once", "Finished"), "Complete")["status"], "True");
    cluster.apply(service("once", 0));
    kubernetes.wait_sync("once", "NameTaken");
    cluster.orchctl("delete job once").ok();
    kubernetes.wait_sync("once", "Finished");
    let mut nightly = job("nightly", "batch", 1, "exec sleep 600");
    nightly["spec"]["periodic"] = json!({"schedules": ["0 0 29 2 *"]});
    kubernetes.put(&nightly);
    kubernetes.wait_sync("nightly", "Applied");
    cluster.orchctl("run nightly").ok();
    wait_for("the run", || kubernetes.object("nightly")["status"]["runs"]["active"] == 1);

    // At rest nothing is written on either side, even by a bridge that starts afresh.
    let versions = || kubernetes.kubectl("get jobs.orch.io -o jsonpath={.items[*].metadata.resourceVersion}").ok();
    let before = (cluster.wait_quiet(), versions());
    replicas.into_iter().for_each(Bridge::stop);
    let bridge = Bridge::start(&cluster, &kubernetes, &flags);
    assert_eq!((cluster.wait_quiet(), versions()), before);
    assert_eq!(bridge.process.stderr().matches("job=").count(), 0, "{}", bridge.process.stderr());
    assert_eq!(cluster.job("web")["metadata"]["generation"], restarted);
    kubernetes.wait_sync("web", "Reverted");
    assert_eq!(std::fs::read_to_string(ran).unwrap(), "once\n");
    assert_eq!(kubernetes.object("nightly")["status"]["runs"]["active"], 1);

    kubernetes.put(&web);
    kubernetes.wait_sync("web", "Applied");
    kubernetes.kubectl("delete jobs.orch.io --all").ok();
    assert_eq!((cluster.job("web"), cluster.job("nightly")), (Value::Null, Value::Null));
    wait_for("every task to end", || cluster.processes().is_empty());
    cluster.assert_settles();
}

#[test]
fn it_says_why_orch_refuses_touches_only_its_own_jobs_and_outlasts_outages() {
    let cluster = Cluster::secure(0);
    let Some(mut kubernetes) = kubernetes_with_jobs(&cluster) else { return };
    let flags = flags_for(&cluster) + " --namespace default --namespace team";
    let bridge = Bridge::start(&cluster, &kubernetes, &flags);
    let uid = |name: &str| cluster.job(name)["metadata"]["uid"].clone();
    let in_namespace = |namespace: &str| {
        kubernetes.kubectl(&format!("create namespace {namespace}")).ok();
        kubernetes.kubectl_with(&format!("apply -n {namespace} -f -"), service("api", 0)).ok();
    };

    in_namespace("unserved");
    in_namespace("team");
    kubernetes.wait_sync("api -n team", "NamespaceMissing");
    let mut team = json!({"apiVersion": "orch.io/v1", "kind": "Namespace", "metadata": {"name": "team"}});
    cluster.apply(&team);
    let status = kubernetes.wait_sync("api -n team", "Forbidden");
    assert!(status["message"].as_str().unwrap().contains("unsandboxed"), "{status}");
    team["spec"] = json!({"allow": {"unsandboxed": true}});
    cluster.apply(&team);
    kubernetes.wait_sync("api -n team", "Applied");

    let mut web = service("web", 0);
    kubernetes.put(&web);
    kubernetes.wait_sync("web", "Applied");
    web["spec"]["priority"] = 200.into();
    kubernetes.put(&web);
    let status = kubernetes.wait_sync("web", "Invalid");
    assert_eq!((&status["version"], &condition(&status, "Ready")["status"]), (&json!(1), &json!("False")));
    assert!(kubernetes.kubectl("get jobs.orch.io web").ok().contains("spec.priority"));
    kubernetes.put(&service("web", 0));
    assert_eq!(kubernetes.wait_sync("web", "Applied")["message"], Value::Null);

    // Somebody's job, a copy of the bridge's, and one of another cluster's bridge.
    let mut copy = service("copy", 0);
    copy["metadata"]["ownerReferences"] = cluster.job("web")["metadata"]["ownerReferences"].clone();
    let mut far = service("far", 0);
    far["metadata"]["ownerReferences"] = copy["metadata"]["ownerReferences"].clone();
    far["metadata"]["ownerReferences"][0]["name"] = "far".into();
    far["metadata"]["ownerReferences"][0]["uid"] = "other/default/1".into();
    for job in [service("theirs", 0), copy, far] {
        cluster.apply(job);
    }
    let others = || ["theirs", "copy", "far"].map(|name| cluster.etcd.get(&format!("jobs/default/{name}")).unwrap());
    let untouched = others();
    for name in ["theirs", "copy", "far"] {
        kubernetes.put(&service(name, 1));
        kubernetes.wait_sync(name, "NameTaken");
        kubernetes.kubectl(&format!("delete jobs.orch.io {name}")).ok();
    }

    // While no bridge runs, one object is deleted by force and another is replaced.
    kubernetes.put(&service("gone", 0));
    kubernetes.wait_sync("gone", "Applied");
    let first = uid("web");
    bridge.stop();
    kubernetes.delete_by_force("gone");
    kubernetes.delete_by_force("web");
    kubernetes.put(&service("web", 0));
    let bridge = Bridge::start(&cluster, &kubernetes, &flags);
    kubernetes.wait_sync("web", "Applied");
    let second = uid("web");
    assert!(second.is_string() && second != first);
    wait_for("the orphan to go", || uid("gone").is_null());

    // Without orch, the status says so and a deletion waits.
    cluster.controller().kill();
    kubernetes.kubectl("delete jobs.orch.io api -n team --wait=false").ok();
    kubernetes.wait_sync("api -n team", "Unreachable");
    assert_eq!(condition(&kubernetes.wait_sync("web", "Unreachable"), "Ready")["status"], "Unknown");
    assert!(bridge.answers("healthz") && !bridge.answers("readyz"));
    cluster.controller().start();
    kubernetes.kubectl("wait jobs.orch.io/api -n team --for=delete --timeout=80s").ok();
    assert_eq!(cluster.get("namespaces/team/jobs/api"), Value::Null);
    kubernetes.wait_sync("web", "Applied");
    assert_eq!(kubernetes.object("api -n unserved")["metadata"]["finalizers"], Value::Null);

    // Without Kubernetes nothing is deleted, and drift is repaired once it is back.
    wait_for("the bridge to be ready", || bridge.answers("readyz"));
    kubernetes.kill();
    wait_for("the bridge to notice", || !bridge.answers("readyz"));
    cluster.orchctl("scale job/web --replicas 5").ok();
    bridge.process.wait_for_output("cannot reach Kubernetes");
    kubernetes.resume();
    wait_for("the repair", || cluster.job("web")["spec"]["groups"][0]["count"] == 0);
    assert_eq!((uid("web"), others()), (second, untouched));
}
