//! What of a job can go.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Sweep, ledger, needs};
use crate::controllers::job_status::status_of;
use crate::model::{DeploymentPhase, Evaluation, EvaluationPhase, JobPhase};
use crate::state::{Alloc, Change, Current, JobState, ObjectKey, Presence, Relation};

/// Beside the stable one and those in use.
const VERSIONS_KEPT: usize = 6;
const EVALUATIONS_KEPT: usize = 50;

impl Sweep<'_> {
    /// Gives the guards that all its changes need.
    pub(super) fn job(&mut self, key: &ObjectKey, job: &JobState) -> Change {
        let free = job.current().filter(|current| is_free(*current));
        match free.filter(|current| self.is_orphaned_run(*current) || self.is_dead_long_enough(*current)) {
            // All that it leaves is then an orphan, and goes next.
            Some(dead) => self.delete(dead.job),
            None => {
                self.allocations(job);
                self.versions_and_deployments(job);
                self.evaluations(job);
                self.events(&job.events, job.job.as_ref().map(|job| job.metadata.uid.as_str()));
                job.current().into_iter().filter(|job| job.spec().is_parent()).for_each(|parent| self.runs(parent));
                self.leftovers(job);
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
        let judge = needs::Allocations::of(self.cluster, state);
        let age = if judge.is_batch { self.ages.batch_allocations } else { self.ages.history };
        let mut to_fold = Vec::new();

        for alloc in state.allocations.values().filter(|alloc| judge.why_needed(alloc).is_none()) {
            let is_orphan =
                !state.owns(&alloc.spec().job_ref.uid) || self.cluster.presence(alloc.node()) == Presence::Gone;
            if is_orphan || self.has_expired(alloc.ended_at(), age) {
                match judge.holder_of(alloc) {
                    Some(_) => to_fold.push(alloc),
                    None => self.changes.push(removal(alloc)),
                }
            }
        }
        // The ledger of a purged namesake goes first.
        if let Some(job) = state.current().filter(|_| state.ledger.is_none() || state.own_ledger().is_some()) {
            self.changes.push(ledger::fold(job, &to_fold));
        }
    }

    fn versions_and_deployments(&mut self, job: &JobState) {
        let own_versions = || job.versions.keys().filter(|(_, uid)| job.owns(uid)).map(|(number, _)| *number);
        let cleared = needs::cleared_version(job);
        let kept: BTreeSet<u64> =
            own_versions().rev().take(VERSIONS_KEPT).chain(needs::versions(job).into_keys()).collect();
        let unkept = job.versions.iter().filter(|((number, uid), _)| job.owns(uid) && !kept.contains(number));
        unkept.for_each(|(_, version)| self.discard(version));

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

/// A job that has owners goes when they do, and one that is marked for deletion when its finalizers do.
pub(super) fn is_free(job: Current<'_>) -> bool {
    job.job.metadata.owner_references.is_empty() && job.job.metadata.deletion_timestamp.is_none()
}

pub(super) fn removal(alloc: &Alloc) -> Change {
    Change::default().remove(&alloc.object).delete(alloc.report_key())
}
