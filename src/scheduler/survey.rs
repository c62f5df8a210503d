//! Counts a group's slots. Job status, deployments and promotion all read this one count.

use std::collections::BTreeMap;

use super::group::{GroupView, Standing};
use super::placer::explain;
use super::{has_completed, next_retry};
use crate::model::{AllocationPhase, GroupSummary, Health};
use crate::state::{Alloc, Presence, Slot, SlotId};

#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub summary: GroupSummary,
    /// The failed slots that will not be tried again.
    pub given_up: u32,
    /// The slots that a rollout must bring up to date.
    pub desired: u32,
    /// Those with an up-to-date primary or canary.
    pub updated: u32,
    /// Those in which it is healthy.
    pub healthy: u32,
    /// Those that hold a healthy, up-to-date primary and nothing older that could serve.
    pub settled: u32,
    /// Healthy, up-to-date canaries.
    pub healthy_canaries: u32,
    /// An up-to-date instance that is unhealthy, with no retry left to wait for.
    pub beyond_hope: Option<String>,
    trouble: Option<(Trouble, String)>,
}

/// Least pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    Waiting,
    NoNode,
    NodeSilent,
    Sick,
    Failed,
}

impl Survey {
    /// The most pressing reason why a slot is not served, other than lack of room.
    pub fn trouble(&self) -> Option<&str> {
        self.trouble.as_ref().map(|(_, message)| message.as_str())
    }

    /// Whether `canaries` of them are healthy, or as many as the group has slots for.
    pub fn canaries_are_healthy(&self, canaries: u32) -> bool {
        self.healthy_canaries >= canaries.min(self.desired)
    }

    fn note(&mut self, trouble: Trouble, message: impl FnOnce() -> String) {
        if self.trouble.as_ref().is_none_or(|(worst, _)| trouble > *worst) {
            self.trouble = Some((trouble, message()));
        }
    }
}

pub(crate) fn survey(view: &GroupView<'_>) -> Survey {
    let mut survey = Survey::default();
    let wanted = view.wanted_slots();
    for id in wanted.iter().copied() {
        let slot = view.slot(id);
        summarise(&mut survey, view, id, slot);
        if view.takes_part(id) {
            measure_rollout(&mut survey, view, slot);
        }
        for alloc in slot.primary.into_iter().chain(slot.canary).filter(|alloc| !has_completed(view.job, alloc)) {
            note_trouble(&mut survey, view, alloc);
        }
        if let (SlotId::Node(node), None, Some(false)) = (id, slot.primary, view.recorded_outcome(id)) {
            survey.note(Trouble::Failed, || {
                let stop = slot.predecessor.and_then(|last| last.spec().stop.as_ref());
                let why = stop.map(|stop| format!(": it was cut short, as {}", stop.cause.message));
                format!("group {} failed on node {node}{}", view.group.name, why.unwrap_or_default())
            });
        }
    }
    let is_stopping =
        |alloc: &&Alloc| alloc.spec().group == view.group.name && !alloc.holds_slot() && !alloc.has_ended();
    survey.summary.stopping =
        u32::try_from(view.job.state.own_allocations().filter(is_stopping).count()).unwrap_or(u32::MAX);

    if wanted.is_empty() && view.job_type().runs_on_every_node() && !view.job.spec().stopped {
        survey.note(Trouble::NoNode, || format!("group {} matches no node: {}", view.group.name, why_no_node(view)));
    }
    survey
}

fn summarise(survey: &mut Survey, view: &GroupView<'_>, id: SlotId<'_>, slot: Slot<'_>) {
    let outcome = slot.primary.map_or_else(|| view.recorded_outcome(id), |primary| view.final_outcome(primary));
    let summary = &mut survey.summary;
    let counter = match (outcome, slot.primary.map(Alloc::phase)) {
        (Some(true), _) => &mut summary.complete,
        (None, Some(AllocationPhase::Complete)) if view.job_type().runs_to_completion() => &mut summary.queued,
        (None, None) => &mut summary.queued,
        (None, Some(AllocationPhase::Pending)) => &mut summary.starting,
        (None, Some(AllocationPhase::Running)) => &mut summary.running,
        (None, Some(AllocationPhase::Unknown)) => &mut summary.unknown,
        _ => &mut summary.failed,
    };
    *counter += 1;
    summary.desired += 1;
    summary.healthy +=
        u32::from(slot.primary.is_some_and(|primary| primary.health() == Health::Healthy && view.is_serving(primary)));
    summary.extra += u32::from(slot.canary.or(slot.outgoing).is_some_and(Alloc::should_run));
    survey.given_up += u32::from(outcome == Some(false));
}

fn measure_rollout(survey: &mut Survey, view: &GroupView<'_>, slot: Slot<'_>) {
    let is_updated = |alloc: &&Alloc| view.standing(alloc) == Standing::Current;
    let (primary, canary) = (slot.primary.filter(is_updated), slot.canary.filter(is_updated));
    let serves = |alloc: Option<&Alloc>| alloc.is_some_and(|alloc| view.is_serving(alloc));
    let old_one_is_back =
        slot.outgoing.is_some_and(|old| !is_updated(&old) && view.presence(old) == Presence::Connected);

    survey.desired += 1;
    survey.updated += u32::from(primary.or(canary).is_some());
    survey.healthy += u32::from(serves(primary) || serves(canary));
    survey.settled += u32::from(serves(primary) && slot.canary.is_none() && !old_one_is_back);
    survey.healthy_canaries += u32::from(serves(if view.job_type().runs_on_every_node() { primary } else { canary }));

    let is_beyond_hope = |alloc: &&Alloc| match alloc.has_ended() {
        true => view.final_outcome(alloc).is_some(),
        false => alloc.health() == Health::Unhealthy,
    };
    let hopeless = primary
        .into_iter()
        .chain(canary)
        .filter(|alloc| view.presence(alloc) == Presence::Connected)
        .find(is_beyond_hope);
    if let (None, Some(alloc)) = (&survey.beyond_hope, hopeless) {
        survey.beyond_hope = Some(quote(alloc, if alloc.has_ended() { "failed" } else { "is unhealthy" }));
    }
}

fn note_trouble(survey: &mut Survey, view: &GroupView<'_>, alloc: &Alloc) {
    let has_message = alloc.reported().is_some_and(|status| !status.message.is_empty());
    if alloc.has_ended() {
        let obstacle = view.job_type().runs_on_every_node().then(|| view.obstacle_on(alloc.node())).flatten();
        survey.note(Trouble::Failed, || match (next_retry(alloc, &view.group.reschedule), obstacle) {
            (Some(_), Some(why)) => {
                quote(alloc, &format!("failed, and waits for its node, which is ruled out by {why}"))
            }
            (Some((at, _)), None) => quote(alloc, &format!("failed, and is due to be replaced at {at}")),
            (None, _) => quote(alloc, "failed, and has no reschedule left"),
        });
    } else if view.presence(alloc) != Presence::Connected {
        survey.note(Trouble::NodeSilent, || format!("{} is on a node that does not answer", alloc.label()));
    } else if alloc.health() == Health::Unhealthy {
        survey.note(Trouble::Sick, || quote(alloc, "is unhealthy"));
    } else if has_message {
        let state = if alloc.phase() == AllocationPhase::Pending { "has not started" } else { "is not ready" };
        survey.note(Trouble::Waiting, || quote(alloc, state));
    }
}

/// The allocation, its state, and its agent's reason.
fn quote(alloc: &Alloc, state: &str) -> String {
    match alloc.reported().map(|status| status.message.as_str()) {
        None | Some("") => format!("{} {state}", alloc.label()),
        Some(why) => format!("{} {state}: {}", alloc.label(), why.chars().take(500).collect::<String>()),
    }
}

fn why_no_node(view: &GroupView<'_>) -> String {
    let mut ruled_out = BTreeMap::new();
    for (name, node) in view.cluster.nodes().iter().filter(|(_, node)| node.presence() != Presence::Gone) {
        if let Err(obstacle) = view.filter.admits(name, node) {
            *ruled_out.entry(obstacle).or_default() += 1;
        }
    }
    explain(view.cluster, 0, &ruled_out).reasons()
}
