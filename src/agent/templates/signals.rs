//! Tells a task that its files have changed. Most signals end a process that has no handler yet, so a young one is
//! given time to set one up.

use std::time::Duration;

use nix::sys::signal::Signal as Number;

use super::ledger::Ledger;
use crate::agent::driver;
use crate::agent::handle::Handle;
use crate::model::{Signal, Task};
use crate::store::clock;

/// Some runtimes catch every signal at once, and still exit until the program has asked for it.
const WITH_HANDLER: Duration = Duration::from_secs(1);
/// For a container, whose handlers cannot be seen.
const UNSEEN: Duration = Duration::from_secs(3);
/// By then, being ended by the signal is what the job asks for.
const WITHOUT_HANDLER: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// Gives how long to wait, if one could not be sent yet.
pub(super) async fn send_owed(
    handle: &Handle,
    task: &Task,
    ledger: &mut Ledger<'_>,
) -> Result<Option<Duration>, String> {
    let mut wait = None;
    for signal in ledger.owed() {
        if !is_ready_for(handle, task, signal) {
            wait = Some(LOOK_AGAIN);
            continue;
        }
        let sent = driver::signal(handle, task, signal).await;
        sent.map_err(|why| format!("templates changed, and {signal} cannot be sent: {why}"))?;
        ledger.sent(signal)?;
        tracing::info!(allocation = handle.id, "sent {signal} to task {} for a changed template", task.name);
        handle.update_task(&task.name, |task, now| {
            // A proxy gets many, which must not push its other events out.
            task.status.events.pop_if(|last| last.reason == "Signaled" && last.message.starts_with("a template"));
            task.event(now, "Signaled", &format!("a template changed, so it was sent {signal}"));
        });
    }
    Ok(wait)
}

fn is_ready_for(handle: &Handle, task: &Task, signal: Signal) -> bool {
    let (status, now) = (handle.task(&task.name).status, clock::now());
    // A clock that was set back tells nothing.
    let Some(started_at) = status.started_at.filter(|at| *at <= now) else { return true };
    let least_age = match status.pid.filter(|_| task.docker.is_none()).and_then(|pid| handles(pid, signal)) {
        _ if matches!(signal, Signal::Sigkill | Signal::Sigstop | Signal::Sigcont) => Duration::ZERO,
        Some(true) => WITH_HANDLER,
        Some(false) => WITHOUT_HANDLER,
        None => UNSEEN,
    };
    Duration::from(now.since(started_at)) >= least_age
}

/// Whether the process catches the signal, or blocks it to read it in its own time.
fn handles(pid: u32, signal: Signal) -> Option<bool> {
    let signal: Number = signal.to_string().parse().ok()?;
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let has = |field: &str, signal: Number| {
        let mask = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix(field)?.trim(), 16).ok());
        mask.is_some_and(|mask| (mask >> (signal as i32 - 1)) & 1 == 1)
    };
    // Shells and the C library block everything for a moment while they fork. Nothing else blocks SIGSEGV.
    Some(has("SigCgt:", signal) || (has("SigBlk:", signal) && !has("SigBlk:", Number::SIGSEGV)))
}
