//! What must hold of the processes that really ran.

use std::collections::HashMap;

use super::Invariant::{NoBatchRunAgain, NoNodeOverbooked, NoOrphan, NoSlotDoubled, NoTaskStopped};
use super::stops::Fate;
use super::{Violation, is_batch};
use crate::record::{End, Evidence, Run};
use crate::rig::daemons::NODE_MILLICORES;
use crate::workload::{SYSTEM_JOB, millicores};

pub fn check(evidence: &Evidence, fates: &HashMap<String, Fate>) -> Vec<Violation> {
    let mut found = Vec::new();
    let mut latest: HashMap<&str, &Run> = HashMap::new();
    let mut finished: HashMap<(&str, u64), &Run> = HashMap::new();
    let mut running: Vec<&Run> = Vec::new();
    for run in &evidence.runs {
        let mut violated = |invariant, what: &str| found.push(Violation(invariant, format!("{} {what}", label(run))));
        let (fate, is_harmed) = (fates.get(&run.allocation).copied(), evidence.was_harmed(run));
        let is_excused = is_harmed || fate == Some(Fate::Released);
        let ended_before = |other: &Run| other.ended.is_some_and(|(_, end)| end.line < run.started.line);

        if fate.is_none() {
            violated(NoOrphan, "belongs to no allocation that etcd ever held");
        }
        if matches!(run.end(), Some(End::Stopped | End::Vanished)) && !is_excused {
            violated(NoTaskStopped, "was ended while its allocation was wanted");
        }
        if let Some(earlier) = latest.insert(&run.allocation, run) {
            if earlier.end() != Some(End::Vanished) && !ended_before(earlier) {
                violated(NoSlotDoubled, "started beside another process of its allocation");
            } else if !evidence.was_harmed(earlier) && earlier.end() != Some(End::Done) {
                violated(NoTaskStopped, "is a restart that nothing called for");
            }
        }
        if let Some(earlier) = finished.get(&(run.job.as_str(), run.index)).filter(|earlier| ended_before(earlier)) {
            violated(NoBatchRunAgain, &format!("repeats {}", label(earlier)));
        }
        if is_batch(&run.job) && run.end() == Some(End::Done) && !is_excused {
            finished.entry((&run.job, run.index)).or_insert(run);
        }

        running.retain(|other| !ended_before(other));
        let beside = || running.iter().filter(|other| other.node == run.node);
        if beside().chain([&run]).map(|run| millicores(&run.job)).sum::<u64>() > NODE_MILLICORES {
            violated(NoNodeOverbooked, "started on a node that had no room");
        }
        if run.job == SYSTEM_JOB && beside().any(|other| other.job == SYSTEM_JOB) {
            violated(NoSlotDoubled, "started beside another instance of the system job");
        }
        // Nobody knows just when these ended.
        if run.end() != Some(End::Vanished) && !is_harmed {
            running.push(run);
        }
    }
    found
}

fn label(run: &Run) -> String {
    let Run { job, index, node, allocation, started, .. } = run;
    format!("{job}[{index}] on {node} ({allocation}, tasks.log line {})", started.line + 1)
}
