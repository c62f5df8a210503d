//! Runs an allocation's health checks.

use std::future::pending;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;

use super::driver::{self, CommandOutput, KEPT_OUTPUT};
use super::environment::conceal;
use super::handle::Handle;
use super::record::{PlacedCheck, Record, StopReason, excerpt};
use crate::model::{CommandCheck, Timestamp};
use crate::store::clock;

const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_DETAIL: usize = 200;

/// A failure is `KIND` or `KIND: DETAIL`.
type Answer = Result<(), String>;

/// Never returns.
pub(super) async fn run(handle: &Handle) {
    let all = |checks: Vec<PlacedCheck>| async move {
        join_all(checks.iter().enumerate().map(|(index, check)| follow_tasks(handle, index, check))).await;
        pending().await
    };
    handle.following(|record| record.assignment.checks(), all).await
}

/// Begins afresh with each run of the tasks that the check covers.
async fn follow_tasks(handle: &Handle, index: usize, check: &PlacedCheck) {
    let checking = |since| async move {
        match since {
            Some(since) => repeat(handle, index, check, since).await,
            None => pending().await,
        }
    };
    handle.following(|record| serving_since(record, check), checking).await
}

/// When the last of the check's tasks started, if those that it needs are up. Finished tasks do not count.
fn serving_since(record: &Record, check: &PlacedCheck) -> Option<Timestamp> {
    let tasks = || record.each_task().filter(|(spec, task)| check.covers(spec) && task.succeeded_at.is_none());
    let all_up = tasks().all(|(spec, task)| task.is_up() || !(check.needs(spec) || task.is_restarting()));
    tasks().filter_map(|(_, task)| task.status.started_at).max().filter(|_| all_up && record.ending.is_none())
}

async fn repeat(handle: &Handle, index: usize, placed: &PlacedCheck, since: Timestamp) {
    let (check, began) = (&placed.check, Instant::now());
    let interval = Duration::from(check.interval).max(FIRST_RETRY);
    let (mut has_passed, mut failures, mut last_counted) = (false, 0, began);
    loop {
        // The probe is large, and most of the time there is none.
        if let Some(answer) = probe(handle, placed).boxed().await {
            has_passed |= answer.is_ok();
            if answer.is_ok() {
                failures = 0;
            } else if last_counted.elapsed() >= interval && since + check.grace <= clock::now() {
                // The quick retries after a start do not use up `restartAfter`.
                (failures, last_counted) = (failures + 1, Instant::now());
            }
            handle.update(|record, now| {
                // The tasks or the checks can have changed while it ran.
                if serving_since(record, placed) != Some(since) || record.assignment.checks().get(index) != Some(placed)
                {
                    return;
                }
                record.checked(index, &answer);
                if let Some(output) = answer.as_ref().err().filter(|_| (1..=failures).contains(&check.restart_after)) {
                    let why = format!("check \"{}\" kept failing: {output}", placed.name);
                    let is_covered =
                        |name: &str| record.assignment.group.task(name).is_some_and(|it| placed.covers(it));
                    for (_, task) in record.tasks.iter_mut().filter(|(name, _)| is_covered(name.as_str())) {
                        task.stop(StopReason::FailedCheck(why.clone()), now);
                    }
                }
            });
        }
        tokio::time::sleep(if has_passed { interval } else { (began.elapsed() / 4).clamp(FIRST_RETRY, interval) })
            .await;
    }
}

/// `None` when the check could not be run, which says nothing about the task.
async fn probe(handle: &Handle, placed: &PlacedCheck) -> Option<Answer> {
    if handle.node.is_simulated {
        return Some(Ok(()));
    }
    let check = &placed.check;
    let answer = async {
        match (&check.command, &check.http, placed.port) {
            (Some(command), _, _) => run_command(handle, placed, command).await,
            (_, Some(http), Some(port)) => Some(get(handle, port, &http.path).await),
            (_, None, Some(port)) => {
                Some(tokio::net::TcpStream::connect(("127.0.0.1", port)).await.map(drop).map_err(|it| root_cause(&it)))
            }
            (_, _, None) => Some(Err("its service has no port".into())),
        }
    };
    let timed_out = |_| Some(Err(format!("no answer within {}", check.timeout)));
    tokio::time::timeout(check.timeout.into(), answer).await.unwrap_or_else(timed_out)
}

async fn get(handle: &Handle, port: u16, path: &str) -> Answer {
    static CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
        let builder = crate::net::direct_client();
        builder.pool_max_idle_per_host(0).user_agent("orch-check").build()
    });
    let url = format!("http://127.0.0.1:{port}/{}", path.strip_prefix('/').unwrap_or(path));
    let client = CLIENT.as_ref().map_err(|error| root_cause(error))?;
    let mut response = client.get(url).send().await.map_err(|error| root_cause(&error))?;
    // Hanging up on a short answer would fill the task's log with broken pipes.
    let (status, mut body) = (response.status(), Vec::new());
    let read_body = async {
        while body.len() < 64 * KEPT_OUTPUT
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    let _ = tokio::time::timeout(Duration::from_millis(100), read_body).await;
    if status.is_success() { Ok(()) } else { Err(failure(handle, format!("HTTP {}", status.as_u16()), &body)) }
}

async fn run_command(handle: &Handle, placed: &PlacedCheck, command: &CommandCheck) -> Option<Answer> {
    let assignment = handle.assignment();
    let task = assignment.group.tasks.iter().find(|task| placed.needs(task) && handle.task(&task.name).is_serving())?;
    Some(match driver::run_beside(handle, task, command).await? {
        Ok(CommandOutput { code: 0, .. }) => Ok(()),
        Ok(CommandOutput { code, output }) => Err(failure(handle, format!("exit code {code}"), &output)),
        Err(why) => Err(failure(handle, "cannot run it".into(), why.as_bytes())),
    })
}

fn failure(handle: &Handle, kind: String, detail: &[u8]) -> String {
    let detail = String::from_utf8_lossy(&detail[..detail.len().min(4 * KEPT_OUTPUT)]);
    match excerpt(&conceal(handle, &detail), LONGEST_DETAIL) {
        detail if detail.is_empty() || handle.has_unknown_secrets() => kind,
        detail => format!("{kind}: {detail}"),
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    excerpt(&driver::root_cause(error), LONGEST_DETAIL)
}
