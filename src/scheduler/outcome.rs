//! The record of a plan: its evaluation and its events. Nothing is stored unless something changed.

use std::collections::BTreeMap;

use super::draft::{Draft, Step};
use super::filter::Obstacle;
use super::placer::Preemptible;
use crate::model::{
    Evaluation, EvaluationPhase, EvaluationSpec, EvaluationStatus, EventType, PlanCounts, Reason, Unplaced,
};
use crate::state::{Alloc, Change, Cluster, Context, Current, JobState, NodeState};

pub(super) fn record(draft: &mut Draft<'_>, job: Current<'_>, context: &Context) {
    let mut plan: BTreeMap<String, PlanCounts> = BTreeMap::new();
    let mut events = Vec::new();
    for ((group, step, reason), (count, message)) in &draft.tally {
        *step.counter(plan.entry((*group).to_owned()).or_default()) += count;
        let is_trouble = matches!(reason, Reason::Reschedule | Reason::NodeLost | Reason::Disconnect);
        let event_type = if is_trouble { EventType::Warning } else { EventType::Normal };
        let (name, verb) = match step {
            Step::Place => ("Placed", "placed"),
            Step::Canary => ("CanaryPlaced", "placed as canaries"),
            Step::Replace => ("Replaced", "replaced"),
            Step::InPlace => ("UpdatedInPlace", "updated in place"),
            Step::Stop => ("Stopped", "stopped"),
        };
        let separator = if message.is_empty() { "" } else { ": " };
        events.push(context.event(
            &job.job.metadata,
            event_type,
            name,
            format!("{count} of group {group} {verb}{separator}{message}"),
        ));
    }

    let pending = job.state.own_evaluations(EvaluationPhase::Pending).next();
    let blocked = job.state.own_evaluations(EvaluationPhase::Blocked).next();
    let was_unplaced = blocked.map(|blocked| blocked.status.unplaced.clone()).unwrap_or_default();
    // What this plan frees can be used only by the next, so it is too early to call anything blocked.
    let frees_room =
        draft.taken.has_preempted || draft.tally.keys().any(|(_, step, _)| matches!(step, Step::Stop | Step::Replace));
    let unplaced = if frees_room && !draft.unplaced.is_empty() { was_unplaced.clone() } else { draft.unplaced.clone() };
    if pending.is_none() && plan.is_empty() && says_the_same(&unplaced, &was_unplaced) {
        return;
    }
    for (group, why) in unplaced.iter().filter(|(group, _)| !was_unplaced.contains_key(*group)) {
        events.push(context.event(&job.job.metadata, EventType::Warning, "Blocked", format!("group {group}: {why}")));
    }

    let mut change = Change::default();
    if let (Some(_), Some(blocked)) = (pending, blocked) {
        let mut overtaken = Evaluation::clone(blocked);
        overtaken.status.phase = EvaluationPhase::Complete;
        overtaken.status.finished_at = Some(context.now);
        change = change.update(overtaken);
    }
    let mut evaluation = pending.or(blocked).map_or_else(
        || {
            let reason = draft.tally.keys().next().map_or(Reason::EmptySlot, |(_, _, reason)| *reason);
            let spec = EvaluationSpec { job_ref: job.job_ref().clone(), triggered_by: format!("{reason:?}") };
            Evaluation::new(context.new_metadata(&job.job.metadata.namespace), spec, EvaluationStatus::default())
        },
        |open| Evaluation::clone(open),
    );
    let status = &mut evaluation.status;
    for (group, counts) in plan {
        *status.plan.entry(group).or_default() += counts;
    }
    status.phase = if unplaced.is_empty() { EvaluationPhase::Complete } else { EvaluationPhase::Blocked };
    status.finished_at = unplaced.is_empty().then_some(context.now);
    status.unplaced = unplaced;
    draft.push(change.update(evaluation));
    for event in events {
        draft.push(Change::default().put(event));
    }
}

/// Which resource a full node lacks first varies with its load, and is not worth a write.
fn says_the_same(one: &BTreeMap<String, Unplaced>, other: &BTreeMap<String, Unplaced>) -> bool {
    fn gist(all: &BTreeMap<String, Unplaced>) -> impl Iterator<Item = impl PartialEq> {
        all.iter().map(|(group, why)| {
            let lasting: Vec<_> = why.ruled_out.iter().filter(|(text, _)| !Obstacle::describes_load(text)).collect();
            (group, why.count, why.nodes, lasting, &why.refusal)
        })
    }
    gist(one).eq(gist(other))
}

/// Whether room that was freed on `node` might let a blocked job go on. It errs towards yes.
pub(crate) fn could_use(cluster: &Cluster, job: &JobState, node: &NodeState) -> bool {
    let Some(info) = node.info().filter(|_| node.closed_by().is_none()) else { return false };
    let mut used = node.used();
    if let Some(preemptible) = job.current().and_then(|job| Preemptible::by(cluster, job.spec())) {
        let victims = node.allocations.values().filter(|alloc| preemptible.priority(alloc).is_some());
        used = victims.fold(used, |used, victim| used - victim.spec().resources);
    }
    let free = info.capacity - used;
    let mut groups = job.versions.values().flat_map(|version| &version.spec.job.groups);
    // A replacement may also use the room of the one that it replaces.
    let is_there = |alloc: &Alloc| alloc.should_run() && job.allocations.contains_key(alloc.id());
    groups.any(|group| group.resources().fits_in(free)) || node.allocations.values().any(is_there)
}
