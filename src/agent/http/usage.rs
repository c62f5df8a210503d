//! Measures the machine and its tasks, for as long as one request takes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use futures::future::{join_all, try_join_all};

use super::Refusal;
use super::target::Target;
use crate::agent::handle::Handle;
use crate::agent::{Node, driver};
use crate::model::{Bytes, Cpu, MachineUsage, Resources, Task, TaskState, TaskUsage, UsageSample, ability};

/// CPU is the average over this time.
const WINDOW: Duration = Duration::from_millis(500);
/// A driver that hangs must not hide the other tasks' figures.
const PATIENCE: Duration = Duration::from_secs(10);

/// The body lists the allocations' IDs.
pub(super) async fn measure(
    State(node): State<Arc<Node>>,
    ids: Result<Json<Vec<String>>, JsonRejection>,
) -> Result<Json<UsageSample>, Refusal> {
    let Json(ids) = ids.map_err(|rejection| Refusal::bad_request(rejection.body_text()))?;
    let allocations = join_all(ids.into_iter().map(|id| {
        let handle = node.handles.lock().get(&id).cloned();
        async move { (id, allocation(handle).await) }
    }));
    let (machine, allocations) = tokio::join!(machine(), allocations);
    Ok(Json(UsageSample { machine, allocations: allocations.into_iter().collect() }))
}

async fn allocation(handle: Option<Arc<Handle>>) -> Result<BTreeMap<String, TaskUsage>, String> {
    let handle = handle.ok_or("it has not started")?;
    let assignment = handle.assignment();
    let running = assignment.group.tasks.iter().filter(|spec| handle.task(&spec.name).is(TaskState::Running));
    let tasks = try_join_all(running.map(|spec| task(&handle, spec)));
    let tasks = tokio::time::timeout(PATIENCE, tasks).await.map_err(|_| "its driver does not answer")??;
    let tasks: BTreeMap<_, _> = tasks.into_iter().flatten().collect();
    if tasks.is_empty() { Err(format!("no task is running{}", Target(handle).explanation())) } else { Ok(tasks) }
}

/// `None` for a task that ended meanwhile.
async fn task(handle: &Handle, task: &Task) -> Result<Option<(String, TaskUsage)>, String> {
    let run = handle.task(&task.name).run;
    let used = async {
        let (before, start) = (driver::consumption(handle, task).await?, Instant::now());
        tokio::time::sleep(WINDOW).await;
        let after = driver::consumption(handle, task).await?;
        let cores = after.cpu_time.saturating_sub(before.cpu_time).div_duration_f64(start.elapsed());
        Some(Resources { cpu: cpu(cores), memory: Bytes::new(after.memory) })
    };
    let (used, now) = (used.await, handle.task(&task.name));
    if now.run != run || now.exit.is_some() {
        return Ok(None);
    }
    let used = used.ok_or_else(|| format!("task {} cannot be measured", task.name))?;
    let memory_limit = memory_limit(handle, task);
    Ok(Some((task.name.clone(), TaskUsage { used, reserved: task.resources.reserved(), memory_limit })))
}

/// `None` when this node cannot enforce it.
pub(super) fn memory_limit(handle: &Handle, task: &Task) -> Option<Bytes> {
    let limits = handle.node.fingerprint.abilities.get(ability::LIMITS);
    let is_limited = task.docker.is_some() || limits.is_some_and(|limits| limits.available);
    is_limited.then(|| task.resources.memory_limit())
}

async fn machine() -> Result<MachineUsage, String> {
    let read = |path: &str| std::fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"));
    let before = read("/proc/stat")?;
    tokio::time::sleep(WINDOW).await;
    figures(&before, &read("/proc/stat")?, &read("/proc/meminfo")?).ok_or_else(|| "/proc is not as expected".into())
}

fn figures(stat_before: &str, stat_after: &str, meminfo: &str) -> Option<MachineUsage> {
    let busy_and_all = |stat| {
        let [user, nice, system, idle, iowait, irq, softirq, steal] = *numbers(stat, "cpu")?.first_chunk()?;
        let busy = user + nice + system + irq + softirq;
        Some((busy, busy + idle + iowait + steal))
    };
    let (before, after) = (busy_and_all(stat_before)?, busy_and_all(stat_after)?);
    let share = after.0.saturating_sub(before.0) as f64 / after.1.saturating_sub(before.1).max(1) as f64;
    let cores = stat_after.lines().filter(|line| line.starts_with("cpu") && !line.starts_with("cpu ")).count() as f64;
    let bytes = |name| Some(numbers(meminfo, name)?.first()? * 1024);
    let (memory, available) = (bytes("MemTotal:")?, bytes("MemAvailable:")?);
    Some(MachineUsage {
        used: Resources { cpu: cpu(share.min(1.0) * cores), memory: Bytes::new(memory.saturating_sub(available)) },
        total: Resources { cpu: cpu(cores), memory: Bytes::new(memory) },
    })
}

/// The numbers on the line whose first word is `name`.
pub(super) fn numbers(text: &str, name: &str) -> Option<Vec<u64>> {
    let line = text.lines().find(|line| line.split_whitespace().next() == Some(name))?;
    Some(line.split_whitespace().filter_map(|word| word.parse().ok()).collect())
}

fn cpu(cores: f64) -> Cpu {
    Cpu::from_millis((cores * 1000.0).round() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_stolen_time_and_cache_do_not_count_as_use() {
        let before = "cpu  100 0 100 100 0 0 0 0 0 0\ncpu0 1\ncpu1 1\nintr 5\n";
        let after = "cpu  115 2 106 160 10 1 1 5 9 0\ncpu0 1\ncpu1 1\nintr 5\n";
        let meminfo = "MemTotal:  4096 kB\nMemFree:  10 kB\nMemAvailable:  3072 kB\n";
        let MachineUsage { used, total } = figures(before, after, meminfo).unwrap();
        assert_eq!(used, Resources { cpu: Cpu::from_millis(500), memory: Bytes::from_mib(1) });
        assert_eq!(total, Resources { cpu: Cpu::from_millis(2000), memory: Bytes::from_mib(4) });
        assert_eq!(figures(before, "cpu 1 2", meminfo), None);
    }
}
