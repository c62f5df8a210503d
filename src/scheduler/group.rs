//! The questions about one group that the scheduler and the other loops must answer alike.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::filter::{Filter, Obstacle};
use super::{has_completed, next_retry};
use crate::model::{
    AllocationPhase, Cause, Group, Health, Impact, JobPhase, JobType, NodeSpec, RESTART_PATH, Reason, UpdatePolicy,
    diff_for_group,
};
use crate::state::{Alloc, Cluster, Current, Presence, Slot, SlotId, Slots};

/// How an allocation relates to the job's current version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// Nothing that concerns it has changed, whatever its version number.
    Current,
    InPlace,
    Outdated,
}

pub(crate) struct GroupView<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) job: Current<'a>,
    pub group: &'a Group,
    pub(super) slots: &'a Slots<'a>,
    pub(super) filter: Filter<'a>,
    /// By version: its standing, and the fields that give it.
    standings: RefCell<BTreeMap<u64, (Standing, String)>>,
}

impl<'a> GroupView<'a> {
    /// None for a parent, whose groups are only a pattern for its runs.
    pub fn all(cluster: &'a Cluster, job: Current<'a>, slots: &'a Slots<'a>) -> Vec<Self> {
        let view = |group| Self {
            cluster,
            job,
            group,
            slots,
            filter: Filter::new(job.spec(), group),
            standings: RefCell::default(),
        };
        job.spec().groups.iter().filter(|_| !job.spec().is_parent()).map(view).collect()
    }

    pub(super) fn job_type(&self) -> JobType {
        self.job.spec().job_type
    }

    pub fn update_policy(&self) -> UpdatePolicy {
        self.group.update.unwrap_or_default()
    }

    pub(super) fn slot(&self, id: SlotId<'a>) -> Slot<'a> {
        self.slots.get(&self.group.name, id)
    }

    /// The slots that the group should have, in order.
    pub(super) fn wanted_slots(&self) -> Vec<SlotId<'a>> {
        if self.job.spec().stopped {
            return Vec::new();
        }
        // While a newer version waits for its dependencies, batch work is seen through, and none is begun.
        let is_winding_up = self.job_type().runs_to_completion()
            && self.job.state.job.as_ref().is_some_and(|newest| newest.version != self.job.job.version);
        let may_fill = |id: &SlotId<'a>| !is_winding_up || has_begun(self.slot(*id));
        if !self.job_type().runs_on_every_node() {
            return (0..self.job.count(self.group)).map(SlotId::Index).filter(may_fill).collect();
        }
        // A node that joins does not bring a finished sysbatch job back to life.
        let is_over = self.job.status().is_some_and(|status| status.phase == JobPhase::Dead)
            && self.job_type() == JobType::Sysbatch;
        let open =
            self.cluster.nodes().iter().filter(|(name, node)| !is_over && self.filter.admits(name, node).is_ok());
        // What an earlier version left on a node gives this one no claim there.
        let is_spent = |primary: &Alloc| {
            self.job_type() == JobType::Sysbatch
                && primary.has_ended()
                && !self.outcome_stands(primary.version(), has_completed(self.job, primary))
        };
        let held =
            self.slots.in_group(&self.group.name).filter(|(_, slot)| slot.primary.is_some_and(|it| !is_spent(it)));
        let entries = self.job.state.own_ledger().into_iter().flat_map(|ledger| &ledger.entries);
        let recorded = entries.filter(|entry| entry.group == self.group.name).flat_map(|entry| &entry.nodes);
        let mut wanted: Vec<SlotId<'a>> = (open.map(|(name, _)| SlotId::Node(name)).filter(may_fill))
            .chain(held.map(|(id, _)| id))
            .chain(recorded.map(|name| SlotId::Node(name)).filter(|id| self.recorded_outcome(*id).is_some()))
            .collect();
        wanted.sort_unstable();
        wanted.dedup();
        wanted
    }

    /// Whether a rollout waits for this slot. A system job's instance on a node that takes nothing
    /// new stays as it is, and catches up when the node is open again. One whose node has only just
    /// gone silent is waited for, or a short outage would pass a version that nothing has tried.
    /// So is one whose node lacks what this version needs, for the same reason.
    pub(super) fn takes_part(&self, id: SlotId<'a>) -> bool {
        match id {
            SlotId::Index(_) => true,
            SlotId::Node(name) => self.cluster.node(name).is_some_and(|node| match self.filter.admits(name, node) {
                Err(Obstacle::Closed(_)) if node.presence() == Presence::Silent => {
                    node.record.as_ref().is_some_and(|record| record.spec == NodeSpec::default())
                }
                Err(obstacle) => obstacle.is_lack() && self.slot(id).primary.is_some(),
                Ok(_) => true,
            }),
        }
    }

    /// Why nothing new of the current version may be placed on the node, if so.
    pub(super) fn obstacle_on(&self, name: &str) -> Option<Obstacle<'a>> {
        let node = self.cluster.node(name);
        node.map_or(Some(Obstacle::Closed("a missing lease")), |node| self.filter.admits(name, node).err())
    }

    pub(super) fn standing(&self, alloc: &Alloc) -> Standing {
        match self.version_standing(alloc.version()) {
            Standing::InPlace if self.mismatch(alloc).is_some() => Standing::Outdated,
            standing => standing,
        }
    }

    pub(super) fn version_standing(&self, version: u64) -> Standing {
        if version == self.job.job.version {
            Standing::Current
        } else {
            self.compare(version, |(standing, _)| *standing)
        }
    }

    /// Why an allocation that is not current needs a successor.
    pub(super) fn update_cause(&self, alloc: &Alloc) -> Cause {
        match self.mismatch(alloc) {
            Some(obstacle) if self.version_standing(alloc.version()) != Standing::Outdated => {
                unsuitable(alloc, obstacle)
            }
            _ => Cause::new(Reason::Update, self.compare(alloc.version(), |(_, fields)| fields.clone())),
        }
    }

    /// Why the allocation's node does not match the current version, if it does not.
    pub(super) fn mismatch(&self, alloc: &Alloc) -> Option<Obstacle<'a>> {
        self.filter.objection(self.cluster, self.job, self.slots, alloc)
    }

    fn compare<T>(&self, version: u64, read: impl FnOnce(&(Standing, String)) -> T) -> T {
        read(self.standings.borrow_mut().entry(version).or_insert_with(|| {
            let Some(old) = self.job.state.version(version) else {
                return (Standing::Outdated, format!("version {version} is missing"));
            };
            let changes = diff_for_group(old, self.job.version, &self.group.name);
            let worst = changes.iter().map(|change| change.impact).max().unwrap_or_default();
            let paths: Vec<&str> =
                changes.iter().filter(|change| change.impact == worst).map(|change| change.path.as_str()).collect();
            let standing = match worst {
                Impact::NoEffect => Standing::Current,
                Impact::InPlace => Standing::InPlace,
                Impact::Replace => Standing::Outdated,
            };
            (standing, describe_fields(&paths))
        }))
    }

    pub(super) fn presence(&self, alloc: &Alloc) -> Presence {
        self.cluster.presence(alloc.node())
    }

    /// Running and healthy, on the word of an agent that can still be heard. Batch work has no
    /// health, so running is enough.
    pub(super) fn is_serving(&self, alloc: &Alloc) -> bool {
        alloc.phase() == AllocationPhase::Running
            && (self.job_type().runs_to_completion() || alloc.health() == Health::Healthy)
            && self.presence(alloc) == Presence::Connected
    }

    /// For a primary that has ended and will not be replaced: whether it succeeded.
    pub(super) fn final_outcome(&self, primary: &Alloc) -> Option<bool> {
        let succeeded = has_completed(self.job, primary);
        let is_final = primary.has_ended() && (succeeded || next_retry(primary, &self.group.reschedule).is_none());
        (is_final && self.outcome_stands(primary.version(), succeeded)).then_some(succeeded)
    }

    /// The same for a slot whose last allocation has been collected.
    pub(super) fn recorded_outcome(&self, id: SlotId<'_>) -> Option<bool> {
        let entry = self
            .job
            .state
            .own_ledger()?
            .entries
            .iter()
            .find(|entry| entry.group == self.group.name && id.is_in(entry))?;
        self.outcome_stands(entry.version, entry.succeeded).then_some(entry.succeeded)
    }

    /// Success is repeated only for a change to the tasks. Failure gets another try for any change that reaches the agent.
    fn outcome_stands(&self, version: u64, succeeded: bool) -> bool {
        match self.version_standing(version) {
            Standing::Current => true,
            Standing::InPlace => succeeded,
            Standing::Outdated => false,
        }
    }
}

/// Whether the slot has work, or had some that was taken from it while it was still wanted.
fn has_begun(slot: Slot<'_>) -> bool {
    let stop = slot.predecessor.and_then(|last| last.spec().stop.as_ref());
    slot.holders().next().is_some()
        || stop.is_some_and(|stop| !matches!(stop.cause.reason, Reason::ScaleDown | Reason::JobStopped))
}

pub(super) fn unsuitable(alloc: &Alloc, obstacle: Obstacle<'_>) -> Cause {
    Cause::new(Reason::NodeUnsuitable, format!("node {} is ruled out by {obstacle}", alloc.node()))
}

/// Every allocation of a rollout carries this text, so it stays short.
fn describe_fields(paths: &[&str]) -> String {
    const NAMED: usize = 3;
    if paths == [RESTART_PATH] {
        return "the job was restarted".into();
    }
    let named: Vec<String> = paths.iter().take(NAMED).map(|path| path.chars().take(200).collect()).collect();
    match paths.len().saturating_sub(NAMED) {
        0 => format!("{} changed", named.join(", ")),
        more => format!("{} and {more} more changed", named.join(", ")),
    }
}
