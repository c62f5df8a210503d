//! Judges a rollout: progress, deadlines, promotion, failure and revert. The scheduler does the moving.

use std::sync::Arc;

use super::requests::check_rollout;
use super::{jobs_concerned_by_node, wake_soon};
use crate::model::{
    Action, ApplyOutcome, Deployment, DeploymentPhase, Duration, EvaluationPhase, EventType, Request, Timestamp,
    VersionCause,
};
use crate::runtime::{Decision, Outcome, Reconciler, Wake};
use crate::scheduler::{GroupView, Survey, survey};
use crate::state::{Change, Cluster, Context, Current, ObjectKey, Observed, Slots, Table};

const COALESCE: Duration = Duration::from_millis(10);

pub(crate) struct DeploymentLoop;

impl Reconciler for DeploymentLoop {
    fn name(&self) -> &'static str {
        "deployment"
    }

    fn start(&self, cluster: &Cluster, wake: &mut Wake<'_>) {
        cluster.job_keys().for_each(|job| wake.within(job, COALESCE));
    }

    fn route(&self, cluster: &Cluster, observed: &Observed, wake: &mut Wake<'_>) {
        match (observed.job(), observed.table) {
            (None, _) | (_, Table::Event | Table::JobStatus) => {}
            (Some(job), Table::Request) => wake.now(job),
            (Some(job), _) => wake_soon(cluster, job, COALESCE, wake),
        }
        jobs_concerned_by_node(cluster, observed).iter().for_each(|job| wake_soon(cluster, job, COALESCE, wake));
    }

    fn reconcile(&self, cluster: &Cluster, key: &ObjectKey, context: &Context) -> Outcome {
        let Some(state) = cluster.job(key).filter(|state| cluster.frozen_by(state).is_none()) else {
            return Ok(Decision::default());
        };
        let requests = state.requests.values().filter(|request| request.spec.action != Action::StopAllocation);
        let request = requests.min_by_key(|request| request.metadata.resource_version);
        let active = state
            .current()
            .and_then(|job| Some((job, job.deployment().filter(|stored| !stored.status.phase.is_terminal())?)));
        let Some((job, stored)) = active else {
            let mut change = request.map(|request| Change::default().remove(request)).unwrap_or_default();
            if let (Some(request), Some(job)) = (request, &state.job) {
                let message = format!("{:?} came too late: the rollout is over", request.spec.action);
                change = change.put(context.event(&job.metadata, EventType::Warning, "RequestDropped", message));
            }
            return Ok(Decision::default().with(change));
        };

        let slots = Slots::of(job);
        let views = GroupView::all(cluster, job, &slots);
        let surveys: Vec<(&GroupView<'_>, Survey)> = views.iter().map(|view| (view, survey(view))).collect();
        let mut judge =
            Judge { job, context, surveys: &surveys, deployment: Deployment::clone(stored), change: Change::default() };
        if let Some(request) = request {
            judge.serve(request);
        }
        let again_at = judge.assess();
        let Judge { deployment, mut change, .. } = judge;
        if deployment != **stored {
            change = change.update(deployment);
        }
        Ok(Decision { changes: vec![change.relying_on(job.job)], again_at, ..Decision::default() })
    }
}

struct Judge<'a> {
    job: Current<'a>,
    context: &'a Context,
    surveys: &'a [(&'a GroupView<'a>, Survey)],
    deployment: Deployment,
    /// Everything beside the deployment itself.
    change: Change,
}

impl Judge<'_> {
    fn serve(&mut self, request: &Arc<Request>) {
        self.add(Change::default().remove(request));
        let wish = &request.spec;
        let verdict = match &wish.job_ref {
            Some(meant) if meant != self.job.job_ref() => Err("the job has changed since it was asked".into()),
            _ => check_rollout(self.job, &self.deployment, self.surveys, wish),
        };
        if let Err(why) = verdict {
            return self.tell(EventType::Warning, "RequestDropped", format!("{:?} was not done: {why}", wish.action));
        }
        match (wish.action, self.deployment.status.phase) {
            (Action::Promote, _) => {
                self.promote("on request", |view| wish.group.as_ref().is_none_or(|group| *group == view.group.name))
            }
            (Action::Pause, DeploymentPhase::Running) => {
                self.enter(DeploymentPhase::Paused, "RolloutPaused", "paused on request".into())
            }
            (Action::Resume, DeploymentPhase::Paused) => {
                self.enter(DeploymentPhase::Running, "RolloutResumed", "resumed on request".into())
            }
            (Action::Fail, _) => {
                let reverts = self.surveys.iter().any(|(view, _)| view.update_policy().auto_revert);
                self.fail("failed on request".into(), reverts);
            }
            _ => {}
        }
    }

    /// Brings the counts up to date and draws the conclusions. Gives the nearest deadline.
    fn assess(&mut self) -> Option<Timestamp> {
        let is_running = self.deployment.status.phase == DeploymentPhase::Running;
        if is_running && self.awaiting_promotion().all(|(_, is_ready)| is_ready) {
            self.promote("automatically", |view| view.update_policy().auto_promote);
        }

        let (now, mut nearest, mut failure) = (self.context.now, None::<Timestamp>, None);
        let mut all_done = true;
        for (view, survey) in self.surveys {
            let (name, policy) = (&view.group.name, view.update_policy());
            let progress = self.deployment.status.groups.entry(name.clone()).or_default();
            let is_done = !progress.needs_promotion() && survey.settled == survey.desired;
            let waits_for_others = progress.needs_promotion() && survey.canaries_are_healthy(progress.canaries);
            let made_progress = survey.healthy > progress.most_healthy;
            progress.waiting_since = match progress.waiting_since {
                _ if is_done || waits_for_others || !is_running => None,
                Some(since) if !made_progress => Some(since),
                _ => Some(now),
            };
            (progress.desired, progress.updated, progress.healthy) = (survey.desired, survey.updated, survey.healthy);
            progress.most_healthy = progress.most_healthy.max(survey.healthy);
            all_done &= is_done;

            let deadline =
                progress.waiting_since.map(|since| since.max(self.context.leader_since) + policy.progress_deadline);
            let overdue = deadline.filter(|deadline| *deadline <= now).map(|_| {
                let why = self.obstacle(name, survey).map(|why| format!(": {why}")).unwrap_or_default();
                format!("group {name} made no progress for {}{why}", policy.progress_deadline)
            });
            failure = failure.or(survey.beyond_hope.clone().or(overdue).map(|why| (why, policy.auto_revert)));
            nearest = nearest.into_iter().chain(deadline).min();
        }

        match failure {
            _ if !is_running => return None,
            Some((why, reverts)) => self.fail(why, reverts),
            None if all_done => self.enter(
                DeploymentPhase::Successful,
                "RolloutSucceeded",
                "every instance is up to date and healthy".into(),
            ),
            None => {
                self.deployment.status.message = self.waiting_for();
                return nearest;
            }
        }
        None
    }

    /// The groups that need promotion, and whether their canaries are healthy.
    fn awaiting_promotion(&self) -> impl Iterator<Item = (&GroupView<'_>, bool)> {
        self.surveys.iter().filter_map(|(view, survey)| {
            let progress =
                self.deployment.status.groups.get(&view.group.name).filter(|progress| progress.needs_promotion())?;
            Some((*view, survey.canaries_are_healthy(progress.canaries)))
        })
    }

    fn waiting_for(&self) -> String {
        if let Some(why) = self.surveys.iter().find_map(|(view, survey)| self.obstacle(&view.group.name, survey)) {
            return why;
        }
        match self.awaiting_promotion().map(|(_, is_ready)| is_ready).min() {
            Some(true) => format!(
                "the canaries are healthy and wait for `orchctl rollout promote job/{}`",
                self.job.job.metadata.name
            ),
            Some(false) => "waiting for the canaries to become healthy".into(),
            None => "waiting for instances to become healthy".into(),
        }
    }

    fn obstacle(&self, group: &str, survey: &Survey) -> Option<String> {
        let blocked = self
            .job
            .state
            .own_evaluations(EvaluationPhase::Blocked)
            .find_map(|blocked| blocked.status.unplaced.get(group));
        blocked.map(ToString::to_string).or(survey.trouble().map(str::to_owned))
    }

    fn promote(&mut self, how: &str, is_chosen: impl Fn(&GroupView<'_>) -> bool) {
        let chosen = self.awaiting_promotion().filter(|(view, _)| is_chosen(view));
        let names: Vec<String> = chosen.map(|(view, _)| view.group.name.clone()).collect();
        for name in &names {
            self.deployment
                .status
                .groups
                .entry(name.clone())
                .and_modify(|progress| (progress.promoted, progress.waiting_since) = (true, None));
        }
        if !names.is_empty() {
            self.tell(
                EventType::Normal,
                "Promoted",
                format!("the canaries of {} were promoted {how}", names.join(", ")),
            );
        }
    }

    fn fail(&mut self, mut why: String, reverts: bool) {
        let stable = self.job.state.stable_version().and_then(|number| self.job.state.version(number));
        match (self.job.state.head().filter(|_| reverts), stable) {
            (None, _) => {}
            (Some(_), None) => why.push_str("; there is no stable version to revert to"),
            (Some(head), Some(stable)) => {
                let (edit, number) =
                    (head.restore(stable, VersionCause::Revert, self.context), stable.spec.job_ref.version);
                why = match edit.outcome {
                    ApplyOutcome::Unchanged => {
                        format!("{why}; the stable version {number} has the same spec, so nothing was reverted")
                    }
                    _ => format!("{why}; reverting to version {number} as version {}", edit.job.version),
                };
                self.add(edit.change);
            }
        }
        self.enter(DeploymentPhase::Failed, "RolloutFailed", why);
    }

    fn enter(&mut self, phase: DeploymentPhase, reason: &str, message: String) {
        let event_type = if phase == DeploymentPhase::Failed { EventType::Warning } else { EventType::Normal };
        self.tell(event_type, reason, message.clone());
        let status = &mut self.deployment.status;
        (status.phase, status.message) = (phase, message);
        status.finished_at = phase.is_terminal().then_some(self.context.now);
        status.groups.values_mut().for_each(|progress| progress.waiting_since = None);
    }

    fn tell(&mut self, event_type: EventType, reason: &str, message: String) {
        let message = format!("version {}: {message}", self.job.job.version);
        self.add(Change::default().put(self.context.event(&self.job.job.metadata, event_type, reason, message)));
    }

    fn add(&mut self, change: Change) {
        self.change = std::mem::take(&mut self.change).and(change);
    }
}
