//! A service's canaries: placing them beside the primaries, keeping them alive, and their takeover.
//!
//! A system job cannot run twice on a node, so its canaries are simply its first replacements.

use super::draft::{Step, rewrite};
use super::group::Standing;
use super::planner::{GroupPlanner, Need};
use super::primary::{drained, requested};
use crate::model::{Cause, JobType, Reason, Role};
use crate::state::{Alloc, Change, Presence, Slot, SlotId};

impl<'a> GroupPlanner<'a, '_> {
    /// Says whether it took a step. `kept` counts the slots that have, or are owed, a canary.
    pub(super) fn settle_canary(
        &mut self,
        canary: &'a Alloc,
        id: SlotId<'a>,
        slot: Slot<'a>,
        kept: &mut usize,
    ) -> bool {
        let view = self.view;
        let standing = view.standing(canary);
        let displacement = self.displacement(canary);
        if *kept < self.gate.canaries {
            *kept += 1;
            let update = (standing == Standing::Outdated).then(|| view.update_cause(canary));
            if let Some(cause) = displacement.or(update) {
                self.evict(Need::replacing(canary, id, cause));
            } else if canary.has_ended() && standing == Standing::InPlace {
                self.evict(Need::replacing(canary, id, view.update_cause(canary)));
            } else if canary.has_ended() {
                return self.settle_ended(canary, id);
            } else if standing == Standing::InPlace {
                self.update_in_place(canary);
            } else {
                return false;
            }
            return true;
        }

        let is_promoted =
            self.gate.canaries == 0 && !self.gate.closed && !canary.has_ended() && standing != Standing::Outdated;
        let old = slot.primary.filter(|primary| !primary.has_ended());
        if displacement.is_some() || !is_promoted || old.is_some_and(|old| view.standing(old) != Standing::Outdated) {
            self.draft.stop(
                canary,
                displacement.unwrap_or(Cause::new(Reason::RolloutEnded, "it is no longer needed as a canary")),
            );
            return true;
        }
        // One that has fallen sick since its promotion does not push out an instance that works.
        if old.is_some() && standing == Standing::InPlace {
            self.update_in_place(canary);
            return true;
        }
        if old.is_some() && (self.gate.paused || !view.is_serving(canary)) {
            return false;
        }
        let change = rewrite(canary, |spec| spec.role = Role::Primary);
        match slot.primary {
            Some(old) => {
                let cause = Cause::new(Reason::Update, format!("canary {} was promoted", canary.label()));
                let change = change.and(self.draft.stopping(old, &cause));
                self.count(change, Step::Replace, &cause);
            }
            None => self.draft.push(change),
        }
        true
    }

    /// What makes a canary leave its node at once. Nothing depends on it, so nothing waits.
    fn displacement(&self, canary: &Alloc) -> Option<Cause> {
        if self.draft.is_requested(canary) {
            Some(requested())
        } else if matches!(self.view.presence(canary), Presence::Down | Presence::Gone) {
            Some(self.draft.node_lost(canary))
        } else {
            self.drain_deadline(canary).filter(|_| !canary.has_ended()).map(|_| drained(canary))
        }
    }

    pub(super) fn add_canaries(&mut self, kept: usize) {
        let view = self.view;
        if view.job_type() != JobType::Service || self.gate.paused || kept >= self.gate.canaries {
            return;
        }
        // A drain's stand-in soon gives up the slot's spare seat; one that waits for a node may not.
        let is_disconnected = |outgoing: &Alloc| view.presence(outgoing) == Presence::Down;
        let mut free: Vec<(SlotId<'a>, Slot<'a>)> = self
            .slots()
            .filter(|(id, slot)| {
                slot.canary.is_none() && slot.outgoing.is_none_or(is_disconnected) && !self.touched.contains(id)
            })
            .collect();
        let outdated = |slot: &Slot<'a>| slot.primary.filter(|primary| view.standing(primary) == Standing::Outdated);
        free.sort_by_key(|(id, slot)| (slot.outgoing.is_some(), outdated(slot).is_none(), *id));

        for (id, slot) in free.into_iter().take(self.gate.canaries - kept) {
            let trial = || Cause::new(Reason::Update, format!("version {} is on trial", view.job.job.version));
            let cause = outdated(&slot).map_or_else(trial, |primary| view.update_cause(primary));
            let need = Need { role: Role::Canary, is_upgrade: true, ..Need::after(None, id, cause) };
            if let Some(placing) = self.placing(&need) {
                let seat = slot
                    .outgoing
                    .map_or_else(Change::default, |old| self.draft.stopping(old, &self.draft.node_lost(old)));
                self.count(placing.and(seat), Step::Canary, &need.cause);
                self.touched.insert(id);
            }
        }
    }
}
