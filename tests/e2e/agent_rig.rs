//! One agent on a real etcd, with the test in the scheduler's place. That lets a test ask for
//! things in an order, or at a moment, that a scheduler would reach only by chance.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use orch::model::{AllocationPhase, AllocationStatus, Health, TaskState};
use serde_json::{Value, json};

use crate::harness::{Cluster, Daemon, Launch, http, wait_some};

pub struct Rig {
    pub cluster: Cluster,
    pub agent: Arc<Daemon>,
}

/// An allocation, with a job of its own.
pub struct Work<'a> {
    rig: &'a Rig,
    pub id: String,
    allocation: Value,
    kind: &'static str,
}

/// A group whose one task, `main`, runs `script` in `sh`. It is healthy at once and restarts at once.
pub fn group(script: &str) -> Value {
    json!({"name": "main", "update": {"minHealthyTime": "0s"}, "tasks": [task("main", script)]})
}

pub fn task(name: &str, script: &str) -> Value {
    json!({
        "name": name,
        "process": {"command": "sh", "args": ["-c", script]},
        "restart": {"attempts": 2, "delay": "0s"},
        "killTimeout": "10m",
    })
}

/// Whether the tests run as root. If not, it says that `what` is skipped, past the capture of their output.
pub fn is_root_for(what: &str) -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        let _ = writeln!(std::io::stderr(), "SKIPPED, as it needs root: {what}");
    }
    is_root
}

fn object(kind: &str, metadata: Value, field: &str, value: Value) -> Value {
    json!({"apiVersion": "orch.io/v1", "kind": kind, "metadata": metadata, field: value})
}

pub fn found_cluster(cluster: &Cluster, uid: &str) {
    cluster.etcd.put("format", object("Format", json!({"name": "format", "uid": uid}), "version", 1.into()));
}

impl Rig {
    pub fn start() -> Self {
        Self::on(Cluster::empty(), |agent| agent)
    }

    pub fn on(cluster: Cluster, set_up: impl FnOnce(Launch<'_>) -> Launch<'_>) -> Self {
        found_cluster(&cluster, "first");
        let agent = set_up(cluster.new_agent("node")).start();
        Self { cluster, agent }
    }

    pub fn run(&self, kind: &'static str, group: &Value) -> Work<'_> {
        self.run_with(kind, group, json!({}))
    }

    /// `extra` has fields for the allocation's spec, such as `ports`.
    pub fn run_with(&self, kind: &'static str, group: &Value, extra: Value) -> Work<'_> {
        let id = uuid::Uuid::new_v4().to_string();
        let mut spec = json!({
            "jobRef": {"name": "job", "uid": id, "version": 0},
            "group": "main",
            "index": 7,
            "nodeName": "node",
            "desired": "Run",
            "resources": {"cpu": "100m", "memory": "64Mi"},
            "cause": {"reason": "EmptySlot"},
        });
        spec.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        let allocation = object("Allocation", json!({"name": id, "namespace": "default"}), "spec", spec);
        let mut work = Work { rig: self, id, allocation, kind };
        work.update(group);
        work
    }

    pub fn node(&self) -> Value {
        wait_some("the node's key", || self.cluster.etcd.get("nodeleases/node"))["spec"].clone()
    }
}

impl Work<'_> {
    pub fn key(&self) -> String {
        format!("allocations/node/default/{}", self.id)
    }

    pub fn folder(&self) -> PathBuf {
        self.rig.agent.data_dir.join("allocations").join(&self.id)
    }

    /// A file in the working folder of the task `main`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder().join("files/main").join(name)
    }

    /// A file in the folder that its tasks share.
    pub fn shared(&self, name: &str) -> PathBuf {
        self.folder().join("files/alloc").join(name)
    }

    /// Moves it to a new job version, in place.
    pub fn update(&mut self, group: &Value) {
        let job = &mut self.allocation["spec"]["jobRef"];
        let number = job["version"].as_u64().unwrap() + 1;
        job["version"] = number.into();
        let spec = json!({"jobRef": job, "cause": "Apply", "job": {"type": self.kind, "groups": [group]}});
        let version =
            object("JobVersion", json!({"name": format!("job.v{number}"), "namespace": "default"}), "spec", spec);
        self.rig.cluster.etcd.put(&format!("jobversions/default/job/{}/{number}", self.id), version);
        self.put();
    }

    pub fn stop(&mut self) {
        self.allocation["spec"]["desired"] = "Stop".into();
        self.put();
    }

    pub fn put(&self) {
        self.rig.cluster.etcd.put(&self.key(), &self.allocation);
    }

    pub fn delete(&self) {
        self.rig.cluster.etcd.delete(&self.key());
    }

    pub fn status(&self) -> AllocationStatus {
        let report = self.rig.cluster.etcd.get(&format!("allocstatus/node/default/{}", self.id));
        report.map(|report| serde_json::from_value(report["status"].clone()).unwrap()).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait(&self, what: &str, holds: impl Fn(&AllocationStatus) -> bool) -> AllocationStatus {
        wait_some(what, || Some(self.status()).filter(&holds))
    }

    #[track_caller]
    pub fn wait_phase(&self, phase: AllocationPhase) -> AllocationStatus {
        let status = self.wait(&format!("{phase:?}"), |status| status.phase == phase || status.phase.is_terminal());
        assert_eq!(status.phase, phase, "{status:?}");
        assert_eq!(status.finished_at.is_some(), phase.is_terminal());
        status
    }

    #[track_caller]
    pub fn wait_health(&self, health: Health) -> AllocationStatus {
        self.wait(&format!("{health:?}"), |status| status.health == health)
    }

    #[track_caller]
    pub fn wait_message(&self, text: &str) -> AllocationStatus {
        self.wait(&format!("the message {text:?}"), |status| status.message.contains(text))
    }

    /// Waits until the task `main` runs after that many restarts, and gives its pid.
    #[track_caller]
    pub fn wait_run(&self, restarts: u32) -> u32 {
        let is_up = |status: &AllocationStatus| {
            status.tasks.get("main").is_some_and(|task| task.state == TaskState::Running && task.restarts == restarts)
        };
        self.wait(&format!("a run after {restarts} restarts"), is_up).tasks["main"].pid.unwrap()
    }

    pub fn ask_log(&self, query: &str) -> reqwest::blocking::Response {
        http().get(format!("{}/v1/allocations/{}/log?{query}", self.rig.agent.url(), self.id)).send().unwrap()
    }

    #[track_caller]
    pub fn log(&self, query: &str) -> String {
        self.ask_log(query).error_for_status().unwrap().text().unwrap()
    }

    /// Waits until the standard output has `text`, and gives all of it.
    #[track_caller]
    pub fn wait_output(&self, text: &str) -> String {
        wait_some(&format!("{text:?} in the log"), || self.ask_log("").text().ok().filter(|log| log.contains(text)))
    }
}

/// Asserts that after its first line, which rotation may have cut, `log` counts up to `last`.
#[track_caller]
pub fn assert_counts_up_to(log: &str, last: usize) {
    let numbers: Vec<usize> = log.lines().skip(1).map(|line| line.parse().unwrap()).collect();
    assert!(numbers.len() > 100, "only {} lines", numbers.len());
    assert!(numbers.iter().copied().eq(last + 1 - numbers.len()..=last), "the log has a gap");
}
