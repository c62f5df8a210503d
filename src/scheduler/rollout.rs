//! Starting and cancelling deployments, and what a deployment lets the scheduler do.

use std::sync::Arc;

use super::draft::Draft;
use super::group::{GroupView, Standing};
use super::{Survey, survey};
use crate::model::{
    Deployment, DeploymentPhase, DeploymentSpec, DeploymentStatus, GroupProgress, Impact, VersionCause, diff_for_group,
};
use crate::state::{Change, Context, Current};

/// How far one group may move to the current version. Repairs go on whatever it says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Gate {
    /// How many canaries must be promoted before anything else is updated; 0 once they are.
    pub canaries: usize,
    pub paused: bool,
    /// The rollout has failed.
    pub closed: bool,
}

impl Gate {
    pub fn of(deployment: Option<&Deployment>, view: &GroupView<'_>) -> Self {
        // Batch work has no rollouts. Anything else lacks one only if it was overtaken before that began.
        let is_batch = view.job_type().runs_to_completion();
        let without = if is_batch { DeploymentPhase::Successful } else { DeploymentPhase::Cancelled };
        let phase = deployment.map_or(without, |deployment| deployment.status.phase);
        let progress = deployment.and_then(|deployment| deployment.status.groups.get(&view.group.name));
        let waiting = progress.filter(|progress| progress.needs_promotion() && !phase.is_terminal());
        Self {
            canaries: waiting.map_or(0, |progress| progress.canaries as usize),
            paused: phase == DeploymentPhase::Paused,
            closed: matches!(phase, DeploymentPhase::Failed | DeploymentPhase::Cancelled),
        }
    }

    pub fn is_open(self) -> bool {
        self.canaries == 0 && !self.paused && !self.closed
    }
}

/// The current version's deployment, which this plan creates if the version has none yet.
pub(super) fn ensure_deployment(
    draft: &mut Draft<'_>,
    job: Current<'_>,
    views: &[GroupView<'_>],
    context: &Context,
) -> Option<Arc<Deployment>> {
    if let Some(deployment) = job.deployment() {
        return Some(Arc::clone(deployment));
    }
    // One change, so that there are never two rollouts at once and none is forgotten in between.
    let overtaken = unfinished_deployment(job);
    let change = overtaken.map(|old| Change::default().update(cancelled(old, job, context))).unwrap_or_default();
    if job.spec().stopped || job.spec().job_type.runs_to_completion() {
        draft.push(change);
        return None;
    }

    let progress = |view: &GroupView<'_>| {
        let Survey { desired, updated, healthy, .. } = survey(view);
        let canaries = if needs_canaries(view, overtaken) { view.update_policy().canary.min(desired) } else { 0 };
        let waiting_since = Some(context.now);
        GroupProgress { desired, canaries, promoted: false, updated, healthy, most_healthy: healthy, waiting_since }
    };
    let groups = views.iter().map(|view| (view.group.name.clone(), progress(view))).collect();
    let spec = DeploymentSpec { job_ref: job.job_ref().clone() };
    let status = DeploymentStatus { groups, ..DeploymentStatus::default() };
    let deployment = Arc::new(Deployment::new(context.new_metadata(&job.job.metadata.namespace), spec, status));
    draft.push(change.put(&deployment));
    Some(deployment)
}

/// While `held` waits for its dependencies: ends the rollout that it overtook, and gives that of `fallback`.
pub(super) fn hold(
    draft: &mut Draft<'_>,
    held: Current<'_>,
    fallback: Current<'_>,
    context: &Context,
) -> Option<Arc<Deployment>> {
    let Some(overtaken) = unfinished_deployment(held) else { return fallback.deployment().cloned() };
    let cancelled = Arc::new(cancelled(overtaken, held, context));
    draft.push(Change::default().update(&cancelled));
    Some(cancelled)
}

fn unfinished_deployment(job: Current<'_>) -> Option<&Arc<Deployment>> {
    job.state.own_deployments().find(|deployment| !deployment.status.phase.is_terminal())
}

fn cancelled(overtaken: &Deployment, by: Current<'_>, context: &Context) -> Deployment {
    let mut cancelled = overtaken.clone();
    cancelled.status.phase = DeploymentPhase::Cancelled;
    cancelled.status.finished_at = Some(context.now);
    cancelled.status.message = if by.spec().stopped {
        "the job was stopped".into()
    } else {
        format!("overtaken by version {}", by.job.version)
    };
    cancelled
}

fn needs_canaries(view: &GroupView<'_>, overtaken: Option<&Arc<Deployment>>) -> bool {
    let name = &view.group.name;
    let mut primaries = view.slots.in_group(name).filter_map(|(_, slot)| slot.primary);
    // A change of count in mid-rollout does not ask again about tasks that were already promoted.
    let already_promoted = overtaken.is_some_and(|deployment| {
        let same_tasks = view.job.state.version(deployment.spec.job_ref.version).is_some_and(|old| {
            diff_for_group(old, view.job.version, name).iter().all(|change| change.impact != Impact::Replace)
        });
        same_tasks && deployment.status.groups.get(name).is_some_and(|progress| progress.promoted)
    });
    view.job.version.spec.cause == VersionCause::Apply
        && !already_promoted
        && primaries.any(|primary| !primary.has_ended() && view.standing(primary) == Standing::Outdated)
}
