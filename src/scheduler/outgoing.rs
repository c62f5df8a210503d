//! What becomes of an allocation that has a stand-in, because its node is draining or down.

use super::draft::{Step, rewrite};
use super::group::Standing;
use super::has_completed;
use super::planner::GroupPlanner;
use super::primary::{drained, requested};
use crate::model::{Cause, Health, Keep, Reason, Role};
use crate::state::{Alloc, Presence, Slot};

impl<'a> GroupPlanner<'a, '_> {
    /// Says whether it took a step.
    pub(super) fn settle_outgoing(&mut self, outgoing: &'a Alloc, slot: Slot<'a>) -> bool {
        let view = self.view;
        let stand_in_finished = slot.primary.is_some_and(|primary| has_completed(view.job, primary));
        let stand_in_serves = stand_in_finished || slot.primary.is_some_and(|primary| view.is_serving(primary));
        let presence = view.presence(outgoing);
        let superseded = || Cause::new(Reason::Reconnect, "its stand-in stays");

        let cause = if has_completed(view.job, outgoing) && !stand_in_finished {
            return self.reinstate(outgoing, slot);
        } else if outgoing.has_ended() {
            // Without a stand-in it takes its slot back, so that the reschedule policy applies.
            if slot.primary.is_none() {
                return self.reinstate(outgoing, slot);
            }
            superseded()
        } else if self.draft.is_requested(outgoing) {
            requested()
        } else if slot.primary.is_none() && !view.group.disconnect.replace {
            // No stand-in will come any more.
            return self.reinstate(outgoing, slot);
        } else if presence == Presence::Silent {
            return false;
        } else if presence != Presence::Connected {
            // A stand-in that must move in its turn needs the slot's one spare seat.
            let seat_is_needed = slot.primary.is_some_and(|primary| self.drain_deadline(primary).is_some());
            if presence == Presence::Down && !stand_in_finished && !seat_is_needed && self.may_return(outgoing) {
                let is_unmarked = outgoing.spec().disconnected_at.is_none();
                self.draft.mark_disconnected(outgoing);
                return is_unmarked;
            }
            self.draft.node_lost(outgoing)
        } else if let Some(deadline) = self.drain_deadline(outgoing) {
            if !stand_in_serves && !self.draft.is_due(deadline) {
                return self.wait_for_stand_in(outgoing);
            }
            drained(outgoing)
        } else if !stand_in_finished && self.prefers_original(outgoing, slot.primary) {
            return self.reinstate(outgoing, slot);
        } else if stand_in_serves {
            superseded()
        } else {
            return self.wait_for_stand_in(outgoing);
        };
        self.draft.stop(outgoing, cause);
        true
    }

    fn wait_for_stand_in(&mut self, outgoing: &Alloc) -> bool {
        self.draft.mark_connected(outgoing);
        outgoing.spec().disconnected_at.is_some()
    }

    /// Fitness comes first, then the version, then the group's policy.
    fn prefers_original(&self, original: &Alloc, stand_in: Option<&Alloc>) -> bool {
        let view = self.view;
        let is_fit = |alloc: &&Alloc| {
            !alloc.has_ended() && alloc.health() != Health::Unhealthy && view.presence(alloc) == Presence::Connected
        };
        let Some(stand_in) = stand_in.filter(is_fit) else { return true };
        let is_outdated = |alloc: &Alloc| view.standing(alloc) == Standing::Outdated;
        match (is_outdated(original), is_outdated(stand_in)) {
            _ if !is_fit(&original) => false,
            (true, false) => false,
            (false, true) => true,
            _ => view.group.disconnect.keep == Keep::Original,
        }
    }

    fn reinstate(&mut self, original: &Alloc, slot: Slot<'a>) -> bool {
        let change = rewrite(original, |spec| {
            spec.role = Role::Primary;
            spec.disconnected_at = None;
        });
        match slot.primary {
            Some(stand_in) => {
                let cause = Cause::new(Reason::Reconnect, format!("{} stays", original.label()));
                let change = change.and(self.draft.stopping(stand_in, &cause));
                self.count(change, Step::Stop, &cause);
            }
            None => self.draft.push(change),
        }
        true
    }
}
