//! Why each allocation ended, by the order of the history alone.

use std::collections::HashMap;

use serde_json::Value;

use super::Invariant::NoTaskStopped;
use super::replay::{Change, Kind, Step, replay};
use super::{Violation, is_wanted, text};
use crate::record::{Evidence, Wish};

/// The first of these that happened to an allocation.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Wanted,
    /// It was asked to stop, marked lost, deleted, or undone by a rewind.
    Released,
    /// Its agent reported its end while it was still wanted.
    Ended,
}

/// Each allocation's fate by its ID, and the releases that nothing called for.
pub fn fates(evidence: &Evidence) -> (HashMap<String, Fate>, Vec<Violation>) {
    let (mut fates, mut found) = (HashMap::new(), Vec::new());
    let id = |change: &Change| change.key.rsplit('/').next().unwrap().to_owned();
    replay(&evidence.commits, |step| {
        for change in step.under("allocations/") {
            let fate = fates.entry(id(change)).or_insert(Fate::Wanted);
            if *fate == Fate::Wanted && !change.new.as_deref().is_some_and(is_wanted) {
                *fate = Fate::Released;
                if step.kind != Kind::Rewind && !is_called_for(evidence, step, change) {
                    let how = change.new.as_ref().map_or("deleted".into(), |new| new["spec"].to_string());
                    found
                        .push(Violation(NoTaskStopped, format!("{} was ended at {}: {how}", change.key, step.place())));
                }
            }
        }
        for change in step.under("allocstatus/") {
            let phase = change.new.as_ref().map_or("", |report| text(&report["status"]["phase"]));
            if let ("Complete" | "Failed", Some(fate @ Fate::Wanted)) = (phase, fates.get_mut(&id(change))) {
                *fate = Fate::Ended;
            }
        }
    });
    (fates, found)
}

fn is_called_for(evidence: &Evidence, step: &Step<'_>, change: &Change) -> bool {
    let spec: &Value = &change.new.as_ref().or(change.old.as_ref()).unwrap()["spec"];
    let (node, job_ref) = (text(&spec["nodeName"]), &spec["jobRef"]);
    let job = step.keys.get(&format!("jobs/default/{}", text(&job_ref["name"])));
    let job = job.filter(|job| job["metadata"]["uid"] == job_ref["uid"] && job["spec"]["stopped"] != true);
    let was_cut_off = evidence.outages.iter().any(|it| it.node == node && it.commits.contains(&step.position));
    let was_asked = |key: &str, wish: Wish| {
        evidence.requests.iter().any(|it| it.key == key && it.wish == wish && it.position <= step.position)
    };
    if spec["lost"] == true {
        return was_cut_off;
    }
    let Some(job) = job else { return true };
    let is_outdated = job["version"] != job_ref["version"];
    match text(&spec["stop"]["reason"]) {
        "Update" => is_outdated,
        "ScaleDown" => spec["index"].as_u64() >= job["spec"]["groups"][0]["count"].as_u64() || spec["role"] == "Canary",
        "RolloutEnded" => spec["role"] == "Canary",
        "Requested" => was_asked(&change.key, Wish::StopAllocation),
        "Drain" => was_asked(&format!("nodes/{node}"), Wish::Drain),
        // A drain was called off, and an instance or its stand-in has to go.
        "Reconnect" => spec["role"] == "Outgoing" || spec["replaces"].is_string(),
        _ => change.new.is_none() && was_cut_off,
    }
}
