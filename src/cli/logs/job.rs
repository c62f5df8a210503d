//! The output of all a job's instances and tasks.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};

use super::prefix::Prefixer;
use crate::cli::columns::Columns;
use crate::cli::node::has_ended;
use crate::cli::output::{self, Exit};
use crate::cli::session::{Session, namespace_flag, of_job};
use crate::cli::text::{joined, short_id};
use crate::client::{self, LogOptions, Query, Update, WatchEvent};
use crate::model::{Allocation, Desired, Job, JobPhase};

const RETRY_EVERY: Duration = Duration::from_secs(2);

/// One task of one allocation.
struct Source {
    id: String,
    node: String,
    speaker: String,
    options: LogOptions,
}

pub(super) async fn print(session: &Session, job: &Job, options: &LogOptions) -> Result<Exit> {
    let (present, past) = present_and_past(allocations(session, job).await?);
    check_task(session, job, options).await?;
    let sources: Vec<_> = present.iter().flat_map(|allocation| started(allocation, options)).collect();
    match sources.as_slice() {
        _ if options.follow => follow(session, job, options, sources, &past).await,
        [] => {
            let (name, namespace) = (&job.metadata.name, namespace_flag(session.namespace()));
            bail!("job/{name} has no such task that has started; `orchctl describe job/{name}{namespace}` says why")
        }
        [only] => super::print_one(session, &only.id, &only.options).await,
        _ => in_turn(session, &sources).await,
    }
}

async fn allocations(session: &Session, job: &Job) -> Result<Vec<Allocation>> {
    session.belonging_to(job, |allocation: &Allocation| &allocation.spec.job_ref).await
}

async fn check_task(session: &Session, job: &Job, options: &LogOptions) -> Result<()> {
    let Some(wanted) = &options.task else { return Ok(()) };
    let versions = session.versions(job).await?;
    let groups = versions.iter().flat_map(|version| &version.spec.job.groups);
    let names: BTreeSet<_> = groups.flat_map(|group| &group.tasks).map(|task| &task.name).collect();
    if !names.contains(wanted) {
        bail!("job/{} has no task {wanted:?}, only: {}", job.metadata.name, joined(names, ", "));
    }
    Ok(())
}

/// A job's present is what runs or holds a slot, as finished batch work does. When nothing does, it is what ran last.
fn present_and_past(mut all: Vec<Allocation>) -> (Vec<Allocation>, Vec<Allocation>) {
    all.sort_by(Allocation::order);
    let is_current = |it: &Allocation| it.spec.desired == Desired::Run || !has_ended(it);
    if all.iter().any(is_current) {
        return all.into_iter().partition(is_current);
    }
    let replaced: BTreeSet<_> = all.iter().filter_map(|it| it.spec.replaces.clone()).collect();
    let newest = all.iter().map(|it| it.spec.job_ref.version).max();
    all.into_iter().partition(|it| Some(it.spec.job_ref.version) == newest && !replaced.contains(&it.metadata.name))
}

/// The wanted tasks that have started, in the order in which they did.
fn started(allocation: &Allocation, options: &LogOptions) -> Vec<Source> {
    let (id, spec) = (&allocation.metadata.name, &allocation.spec);
    let tasks = allocation.status.iter().flat_map(|status| &status.tasks);
    let tasks = tasks.filter(|(name, _)| options.task.as_ref().is_none_or(|wanted| wanted == *name));
    let in_order: BTreeSet<_> = tasks.filter_map(|(name, task)| Some((task.started_at?, name))).collect();
    let source = |(_, task): (_, &String)| Source {
        id: id.clone(),
        node: spec.node_name.clone(),
        speaker: format!("{} {}[{}] {task}", short_id(id), spec.group, spec.index),
        options: LogOptions { task: Some(task.clone()), ..options.clone() },
    };
    in_order.into_iter().map(source).collect()
}

async fn in_turn(session: &Session, sources: &[Source]) -> Result<Exit> {
    let (mut exit, mut silent_nodes) = (Exit::Success, BTreeSet::new());
    for source in sources.iter().take_while(|_| !output::reader_left()) {
        let mut answered = false;
        // Asking again would cost seconds for each of the node's tasks.
        if silent_nodes.contains(&source.node) {
            source.complain(format!("node {} does not answer", source.node));
        } else if let Err(error) = source.copy(session, &mut answered).await? {
            if !answered && matches!(error, client::Error::Unreachable { .. }) {
                return Err(error.into());
            }
            silent_nodes.extend((error.code() == Some(503)).then_some(&source.node));
            source.complain(error);
            exit = Exit::Failure;
        }
    }
    Ok(exit)
}

/// Goes on until the job is dead or deleted and every task has been read to its end.
async fn follow(
    session: &Session,
    job: &Job,
    options: &LogOptions,
    first: Vec<Source>,
    past: &[Allocation],
) -> Result<Exit> {
    let key = |source: &Source| (source.id.clone(), source.options.task.clone());
    let known = past.iter().flat_map(|allocation| started(allocation, options));
    let mut known: BTreeSet<_> = known.map(|source| key(&source)).chain(first.iter().map(key)).collect();
    let mut readers: FuturesUnordered<_> = first.into_iter().map(|source| source.follow(session)).collect();
    // All that a later task says is new.
    let whole = LogOptions { tail: None, ..options.clone() };

    let mut changes = session.client.follow::<Allocation>(&of_job(job));
    let mut fate = session.client.follow::<Job>(&Query::namespace(session.namespace()).name(&job.metadata.name));
    let (mut exit, mut is_over) = (Exit::Success, false);
    while !(output::reader_left() || is_over && readers.is_empty()) {
        let changed = tokio::select! {
            Some(read) = readers.next() => {
                exit = exit.max(read?);
                continue;
            }
            Some(update) = changes.next() => existing(update?),
            Some(update) = fate.next() => {
                is_over = existing(update?).iter().all(|it| it.metadata.uid != job.metadata.uid || is_dead(it));
                // The other watch may be behind this one.
                if is_over { allocations(session, job).await? } else { continue }
            }
        };
        let own = changed.iter().filter(|allocation| allocation.spec.job_ref.uid == job.metadata.uid);
        let new = own.flat_map(|allocation| started(allocation, &whole)).filter(|source| known.insert(key(source)));
        readers.extend(new.map(|source| source.follow(session)));
    }
    Ok(exit)
}

fn existing<R>(update: Update<R>) -> Vec<R> {
    match update {
        Update::Listed(objects) => objects,
        Update::Changed(WatchEvent::Added(object) | WatchEvent::Modified(object)) => vec![object],
        Update::Changed(WatchEvent::Deleted(_)) => Vec::new(),
    }
}

fn is_dead(job: &Job) -> bool {
    job.status
        .as_ref()
        .is_some_and(|it| it.phase == JobPhase::Dead && it.observed_generation >= job.metadata.generation)
}

impl Source {
    /// The outer error is standard output's. `answered` is set once the agent has.
    async fn copy(&self, session: &Session, answered: &mut bool) -> Result<Result<(), client::Error>> {
        let mut chunks = match session.client.logs(session.namespace(), &self.id, &self.options).await {
            Ok(chunks) => chunks,
            Err(error) => return Ok(Err(error)),
        };
        *answered = true;
        let mut lines = Prefixer::new(&self.speaker);
        loop {
            match chunks.try_next().await {
                Ok(Some(chunk)) if !output::reader_left() => output::raw(&lines.push(&chunk))?,
                end => return output::raw(&lines.flush()).map(|()| end.map(drop)),
            }
        }
    }

    /// Tries again for as long as the allocation lives, because its agent may only be restarting.
    async fn follow(mut self, session: &Session) -> Result<Exit> {
        let (mut exit, mut has_complained) = (Exit::Success, false);
        loop {
            let mut answered = false;
            let Err(error) = self.copy(session, &mut answered).await? else { return Ok(exit) };
            if answered {
                self.options.tail = Some(0);
                self.complain("its output broke off, and what it says until it can be read again is left out");
            } else if !has_complained {
                self.complain(error);
            }
            (exit, has_complained) = (Exit::Failure, true);
            tokio::time::sleep(RETRY_EVERY).await;
            let allocation = session.client.find::<Allocation>(session.namespace(), &self.id).await;
            if allocation.is_ok_and(|found| found.is_none_or(|allocation| has_ended(&allocation))) {
                return Ok(exit);
            }
        }
    }

    fn complain(&self, why: impl std::fmt::Display) {
        output::note(&format!("error: [{}] {why}", self.speaker));
    }
}
