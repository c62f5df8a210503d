//! Writing jobs. Each write is decided on a linearizable read, so a stale replica never says "unchanged".

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use etcd_client::{Compare, CompareOp};

use super::Api;
use super::error::{ApiError, ApiResult};
use super::kinds::Target;
use super::write::{Written, already_exists, check_fresh, created, decode, retrying};
use crate::model::{
    ApplyOutcome, DEFAULT_NAMESPACE, DeploymentPhase, FieldError, Job, JobRef, JobSpec, JobVersion, Preview, Resize,
    Schedule, Status, StoredJob, StoredJobStatus, Undo, VersionCause,
};
use crate::scheduler::{self, dependencies};
use crate::state::edit::{self, Edit, Head};
use crate::state::{Change, Cluster, Context, Key, ObjectKey, Record, Table, View};

type Halves = (Option<Arc<StoredJob>>, Option<Arc<StoredJobStatus>>);

async fn read_halves(api: &Api, target: &Target) -> ApiResult<(Halves, bool)> {
    let (key, namespace) = (target.key(), namespace_key(target));
    let status_key = key.sibling(Table::JobStatus);
    let (_, [job, status, namespace]) =
        api.etcd.read([&key.to_string(), &status_key.to_string(), &namespace.to_string()]).await?;
    // A damaged status is about to be written afresh.
    Ok(((decode(&key, job)?, decode(&status_key, status).unwrap_or_default()), namespace.is_some()))
}

fn view((job, status): &Halves) -> Option<View> {
    View::from_halves(Table::Job, job.as_ref().map(Record::from).as_ref(), status.as_ref().map(Record::from).as_ref())
}

fn namespace_key(target: &Target) -> Key {
    Key::new(Table::Namespace, &[&target.namespace])
}

fn no_namespace(target: &Target) -> ApiError {
    let mut status = Status::not_found("Namespace", &target.namespace);
    status.message.push_str(": apply a Namespace of that name first");
    status.into()
}

pub(super) async fn read(api: &Api, target: &Target) -> ApiResult<Option<View>> {
    Ok(view(&read_halves(api, target).await?.0))
}

/// Reads the job, has `decide` make an edit of it, and commits that unless the job changed meanwhile.
async fn write(
    api: &Api,
    target: &Target,
    decide: impl Fn(Option<(&Head, &View)>, &Context) -> ApiResult<Edit>,
) -> ApiResult<(ApplyOutcome, View)> {
    let attempt = || async {
        let (halves, has_namespace) = read_halves(api, target).await?;
        let head = match &halves.0 {
            Some(job) => Some(read_head(api, job).await?),
            None => None,
        };
        let edit = decide(head.as_ref().zip(view(&halves).as_ref()), &Api::context())?;
        let acyclic = guards_against_cycles(api, target, head.as_ref(), &edit).await?;
        let Edit { outcome, job, change } = edit;
        let view = View::Job(Arc::clone(&job), halves.1.filter(|status| status.metadata.uid == job.metadata.uid));
        let mut guards = match outcome {
            ApplyOutcome::Unchanged => return Ok(Some((outcome, view))),
            // It exists from the start, even in the moment before a new cluster has stored it.
            ApplyOutcome::Created if target.namespace == DEFAULT_NAMESPACE => Vec::new(),
            ApplyOutcome::Created if !has_namespace => return Err(no_namespace(target)),
            ApplyOutcome::Created => vec![api.etcd.exists(namespace_key(target))],
            ApplyOutcome::Configured => Vec::new(),
        };
        guards.extend(acyclic);
        Ok(api.commit(&change, guards).await?.map(|revision| (outcome, view.at(revision))))
    };
    retrying(attempt).await
}

/// The edit's spec, if it depends on a job that the one before did not. Only that can close a cycle.
fn gains_a_dependency<'a>(head: Option<&Head>, edit: &'a Edit) -> Option<&'a JobSpec> {
    let before = head.and_then(|head| head.version.as_ref()).map_or(&[][..], |version| &version.spec.job.depends_on);
    edit.new_spec().filter(|spec| spec.depends_on.iter().any(|new| before.iter().all(|old| old.job != new.job)))
}

/// Gives guards on the jobs that the verdict rests on.
fn refuse_cycle(cluster: &Cluster, target: &Target, spec: &JobSpec) -> ApiResult<Change> {
    let walk = cluster.walk_dependencies(&ObjectKey::new(&target.namespace, &target.name), spec);
    let Some(cycle) = walk.cycle else { return Ok(walk.relied_on) };
    let mistake = FieldError::new("spec.dependsOn", format!("would form a cycle, in which no job can start: {cycle}"));
    Err(Status::invalid("Job", &target.name, vec![mistake]).into())
}

/// Under these guards, only one lands of two writes that would form a cycle together.
async fn guards_against_cycles(
    api: &Api,
    target: &Target,
    head: Option<&Head>,
    edit: &Edit,
) -> ApiResult<Vec<Compare>> {
    let Some(spec) = gains_a_dependency(head, edit) else { return Ok(Vec::new()) };
    api.mirror.sync(&api.etcd).await?;
    let cluster = api.mirror.cluster.read();
    let read = refuse_cycle(&cluster, target, spec)?.guards;
    if read.len() <= Change::MOST_OPERATIONS {
        return Ok(read.iter().map(|(key, revision)| api.etcd.unchanged(key, *revision)).collect());
    }
    // They are too many for one transaction, so no job in the namespace may have been written since.
    let jobs = api.etcd.full_key(Key::new(Table::Job, &[&target.namespace, ""]));
    Ok(vec![Compare::mod_revision(jobs, CompareOp::Less, cluster.revision().0 + 1).with_prefix()])
}

async fn read_head(api: &Api, job: &Arc<StoredJob>) -> ApiResult<Head> {
    let [version_key, evaluation_key] = edit::head_keys(job);
    let (_, [version, evaluation]) = api.etcd.read([&version_key.to_string(), &evaluation_key.to_string()]).await?;
    let (version, evaluation) =
        (decode(&version_key, version).unwrap_or_default(), decode(&evaluation_key, evaluation).unwrap_or_default());
    Ok(Head { job: Arc::clone(job), version, evaluation })
}

/// For the operations on a job that must exist.
async fn operate(
    api: &Api,
    target: &Target,
    decide: impl Fn(&Head, &Context) -> edit::EditResult,
) -> ApiResult<Response> {
    write(api, target, |found, context| Ok(decide(found.ok_or_else(|| target.not_found())?.0, context)?))
        .await
        .map(answer)
}

pub(super) fn answer((outcome, view): (ApplyOutcome, View)) -> Response {
    let response = if outcome == ApplyOutcome::Created { created(view) } else { Json(view).into_response() };
    ([("Orch-Outcome", outcome.to_string())], response).into_response()
}

fn written_job(target: &mut Target, written: Written) -> ApiResult<(Job, JobSpec)> {
    let job: Job = written.object(target)?;
    let spec = JobSpec::decode(&job.spec).map_err(|mistakes| Status::invalid("Job", &target.name, mistakes))?;
    Ok((job, spec))
}

fn check_version(target: &Target, wanted: Option<u64>, head: Option<&Head>) -> ApiResult<()> {
    let (name, actual) = (&target.name, head.map_or(0, |head| head.job.version));
    let why = match wanted {
        Some(wanted) if wanted != actual && actual == 0 => {
            format!("job {name} does not exist, so it is not at version {wanted}")
        }
        Some(wanted) if wanted != actual => {
            format!(
                "job {name} is at version {actual}, not {wanted}: somebody else changed it; see `orchctl diff`, then apply again"
            )
        }
        _ => return Ok(()),
    };
    Err(Status::conflict(why).into())
}

pub(super) async fn create(api: &Api, mut target: Target, written: Written) -> ApiResult<Response> {
    let (job, spec) = written_job(&mut target, written)?;
    let decide = |found: Option<(&Head, &View)>, context: &Context| match found {
        Some(_) => Err(already_exists(&target)),
        None => Ok(edit::apply(None, &job, spec.clone(), context)?),
    };
    write(api, &target, decide).await.map(answer)
}

pub(super) async fn update(api: &Api, mut target: Target, written: Written) -> ApiResult<Response> {
    let (job, spec) = written_job(&mut target, written)?;
    let decide = |found: Option<(&Head, &View)>, context: &Context| {
        let (head, view) = found.ok_or_else(|| target.not_found())?;
        check_fresh(&target, &job.metadata, &head.job.metadata, view.revision())?;
        Ok(edit::apply(Some(head), &job, spec.clone(), context)?)
    };
    write(api, &target, decide).await.map(answer)
}

pub(super) async fn apply(State(api): State<Arc<Api>>, mut target: Target, written: Written) -> ApiResult<Response> {
    let if_version = written.if_version();
    let (job, spec) = written_job(&mut target, written)?;
    let decide = |found: Option<(&Head, &View)>, context: &Context| {
        let head = found.map(|(head, _)| head);
        check_version(&target, if_version, head)?;
        Ok(edit::apply(head, &job, spec.clone(), context)?)
    };
    write(&api, &target, decide).await.map(answer)
}

pub(super) async fn preview(
    State(api): State<Arc<Api>>,
    mut target: Target,
    written: Written,
) -> ApiResult<Json<Preview>> {
    let if_version = written.if_version();
    let (job, spec) = written_job(&mut target, written)?;
    api.mirror.sync(&api.etcd).await?;
    let rehearse = move || {
        let (cluster, key) = (api.mirror.cluster.read(), ObjectKey::new(&target.namespace, &target.name));
        let rehearsal = scheduler::preview(&cluster, key.clone()).with_victims(&cluster, &spec);
        let (head, context) = (rehearsal.head(), Api::context());
        check_version(&target, if_version, head.as_ref())?;
        let mut edit = edit::apply(head.as_ref(), &job, spec, &context)?;
        if let Some(spec) = gains_a_dependency(head.as_ref(), &edit) {
            refuse_cycle(&cluster, &target, spec)?;
        }
        let notes = edit.new_spec().map(|spec| launch_notes(&cluster, &key, spec, &context)).unwrap_or_default();
        // The plan is that of the rollout which follows the wait.
        if edit.new_spec().is_some_and(|spec| !spec.depends_on.is_empty()) {
            edit.change = edit.change.and(dependencies::clearing(cluster.job(&key), &edit.job));
        }
        drop(cluster);
        let mut preview = rehearsal.run(edit, &context);
        preview.notes.splice(0..0, notes);
        Ok(Json(preview))
    };
    tokio::task::spawn_blocking(rehearse)
        .await
        .map_err(|error| ApiError::new(500, "InternalError", error.to_string()))?
}

/// What a preview says about when a new version starts.
fn launch_notes(cluster: &Cluster, key: &ObjectKey, spec: &JobSpec, context: &Context) -> Vec<String> {
    if spec.stopped {
        return Vec::new();
    }
    let schedule = spec.periodic.as_ref().filter(|periodic| !periodic.suspended).and_then(|it| Schedule::of(it).ok());
    let next = schedule.and_then(|schedule| schedule.next_after(context.now));
    let subject = if spec.is_parent() { "its runs wait" } else { "it first waits" };
    let waits = dependencies::unmet(cluster, &key.namespace, spec).into_iter().map(|it| format!("{subject} for {it}"));
    next.map(|next| format!("its next run is due at {next}")).into_iter().chain(waits).collect()
}

pub(super) async fn stop(State(api): State<Arc<Api>>, target: Target, written: Written) -> ApiResult<Response> {
    written.no_arguments(&target)?;
    operate(&api, &target, Head::stop).await
}

pub(super) async fn restart(State(api): State<Arc<Api>>, target: Target, written: Written) -> ApiResult<Response> {
    written.no_arguments(&target)?;
    operate(&api, &target, Head::restart).await
}

pub(super) async fn resize(State(api): State<Arc<Api>>, target: Target, written: Written) -> ApiResult<Response> {
    let Resize { group, count } = written.arguments(&target)?;
    let count =
        count.ok_or_else(|| Status::invalid("resize", &target.name, vec![FieldError::new("count", "is required")]))?;
    operate(&api, &target, |head, context| head.resize(group.as_deref(), count, context)).await
}

pub(super) async fn undo(State(api): State<Arc<Api>>, target: Target, written: Written) -> ApiResult<Response> {
    let Undo { to_version } = written.arguments(&target)?;
    api.mirror.sync(&api.etcd).await?;
    let (kept, stable): (Vec<Arc<JobVersion>>, Vec<JobRef>) = {
        let cluster = api.mirror.cluster.read();
        let job = cluster.job(&ObjectKey::new(&target.namespace, &target.name));
        let deployments = job.into_iter().flat_map(|job| job.deployments.values());
        let successful = deployments.filter(|deployment| deployment.status.phase == DeploymentPhase::Successful);
        (
            job.into_iter().flat_map(|job| job.versions.values().cloned()).collect(),
            successful.map(|deployment| deployment.spec.job_ref.clone()).collect(),
        )
    };
    let decide = |head: &Head, context: &Context| {
        let own = || kept.iter().filter(|version| version.spec.job_ref.uid == head.job.metadata.uid);
        let found = match to_version {
            Some(wanted) => own().find(|version| version.spec.job_ref.version == wanted),
            // Just the one before may be a stop, or the very version that a revert has fled from.
            None => own()
                .filter(|version| version.spec.job_ref.version < head.job.version && !version.spec.job.stopped)
                .max_by_key(|version| (stable.contains(&version.spec.job_ref), version.spec.job_ref.version)),
        };
        let Some(version) = found else {
            let (name, numbers) = (
                &target.name,
                own().map(|version| version.spec.job_ref.version.to_string()).collect::<Vec<_>>().join(", "),
            );
            let missing = to_version.map_or("no earlier version".into(), |wanted| format!("no version {wanted}"));
            let message = format!(
                "job {name} has {missing} to go back to; choose among {numbers}, which `orchctl rollout history job/{name}` shows"
            );
            return Err(Status::failure(404, "NotFound", message).into());
        };
        Ok(head.restore(version, VersionCause::Undo, context))
    };
    operate(&api, &target, decide).await
}
