//! What may be preempted, and the least of it that makes room on one node.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashMap;

use super::Candidate;
use super::ranking::Score;
use super::room::{Demand, Room};
use super::taken::Taken;
use crate::model::{JobSpec, Resources};
use crate::state::{Alloc, Cluster, Current, JobState};

/// By how much a job's priority must exceed that of its victims.
const PRIORITY_GAP: u8 = 10;

/// The work that one job may preempt.
pub(in crate::scheduler) struct Preemptible<'a> {
    cluster: &'a Cluster,
    highest: u8,
    /// By job UID.
    priorities: RefCell<HashMap<&'a str, Option<u8>>>,
}

#[derive(Clone, Copy)]
struct Victim<'a> {
    alloc: &'a Alloc,
    priority: u8,
    /// Its CPU and memory, in thousandths of what the newcomer needs.
    size: i64,
}

impl<'a> Preemptible<'a> {
    /// `None` if the job may not preempt.
    pub fn by(cluster: &'a Cluster, job: &JobSpec) -> Option<Self> {
        let highest = job.priority.checked_sub(PRIORITY_GAP)?;
        let is_allowed = cluster.scheduler_settings().preemption.allows(job.job_type);
        is_allowed.then(|| Self { cluster, highest, priorities: RefCell::default() })
    }

    /// The job, if its work may be preempted. Its priority is that of its current version.
    pub fn job(&self, state: &'a JobState) -> Option<Current<'a>> {
        state.current().filter(|job| job.spec().priority <= self.highest && self.cluster.frozen_by(state).is_none())
    }

    /// The allocation's priority, if it may be preempted.
    pub fn priority(&self, alloc: &'a Alloc) -> Option<u8> {
        let uid = alloc.should_run().then_some(alloc.spec().job_ref.uid.as_str())?;
        *self.priorities.borrow_mut().entry(uid).or_insert_with(|| {
            let state = self.cluster.job(&alloc.job()).filter(|state| state.owns(uid))?;
            Some(self.job(state)?.spec().priority)
        })
    }

    /// What must leave the node beyond what the plan already stops, and how well that compares with other
    /// nodes. None of it could be spared, and nothing of a lower priority would do instead.
    pub(super) fn clear(
        &self,
        node: Candidate<'a>,
        demand: &Demand<'_>,
        freeing: Option<&Alloc>,
        taken: &Taken<'a>,
    ) -> Option<(Score, Vec<&'a Alloc>)> {
        let before = Room::afterwards(node, taken, freeing);
        if before.check(demand).is_ok() {
            return Some((Score::default(), Vec::new()));
        }
        let is_leaving = |alloc: &Alloc| taken.on(node.name).is_some_and(|it| it.leaving.contains_key(alloc.id()));
        let victim = |alloc: &'a Alloc| {
            Some(Victim {
                alloc,
                priority: self.priority(alloc)?,
                size: size(alloc.spec().resources, demand.resources),
            })
        };
        let mut all: Vec<Victim<'a>> =
            node.state.allocations.values().filter_map(victim).filter(|it| !is_leaving(it.alloc)).collect();
        all.sort_by_key(|victim| victim.priority);

        let (mut cleared, mut enough) = (before.clone(), 0);
        all.chunk_by(|one, other| one.priority == other.priority).find(|peers| {
            peers.iter().for_each(|victim| cleared.vacate(victim.alloc));
            enough += peers.len();
            cleared.check(demand).is_ok()
        })?;
        all.truncate(enough);

        // The best subset is a knapsack problem. Three cheap guesses come close.
        let sparing_first = |sign: i64| {
            let (mut room, mut victims) = (cleared.clone(), all.clone());
            victims.sort_by_key(|victim| (Reverse(victim.priority), sign * victim.size));
            victims.retain(|victim| {
                room.occupy(victim.alloc);
                room.check(demand).inspect_err(|_| room.vacate(victim.alloc)).is_err()
            });
            victims
        };
        let suffices_alone = |victim: &&Victim<'a>| {
            let mut room = before.clone();
            room.vacate(victim.alloc);
            room.check(demand).is_ok()
        };
        let alone = all.iter().filter(suffices_alone).min_by_key(|victim| victim.size).map(|victim| vec![*victim]);
        let must_wait = taken.is_being_vacated(node.name);
        let guesses = [sparing_first(1), sparing_first(-1)].into_iter().chain(alone);
        let (score, victims) = guesses.map(|it| (score(&it, must_wait), it)).max_by_key(|(score, _)| *score)?;
        Some((score, victims.into_iter().map(|victim| victim.alloc).collect()))
    }
}

fn size(resources: Resources, needed: Resources) -> i64 {
    let share = |part: u64, whole: u64| (part as f64 / whole.max(1) as f64).min(1e6);
    let cpu = share(resources.cpu.as_millis(), needed.cpu.as_millis());
    ((cpu + share(resources.memory.get(), needed.memory.get())) * 1000.0) as i64
}

/// The lowest priority, then the least resources, then the fewest allocations, then the soonest.
fn score(victims: &[Victim<'_>], must_wait: bool) -> Score {
    let highest = victims.iter().map(|victim| victim.priority).max().unwrap_or(0);
    let size: i64 = victims.iter().map(|victim| victim.size).sum();
    let count = victims.len().min(511) as i64;
    Score { mildness: -i64::from(highest), preference: 0, fit: -(size * 1024 + count * 2 + i64::from(must_wait)) }
}
