//! Signals and restarts that users ask for.

use std::time::Duration;

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::target::Target;
use super::{Parameters, Refusal};
use crate::agent::driver;
use crate::agent::record::Record;
use crate::model::{Signal, TaskState};

/// How long beyond its own delay and kill timeout a task gets to run again, before the user is told why it does not.
const START_PATIENCE: Duration = Duration::from_secs(45);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SignalOptions {
    #[serde(default)]
    task: String,
    signal: Signal,
}

pub(super) async fn signal(
    target: Target,
    Parameters(SignalOptions { task, signal }): Parameters<SignalOptions>,
) -> Result<Json<Value>, Refusal> {
    let (task, handle) = (target.running_task(&task)?, &target.0);
    // Said first, because the signal may end the task and with it the allocation, whose last report is final.
    handle.update_task(&task.name, |task, now| task.event(now, "Signalling", &format!("{signal}, as a user asked")));
    if let Err(why) = driver::signal(handle, &task, signal).await {
        handle.update_task(&task.name, |task, now| task.event(now, "SignalFailed", &why));
        return Err(Refusal::conflict(format!("cannot send {signal} to task {}: {why}", task.name)));
    }
    Ok(Json(json!({"task": task.name})))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RestartOptions {
    task: String,
}

/// Answers once the task runs again.
pub(super) async fn restart(
    target: Target,
    Parameters(options): Parameters<RestartOptions>,
) -> Result<Json<Value>, Refusal> {
    let (task, handle) = (target.running_task(&options.task)?, &target.0);
    let name = task.name.as_str();
    let mut asked = Err(String::new());
    handle.update(|record, now| {
        let before = record.tasks.get(name).map(|task| (task.run, task.status.started_at)).unwrap_or_default();
        asked = record.restart_now(name, now).map(|()| before);
    });
    let (run, started_at) = asked.map_err(|why| Refusal::conflict(format!("cannot restart task {name}: {why}")))?;

    let has_started = |record: &Record| record.tasks.get(name).is_some_and(|it| it.status.started_at != started_at);
    let has_failed =
        |record: &Record| record.tasks.get(name).is_none_or(|it| it.is(TaskState::Dead) || it.run > run + 1);
    let patience = Duration::from(task.shutdown_delay) + Duration::from(task.kill_timeout) + START_PATIENCE;
    let in_time = timeout(patience, handle.until(|record| has_started(record) || has_failed(record))).await.is_ok();
    let outcome = match (handle.read(has_started), in_time) {
        (true, _) => return Ok(Json(json!({"task": name}))),
        (false, true) => "was stopped and did not start again".to_owned(),
        (false, false) => format!("is still restarting after {}s", patience.as_secs()),
    };
    Err(Refusal::conflict(format!("task {name} {outcome}{}", target.explanation())))
}
