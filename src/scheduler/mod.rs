//! State, a job and the time in; a plan out. No I/O and no clock.
//!
//! A plan takes at most one step in each slot. Whatever else is due follows once that step is in
//! the mirror, because the job is then looked at again.

mod budget;
mod canary;
pub(crate) mod dependencies;
mod draft;
mod filter;
mod group;
mod outcome;
mod outgoing;
mod pace;
mod placer;
mod planner;
mod preview;
mod primary;
mod reschedule;
mod rollout;
mod survey;

use dependencies::Fallback;
use draft::Draft;
pub(crate) use group::GroupView;
pub(crate) use outcome::could_use;
use planner::GroupPlanner;
pub(crate) use preview::preview;
pub(crate) use reschedule::next_retry;
pub(crate) use survey::{Survey, survey};

use crate::model::{Action, AllocationPhase, Cause, Reason, Timestamp};
use crate::state::{Alloc, Change, Cluster, Context, Current, JobState, ObjectKey, Presence, Slots};

/// What to write for one job. Each change is valid whichever of the others land.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub changes: Vec<Change>,
    /// When time alone will change the answer.
    pub again_at: Option<Timestamp>,
}

pub(crate) fn plan(cluster: &Cluster, key: &ObjectKey, context: &Context) -> Plan {
    let Some(state) = cluster.job(key).filter(|state| cluster.frozen_by(state).is_none()) else {
        return Plan::default();
    };
    let held = state.current().filter(|job| job.is_held());
    if let Some(job) = held.filter(|job| dependencies::unmet(cluster, &key.namespace, job.spec()).is_empty()) {
        let clearing = state.unchanged(key).and(dependencies::clearing(Some(state), job.job));
        return Plan { changes: vec![clearing], again_at: None };
    }
    let fallback = held.and_then(Fallback::of);
    let planned = if held.is_some() { fallback.as_ref().and_then(|old| old.job(state)) } else { state.current() };
    let slots = planned.map(Slots::of).unwrap_or_default();
    let views = planned.map(|job| GroupView::all(cluster, job, &slots)).unwrap_or_default();
    let mut draft = Draft::new(cluster, &key.namespace, state, context);
    let mut shared = state.unchanged(key);
    settle_leftovers(&mut draft, cluster, state);

    if let Some(job) = planned {
        let deployment = match held {
            Some(held) => rollout::hold(&mut draft, held, job, context),
            None => rollout::ensure_deployment(&mut draft, job, &views, context),
        };
        if let Some(stored) = job.deployment() {
            shared = shared.relying_on(stored);
        }
        settle_strays(&mut draft, job, &slots);
        for view in &views {
            GroupPlanner::new(view, rollout::Gate::of(deployment.as_deref(), view), &mut draft).run();
        }
    }
    if let Some(job) = state.current() {
        outcome::record(&mut draft, job, context);
    }
    let shared = shared.and(draft.budget.guard());
    let (steps, again_at) = draft.finish();
    Plan { changes: Change::bundle(&shared, steps), again_at }
}

/// What needs no spec: the allocations of a deleted job, and those whose stop nobody will confirm.
fn settle_leftovers<'a>(draft: &mut Draft<'a>, cluster: &Cluster, state: &'a JobState) {
    let must_run_once = |alloc: &Alloc| {
        let group = state.current().and_then(|job| job.spec().group(&alloc.spec().group));
        state.owns(&alloc.spec().job_ref.uid) && group.is_some_and(|group| !group.disconnect.replace)
    };
    for alloc in state.allocations.values().filter(|alloc| !alloc.has_ended()) {
        let presence = cluster.presence(alloc.node());
        if alloc.holds_slot() {
            if !state.owns(&alloc.spec().job_ref.uid) {
                draft.stop(alloc, Cause::new(Reason::JobStopped, "the job was deleted"));
            } else if state.current().is_none() && presence == Presence::Gone {
                draft.stop(alloc, draft.node_lost(alloc));
            }
        } else if presence == Presence::Down && must_run_once(alloc) && !draft.is_requested(alloc) {
            // Calling it lost would let its successor start beside it.
            draft.mark_disconnected(alloc);
        } else if matches!(presence, Presence::Down | Presence::Gone) {
            draft.give_up(alloc);
        } else if presence == Presence::Connected {
            draft.mark_connected(alloc);
        }
    }

    for request in state.requests.values().filter(|request| request.spec.action == Action::StopAllocation) {
        let target = request.spec.allocation.as_ref().and_then(|id| state.allocations.get(id));
        let is_open = |alloc: &Alloc| {
            alloc.holds_slot()
                && state.owns(&alloc.spec().job_ref.uid)
                && state.current().is_some_and(|job| !has_completed(job, alloc))
        };
        if !target.is_some_and(is_open) {
            draft.drop_request(request);
        }
    }
}

/// Stops the holders of slots in groups that the job no longer has, and any duplicates.
fn settle_strays<'a>(draft: &mut Draft<'a>, job: Current<'a>, slots: &Slots<'a>) {
    for alloc in &slots.duplicates {
        draft.stop(alloc, Cause::new(Reason::ScaleDown, "its slot has another allocation"));
    }
    for (name, group) in slots.groups.iter().filter(|(name, _)| job.spec().group(name).is_none()) {
        for alloc in group.values().flat_map(|slot| slot.holders()).filter(|alloc| !has_completed(job, alloc)) {
            draft.stop(alloc, Cause::new(Reason::ScaleDown, format!("group {name} was removed")));
        }
    }
}

/// Whether `alloc`, which holds its slot, is batch work that succeeded.
pub(crate) fn has_completed(job: Current<'_>, alloc: &Alloc) -> bool {
    job.spec().job_type.runs_to_completion() && alloc.phase() == AllocationPhase::Complete
}
