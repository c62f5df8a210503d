//! What of a job can go.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Sweep, ledger};
use crate::controllers::job_status::status_of;
use crate::model::{DeploymentPhase, Evaluation, EvaluationPhase, JobPhase, Reason};
use crate::scheduler::{has_completed, next_retry};
use crate::state::{Alloc, Change, Current, JobState, ObjectKey, Presence, Relation, SlotId, Slots};

/// Beside the stable one and those in use.
const VERSIONS_KEPT: usize = 6;
const EVALUATIONS_KEPT: usize = 50;

impl Sweep<'_> {
    /// Gives the guards that all its changes need.
    pub(super) fn job(&mut self, key: &ObjectKey, job: &JobState) -> Change {
        match job.current().filter(|current| self.is_orphaned_run(*current) || self.is_dead_long_enough(*current)) {
            // All that it leaves is then an orphan, and goes next.
            Some(dead) => self.changes.push(Change::default().remove(dead.job)),
            None => {
                self.allocations(job);
                self.versions_and_deployments(job);
                self.evaluations(job);
                self.events(&job.events, job.job.as_ref().map(|job| job.metadata.uid.as_str()));
                job.current().into_iter().filter(|job| job.spec().is_parent()).for_each(|parent| self.runs(parent));
                job.status.iter().filter(|_| job.job.is_none()).for_each(|status| self.discard(status));
                let ledger = job.ledger.iter().filter(|ledger| !job.owns(&ledger.metadata.uid));
                self.changes.extend(ledger.map(|ledger| Change::default().remove(ledger)));
            }
        }
        job.unchanged(key)
    }

    /// A service that has given up, or has a count of 0, is still wanted. So is a parent, which sees to its runs.
    fn is_dead_long_enough(&mut self, job: Current<'_>) -> bool {
        let spec = job.spec();
        let is_over =
            (spec.stopped || spec.job_type.runs_to_completion()) && !spec.is_parent() && spec.launch.is_none();
        let finished_at =
            job.status().filter(|status| status.phase == JobPhase::Dead).and_then(|status| status.finished_at);
        is_over
            && finished_at.is_some_and(|since| self.has_expired(since, self.ages.dead_jobs))
            && self.is_disposable(job)
    }

    /// For a job whose stored status is `Dead`. The next version of one that depends on it will ask how it ended.
    pub(super) fn is_disposable(&self, job: Current<'_>) -> bool {
        let is_named = self.cluster.related(Relation::DependsOn, &job.key()).next().is_some();
        // The stored status lags behind a request that has just given the job work again.
        (job.spec().stopped || !is_named) && status_of(self.cluster, job, self.now).phase == JobPhase::Dead
    }

    fn allocations(&mut self, state: &JobState) {
        let current = state.current();
        let is_batch = current.is_some_and(|job| job.spec().job_type.runs_to_completion());
        let age = if is_batch { self.ages.batch_allocations } else { self.ages.history };
        let is_rolling = current.and_then(Current::deployment).is_some_and(|one| !one.status.phase.is_terminal());
        let slots = current.filter(|_| is_batch || is_rolling).map(Slots::of).unwrap_or_default();
        let mut to_fold = Vec::new();

        for alloc in state.allocations.values().filter(|alloc| alloc.has_ended()) {
            let presence = self.cluster.presence(alloc.node());
            // A lost one whose agent is back is being stopped, and still has its ports.
            if presence == Presence::Connected && alloc.may_be_running() {
                continue;
            }
            let is_own = state.owns(&alloc.spec().job_ref.uid);
            let holder_of = current.filter(|_| is_own && alloc.holds_slot());
            if holder_of.is_some_and(|job| !is_finished_work(job, &slots, alloc)) {
                continue;
            }
            if is_rolling
                && presence != Presence::Gone
                && current.is_some_and(|job| awaits_its_update(job, &slots, alloc))
            {
                continue;
            }
            if !is_own || presence == Presence::Gone || self.has_expired(alloc.ended_at(), age) {
                match holder_of {
                    Some(_) => to_fold.push(alloc),
                    None => self.changes.push(removal(alloc)),
                }
            }
        }
        // The ledger of a purged namesake goes first.
        if let Some(job) = current.filter(|_| state.ledger.is_none() || state.own_ledger().is_some()) {
            self.changes.push(ledger::fold(job, &to_fold));
        }
    }

    fn versions_and_deployments(&mut self, job: &JobState) {
        let own_versions = || job.versions.keys().filter(|(_, uid)| job.owns(uid)).map(|(number, _)| *number);
        let cleared = job.current().and_then(Current::cleared_version).map(|version| version.spec.job_ref.version);
        let kept: BTreeSet<u64> = (own_versions().rev().take(VERSIONS_KEPT))
            .chain(cleared)
            .chain(job.stable_version())
            .chain(job.own_allocations().map(Alloc::version))
            .chain(job.own_ledger().into_iter().flat_map(|ledger| &ledger.entries).map(|entry| entry.version))
            .chain(
                job.own_deployments().filter(|one| !one.status.phase.is_terminal()).map(|one| one.spec.job_ref.version),
            )
            .collect();
        let uids_in_use: BTreeSet<&str> =
            job.allocations.values().map(|alloc| alloc.spec().job_ref.uid.as_str()).collect();
        for ((number, uid), version) in &job.versions {
            let is_kept = if job.owns(uid) { kept.contains(number) } else { uids_in_use.contains(uid.as_str()) };
            if !is_kept {
                self.discard(version);
            }
        }

        for deployment in job.deployments.values() {
            let (job_ref, status) = (&deployment.spec.job_ref, &deployment.status);
            // The current one is the gate on updates, and a successful one is what makes its version stable.
            let is_needed = job.job.as_ref().is_some_and(|job| job.version == job_ref.version)
                || cleared == Some(job_ref.version)
                || status.phase == DeploymentPhase::Successful;
            let has_expired =
                |sweep: &mut Self| status.finished_at.is_some_and(|since| sweep.has_expired(since, sweep.ages.history));
            if !job.owns(&job_ref.uid) || !kept.contains(&job_ref.version) || (!is_needed && has_expired(self)) {
                self.discard(deployment);
            }
        }
    }

    fn evaluations(&mut self, job: &JobState) {
        let mut newest_first: Vec<&Arc<Evaluation>> = job.evaluations.values().collect();
        newest_first.sort_by_key(|evaluation| std::cmp::Reverse(evaluation.metadata.resource_version));
        for (position, evaluation) in newest_first.into_iter().enumerate() {
            let since = evaluation.status.finished_at.unwrap_or_default();
            let is_done = evaluation.status.phase == EvaluationPhase::Complete;
            if !job.owns(&evaluation.spec.job_ref.uid)
                || (is_done && (position >= EVALUATIONS_KEPT || self.has_expired(since, self.ages.history)))
            {
                self.discard(evaluation);
            }
        }
    }
}

/// Whether an ended holder is batch work whose outcome is all that the scheduler still needs.
fn is_finished_work<'a>(job: Current<'_>, slots: &Slots<'a>, alloc: &'a Alloc) -> bool {
    let group = &alloc.spec().group;
    let has_no_retry = || job.spec().group(group).is_some_and(|group| next_retry(alloc, &group.reschedule).is_none());
    let is_alone = slots.get(group, SlotId::of(job, alloc)).holders().map(Alloc::id).eq([alloc.id()]);
    job.spec().job_type.runs_to_completion() && is_alone && (has_completed(job, alloc) || has_no_retry())
}

/// Whether it was stopped first for an update, and is all that says so to whatever fills its slot.
fn awaits_its_update<'a>(job: Current<'_>, slots: &Slots<'a>, alloc: &'a Alloc) -> bool {
    let slot = slots.get(&alloc.spec().group, SlotId::of(job, alloc));
    let was_updated = alloc.spec().stop.as_ref().is_some_and(|stop| stop.cause.reason == Reason::Update);
    was_updated && slot.primary.is_none() && slot.predecessor.is_some_and(|last| last.id() == alloc.id())
}

pub(super) fn removal(alloc: &Alloc) -> Change {
    Change::default().remove(&alloc.object).delete(alloc.report_key())
}
