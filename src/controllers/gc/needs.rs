//! What a job still needs, whatever its age. GC and deletion through the API both go by this.

use std::collections::BTreeMap;

use crate::model::{Deployment, Reason};
use crate::scheduler::{has_completed, next_retry};
use crate::state::{Alloc, Cluster, Current, JobState, Presence, SlotId, Slots};

/// Judges the allocations that are stored under one job's name.
pub(super) struct Allocations<'a> {
    cluster: &'a Cluster,
    state: &'a JobState,
    current: Option<Current<'a>>,
    pub is_batch: bool,
    is_rolling: bool,
    slots: Slots<'a>,
}

impl<'a> Allocations<'a> {
    pub fn of(cluster: &'a Cluster, state: &'a JobState) -> Self {
        let current = state.current();
        let is_batch = current.is_some_and(|job| job.spec().job_type.runs_to_completion());
        let is_rolling = current.and_then(Current::deployment).is_some_and(|one| !one.status.phase.is_terminal());
        let slots = current.filter(|_| is_batch || is_rolling).map(Slots::of).unwrap_or_default();
        Self { cluster, state, current, is_batch, is_rolling, slots }
    }

    /// The job whose slot it holds, and whose ledger must take its outcome when it goes.
    pub fn holder_of(&self, alloc: &Alloc) -> Option<Current<'a>> {
        self.current.filter(|_| self.state.owns(&alloc.spec().job_ref.uid) && alloc.holds_slot())
    }

    pub fn why_needed(&self, alloc: &'a Alloc) -> Option<&'static str> {
        if !alloc.has_ended() {
            return Some("it has not ended");
        }
        let presence = self.cluster.presence(alloc.node());
        let rolling = self.current.filter(|_| self.is_rolling && presence != Presence::Gone);
        if presence == Presence::Connected && alloc.may_be_running() {
            Some("it was lost, and its agent is back and has yet to stop it")
        } else if self.holder_of(alloc).is_some_and(|job| !self.is_finished_work(job, alloc)) {
            Some("it holds its slot until it is replaced")
        } else if rolling.is_some_and(|job| self.awaits_its_update(job, alloc)) {
            Some("the rollout has yet to fill its slot")
        } else {
            None
        }
    }

    /// Whether an ended holder is batch work whose outcome is all that the scheduler still needs.
    fn is_finished_work(&self, job: Current<'_>, alloc: &'a Alloc) -> bool {
        let group = &alloc.spec().group;
        let has_no_retry =
            || job.spec().group(group).is_some_and(|group| next_retry(alloc, &group.reschedule).is_none());
        let is_alone = self.slots.get(group, SlotId::of(job, alloc)).holders().map(Alloc::id).eq([alloc.id()]);
        self.is_batch && is_alone && (has_completed(job, alloc) || has_no_retry())
    }

    /// Whether it was stopped first for an update, and is all that says so to whatever fills its slot.
    fn awaits_its_update(&self, job: Current<'_>, alloc: &'a Alloc) -> bool {
        let slot = self.slots.get(&alloc.spec().group, SlotId::of(job, alloc));
        let was_updated = alloc.spec().stop.as_ref().is_some_and(|stop| stop.cause.reason == Reason::Update);
        was_updated && slot.primary.is_none() && slot.predecessor.is_some_and(|last| last.id() == alloc.id())
    }
}

pub(super) fn cleared_version(job: &JobState) -> Option<u64> {
    job.current().and_then(Current::cleared_version).map(|version| version.spec.job_ref.version)
}

/// By number, each with the weightiest reason.
pub(super) fn versions(job: &JobState) -> BTreeMap<u64, &'static str> {
    let outcomes = job.own_ledger().into_iter().flat_map(|ledger| &ledger.entries);
    let rolling = job.own_deployments().filter(|one| !one.status.phase.is_terminal());
    (outcomes.map(|entry| (entry.version, "the outcome of batch work refers to it")))
        .chain(job.own_allocations().map(|alloc| (alloc.version(), "an allocation refers to it")))
        .chain(rolling.map(|one| (one.spec.job_ref.version, "it is being rolled out")))
        .chain(cleared_version(job).map(|number| (number, "it runs while the current one waits")))
        .chain(job.stable_version().map(|number| (number, "it is the stable one")))
        .chain(job.job.iter().map(|job| (job.version, "it is the current one")))
        .collect()
}

pub(super) fn why_deployment_is_needed(job: &JobState, deployment: &Deployment) -> Option<&'static str> {
    let number = Some(deployment.spec.job_ref.version);
    if !job.owns(&deployment.spec.job_ref.uid) {
        None
    } else if !deployment.status.phase.is_terminal() {
        Some("its rollout is not over")
    } else if job.job.as_ref().map(|job| job.version) == number || cleared_version(job) == number {
        Some("it is that of the version that runs, and the gate on its updates")
    } else {
        (job.stable_version() == number).then_some("it is what makes its version the stable one")
    }
}
