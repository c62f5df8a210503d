//! Describing a job, and its deployments and evaluations.

use anyhow::Result;

use super::Page;
use crate::cli::columns::{Columns, job_state};
use crate::cli::node::has_ended;
use crate::cli::session::{Session, namespace_flag};
use crate::cli::table::row;
use crate::cli::text::{self, joined, moment, or_none, short_id, with_detail, word, yes_or_no};
use crate::model::{
    Allocation, Deployment, DeploymentPhase, Evaluation, EvaluationPhase, GroupSummary, Job, JobSpec, Task,
};

pub(super) async fn job(session: &Session, name: &str) -> Result<Page> {
    let job: Job = session.resolve(name).await?;
    let (spec, status) = (JobSpec::decode(&job.spec).ok(), job.status.clone().unwrap_or_default());
    let deployments = session.belonging_to(&job, |deployment: &Deployment| &deployment.spec.job_ref).await?;
    let rollout = deployments.last();
    let mut allocations = session.belonging_to(&job, |allocation: &Allocation| &allocation.spec.job_ref).await?;
    allocations.sort_by(|one, other| has_ended(one).cmp(&has_ended(other)).then(one.order(other)));

    let unfinished = rollout
        .filter(|it| it.spec.job_ref.version == status.version)
        .and_then(|it| (it.status.phase != DeploymentPhase::Successful).then(|| it.status.message.clone()));
    let behind = (status.observed_generation < job.metadata.generation)
        .then(|| "the controller has not yet looked at the latest change".to_owned());
    let reasons = [status.message.clone()].into_iter().chain(unfinished).chain(behind);
    let mut page = Page::new(&job.metadata, job_state(&job, spec.as_ref()), reasons);
    page.field("Type", or_none(spec.as_ref().map(|spec| spec.job_type)));
    let stability = match status.stable_version {
        _ if status.stable => " (stable)".to_owned(),
        Some(stable) => format!(" (the last stable one is {stable})"),
        None => String::new(),
    };
    page.field("Version", format!("{}{stability}", status.version));
    let datacenters = spec.as_ref().map(|spec| joined(&spec.datacenters, ", "));
    page.optional("Datacenters", datacenters.filter(|names| !names.is_empty()));
    let summary = |Deployment { metadata, spec, status, .. }: &Deployment| {
        let headline = format!("{} of version {}, {:?}", short_id(&metadata.name), spec.job_ref.version, status.phase);
        with_detail(headline, &status.message)
    };
    page.optional("Deployment", rollout.map(summary));

    let groups = status.groups.iter().map(|(name, group)| {
        let GroupSummary { desired, queued, starting, running, unknown, complete, failed, healthy, extra, stopping } =
            group;
        row![name, desired, queued, starting, running, healthy, unknown, complete, failed, extra, stopping]
    });
    page.section(
        "Groups",
        "NAME DESIRED QUEUED STARTING RUNNING HEALTHY UNKNOWN COMPLETE FAILED EXTRA STOPPING",
        groups,
    );
    let tasks = spec.iter().flat_map(|spec| &spec.groups).flat_map(|group| {
        group.tasks.iter().map(|task| {
            row![group.name, task.name, task.driver(), task.resources.cpu, task.resources.memory, program(task)]
        })
    });
    page.section("Tasks", "GROUP NAME DRIVER CPU MEMORY RUNS", tasks);
    let conditions = status.conditions.iter().map(|condition| {
        row![condition.condition_type, condition.status, text::age(condition.last_transition_time), condition.reason]
    });
    page.section("Conditions", "TYPE STATUS AGE REASON", conditions);
    let all = format!("orchctl get allocs --job {name}{}", namespace_flag(session.namespace()));
    page.objects("Allocations", &allocations, &all);
    page.events(session, &job).await?;
    Ok(page)
}

fn program(task: &Task) -> &str {
    let image = task.docker.as_ref().map(|docker| docker.image.as_str());
    image.or(task.process.as_ref().map(|process| process.command.as_str())).unwrap_or(text::NONE)
}

pub(super) async fn deployment(session: &Session, name: &str) -> Result<Page> {
    let Deployment { metadata, spec, status, .. } = session.resolve(name).await?;
    let mut page = Page::new(&metadata, word(status.phase), [status.message]);
    page.job_ref(session, &spec.job_ref).await?;
    page.optional("Finished", status.finished_at.map(moment));
    let groups = status.groups.iter().map(|(name, group)| {
        let promoted = if group.canaries > 0 { yes_or_no(group.promoted) } else { "-" };
        let waiting = group.waiting_since.filter(|_| !status.phase.is_terminal()).map_or("-".to_owned(), text::age);
        row![name, group.desired, group.updated, group.healthy, group.canaries, promoted, waiting]
    });
    page.section("Groups", "NAME DESIRED UPDATED HEALTHY CANARIES PROMOTED WAITING", groups);
    Ok(page)
}

pub(super) async fn evaluation(session: &Session, name: &str) -> Result<Page> {
    let Evaluation { metadata, spec, status, .. } = session.resolve(name).await?;
    let pending = (status.phase == EvaluationPhase::Pending).then(|| "the scheduler has not looked yet".to_owned());
    let unplaced = status.unplaced.iter().map(|(group, why)| format!("{group}: {why}"));
    let mut page = Page::new(&metadata, word(status.phase), unplaced.chain(pending));
    page.job_ref(session, &spec.job_ref).await?;
    page.field("Triggered by", &spec.triggered_by);
    page.optional("Finished", status.finished_at.map(moment));
    page.section("Plan", "GROUP STEPS", status.plan.iter().map(|(group, counts)| row![group, text::plan(counts)]));
    Ok(page)
}
