//! Stops a run: its instance leaves discovery, its `shutdownDelay` passes, and only then it gets its signal.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use crate::agent::driver::Driver;
use crate::agent::handle::{Handle, sleep_until};
use crate::agent::record::{Ending, Record, StopStep};
use crate::model::{Group, Signal};

/// How long a stop waits for etcd to hear that the instance has left.
const REPORT_PATIENCE: Duration = Duration::from_secs(5);

/// How long a group's tasks can take to stop, should each have to wait for the one before.
pub(in crate::agent) fn longest_stop(group: &Group) -> Duration {
    let delay = group.tasks.iter().map(|task| task.shutdown_delay).max().unwrap_or_default();
    let timeouts = group.tasks.iter().map(|task| Duration::from(task.kill_timeout));
    timeouts.chain([delay.into()]).fold(REPORT_PATIENCE, Duration::saturating_add)
}

/// Each step is in the record, so that the next agent goes on from it.
pub(super) async fn obey(driver: &impl Driver, handle: &Handle, name: &str, run: u64) -> Infallible {
    let orders = |record: &Record| {
        let (spec, task) = (record.assignment.group.task(name)?, record.tasks.get(name)?);
        // The driver reads the signal itself, when it is told the timeout.
        Some((Duration::from(spec.kill_timeout), spec.kill_signal, task.stopping.as_ref().map(|_| task.stop_step)))
    };
    let carry_out = |orders: Option<(Duration, Signal, Option<StopStep>)>| async move {
        let (kill_timeout, _, step) = orders.unwrap_or_default();
        driver.set_kill_timeout(run, kill_timeout);
        match step {
            None => {}
            Some(StopStep::Leaving) => {
                leave_discovery(handle).await;
                handle.update_task(name, |task, now| task.stop_step = StopStep::Left(now));
            }
            Some(StopStep::Left(at)) => {
                let due = |record: &Record| Some(at + record.assignment.group.task(name)?.shutdown_delay);
                handle.following(due, sleep_until).await;
                handle.until(|record| record.may_signal(name)).await;
                handle.update_task(name, |task, now| task.stop_step = StopStep::Signalled(now));
            }
            Some(StopStep::Signalled(_)) => driver.stop(run, kill_timeout).await,
        }
        pending().await
    };
    handle.following(orders, carry_out).await
}

async fn leave_discovery(handle: &Handle) {
    let assignment = handle.assignment();
    // A stop that came from etcd took the instance out of discovery there.
    if !assignment.group.services.is_empty() && handle.read(|record| record.ending != Some(Ending::Stopped)) {
        let _ = tokio::time::timeout(REPORT_PATIENCE, handle.node.reporter.caught_up(&assignment.allocation)).await;
    }
}
