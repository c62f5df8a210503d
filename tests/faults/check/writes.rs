//! No acknowledged write is lost: each shows in the history, and only a later request undoes it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Invariant::NoWriteLost;
use super::replay::{Change, Kind, Step, replay};
use super::{Violation, is_batch, should_run, text};
use crate::record::{End, Evidence, Outcome, Request, Wish};
use crate::workload::BATCH_COUNT;

pub fn check(evidence: &Evidence) -> Vec<Violation> {
    let mut found = Vec::new();
    let mut unseen: Vec<&Request> = evidence.requests.iter().filter(|it| it.outcome == Outcome::Acknowledged).collect();
    unseen.sort_by_key(|request| std::cmp::Reverse(request.position));
    let mut awaited = Vec::new();
    let mut unspent: BTreeMap<&str, Vec<&Request>> = BTreeMap::new();
    for request in evidence.requests.iter().filter(|request| request.outcome != Outcome::Refused) {
        unspent.entry(&request.key).or_default().push(request);
    }
    let done = evidence.runs.iter().filter(|run| run.end() == Some(End::Done));
    let done: BTreeSet<(&str, u64)> = done.map(|run| (run.job.as_str(), run.index)).collect();

    replay(&evidence.commits, |step| {
        while let Some(request) = unseen.pop_if(|request| request.position <= step.position + 1) {
            awaited.push(request);
        }
        awaited.retain(|request| !is_granted(request, step));
        for change in step.under("jobs/").chain(step.under("nodes/")).filter(|_| step.kind != Kind::Rewind) {
            let (key, old, new) = (&change.key, change.old.as_deref(), change.new.as_deref());
            let (before, after) = (last_wish(key, old), last_wish(key, new));
            let is_explained = (before == after && stamp(old) == stamp(new))
                || is_collection(change, &done)
                // What was collected just after the backup comes back.
                || (step.kind == Kind::Restore && old.is_none())
                || (stamp(old) == stamp(new) || after != Wish::Stop)
                    && unspent.get_mut(key.as_str()).is_some_and(|requests| spend(requests, &after, step));
            if !is_explained {
                let message = format!("{key} went from {before:?} to {after:?} at {}, unasked", step.place());
                found.push(Violation(NoWriteLost, message));
            }
        }
    });
    let lost = |request: &Request| Violation(NoWriteLost, format!("etcd never showed {request:?}"));
    found.extend(awaited.into_iter().chain(unseen).map(lost));
    found
}

fn stamp(object: Option<&Value>) -> &str {
    object.map_or("", |object| text(&object["metadata"]["annotations"]["stamp"]))
}

/// The request that leaves a job or node like this.
fn last_wish(key: &str, value: Option<&Value>) -> Wish {
    match value {
        Some(node) if node["spec"]["drain"].is_object() => Wish::Drain,
        _ if key.starts_with("nodes/") => Wish::Undrain,
        None => Wish::Purge,
        Some(job) if job["spec"]["stopped"] == true => Wish::Stop,
        Some(_) => Wish::Apply(stamp(value).into()),
    }
}

fn is_granted(request: &Request, step: &Step<'_>) -> bool {
    match &request.wish {
        // A loop serves it later, and a rewind may come first.
        Wish::StopAllocation => step.kind == Kind::Rewind || !should_run(step.keys, &request.key),
        wish => *wish == last_wish(&request.key, step.keys.get(&request.key).map(AsRef::as_ref)),
    }
}

/// Whether GC may have done it.
fn is_collection(change: &Change, done: &BTreeSet<(&str, u64)>) -> bool {
    let (Some(old), None) = (&change.old, &change.new) else { return false };
    let name = text(&old["metadata"]["name"]);
    let has_finished = is_batch(name) && (0..BATCH_COUNT.into()).all(|index| done.contains(&(name, index)));
    has_finished || old["spec"]["stopped"] == true || old["status"]["phase"] == "Down"
}

/// Uses up the oldest request that explains a change. Older ones that were acknowledged can no longer land.
fn spend(requests: &mut Vec<&Request>, wish: &Wish, step: &Step<'_>) -> bool {
    let Some(found) = requests.iter().position(|it| it.wish == *wish && it.position <= step.position) else {
        return false;
    };
    let spent = requests.remove(found);
    requests.retain(|request| request.at >= spent.at || request.outcome == Outcome::Unknown);
    true
}
