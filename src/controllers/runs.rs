//! Starting a run of a periodic or parameterized job. The API and the periodic loop both decide here.

use std::sync::Arc;

use super::job_status::status_of;
use crate::model::{
    ApplyOutcome, Dispatch, EventType, JobPhase, JobSpec, Launch, ObjectMeta, PARENT_LABEL, Status, Timestamp,
};
use crate::state::edit::{self, Edit, EditResult};
use crate::state::{Alloc, Change, Cluster, Context, Current, JobState, ObjectKey, Observed, Presence, Record, digest};

/// `orchctl run`.
pub(crate) fn run_now(cluster: &Cluster, key: &ObjectKey, context: &Context) -> EditResult {
    let (parent, name) = (find(cluster, key)?, &key.name);
    let Some(periodic) = &parent.spec().periodic else {
        return Err(wrong_kind(parent, "periodic"));
    };
    let allowed = check_may_launch(cluster, parent)?;
    if let Some(run) = periodic.no_overlap.then(|| unfinished_run(cluster, parent, context.now)).flatten() {
        let advice = format!("wait for it, or end it with `orchctl stop job {run}`");
        return Err(Status::conflict(format!("job {name} has noOverlap, and {run} has not finished: {advice}")).into());
    }
    let mut second = context.now.unix_millis() / 1000;
    while is_taken(cluster, &parent.run_key("manual", second)) {
        second += 1;
    }
    let run = parent.run_key("manual", second);
    let edit = launching(parent, &run, parent.run_spec(Launch::default()), String::new(), context);
    let event = context.event(&parent.job.metadata, EventType::Normal, "Launched", format!("{} on request", run.name));
    // Every launch rewrites the ledger, so of two that each saw no other run, only one lands.
    let change = edit.change.and(allowed).update(JobState::ledger_to_edit(Some(parent.state), parent.job)).put(event);
    Ok(Edit { change, ..edit })
}

/// `orchctl dispatch`. A repeated key gives the first run, as `Unchanged`.
pub(crate) fn dispatch(cluster: &Cluster, key: &ObjectKey, wish: &Dispatch, context: &Context) -> EditResult {
    let parent = find(cluster, key)?;
    let content = digest(&serde_json::json!([wish.meta, wish.payload]).to_string());
    // The key decides the name, so etcd lets only one of any number of racing requests create the run.
    let seed = if wish.idempotency_key.is_empty() { context.new_id() } else { wish.idempotency_key.clone() };
    let run = parent.run_key("dispatch", digest(&format!("{}/{seed}", parent.job.metadata.uid)));
    if is_taken(cluster, &run) {
        let has_key = |first: &Current<'_>| {
            parent.has_launched(first.spec())
                && first.spec().launch.as_ref().is_some_and(|launch| launch.idempotency_key == seed)
        };
        let why = match cluster.job(&run).and_then(JobState::current).filter(has_key) {
            Some(first) if first.job.dispatched == content => {
                let job = Arc::clone(first.job);
                return Ok(Edit { outcome: ApplyOutcome::Unchanged, job, change: Change::default() });
            }
            Some(_) => format!("this idempotency key started {} with other meta or another payload", run.name),
            None => format!("another job has the name {}", run.name),
        };
        return Err(Status::conflict(format!("{why}: use a new key")).into());
    }

    let Some(rules) = &parent.spec().parameterized else {
        return Err(wrong_kind(parent, "parameterized"));
    };
    let allowed = check_may_launch(cluster, parent)?;
    let invalid = |mistakes| Box::new(Status::invalid("dispatch", &key.name, mistakes));
    if let mistakes @ [_, ..] = wish.mistakes(rules).as_slice() {
        return Err(invalid(mistakes.to_vec()));
    }
    let (idempotency_key, payload) = (wish.idempotency_key.clone(), wish.payload.clone());
    let mut spec = parent.run_spec(Launch { idempotency_key, payload, ..Launch::default() });
    for task in spec.groups.iter_mut().flat_map(|group| &mut group.tasks) {
        task.meta.extend(wish.meta.clone());
    }
    // A run must be a job that could be applied, and what was added may have made it too large.
    JobSpec::decode(&serde_json::to_value(&spec).unwrap_or_default()).map_err(invalid)?;
    let edit = launching(parent, &run, spec, content, context);
    Ok(Edit { change: edit.change.and(allowed), ..edit })
}

/// Creates a run, while its name is free and its parent is as it was read.
pub(super) fn launching(
    parent: Current<'_>,
    run: &ObjectKey,
    spec: JobSpec,
    dispatched: String,
    context: &Context,
) -> Edit {
    let mut labels = parent.job.metadata.labels.clone();
    labels.insert(PARENT_LABEL.into(), parent.job.metadata.name.clone());
    let metadata = ObjectMeta { labels, ..ObjectMeta::named(&run.namespace, &run.name) };
    let edit = edit::create_run(metadata, spec, dispatched, context);
    Edit { change: edit.change.relying_on(parent.job), ..edit }
}

pub(super) fn is_taken(cluster: &Cluster, key: &ObjectKey) -> bool {
    cluster.job(key).is_some_and(|state| state.job.is_some() || !state.damaged.is_empty())
}

/// The name of a run that has work left or a task that is still stopping, even if the run has been deleted.
pub(super) fn unfinished_run<'a>(cluster: &'a Cluster, parent: Current<'_>, now: Timestamp) -> Option<&'a str> {
    // One that was given up as lost counts again once its node is back, until the agent has ended it.
    let is_live = |alloc: &Alloc| {
        !alloc.has_ended() || (alloc.may_be_running() && cluster.presence(alloc.node()) == Presence::Connected)
    };
    let is_unfinished = |state: &JobState| {
        state.versions.values().any(|version| parent.has_launched(&version.spec.job))
            && (state.allocations.values().any(is_live)
                || state.current().is_some_and(|run| has_work_left(cluster, run, now)))
    };
    let first = ObjectKey::new(&parent.job.metadata.namespace, &parent.run_prefix());
    let is_named_alike = |key: &ObjectKey| key.namespace == first.namespace && key.name.starts_with(&first.name);
    let mut named_alike = cluster.jobs().range(first.clone()..).take_while(|(key, _)| is_named_alike(key));
    named_alike.find(|(_, state)| is_unfinished(state)).map(|(key, _)| key.name.as_str())
}

/// Not by the stored status, which is behind when a new leader starts.
pub(super) fn has_work_left(cluster: &Cluster, run: Current<'_>, now: Timestamp) -> bool {
    status_of(cluster, run, now).phase != JobPhase::Dead
}

/// The parent of the run whose spec or status changed, even by being deleted.
pub(super) fn parent_concerned(cluster: &Cluster, observed: &Observed) -> Option<ObjectKey> {
    let key = observed.job()?;
    let version = match observed.new.as_ref().or(observed.old.as_ref())? {
        Record::JobVersion(version) => version,
        Record::Job(_) | Record::JobStatus(_) => {
            let state = cluster.job(key)?;
            state.current().map(|run| run.version).or(state.versions.values().next_back())?
        }
        _ => return None,
    };
    Some(ObjectKey::new(&key.namespace, &version.spec.job.launch.as_ref()?.parent))
}

fn find<'a>(cluster: &'a Cluster, key: &ObjectKey) -> Result<Current<'a>, Box<Status>> {
    let state = cluster.job(key);
    if let Some(damaged) = state.and_then(|state| cluster.frozen_by(state)) {
        return Err(Status::conflict(format!("{damaged} is damaged in etcd: mend it, or delete the job")).into());
    }
    state.and_then(JobState::current).ok_or_else(|| Status::not_found("Job", &key.name).into())
}

/// Gives the guard on the namespace that allows it.
fn check_may_launch(cluster: &Cluster, parent: Current<'_>) -> Result<Change, Box<Status>> {
    let ObjectMeta { namespace, name, .. } = &parent.job.metadata;
    if parent.spec().stopped {
        return Err(Status::conflict(format!("job {name} is stopped: apply it to start it")).into());
    }
    cluster.admit(namespace, name, parent.spec())
}

fn wrong_kind(job: Current<'_>, wanted: &str) -> Box<Status> {
    let name = &job.job.metadata.name;
    let advice = match job.spec() {
        JobSpec { periodic: Some(_), .. } => format!("`orchctl run {name}` starts a run"),
        JobSpec { parameterized: Some(_), .. } => format!("`orchctl dispatch {name}` starts a run"),
        _ => format!("`orchctl rollout restart job/{name}` runs it again"),
    };
    Status::conflict(format!("job {name} is not {wanted}: {advice}")).into()
}
