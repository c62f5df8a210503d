//! orch's definitions and examples, on Kubernetes' own API server.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::tool::*;
use crate::harness::*;

/// On loopback, with the cluster's etcd under a prefix of its own.
fn start_kubernetes(cluster: &Cluster) -> Option<(Background, Kubectl)> {
    (is_installed("kube-apiserver", &["--version"]) && is_installed("openssl", &["version"])).then_some(())?;
    let (dir, port, token) = (cluster.dir(), cluster.port(), uuid::Uuid::new_v4().to_string());
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{
            "name": "it",
            "cluster": {"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "certs/apiserver.crt"},
        }],
        "users": [{"name": "it", "user": {"token": token}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    });
    let kubectl = Kubectl::configured(dir, &config.to_string())?;
    run(Command::new("openssl").args(["genrsa", "-out", "accounts.key", "2048"]).current_dir(dir), "").ok();
    fs::write(dir.join("tokens.csv"), format!("{token},tester,tester,system:masters\n")).unwrap();
    let flags = format!(
        "--etcd-servers={} --etcd-prefix=/kubernetes --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
         --secure-port={port} --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens.csv \
         --authorization-mode=RBAC --service-account-issuer=https://localhost --service-account-key-file=accounts.key \
         --service-account-signing-key-file=accounts.key --service-cluster-ip-range=10.0.0.0/24 --watch-cache=false",
        cluster.etcd.url()
    );
    let mut server = Background::start(Command::new("kube-apiserver").args(flags.split(' ')).current_dir(dir), "");
    wait_for("kube-apiserver", || {
        assert!(server.is_running(), "{}", server.stderr());
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
            && kubectl.run("get --raw /api/v1/namespaces/default").code == 0
    });
    Some((server, kubectl))
}

#[test]
fn kubernetes_accepts_every_definition_and_keeps_every_example_whole() {
    let cluster = Cluster::empty();
    let Some((_server, kubectl)) = start_kubernetes(&cluster) else { return };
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
