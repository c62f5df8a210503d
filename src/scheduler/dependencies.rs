//! Whether a job's dependencies are met, and what is scheduled while they are not.

use std::sync::Arc;

use crate::model::{Dependency, DependencyCondition, DeploymentPhase, Group, JobSpec, StoredJob, UnmetDependency};
use crate::state::{Change, Cluster, Current, Ending, JobState, ObjectKey};

/// Those of the dependencies in `spec` that do not hold now, each with the reason.
pub(crate) fn unmet(cluster: &Cluster, namespace: &str, spec: &JobSpec) -> Vec<UnmetDependency> {
    let judge = |Dependency { job, condition }: &Dependency| {
        let reason = obstacle(cluster, cluster.job(&ObjectKey::new(namespace, job)), *condition)?;
        Some(UnmetDependency { job: job.clone(), condition: *condition, reason })
    };
    spec.depends_on.iter().filter_map(judge).collect()
}

/// The reasons change seldom, because each change rewrites the status of every job that waits.
fn obstacle(cluster: &Cluster, state: Option<&JobState>, condition: DependencyCondition) -> Option<String> {
    if state.is_some_and(|state| cluster.frozen_by(state).is_some()) {
        return Some("it is damaged in etcd".into());
    }
    let Some(job) = state.and_then(JobState::current) else { return Some("it does not exist".into()) };
    let (spec, wants_completion) = (job.spec(), condition == DependencyCondition::Complete);
    let why = if spec.is_parent() {
        "it only launches runs, and is itself never healthy or complete"
    } else if wants_completion && !spec.job_type.runs_to_completion() {
        return Some(format!("a {} job never completes, so use the condition healthy", spec.job_type));
    } else if !wants_completion && spec.job_type.runs_to_completion() {
        return Some(format!("a {} job has no health, so use the condition complete", spec.job_type));
    } else if spec.stopped {
        "it is stopped"
    } else if job.is_held() {
        "it waits for its own dependencies"
    } else if wants_completion {
        match job.ending() {
            Some((Ending::Complete, _)) => return None,
            Some(_) => "it has failed",
            None => "it has not finished",
        }
    } else {
        match (job.deployment().map(|deployment| deployment.status.phase), job.status()) {
            (Some(DeploymentPhase::Failed), _) => "its rollout has failed",
            (Some(DeploymentPhase::Successful), Some(status)) if status.is("Ready") => {
                if status.groups.values().any(|group| group.healthy > 0) {
                    return None;
                }
                "it has no instances"
            }
            (Some(DeploymentPhase::Successful), _) => "not all of its instances are healthy",
            _ => "it has not rolled out",
        }
    };
    Some(why.into())
}

/// Records that the job's version is past its dependencies, whatever becomes of them later.
pub(crate) fn clearing(state: Option<&JobState>, job: &StoredJob) -> Change {
    let mut ledger = JobState::ledger_to_edit(state, job);
    ledger.cleared_version = job.version;
    Change::default().update(ledger)
}

/// What a held job is scheduled as: its last cleared version, with today's counts.
pub(super) struct Fallback(Arc<StoredJob>);

impl Fallback {
    /// `None` when no version has been cleared yet.
    pub fn of(job: Current<'_>) -> Option<Self> {
        let version = job.cleared_version()?;
        let count = |old: &Group| match job.spec().group(&old.name) {
            Some(group) => job.count(group),
            // Removing a group is a part of the rollout, so until then it keeps the slots that it has.
            None => {
                let own = job.state.own_allocations().filter(|alloc| alloc.spec().group == old.name);
                own.filter(|alloc| alloc.holds_slot()).map(|alloc| alloc.spec().index + 1).max().unwrap_or(0)
            }
        };
        let mut stored = StoredJob::clone(job.job);
        stored.version = version.spec.job_ref.version;
        stored.counts = version.spec.job.groups.iter().map(|group| (group.name.clone(), count(group))).collect();
        Some(Self(Arc::new(stored)))
    }

    pub fn job<'a>(&'a self, state: &'a JobState) -> Option<Current<'a>> {
        Some(Current { state, job: &self.0, version: state.version(self.0.version)? })
    }
}

/// Reads the job at the version that is in force. `None` while its first one is held.
pub(crate) fn in_force<T>(job: Current<'_>, read: impl FnOnce(Current<'_>) -> T) -> Option<T> {
    if job.is_held() { Fallback::of(job)?.job(job.state).map(read) } else { Some(read(job)) }
}
