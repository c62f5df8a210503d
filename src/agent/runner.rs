//! Takes one allocation from its admission to its end.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;

use super::checks;
use super::driver::{DockerTask, Driver, ProcessTask};
use super::handle::{Handle, sleep_until};
use super::record::{Ending, Exit, Record, StopReason};
use crate::model::{self, Task, TaskState};
use crate::store::clock;

/// Returns when every task has ended, for good or with the agent. `recovered` says that an earlier
/// agent may have started some.
pub(super) async fn run(handle: Arc<Handle>, recovered: bool) {
    let (assignment, recovered) = (handle.assignment(), recovered && handle.read(|record| record.admitted));
    let tasks = async {
        admit(&handle).await;
        let supervise = |task: &Task| {
            let (handle, name) = (handle.clone(), task.name.clone());
            match task.docker {
                Some(_) => supervise(DockerTask::new(handle.clone(), task), handle, name, recovered).boxed(),
                None => supervise(ProcessTask::new(handle.clone(), task), handle, name, recovered).boxed(),
            }
        };
        join_all(assignment.group.tasks.iter().map(supervise)).await;
    };
    tokio::select! {
        biased;
        () = tasks => {}
        () = keep_time(&handle) => {}
        () = checks::run(&handle) => {}
        () = stop_when_cut_off(&handle) => {}
    }
    handle.node.capacity.release(&handle.id);
    // Finished work must not run again after a power cut, even if etcd never heard of it.
    let dir = handle.dir.clone();
    let _ = tokio::task::spawn_blocking(move || dir.sync()).await;
}

async fn admit(handle: &Handle) {
    if handle.read(|record| record.admitted) {
        return;
    }
    let allocation = handle.assignment().allocation.clone();
    let alone = handle.assignment().job_type.runs_on_every_node();
    let waiting = |why| handle.update(|record, _| record.waiting_for = Some(why));
    tokio::select! {
        biased;
        () = interrupted(handle) => {}
        () = handle.node.capacity.acquire(&allocation, alone, waiting) => handle.update(Record::admit),
    }
}

/// Ends when no task may start any more.
async fn interrupted(handle: &Handle) {
    tokio::select! {
        () = handle.until(|record| record.ending.is_some()) => {}
        () = handle.node.stopping_tasks.cancelled() => {}
    }
}

async fn keep_time(handle: &Handle) {
    loop {
        handle.following(Record::next_change, sleep_until).await;
        handle.update(|_, _| {});
    }
}

async fn stop_when_cut_off(handle: &Handle) {
    let wait = |limit: model::Duration| async move {
        if limit == model::Duration::ZERO {
            pending::<()>().await;
        }
        handle.node.contact.silent_for(limit.into()).await;
        limit
    };
    let limit = handle.following(|record| record.assignment.group.disconnect.stop_after, wait).await;
    let why = format!("stopped because the node was cut off from etcd for {limit} (disconnect.stopAfter)");
    handle.update(|record, _| record.end(Ending::Failed(why)));
    pending().await
}

/// Runs one task again and again. Each step is on disk before the next, so a later agent can go on from any.
async fn supervise(driver: impl Driver, handle: Arc<Handle>, name: String, mut recovered: bool) {
    while !handle.task(&name).is(TaskState::Dead) {
        let task = handle.task(&name);
        let exit = match task.exit {
            Some(exit) => Some(exit),
            None => run_once(&driver, &handle, &name, recovered).await,
        };
        let Some(exit) = exit else { break };
        handle.update_task(&name, |task, _| task.exit = Some(exit.clone()));
        recovered = false;
        driver.clear(task.run).await;
        tracing::info!(allocation = handle.id, "task {name} {}", exit.how);
        handle.update(|record, now| {
            record.task_ended(&name, exit, fastrand::u8(..));
            record.settle(now);
            bury_if_ending(record, &name);
        });
    }
    handle.update(|record, _| bury_if_ending(record, &name));
}

/// `None` when the run was called off before it began.
async fn run_once(driver: &impl Driver, handle: &Handle, name: &str, recovered: bool) -> Option<Exit> {
    let task = handle.task(name);
    let found = if recovered { driver.attach(task.run).await } else { None };
    let started = match found {
        Some(started) => started,
        None if task.is(TaskState::Running) => return Some(driver.wait(task.run).await),
        None => {
            let ready = tokio::select! {
                biased;
                () = interrupted(handle) => return None,
                ready = get_ready(driver, handle, name) => ready,
            };
            async {
                ready?;
                driver.start(task.run).await
            }
            .await
        }
    };
    Some(match started {
        Ok(started) => {
            handle.update_task(name, |task, _| task.started(started));
            watch(driver, handle, name, task.run).await
        }
        Err(why) => Exit::not_started(&why, clock::now()),
    })
}

/// Only a task's own loop knows that it is not starting just now.
fn bury_if_ending(record: &mut Record, name: &str) {
    if let (Some(_), Some(task)) = (&record.ending, record.tasks.get_mut(name)) {
        (task.status.state, task.waiting_for) = (TaskState::Dead, None);
    }
}

/// Waits out the restart delay, under whichever policy is current, and lets the driver prepare.
async fn get_ready(driver: &impl Driver, handle: &Handle, name: &str) -> Result<(), String> {
    let policy = |record: &Record| record.assignment.group.task(name).map(|task| task.restart).unwrap_or_default();
    // The work may have moved while no agent ran, and only a system job's has nowhere to move to.
    let assignment = handle.assignment();
    let may_have_moved = !assignment.job_type.runs_on_every_node();
    handle
        .node
        .contact
        .may_start(may_have_moved || assignment.group.disconnect.stop_after != model::Duration::ZERO)
        .await;
    handle.following(|record| record.tasks.get(name)?.next_start(&policy(record)), sleep_until).await;
    let policy = handle.read(policy);
    handle.update_task(name, |task, now| task.restart(&policy, now));
    if let Some(task) = handle.assignment().group.task(name) {
        super::artifacts::fetch(handle, task).await;
        driver.prepare().await?;
        super::templates::prepare(handle, task).await;
    }
    Ok(())
}

/// Waits for a run to end, and ends it when there is a reason to.
async fn watch(driver: &impl Driver, handle: &Handle, name: &str, run: u64) -> Exit {
    let orders = |record: &Record| {
        let kill_timeout = record.assignment.group.task(name).map(|task| Duration::from(task.kill_timeout));
        (kill_timeout.unwrap_or_default(), record.tasks.get(name).is_some_and(|task| task.stopping.is_some()))
    };
    let obey = handle.following(orders, |(kill_timeout, stop)| async move {
        driver.set_kill_timeout(run, kill_timeout);
        if stop {
            driver.stop(run, kill_timeout).await;
        }
        pending().await
    });
    let stop_with_agent = async {
        handle.node.stopping_tasks.cancelled().await;
        handle.update_task(name, |task, now| task.stop(StopReason::AgentEnding, now));
        pending().await
    };
    let follow_templates = async {
        match handle.assignment().group.task(name) {
            Some(task) => super::templates::follow(handle, task).await,
            None => pending().await,
        }
    };
    tokio::select! {
        biased;
        exit = driver.wait(run) => exit,
        never = follow_templates => match never {},
        exit = obey => exit,
        exit = stop_with_agent => exit,
    }
}
