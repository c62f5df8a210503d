//! What must hold of the allocations at every revision.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Invariant::{NoBatchRunAgain, NoNodeOverbooked, NoSlotDoubled, OnlyTheLeaderPlaces};
use super::replay::{Kind, Step, replay};
use super::{Violation, is_batch, is_wanted, should_run, text};
use crate::record::{Evidence, StalePlan, under};
use crate::rig::daemons::NODE_MILLICORES;
use crate::workload::{SYSTEM_JOB, millicores};

pub fn check(evidence: &Evidence) -> Vec<Violation> {
    // Each is told once, with the place where it began.
    let mut found: BTreeMap<Violation, String> = BTreeMap::new();
    let mut complete = BTreeSet::new();
    replay(&evidence.commits, |step| {
        let mut here = Vec::new();
        for change in step.under("allocations/").filter(|change| change.old.is_none() && step.kind == Kind::Write) {
            if let Some(slot) = change.new.as_deref().map(slot).filter(|slot| complete.contains(slot)) {
                here.push(Violation(NoBatchRunAgain, format!("{} fills {slot}, which was complete", change.key)));
            }
        }
        for change in step.under("allocstatus/") {
            let is_complete = change.new.as_ref().is_some_and(|report| report["status"]["phase"] == "Complete");
            let allocation = step.keys.get(&change.key.replacen("allocstatus/", "allocations/", 1));
            let counts = |it: &&_| is_complete && is_wanted(it) && is_batch(text(&it["spec"]["jobRef"]["name"]));
            complete.extend(allocation.map(AsRef::as_ref).filter(counts).map(slot));
        }
        if step.under("allocations/").any(|change| change.new.is_some()) {
            here.extend(crowding(step));
            here.extend(unfenced(step));
        }
        here.extend(landed_late(step, &evidence.stale_plans));
        for violation in here {
            found.entry(violation).or_insert_with(|| step.place());
        }
    });
    found.into_iter().map(|(Violation(what, why), place)| Violation(what, format!("{why}, at {place}"))).collect()
}

fn slot(allocation: &Value) -> String {
    let (spec, job) = (&allocation["spec"], &allocation["spec"]["jobRef"]);
    let place = if job["name"] == SYSTEM_JOB { &spec["nodeName"] } else { &spec["index"] };
    format!("slot {place} of {} ({})", text(&job["name"]), text(&job["uid"]))
}

fn crowding(step: &Step<'_>) -> Vec<Violation> {
    let (mut found, mut seats, mut ports) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    let mut loads: BTreeMap<&str, u64> = BTreeMap::new();
    for (_, allocation) in under(step.keys, "allocations/").filter(|(key, _)| should_run(step.keys, key)) {
        let (spec, node) = (&allocation["spec"], text(&allocation["spec"]["nodeName"]));
        // One primary, and one canary or outgoing instance.
        if !seats.insert((slot(allocation), spec["role"].is_null())) {
            found.push(Violation(NoSlotDoubled, format!("{} has one allocation too many", slot(allocation))));
        }
        if let Some(port) = spec["ports"]["http"].as_u64().filter(|port| !ports.insert((node, *port))) {
            found.push(Violation(NoNodeOverbooked, format!("{node} has given out port {port} twice")));
        }
        *loads.entry(node).or_default() += millicores(text(&spec["jobRef"]["name"]));
    }
    let overbooked = loads.into_iter().filter(|(_, load)| *load > NODE_MILLICORES);
    found.extend(overbooked.map(|(node, load)| Violation(NoNodeOverbooked, format!("{node} has {load}m reserved"))));
    found
}

/// A write of an allocation rewrites the leader key, and leaves it with its holder.
fn unfenced(step: &Step<'_>) -> Option<Violation> {
    let fence = step.changes.iter().find(|change| change.key == "leader");
    let is_fenced = fence.is_some_and(|change| match (&change.old, &change.new) {
        (Some(old), Some(new)) => old["metadata"]["name"] == new["metadata"]["name"],
        _ => false,
    });
    let message = || format!("{} was not written by the leader", step.under("allocations/").next().unwrap().key);
    (step.kind == Kind::Write && !is_fenced).then(|| Violation(OnlyTheLeaderPlaces, message()))
}

/// A plan that was held back until the fence had moved must write nothing.
fn landed_late(step: &Step<'_>, plans: &[StalePlan]) -> Option<Violation> {
    let plan = plans.iter().rfind(|plan| plan.released_at <= step.position && step.kind == Kind::Write)?;
    let fence = step.changes.iter().find(|change| change.key == "leader")?;
    let (old, new) = (fence.old.as_ref()?["sequence"].as_u64()?, fence.new.as_ref()?["sequence"].as_u64()?);
    let is_it = step.changes.iter().flat_map(|change| &change.new).all(|value| plan.text.contains(&value.to_string()));
    // The leader counts from 0 again, and so may come to the same number.
    let message = || format!("transaction {new}, which was given up, passed the fence");
    (is_it && new != old + 1).then(|| Violation(OnlyTheLeaderPlaces, message()))
}
