//! What happened in a run, as the checker is given it.

mod history;
pub mod tasks;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

pub use history::{History, Tail};
pub use tasks::{End, Run};

/// orch's keys, without the prefix.
pub type Keys = BTreeMap<String, Arc<Value>>;

pub fn under<'a>(keys: &'a Keys, prefix: &'a str) -> impl Iterator<Item = (&'a String, &'a Arc<Value>)> {
    keys.range(prefix.to_owned()..).take_while(move |(key, _)| key.starts_with(prefix))
}

/// Seconds since the machine started, which tasks can read too and no fault changes.
pub fn now() -> f64 {
    std::fs::read_to_string("/proc/uptime").unwrap().split(' ').next().unwrap().parse().unwrap()
}

#[derive(Clone)]
pub struct Evidence {
    pub commits: Vec<Commit>,
    pub requests: Vec<Request>,
    pub runs: Vec<Run>,
    pub harms: Vec<Harm>,
    pub outages: Vec<Outage>,
    pub stale_plans: Vec<StalePlan>,
}

/// One revision of etcd, or all that a new etcd began with.
#[derive(Clone, Serialize)]
pub struct Commit {
    pub at: f64,
    pub revision: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Start>,
    /// `None` deletes.
    pub writes: Vec<(String, Option<Arc<Value>>)>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Start {
    Snapshot,
    /// Empty, until a backup is restored into it.
    Empty,
}

#[derive(Clone, Debug, Serialize)]
pub struct Request {
    pub at: f64,
    /// How many commits had been recorded when it was sent.
    pub position: usize,
    pub key: String,
    pub wish: Wish,
    pub outcome: Outcome,
    pub answer: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Wish {
    /// The job, with a stamp that no other request has.
    Apply(String),
    Stop,
    Purge,
    Drain,
    Undrain,
    StopAllocation,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Outcome {
    Acknowledged,
    Refused,
    Unknown,
}

/// The harness itself ended the tasks of a node, or of one allocation on it, or destroyed their record.
#[derive(Clone, Serialize)]
pub struct Harm {
    pub node: String,
    pub allocation: Option<String>,
    pub during: Range<f64>,
}

/// The harness cut a node off, so these commits may mark its allocations lost.
#[derive(Clone, Serialize)]
pub struct Outage {
    pub node: String,
    pub commits: Range<usize>,
}

/// A leader's transaction that the harness let through to etcd only after the fence had moved.
#[derive(Clone, Serialize)]
pub struct StalePlan {
    /// How many commits had been recorded by then.
    pub released_at: usize,
    pub text: String,
}

impl Evidence {
    pub fn save(&self, folder: &Path) {
        save_lines(&folder.join("history.jsonl"), &self.commits);
        save_lines(&folder.join("requests.jsonl"), &self.requests);
        save_lines(&folder.join("harms.jsonl"), &self.harms);
        save_lines(&folder.join("outages.jsonl"), &self.outages);
        save_lines(&folder.join("stale-plans.jsonl"), &self.stale_plans);
    }

    pub fn was_harmed(&self, run: &Run) -> bool {
        self.harms.iter().any(|harm| {
            let was_running =
                run.started.at <= harm.during.end && run.ended_at().is_none_or(|at| at >= harm.during.start);
            was_running && harm.node == run.node && harm.allocation.as_ref().is_none_or(|id| *id == run.allocation)
        })
    }
}

pub fn save_lines(path: &Path, items: &[impl Serialize]) {
    let lines: String = items.iter().map(|item| serde_json::to_string(item).unwrap() + "\n").collect();
    std::fs::write(path, lines).unwrap();
}
