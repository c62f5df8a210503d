//! Real Helm, against a real kube-apiserver.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::SOURCE;
use crate::harness::{Cluster, Kubernetes, Output, run};

/// The release `orch`, in the namespace `orch`.
pub struct Release<'a> {
    pub kubernetes: Kubernetes,
    machine: &'a Cluster,
}

impl<'a> Release<'a> {
    pub fn prepare(machine: &'a Cluster) -> Self {
        let kubernetes = Kubernetes::start(machine).expect("these tests need kube-apiserver and kubectl");
        kubernetes.kubectl("create namespace orch").ok();
        // Kubernetes' controllers would make it.
        kubernetes.kubectl("create serviceaccount default -n orch").ok();
        Self { kubernetes, machine }
    }

    pub fn command(&self, line: &str) -> Command {
        let mut helm = Command::new("helm");
        helm.args(line.split_whitespace()).args(["--namespace", "orch"]).current_dir(Path::new(SOURCE).join("charts"));
        for folder in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            helm.env(folder, self.machine.dir().join("helm"));
        }
        helm.env("KUBECONFIG", self.kubernetes.kubeconfig());
        helm
    }

    #[track_caller]
    pub fn helm(&self, line: &str, values: &Value) -> Output {
        run(self.command(line).args(["--values", "-"]), &values.to_string())
    }

    /// Those of the namespace, of kinds joined by commas.
    #[track_caller]
    pub fn objects(&self, kinds: &str) -> Vec<Value> {
        self.kubernetes.kubectl(&format!("get {kinds} -n orch -o json")).json()["items"].as_array().unwrap().clone()
    }

    /// The data of the chart's Secrets, by name.
    #[track_caller]
    pub fn secrets(&self) -> BTreeMap<String, Value> {
        let entry = |secret: &Value| (text(&secret["metadata"]["name"]).to_owned(), secret["data"].clone());
        self.objects("secrets -l app.kubernetes.io/name=orch").iter().map(entry).collect()
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn write_secret(data: &Value, folder: &Path) {
    use base64::Engine;

    std::fs::create_dir_all(folder).unwrap();
    for (name, value) in data.as_object().unwrap() {
        let bytes = base64::engine::general_purpose::STANDARD.decode(text(value)).unwrap();
        std::fs::write(folder.join(name), bytes).unwrap();
    }
}
