//! The Python example, run as its README says.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::docker_engine::skip;
use crate::harness::{Background, Cluster, http_get, job, wait_for};

const SITE: &str = include_str!("../../examples/site-operator/site.yaml");

fn site(cluster: &Cluster, name: &str) -> Value {
    cluster.get(&format!("/apis/example.com/v1/namespaces/default/sites/{name}"))
}

/// Waits until the site says that it is ready, and gives what each of its two servers answers.
fn pages_once_ready(cluster: &Cluster) -> Vec<String> {
    wait_for("the site to be ready", || {
        let site = site(cluster, "hello");
        let status = &site["status"];
        status["observedGeneration"] == site["metadata"]["generation"]
            && status["conditions"][0]["status"] == "True"
            && status["readyReplicas"] == 2
    });
    cluster.wait_running("hello", 2).iter().map(|it| http_get(it.spec.ports["http"]).unwrap()).collect()
}

#[test]
fn the_python_operator_keeps_a_job_for_each_site() {
    if Command::new("python-env").arg("--version").output().is_err() {
        return skip("python-env is not on PATH; `make test` fetches it");
    }
    let cluster = Cluster::start(1);
    cluster.apply(include_str!("../../examples/site-operator/crd.yaml"));
    let kubeconfig = cluster.dir().join("kubeconfig");
    fs::write(&kubeconfig, cluster.orchctl("kubeconfig").ok()).unwrap();
    let mut command = Command::new("python-env");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/site-operator/site_operator.py"));
    let operator = Background::start(command.env("KUBECONFIG", kubeconfig).env("no_proxy", "*"), "");

    // A site whose name is taken keeps failing, and holds up no other.
    cluster.apply(job("taken", "service", 0, "true"));
    cluster.apply(SITE.replace("name: hello", "name: taken"));
    cluster.apply(SITE);
    assert!(pages_once_ready(&cluster).iter().all(|page| page.contains("Hello from orch")));
    assert_eq!(
        cluster.job("hello")["metadata"]["ownerReferences"][0]["uid"],
        site(&cluster, "hello")["metadata"]["uid"]
    );
    assert!(cluster.orchctl("describe site hello").ok().contains("JobCreated"));
    wait_for("the refusal", || site(&cluster, "taken")["status"]["conditions"][0]["reason"] == "JobRefused");
    assert_eq!(cluster.job("taken")["status"]["version"], 1);
    cluster.assert_settles();

    // A controller that has lost etcd ends its watches with 410.
    cluster.etcd.kill();
    operator.wait_for_output("has expired; listing again");
    cluster.etcd.start();
    cluster.get("jobs");
    let text = "{{ not a template }} ${ORCH_JOB_NAME}";
    cluster.apply(SITE.replace("Hello from orch", text));
    assert!(pages_once_ready(&cluster).iter().all(|page| page.contains(text)));

    cluster.controller().restart();
    let first = cluster.job("hello")["metadata"]["uid"].clone();
    cluster.orchctl("delete job hello").ok();
    wait_for("the job to come back", || {
        let job = cluster.job("hello");
        job["metadata"]["uid"] != first && job["status"]["stable"] == true
    });

    cluster.orchctl("delete site hello taken").ok();
    wait_for("the job and its servers to go", || cluster.job("hello").is_null() && cluster.tasks("hello").is_empty());
    assert!(!cluster.job("taken").is_null());
    cluster.assert_settles();
}
