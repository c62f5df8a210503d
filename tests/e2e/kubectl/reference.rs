//! orch's definitions and examples, on Kubernetes' own API server.

use std::fs;

use serde_json::json;

use super::tool::*;
use crate::harness::*;

#[test]
fn kubernetes_accepts_every_definition_and_keeps_every_example_whole() {
    let cluster = Cluster::stopped(Setup::default());
    let Some(kubernetes) = Kubernetes::start(&cluster) else { return };
    let kubectl = Kubectl::configured(cluster.dir(), &fs::read_to_string(kubernetes.kubeconfig()).unwrap()).unwrap();
    let (crds, examples) = (manifests("crds"), manifests("examples"));
    let created = kubectl.with_files("create --validate=strict", &crds);
    assert_eq!(created.ok().lines().count(), crds.len());
    for definition in definitions(&examples) {
        kubectl.with("apply --validate=strict -f -", definition).ok();
    }
    kubectl.run("wait crd --all --for=condition=Established --timeout=80s").ok();
    wait_for("the kinds to be discovered", || kubectl.with_files("apply --dry-run=client", &examples).code == 0);

    let stored = kubectl.with_files("apply --validate=strict -o json", &examples).json();
    let (stored, written) = (stored["items"].as_array().unwrap(), documents(&examples));
    assert_eq!(stored.len(), written.len());
    assert!(written.iter().any(|document| document["kind"] == "Job"));
    for (stored, written) in stored.iter().zip(&written).filter(|(_, it)| it["apiVersion"] == "orch.io/v1") {
        for (field, value) in written.as_object().unwrap().iter().filter(|(field, _)| *field != "metadata") {
            assert_eq!(&stored[field], value, "{field} of {}", written["metadata"]);
        }
    }
    let mut misspelt = job("misspelt", "service", 1, "true");
    misspelt["spec"]["datacentres"] = json!(["dc1"]);
    assert_has(&kubectl.with("create --validate=strict -f -", misspelt).err(), &["unknown field \"spec.datacentres\""]);
}
