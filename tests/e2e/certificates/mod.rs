//! Credentials: making them, etcd's roles, enrolment, mutual TLS and rotation.

mod init;
mod nodes;
mod roles;
mod rotation;

use std::fs;
use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::harness::{Cluster, job, wait_for};

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn der(path: impl AsRef<Path>) -> CertificateDer<'static> {
    CertificateDer::from_pem_file(path).unwrap()
}

/// A service that logs a secret, and is reached by none.
fn reader(cluster: &Cluster, name: &str) -> Value {
    let values = json!({"password": "open-sesame"});
    cluster
        .apply(json!({"apiVersion": "orch.io/v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": values}));
    let mut job = job(name, "service", 1, r#"cat "$ORCH_SECRETS_DIR/password"; echo; exec sleep 600"#);
    let task = &mut job["spec"]["groups"][0]["tasks"][0];
    task["secrets"] = json!(["db"]);
    task["templates"] = json!([{"data": r#"{{ secret "db" "password" }}"#, "destination": "secrets/password"}]);
    job
}

/// It takes etcd, the controller's way to the agent, and the agent's way to the controller.
#[track_caller]
fn run_a_reader(cluster: &Cluster, name: &str) {
    cluster.apply(reader(cluster, name));
    wait_for("the secret in the task's log", || cluster.orchctl(&format!("logs job/{name}")).stdout == "open-sesame\n");
}
