//! Ends processes that have lost their shim. They are known by their environment, never by a bare
//! process ID, which may have gone to somebody else.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::agent::environment::{ALLOCATION_ID, TASK_NAME};
use crate::agent::shim::procfs;

/// Processes by ID, with their births.
type Processes = BTreeMap<u32, String>;

/// Returns when the processes of a task, or of all an allocation's tasks, are gone.
pub(super) async fn end(allocation: &str, task: Option<&str>, main: Option<(u32, String)>, kill_timeout: Duration) {
    let marks = [Some(format!("{ALLOCATION_ID}={allocation}")), task.map(|task| format!("{TASK_NAME}={task}"))];
    let marks: Vec<String> = marks.into_iter().flatten().collect();
    let (mut known, mut first_seen) = (Processes::from_iter(main), None);
    loop {
        let marks = marks.clone();
        known = tokio::task::spawn_blocking(move || find(&marks, &known)).await.unwrap_or_default();
        if known.is_empty() {
            return;
        }
        let signal = match first_seen.map(|at: Instant| at.elapsed()) {
            None => Some(Signal::TERM),
            Some(waited) => (waited >= kill_timeout).then_some(Signal::KILL),
        };
        if let Some(signal) = signal {
            known.keys().for_each(|pid| procfs::signal(*pid, signal));
        }
        first_seen.get_or_insert_with(Instant::now);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn find(marks: &[String], known: &Processes) -> Processes {
    let is_marked = |pid: &u32| {
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        marks.iter().all(|mark| environment.split(|byte| *byte == 0).any(|variable| variable == mark.as_bytes()))
    };
    let alive = known.iter().filter(|(pid, birth)| procfs::birth(**pid).as_ref() == Some(birth)).map(|(pid, _)| *pid);
    let roots: Vec<u32> = procfs::all().filter(is_marked).chain(alive).collect();
    procfs::descendants(&roots).into_iter().chain(roots).filter_map(|pid| Some((pid, procfs::birth(pid)?))).collect()
}
