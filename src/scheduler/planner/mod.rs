//! Plans one group: walks its slots, and fills them.

mod preemption;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::draft::{Draft, Step};
use super::group::{GroupView, Standing};
use super::has_completed;
use super::placer::{Ask, Placer};
use super::rollout::Gate;
use crate::model::{
    Allocation, AllocationSpec, Cause, JobType, JobVersion, QuotaUse, Reason, Retries, Role, Timestamp,
};
use crate::state::{Alloc, Change, Claim, Presence, Slot, SlotId};

pub(super) struct GroupPlanner<'a, 'd> {
    pub view: &'a GroupView<'a>,
    pub gate: Gate,
    pub draft: &'d mut Draft<'a>,
    pub wanted: Vec<SlotId<'a>>,
    /// Primaries that wait their turn to leave a draining node.
    pub to_migrate: Vec<(SlotId<'a>, &'a Alloc)>,
    /// Primaries that wait their turn to be updated.
    pub to_update: Vec<(SlotId<'a>, &'a Alloc)>,
    /// A system job's empty slots on nodes that only the version on trial may run on.
    pub newly_admitted: Vec<SlotId<'a>>,
    /// Slots in which this plan has taken a step.
    pub touched: BTreeSet<SlotId<'a>>,
    /// Instances on deleted nodes, which a `distinctProperty` cannot count.
    uncounted: Vec<&'a Alloc>,
    /// By version, with how many instances each has failed to place.
    placers: BTreeMap<u64, (Placer<'a>, u32)>,
    /// How many instances the namespace has held back, and why it did the first.
    refused: Option<(u32, String)>,
}

/// A new allocation that a slot needs.
pub(super) struct Need<'a> {
    pub slot: SlotId<'a>,
    pub role: Role,
    pub cause: Cause,
    /// The one before it in its slot.
    pub follows: Option<&'a Alloc>,
    /// Whether the same change stops `follows`.
    pub frees: bool,
    pub retries: Option<Retries>,
    /// Whether it gets the current version even though the gate is not open.
    pub is_upgrade: bool,
}

impl<'a> Need<'a> {
    pub fn after(follows: Option<&'a Alloc>, slot: SlotId<'a>, cause: Cause) -> Self {
        Self { slot, role: Role::Primary, cause, follows, frees: false, retries: None, is_upgrade: false }
    }

    /// In the place, and the role, of `old`, which the same change stops.
    pub fn replacing(old: &'a Alloc, slot: SlotId<'a>, cause: Cause) -> Self {
        let role = old.spec().role;
        Self { role, frees: true, is_upgrade: role == Role::Canary, ..Self::after(Some(old), slot, cause) }
    }
}

impl<'a, 'd> GroupPlanner<'a, 'd> {
    pub fn new(view: &'a GroupView<'a>, gate: Gate, draft: &'d mut Draft<'a>) -> Self {
        let wanted = view.wanted_slots();
        let gate = Gate { canaries: gate.canaries.min(wanted.len()), ..gate };
        let limited = view.filter.limits_a_property().then(|| view.job.state.own_allocations()).into_iter().flatten();
        let uncounted = limited.filter(|alloc| alloc.should_run() && view.presence(alloc) == Presence::Gone).collect();
        Self {
            uncounted,
            view,
            gate,
            draft,
            wanted,
            to_migrate: Vec::new(),
            to_update: Vec::new(),
            newly_admitted: Vec::new(),
            touched: BTreeSet::new(),
            placers: BTreeMap::new(),
            refused: None,
        }
    }

    pub fn run(mut self) {
        self.stop_unwanted();
        let mut canaries_kept = 0;
        for position in 0..self.wanted.len() {
            let id = self.wanted[position];
            let slot = self.view.slot(id);
            let stepped = slot.outgoing.is_some_and(|outgoing| self.settle_outgoing(outgoing, slot))
                || slot.canary.is_some_and(|canary| self.settle_canary(canary, id, slot, &mut canaries_kept))
                || self.settle_primary(id, slot);
            if stepped {
                self.touched.insert(id);
            }
        }
        self.pace_migrations();
        self.add_canaries(canaries_kept);
        self.pace_updates();

        let count = self.placers.values().map(|(_, failures)| failures).sum();
        if let Some((placer, _)) = self.placers.values_mut().rfind(|(_, failures)| *failures > 0) {
            self.draft.unplaced.insert(self.view.group.name.clone(), placer.explain(count, &self.draft.taken));
        }
        if let Some((count, refusal)) = self.refused {
            let unplaced = self.draft.unplaced.entry(self.view.group.name.clone()).or_default();
            (unplaced.count, unplaced.refusal) = (unplaced.count + count, refusal);
        }
    }

    fn stop_unwanted(&mut self) {
        let view = self.view;
        let cause = match view.job.spec().stopped {
            true => Cause::new(Reason::JobStopped, "the job was stopped"),
            false => Cause::new(Reason::ScaleDown, format!("the count is {}", self.wanted.len())),
        };
        let unwanted = view.slots.in_group(&view.group.name).filter(|(id, _)| self.wanted.binary_search(id).is_err());
        // Finished work keeps its slot, so that it is not done again when the slot is wanted again.
        for alloc in unwanted.flat_map(|(_, slot)| slot.holders()).filter(|alloc| !has_completed(view.job, alloc)) {
            self.draft.stop(alloc, cause.clone());
        }
    }

    pub fn count(&mut self, change: Change, step: Step, cause: &Cause) {
        self.draft.push_counted(change, &self.view.group.name, step, cause);
    }

    /// Whether an instance must have ended before its successor is placed.
    pub fn must_stop_first(&self, why: Reason) -> bool {
        !self.view.group.disconnect.replace || (why == Reason::Drain && self.view.group.migrate.stop_first)
    }

    /// Whether a group that must never run twice has anything in the slot that has not ended, which
    /// may date from before it asked for that.
    pub fn would_run_twice(&self, id: SlotId<'a>) -> bool {
        let slot = self.view.slot(id);
        !self.view.group.disconnect.replace && (slot.is_vacating || slot.holders().any(|alloc| !alloc.has_ended()))
    }

    pub fn wants_system_canaries(&self) -> bool {
        self.view.job_type() == JobType::System && self.gate.canaries > 0
    }

    /// The deadline of the drain of the allocation's node.
    pub fn drain_deadline(&self, alloc: &Alloc) -> Option<Timestamp> {
        Some(self.view.cluster.node(alloc.node())?.drain()?.deadline)
    }

    /// Replaces `need.follows` if its successor fits, and otherwise leaves it be. Says which.
    pub fn replace_if_room(&mut self, need: Need<'a>) -> bool {
        let (Some(old), Some(placing)) = (need.follows, self.placing(&need)) else { return false };
        if (self.must_stop_first(need.cause.reason) && !old.has_ended()) || self.would_run_twice(need.slot) {
            self.draft.stop(old, need.cause);
        } else {
            let change = self.draft.stopping(old, &need.cause).and(placing);
            self.count(change, Step::Replace, &need.cause);
        }
        true
    }

    /// Stops `need.follows` whether or not its successor fits.
    pub fn evict(&mut self, need: Need<'a>) {
        let (old, cause) = (need.follows, need.cause.clone());
        let (false, Some(old)) = (self.replace_if_room(need), old) else { return };
        let view = self.view;
        // No other node can do this one's work, so the job must not pass for complete without it.
        let is_left_undone = view.job_type() == JobType::Sysbatch
            && view.obstacle_on(old.node()).is_some()
            && view.standing(old) != Standing::Outdated;
        if is_left_undone { self.draft.abandon(view.job, old, cause) } else { self.draft.stop(old, cause) }
    }

    /// The change that creates the allocation, or `None` with any failure counted.
    pub fn placing(&mut self, need: &Need<'a>) -> Option<Change> {
        let (view, context) = (self.view, self.draft.context);
        // This plan stops them, but a node that returns before that lands keeps its instances. So it goes first.
        let is_freed = |alloc: &&Alloc| need.frees && need.follows.is_some_and(|old| old.id() == alloc.id());
        if !self.uncounted.iter().all(is_freed) {
            return None;
        }
        let version = self.version_for(need);
        let group = version.spec.job.group(&view.group.name)?;
        let count = u32::try_from(self.wanted.len()).unwrap_or(u32::MAX);
        let (placer, failures) = self.placers.entry(version.spec.job_ref.version).or_insert_with(|| {
            (Placer::new(view.cluster, view.slots, (&version.spec.job, group), count, preemption::preemptible(view)), 0)
        });
        let index = match need.slot {
            SlotId::Index(index) => index,
            SlotId::Node(node) if placer.admits(node) => 0,
            // A system job gets no new slot on a node that does not qualify, so only a successor can be missing.
            SlotId::Node(node) => {
                let is_empty = view.slot(need.slot).primary.is_none();
                *failures += u32::from(!is_empty && placer.count_lack(node));
                let is_new = is_empty && !Arc::ptr_eq(version, view.job.version);
                self.newly_admitted.extend(is_new.then_some(need.slot));
                return None;
            }
        };
        let freed = need.follows.filter(|_| need.frees).map(Alloc::quota_use).unwrap_or_default();
        let (more, budget) = (QuotaUse::of(placer.resources()) - freed, &self.draft.budget);
        if let Some(refusal) = budget.objection(group).or_else(|| budget.shortfall(more)) {
            self.refused.get_or_insert((0, refusal)).0 += 1;
            return None;
        }
        let moves_away = matches!(need.cause.reason, Reason::Reschedule | Reason::Requested);
        let avoid = need.follows.filter(|_| moves_away).map(Alloc::node);
        let metadata = context.new_metadata(&view.job.job.metadata.namespace);
        let prefer = need.follows.filter(|_| group.ephemeral_disk.sticky).map(Alloc::node);
        let ask = Ask { slot: need.slot, freeing: need.follows.filter(|_| need.frees), prefer, avoid };
        let Some(placement) = placer.place(ask, &metadata.name, &mut self.draft.taken) else {
            *failures += 1;
            return None;
        };

        let spec = AllocationSpec {
            job_ref: version.spec.job_ref.clone(),
            group: group.name.clone(),
            index,
            node_name: placement.node.to_owned(),
            role: need.role,
            resources: placer.resources(),
            ports: placement.ports,
            pinned: placement.pinned,
            cause: need.cause.clone(),
            replaces: need.follows.map(|alloc| alloc.id().to_owned()),
            retries: need.retries.clone(),
            ..AllocationSpec::default()
        };
        let room = self.make_room(&placement.victims, placement.state.unchanged(placement.node))?;
        let mut change = room.put(Allocation::new(metadata, spec, None));
        let claim = Claim { quota: self.draft.budget.spend(more), ..placement.claim };
        // The claim leaves out the room that is freed, which others may take as soon as its holder ends by itself.
        let room_giver = ask.freeing.filter(|old| old.node() == placement.node || claim.quota.is_some());
        change.claims.push(claim);
        // Work that has just been finished must not be started again.
        let workers = view.slot(need.slot).holders().filter(|_| view.job_type().runs_to_completion());
        let must_not_have_ended = room_giver.into_iter().chain(workers).filter(|old| old.should_run());
        Some(must_not_have_ended.fold(change, |change, old| change.guard(old.report_key(), old.report_revision())))
    }

    /// While the gate is not open, a slot is refilled at the version that it had.
    fn version_for(&self, need: &Need<'a>) -> &'a Arc<JobVersion> {
        let (view, job) = (self.view, self.view.job);
        if need.is_upgrade || self.gate.is_open() {
            return job.version;
        }
        let usable = |number: u64| {
            job.state.version(number).filter(|version| version.spec.job.group(&view.group.name).is_some())
        };
        let oldest_running =
            || view.slots.in_group(&view.group.name).filter_map(|(_, slot)| slot.primary).map(Alloc::version).min();
        let had = (need.follows.and_then(|alloc| usable(alloc.version())))
            .or_else(|| job.state.stable_version().and_then(usable))
            .or_else(|| oldest_running().and_then(usable));
        had.filter(|version| view.version_standing(version.spec.job_ref.version) != Standing::Current)
            .unwrap_or(job.version)
    }

    /// The slots that the group should have, with what is in them.
    pub fn slots(&self) -> impl Iterator<Item = (SlotId<'a>, Slot<'a>)> {
        self.wanted.iter().map(|id| (*id, self.view.slot(*id)))
    }
}
