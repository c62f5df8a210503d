//! A job's phase, counts and conditions, computed afresh from its allocations every time.

mod parent;

use std::collections::BTreeMap;

use super::dependents::wake_dependents;
use super::runs::parent_concerned;
use super::{jobs_concerned_by_node, restart_turns, wake_soon};
use crate::model::{
    AllocationPhase, Condition, DeploymentPhase, Duration, EvaluationPhase, JobPhase, JobStatus, JobType, ObjectMeta,
    StoredJobStatus, Timestamp, UnmetDependency,
};
use crate::runtime::{Decision, Outcome, Reconciler, Wake};
use crate::scheduler::{GroupView, Survey, dependencies, survey};
use crate::state::{Change, Cluster, Context, Current, JobState, ObjectKey, Observed, Record, Slots, Table};

/// Lets the scheduler go first, and a burst of reports cost one write.
const COALESCE: Duration = Duration::from_millis(30);
/// A parent's status reads all its runs, and a stream of them changes it all the time.
const COALESCE_RUNS: Duration = Duration::from_millis(200);

pub(crate) struct JobStatusLoop;

impl Reconciler for JobStatusLoop {
    fn name(&self) -> &'static str {
        "job status"
    }

    fn start(&self, cluster: &Cluster, wake: &mut Wake<'_>) {
        cluster.job_keys().for_each(|job| wake.within(job, COALESCE));
    }

    fn route(&self, cluster: &Cluster, observed: &Observed, wake: &mut Wake<'_>) {
        let own = observed.job().filter(|_| !matches!(observed.table, Table::Event | Table::Request));
        for job in own.into_iter().chain(&jobs_concerned_by_node(cluster, observed)) {
            wake_soon(cluster, job, COALESCE, wake);
        }
        parent_concerned(cluster, observed).iter().for_each(|parent| wake.within(parent, COALESCE_RUNS));
        wake_dependents(cluster, observed, wake);
    }

    fn reconcile(&self, cluster: &Cluster, key: &ObjectKey, context: &Context) -> Outcome {
        let Some((state, job)) = cluster.job(key).and_then(|state| Some((state, state.job.as_ref()?))) else {
            return Ok(Decision::default());
        };
        let status = match (cluster.frozen_by(state), state.current()) {
            (Some(damaged), _) => {
                unreadable(state, format!("{damaged} is damaged in etcd, so the job is left as it is"))
            }
            (None, None) => {
                unreadable(state, format!("version {} is missing from etcd: apply the job again", job.version))
            }
            (None, Some(current)) => status_of(cluster, current, context.now),
        };
        if state.own_status() == Some(&status) {
            return Ok(Decision::default());
        }
        let metadata = ObjectMeta { uid: job.metadata.uid.clone(), ..ObjectMeta::named(&key.namespace, &key.name) };
        let revision = state.status.as_ref().map(|old| old.metadata.resource_version).unwrap_or_default();
        let record = Record::from(StoredJobStatus::new(metadata, status)).at(revision);
        // Others write their conditions there too. A damaged value has no known revision, and is written over.
        let (change, is_damaged) = (Change::default().relying_on(job), cluster.damaged().contains_key(&record.key()));
        Ok(Decision::default().with(if is_damaged { change.put(record) } else { change.update(record) }))
    }
}

fn unreadable(state: &JobState, message: String) -> JobStatus {
    JobStatus { message, ..state.own_status().cloned().unwrap_or_default() }
}

pub(super) fn status_of(cluster: &Cluster, job: Current<'_>, now: Timestamp) -> JobStatus {
    let spec = job.spec();
    let status =
        if spec.is_parent() { parent::status_of_parent(cluster, job) } else { status_of_groups(cluster, job, now) };
    let waits = job.is_held() || (spec.is_parent() && !spec.stopped);
    let waiting_for = if waits { dependencies::unmet(cluster, &job.job.metadata.namespace, spec) } else { Vec::new() };
    let causes = why_it_waits(cluster, job, &waiting_for).into_iter().chain([status.message]);
    let stable_version = job.state.stable_version();
    let others = job.state.own_status().into_iter().flat_map(JobStatus::others_conditions);
    let finished_before = job.status().and_then(|status| status.finished_at);
    JobStatus {
        message: causes.filter(|cause| !cause.is_empty()).collect::<Vec<_>>().join("; "),
        version: job.job.version,
        stable: stable_version == Some(job.job.version),
        stable_version,
        observed_generation: job.job.metadata.generation,
        finished_at: (status.phase == JobPhase::Dead).then(|| finished_before.unwrap_or(now)),
        waiting_for,
        conditions: status.conditions.into_iter().chain(others.cloned()).collect(),
        ..status
    }
}

fn why_it_waits(cluster: &Cluster, job: Current<'_>, unmet: &[UnmetDependency]) -> Option<String> {
    if unmet.is_empty() {
        return None;
    }
    if let Some(cycle) = cluster.walk_dependencies(&job.key(), job.spec()).cycle {
        return Some(format!("its dependencies form a cycle, {cycle}: apply one of these jobs without its part in it"));
    }
    let subject =
        if job.spec().is_parent() { "its runs wait".into() } else { format!("version {} waits", job.job.version) };
    Some(format!("{subject} for {}", unmet.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and for ")))
}

/// Only what follows from the allocations: the phase, the message, the counts and the conditions.
fn status_of_groups(cluster: &Cluster, job: Current<'_>, now: Timestamp) -> JobStatus {
    let slots = Slots::of(job);
    let views = GroupView::all(cluster, job, &slots);
    let surveys: Vec<Survey> = views.iter().map(survey).collect();
    let total = |count: fn(&Survey) -> u32| surveys.iter().map(|survey| u64::from(count(survey))).sum::<u64>();
    let (desired, complete, given_up) =
        (total(|s| s.summary.desired), total(|s| s.summary.complete), total(|s| s.given_up));
    let (job_type, stopped, is_held) = (job.spec().job_type, job.spec().stopped, job.is_held());

    // A job for every node waits for its first node, and a system job for the next one too.
    let may_get_a_node = job_type == JobType::System || (job_type == JobType::Sysbatch && desired == 0);
    let is_over = stopped || (complete + given_up == desired && !may_get_a_node && !is_held);
    let allocations = || job.state.own_allocations();
    let phase = if is_over && allocations().all(|alloc| alloc.has_ended()) {
        JobPhase::Dead
    } else if allocations().any(|alloc| matches!(alloc.phase(), AllocationPhase::Running | AllocationPhase::Unknown)) {
        JobPhase::Running
    } else {
        JobPhase::Pending
    };

    let before = job.state.own_status();
    let observed_generation = job.job.metadata.generation;
    let condition = |name: &str, holds: bool, reason: &str| {
        let status = if holds { "True" } else { "False" };
        let same = before
            .into_iter()
            .flat_map(|status| &status.conditions)
            .find(|old| old.condition_type == name && old.status == status);
        let last_transition_time = same.map_or(now, |old| old.last_transition_time);
        Condition {
            condition_type: name.into(),
            status: status.into(),
            reason: reason.into(),
            message: String::new(),
            last_transition_time,
            observed_generation,
        }
    };
    let conditions = if job_type.runs_to_completion() {
        let has_finished = phase == JobPhase::Dead && !stopped;
        let reason = if stopped {
            "Stopped"
        } else if is_held {
            "WaitingForDependencies"
        } else if has_finished {
            "Finished"
        } else {
            "Unfinished"
        };
        vec![
            condition("Complete", has_finished && given_up == 0, reason),
            condition("Failed", has_finished && given_up > 0, reason),
        ]
    } else {
        let is_ready = !stopped && !is_held && surveys.iter().all(|survey| survey.settled == survey.desired);
        vec![condition(
            "Ready",
            is_ready,
            if stopped {
                "Stopped"
            } else if is_held {
                "WaitingForDependencies"
            } else if is_ready {
                "AllHealthy"
            } else {
                "NotAllHealthy"
            },
        )]
    };

    JobStatus {
        phase,
        message: deepest_cause(job, restart_turns::why_waiting(cluster, job, now), &surveys),
        groups: views
            .iter()
            .zip(&surveys)
            .map(|(view, survey)| (view.group.name.clone(), survey.summary))
            .collect::<BTreeMap<_, _>>(),
        conditions,
        ..JobStatus::default()
    }
}

fn deepest_cause(job: Current<'_>, waiting_restarts: Option<String>, surveys: &[Survey]) -> String {
    let blocked =
        job.state.own_evaluations(EvaluationPhase::Blocked).flat_map(|evaluation| &evaluation.status.unplaced);
    let failed_rollout = job.deployment().filter(|deployment| deployment.status.phase == DeploymentPhase::Failed);
    let is_behind = surveys.iter().any(|survey| survey.settled < survey.desired);
    (blocked.map(|(group, why)| format!("group {group}: {why}")).next())
        .or(waiting_restarts)
        .or_else(|| surveys.iter().find_map(Survey::trouble).map(str::to_owned))
        .or_else(|| {
            failed_rollout
                .filter(|_| is_behind)
                .map(|deployment| format!("the rollout failed: {}", deployment.status.message))
        })
        .unwrap_or_default()
}
