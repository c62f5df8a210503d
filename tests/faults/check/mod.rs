//! The invariants, as pure functions of the evidence. They read raw JSON and share no code with orch's own audit.

pub mod doctored;
mod placements;
mod replay;
pub mod settled;
mod stops;
mod tasks;
mod writes;

use std::fmt;

use serde_json::Value;

use crate::record::{Evidence, Keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Invariant {
    NoWriteLost,
    NoNodeOverbooked,
    NoSlotDoubled,
    NoBatchRunAgain,
    NoTaskStopped,
    NoOrphan,
    OnlyTheLeaderPlaces,
    Convergence,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation(pub Invariant, pub String);

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}: {}", self.0, self.1)
    }
}

/// Whatever is wrong in a run so far. No request may be out.
pub fn history(evidence: &Evidence) -> Vec<Violation> {
    let (fates, unfounded) = stops::fates(evidence);
    [writes::check(evidence), placements::check(evidence), unfounded, tasks::check(evidence, &fates)].concat()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_wanted(allocation: &Value) -> bool {
    allocation["spec"]["desired"] == "Run" && allocation["spec"]["lost"] != true
}

/// What the agent last said of the allocation under that key.
fn reported_phase<'a>(keys: &'a Keys, key: &str) -> &'a str {
    let report = keys.get(&key.replacen("allocations/", "allocstatus/", 1));
    report.map_or("Pending", |report| text(&report["status"]["phase"]))
}

fn should_run(keys: &Keys, key: &str) -> bool {
    keys.get(key).is_some_and(|it| is_wanted(it)) && matches!(reported_phase(keys, key), "Pending" | "Running")
}

fn is_batch(job: &str) -> bool {
    job.starts_with("batch-")
}
