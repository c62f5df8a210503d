//! Finds, signals and measures a task that is running.

use std::time::Duration;

use rustix::process::{Pid, Signal as Native, kill_process};

use super::{launch, read_journal, try_control};
use crate::agent::driver::Consumption;
use crate::agent::handle::Handle;
use crate::agent::shim::procfs;
use crate::agent::shim::protocol::{Confinement, Entry};
use crate::model::{Signal, Task};

const STAT_PARENT: usize = 4;
const STAT_OWN_TICKS: [usize; 2] = [14, 15];
const STAT_REAPED_TICKS: [usize; 2] = [16, 17];
const STAT_RESIDENT_PAGES: usize = 24;

pub(super) struct Running {
    pub run: u64,
    pub main: u32,
    pub confinement: Confinement,
}

pub(super) fn find(handle: &Handle, task: &Task) -> Result<Running, String> {
    let run = handle.task(&task.name).run;
    let journal = read_journal(&handle.dir.task(&task.name), run);
    let journal = journal.map_err(|error| format!("cannot look at task {}: {error}", task.name))?;
    match journal.unwrap_or_default().into_iter().next() {
        Some(Entry::Started { pid, birth, confinement, .. }) if procfs::birth(pid).as_ref() == Some(&birth) => {
            Ok(Running { run, main: pid, confinement })
        }
        _ => Err(format!("task {} is not running", task.name)),
    }
}

pub(in crate::agent::driver) async fn signal(handle: &Handle, task: &Task, signal: Signal) -> Result<(), String> {
    let main = Pid::from_raw(find(handle, task)?.main.cast_signed()).ok_or("its journal is damaged")?;
    kill_process(main, native(signal)).map_err(|error| format!("cannot send {signal} to task {}: {error}", task.name))
}

pub(super) fn native(signal: Signal) -> Native {
    match signal {
        Signal::Sigterm => Native::TERM,
        Signal::Sigint => Native::INT,
        Signal::Sighup => Native::HUP,
        Signal::Sigquit => Native::QUIT,
        Signal::Sigkill => Native::KILL,
        Signal::Sigusr1 => Native::USR1,
        Signal::Sigusr2 => Native::USR2,
        Signal::Sigwinch => Native::WINCH,
        Signal::Sigalrm => Native::ALARM,
        Signal::Sigabrt => Native::ABORT,
        Signal::Sigstop => Native::STOP,
        Signal::Sigcont => Native::CONT,
        Signal::Sigttin => Native::TTIN,
        Signal::Sigttou => Native::TTOU,
    }
}

pub(in crate::agent::driver) async fn consumption(handle: &Handle, task: &Task) -> Option<Consumption> {
    let Running { run, main, .. } = find(handle, task).ok()?;
    // Otherwise its parent is no shim, and could be that of the whole machine.
    try_control(&handle.dir.task(&task.name), run).ok()??;
    let (node, cgroup) = (handle.node.clone(), launch::cgroup_name(handle, &task.name, run));
    let counted = move || node.isolation.cgroups.as_ref().ok()?.consumption(&cgroup);
    tokio::task::spawn_blocking(move || counted().or_else(|| add_up(main))).await.ok()?
}

/// Without a cgroup. The time of a process that has ended is with whoever reaped it, which may be the shim.
fn add_up(main: u32) -> Option<Consumption> {
    let shim = u32::try_from(procfs::stat(main, STAT_PARENT)?).ok()?;
    let processes = procfs::descendants(&[shim]);
    let ticks_of = |pid, fields: [usize; 2]| fields.into_iter().filter_map(|it| procfs::stat(pid, it)).sum::<u64>();
    let living = processes.iter().map(|pid| ticks_of(*pid, STAT_OWN_TICKS) + ticks_of(*pid, STAT_REAPED_TICKS));
    let ticks = living.sum::<u64>() + ticks_of(shim, STAT_REAPED_TICKS);
    let memory_of = |pid: &u32| match procfs::counter(format!("/proc/{pid}/smaps_rollup"), "Pss:") {
        Some(kibibytes) => kibibytes * 1024,
        None => procfs::stat(*pid, STAT_RESIDENT_PAGES).unwrap_or(0) * rustix::param::page_size() as u64,
    };
    let cpu_time = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
    Some(Consumption { cpu_time, memory: processes.iter().map(memory_of).sum() })
}
