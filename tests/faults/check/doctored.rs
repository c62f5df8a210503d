//! Shows that each check can fail: the evidence of a clean run is falsified in one way at a time.

use std::sync::Arc;

use serde_json::Value;

use super::Invariant::{self, *};
use super::settled::{self, Sight};
use super::{Violation, history, is_batch, should_run, text};
use crate::record::tasks::Moment;
use crate::record::{Commit, End, Evidence, Keys, Outcome, Request, Run, StalePlan, Wish, under};
use crate::workload::SYSTEM_JOB;

/// The invariant, words of the message that must come, and the falsification. That gives `None` if the run has
/// nothing to make it from.
type Forgery<T> = (Invariant, &'static str, fn(&mut T, &Keys) -> Option<()>);

const LATER: Moment = Moment { line: usize::MAX / 2, at: f64::MAX };

const OF_HISTORY: &[Forgery<Evidence>] = &[
    (NoWriteLost, "never showed", |it, _| {
        let real = it.requests.iter().find(|request| request.outcome == Outcome::Acknowledged)?.clone();
        it.requests.push(Request { wish: Wish::Apply("unheard".into()), ..real });
        Some(())
    }),
    (NoWriteLost, "to Purge", |it, _| append(it, vec![(format!("jobs/default/{SYSTEM_JOB}"), None)])),
    (NoWriteLost, "to Apply", |it, keys| {
        let is_old =
            |(key, value): &&(String, _)| key == "jobs/default/system" && keys.get(key) != Option::as_ref(value);
        let (key, old) = it.commits.iter().flat_map(|commit| &commit.writes).find(is_old)?.clone();
        append(it, vec![(key, old)])
    }),
    (NoSlotDoubled, "one allocation too many", |it, keys| copies(it, keys, 1, |_, _| {})),
    (NoNodeOverbooked, "m reserved", |it, keys| {
        copies(it, keys, 12, |spec, n| spec["jobRef"]["uid"] = n.to_string().into())
    }),
    (NoNodeOverbooked, "port", |it, keys| copies(it, keys, 2, |spec, _| spec["ports"]["http"] = 1.into())),
    (OnlyTheLeaderPlaces, "not written by the leader", |it, keys| {
        copies(it, keys, 1, |_, _| {})?;
        let (_, leader) = it.commits.last_mut()?.writes.last_mut()?;
        Arc::make_mut(leader.as_mut()?)["metadata"]["name"] = "deposed".into();
        Some(())
    }),
    (OnlyTheLeaderPlaces, "given up", |it, keys| {
        rewrite(it, keys, |_| {})?;
        let text = serde_json::to_string(&it.commits.last()?.writes).ok()?;
        it.stale_plans.push(StalePlan { released_at: it.commits.len() - 1, text });
        Some(())
    }),
    (NoBatchRunAgain, "which was complete", |it, _| {
        let id = finished(it)?.allocation;
        let is_it = |(key, _): &&(String, _)| key.starts_with("allocations/") && key.ends_with(&id);
        let (key, value) = it.commits.iter().flat_map(|commit| &commit.writes).find(is_it)?.clone();
        append(it, vec![(key + "-again", value)])
    }),
    (NoBatchRunAgain, "repeats", |it, _| start_again(it, &finished(it)?, 1)),
    (NoTaskStopped, "\"lost\":true", |it, keys| rewrite(it, keys, |spec| spec["lost"] = true.into())),
    (NoTaskStopped, "\"desired\":\"Stop\"", |it, keys| rewrite(it, keys, |spec| spec["desired"] = "Stop".into())),
    (NoTaskStopped, "while its allocation was wanted", |it, _| {
        it.runs.iter_mut().rfind(|run| run.ended.is_none())?.ended = Some((End::Stopped, LATER));
        Some(())
    }),
    (NoTaskStopped, "restart that nothing called for", |it, _| {
        let stopped = it.runs.iter().find(|run| run.end() == Some(End::Stopped) && !it.was_harmed(run))?.clone();
        start_again(it, &stopped, 1)
    }),
    (NoSlotDoubled, "another process of its allocation", |it, _| start_again(it, &system_task(it)?, 1)),
    (NoSlotDoubled, "another instance of the system job", |it, _| start_again(it, &system_task(it)?, 1)),
    (NoNodeOverbooked, "had no room", |it, _| start_again(it, &system_task(it)?, 12)),
    (NoOrphan, "ever held", |it, _| start_again(it, &Run { allocation: "none".into(), ..system_task(it)? }, 1)),
];

const OF_SIGHT: &[Forgery<Sight>] = &[
    (NoOrphan, "nothing wants", |it, keys| it.keys.remove(&wanted(keys)?.0).map(drop)),
    (NoOrphan, "has no job", |it, _| it.keys.remove("jobs/default/system").map(drop)),
    (NoOrphan, "shims serve", |it, _| {
        it.shims += 1;
        Some(())
    }),
    (NoSlotDoubled, "2 processes", |it, _| {
        it.processes.extend_from_within(..);
        Some(())
    }),
    (Convergence, "has no process", |it, _| it.processes.drain(..).next().map(drop)),
    (Convergence, "fills the slots", |it, keys| it.keys.remove(&wanted(keys)?.0).map(drop)),
    (Convergence, "is not ready", |it, _| it.keys.remove("nodeleases/node-1").map(drop)),
    (Convergence, "still runs", |it, _| {
        it.processes.iter_mut().for_each(|process| process.release = "old".into());
        Some(())
    }),
];

/// Whether every forgery that could be made was found out.
pub fn all_are_caught(evidence: &Evidence, sight: &Sight) -> bool {
    let verdicts =
        [try_each(evidence, &sight.keys, OF_HISTORY, history), try_each(sight, &sight.keys, OF_SIGHT, settled::check)];
    let verdicts = verdicts.concat();
    let caught = verdicts.iter().filter(|caught| **caught).count();
    println!("the checker caught {caught} of {} forgeries of this run's evidence", verdicts.len());
    caught == verdicts.len()
}

fn try_each<T: Clone>(real: &T, keys: &Keys, forgeries: &[Forgery<T>], check: fn(&T) -> Vec<Violation>) -> Vec<bool> {
    let already = check(real);
    let attempt = |(invariant, words, forge): &Forgery<T>| {
        let mut forged = real.clone();
        forge(&mut forged, keys)?;
        let is_caught =
            check(&forged).iter().any(|it| it.0 == *invariant && it.1.contains(words) && !already.contains(it));
        if !is_caught {
            println!("THE CHECKER MISSED a forgery: {invariant:?}, {words}");
        }
        Some(is_caught)
    };
    forgeries.iter().filter_map(attempt).collect()
}

/// Adds a commit by the leader.
fn append(evidence: &mut Evidence, mut writes: Vec<(String, Option<Arc<Value>>)>) -> Option<()> {
    writes.push(evidence.commits.iter().flat_map(|commit| &commit.writes).rfind(|(key, _)| key == "leader")?.clone());
    let last = evidence.commits.last()?;
    evidence.commits.push(Commit { at: last.at, revision: last.revision + 1, start: None, writes });
    Some(())
}

/// An allocation of the system job, which is never stopped.
fn wanted(keys: &Keys) -> Option<(String, Value)> {
    let mut all = under(keys, "allocations/").filter(|(key, _)| should_run(keys, key));
    all.find(|(_, it)| text(&it["spec"]["jobRef"]["name"]) == SYSTEM_JOB)
        .map(|(key, it)| (key.clone(), Value::clone(it)))
}

fn rewrite(evidence: &mut Evidence, keys: &Keys, edit: fn(&mut Value)) -> Option<()> {
    let (key, mut allocation) = wanted(keys)?;
    edit(&mut allocation["spec"]);
    append(evidence, vec![(key, Some(allocation.into()))])
}

fn copies(evidence: &mut Evidence, keys: &Keys, count: usize, edit: fn(&mut Value, usize)) -> Option<()> {
    let (key, allocation) = wanted(keys)?;
    let copy = |number| {
        let mut copy = allocation.clone();
        edit(&mut copy["spec"], number);
        (format!("{key}-{number}"), Some(copy.into()))
    };
    append(evidence, (0..count).map(copy).collect())
}

fn finished(evidence: &Evidence) -> Option<Run> {
    let (fates, _) = super::stops::fates(evidence);
    let counts =
        |run: &&Run| fates.get(&run.allocation) == Some(&super::stops::Fate::Ended) && !evidence.was_harmed(run);
    evidence.runs.iter().filter(counts).find(|run| is_batch(&run.job) && run.end() == Some(End::Done)).cloned()
}

fn system_task(evidence: &Evidence) -> Option<Run> {
    evidence.runs.iter().rfind(|run| run.job == SYSTEM_JOB && run.ended.is_none()).cloned()
}

fn start_again(evidence: &mut Evidence, run: &Run, times: usize) -> Option<()> {
    evidence.runs.extend(vec![Run { started: LATER, ended: None, ..run.clone() }; times]);
    Some(())
}
