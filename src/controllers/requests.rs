//! Whether a request can be served. The API asks before storing one, and the loop again on serving it.

use crate::model::{Action, Deployment, DeploymentPhase, FieldError, RequestSpec, Status, nearest};
use crate::scheduler::{GroupView, Survey, has_completed, survey};
use crate::state::{Cluster, Current, JobState, ObjectKey, Slots};

/// The request as it is to be stored, with the job that it concerns filled in.
pub(crate) fn admit(cluster: &Cluster, namespace: &str, mut wish: RequestSpec) -> Result<RequestSpec, Box<Status>> {
    check_fields(&wish)?;
    if let Some(id) = &wish.allocation {
        let alloc = cluster.allocation(namespace, id).ok_or_else(|| Status::not_found("Allocation", id))?;
        let job = cluster.job(&alloc.job()).and_then(JobState::current);
        if alloc.holds_slot() && job.is_some_and(|job| has_completed(job, alloc)) {
            let advice = format!("`orchctl rollout restart job/{}` runs the job again", alloc.job().name);
            return Err(Status::conflict(format!("allocation {id} has already finished its work; {advice}")).into());
        }
        wish.job = Some(alloc.job().name);
        wish.job_ref = Some(alloc.spec().job_ref.clone());
    } else if let Some(name) = &wish.job {
        let job = cluster.job(&ObjectKey::new(namespace, name)).and_then(JobState::current);
        let job = job.ok_or_else(|| Status::not_found("Job", name))?;
        let Some(deployment) = job.deployment() else {
            let why = match job.spec() {
                spec if spec.stopped => "it is stopped".into(),
                spec if spec.job_type.runs_to_completion() => format!("it is a {} job", spec.job_type),
                _ if job.is_held() => "it waits for its dependencies, which `orchctl describe` shows".into(),
                _ => "the scheduler has not started one yet, so try again".into(),
            };
            return Err(Status::conflict(format!("job {name} has no rollout: {why}")).into());
        };
        let slots = Slots::of(job);
        let views = GroupView::all(cluster, job, &slots);
        let surveys: Vec<(&GroupView<'_>, Survey)> = views.iter().map(|view| (view, survey(view))).collect();
        check_rollout(job, deployment, &surveys, &wish).map_err(Status::conflict)?;
        wish.job_ref = Some(job.job_ref().clone());
    }
    Ok(wish)
}

fn check_fields(wish: &RequestSpec) -> Result<(), Box<Status>> {
    let action = wish.action;
    let on_rollout = !matches!(action, Action::StopAllocation | Action::CollectGarbage);
    let fields = [
        ("job", wish.job.is_some(), on_rollout, action != Action::CollectGarbage),
        ("allocation", wish.allocation.is_some(), action == Action::StopAllocation, action == Action::StopAllocation),
        ("group", wish.group.is_some(), false, action == Action::Promote),
    ];
    let mistake = |(name, is_given, is_needed, is_allowed): (&str, bool, bool, bool)| match is_given {
        false if is_needed => Some(FieldError::new(format!("spec.{name}"), format!("{action:?} needs it"))),
        true if !is_allowed => Some(FieldError::new(format!("spec.{name}"), format!("{action:?} does not take it"))),
        _ => None,
    };
    let mistakes: Vec<FieldError> = fields.into_iter().filter_map(mistake).collect();
    if mistakes.is_empty() { Ok(()) } else { Err(Status::invalid("Request", &format!("{action:?}"), mistakes).into()) }
}

/// Why the rollout cannot do as asked, and what to do instead.
pub(super) fn check_rollout(
    job: Current<'_>,
    deployment: &Deployment,
    surveys: &[(&GroupView<'_>, Survey)],
    wish: &RequestSpec,
) -> Result<(), String> {
    let (name, version) = (&job.job.metadata.name, job.job.version);
    match deployment.status.phase {
        DeploymentPhase::Successful => return Err(format!("version {version} of job {name} has already rolled out")),
        phase if phase.is_terminal() => {
            let advice = format!("apply a new version, or go back with `orchctl rollout undo job/{name}`");
            return Err(format!("the rollout of version {version} of job {name} is over ({phase:?}): {advice}"));
        }
        _ if wish.action != Action::Promote => return Ok(()),
        _ => {}
    }
    if let Some(group) = wish.group.as_deref().filter(|group| job.spec().group(group).is_none()) {
        let hint = nearest(group, job.spec().groups.iter().map(|group| group.name.as_str()));
        return Err(format!(
            "job {name} has no group {group:?}{}",
            hint.map(|hint| format!("; did you mean {hint}?")).unwrap_or_default()
        ));
    }

    let mut any_waiting = false;
    for (view, survey) in
        surveys.iter().filter(|(view, _)| wish.group.as_ref().is_none_or(|group| *group == view.group.name))
    {
        let Some(progress) =
            deployment.status.groups.get(&view.group.name).filter(|progress| progress.needs_promotion())
        else {
            continue;
        };
        any_waiting = true;
        if !survey.canaries_are_healthy(progress.canaries) {
            let why = survey.trouble().map(|why| format!(" ({why})")).unwrap_or_default();
            return Err(format!(
                "group {} has {} of {} canaries healthy{why}: wait with `orchctl rollout status job/{name}`, then promote",
                view.group.name, survey.healthy_canaries, progress.canaries
            ));
        }
    }
    if any_waiting {
        Ok(())
    } else {
        Err(format!("no canaries of job {name} wait for promotion: see `orchctl rollout status job/{name}`"))
    }
}
