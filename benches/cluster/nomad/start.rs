//! Start time and memory, on one real client with the `raw_exec` driver.

use std::path::Path;

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use super::agents::Nomad;
use crate::harness::{Process, wait_for};
use crate::start::{Options, Orchestrator, measure};

pub fn start(options: &Options) -> Value {
    let peer = super::peer();
    let mut nomad = Nomad::server(json!({}));
    nomad.start_client();
    measure(&nomad, &peer, options)
}

impl Orchestrator for Nomad {
    fn folder(&self) -> &Path {
        self.dir()
    }

    fn agent_pid(&self) -> u32 {
        self.client_pid()
    }

    fn server_pids(&self) -> Vec<u32> {
        vec![self.server_pid()]
    }

    fn workloads(&self) -> Vec<Process> {
        super::cleanup::descendants(self.client_pid())
    }

    fn apply(&self, name: &str, count: u32, script: &str) -> RequestBuilder {
        self.request("POST", "/v1/jobs").json(&super::job(name, count, if count == 1 { 100 } else { 10 }, script))
    }

    fn remove(&self, name: &str) {
        self.call(self.request("DELETE", &format!("/v1/job/{name}")));
    }

    fn verify(&self, name: &str, count: u32) -> bool {
        let allocations = || self.list(&format!("/v1/job/{name}/allocations"));
        wait_for("Nomad to hear of every task", || allocations().iter().all(|one| one["ClientStatus"] != "pending"));
        let all = allocations();
        all.len() == count as usize && all.iter().all(|one| one["ClientStatus"] == "running")
    }
}
