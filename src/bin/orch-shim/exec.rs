//! Runs one command beside a task, and leaves nothing of it behind, even when the agent is killed.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{ExitCode, Stdio};
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, pidfd_open, wait};

use crate::confine::{self, Leads};
use crate::read_line;
use crate::shared::procfs;
use crate::shared::protocol::{Exec, line};

const STAT_SESSION: usize = 6;

pub fn run(mut agent: File) -> ExitCode {
    let started = start(&agent);
    let _ = agent.write_all(&line(&started.as_ref().map(drop).map_err(ToString::to_string)));
    let code = started.as_ref().ok().and_then(|command| command.wait());
    // A process can fork between being listed and being killed.
    loop {
        kill_descendants();
        if matches!(wait(WaitOptions::empty()), Err(error) if error != Errno::INTR) {
            break;
        }
    }
    if let Ok(command) = started {
        command.kill_orphans();
    }
    code.map_or(ExitCode::FAILURE, ExitCode::from)
}

struct Running {
    pid: u32,
    init: Option<u32>,
}

fn start(agent: &File) -> io::Result<Running> {
    rustix::process::setsid()?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let mut input = BufReader::new(agent.try_clone()?);
    let Exec { program, confinement, main, terminal } = read_line(&mut input)?;
    // Kernels before 5.3 lack it. There the command ends when the agent empties the task's cgroup.
    let task = Pid::from_raw(main.cast_signed()).and_then(|main| pidfd_open(main, PidfdFlags::empty()).ok());

    let mut command = confine::command(&program);
    command.stdin(if terminal { io::stdout().as_fd().try_clone_to_owned()?.into() } else { Stdio::piped() });
    let mut child = confine::spawn(command, &confinement, if terminal { Leads::Terminal } else { Leads::Session })?;
    if let Some(mut stdin) = child.stdin.take() {
        thread::Builder::new().spawn(move || pass_on(&mut input, &mut stdin))?;
    }
    let agent = agent.try_clone()?;
    thread::Builder::new().spawn(move || {
        until_either_ends(&agent, task.as_ref());
        kill_descendants();
    })?;
    Ok(Running { pid: child.id(), init: confinement.init.map(|(pid, _)| pid) })
}

/// Not `io::copy`: its `splice` locks the pipe while it waits for input, and the command could then not close it.
fn pass_on(input: &mut impl io::BufRead, stdin: &mut impl Write) -> io::Result<()> {
    loop {
        let bytes = input.fill_buf()?;
        let length = bytes.len();
        if length == 0 {
            return Ok(());
        }
        stdin.write_all(bytes)?;
        input.consume(length);
    }
}

fn until_either_ends(agent: &File, task: Option<&OwnedFd>) {
    // With no flags, only a hang-up is reported, and not the mere end of the input.
    let mut ends = vec![PollFd::new(agent, PollFlags::empty())];
    ends.extend(task.map(|task| PollFd::new(task, PollFlags::IN)));
    while poll(&mut ends, None) == Err(Errno::INTR) {}
}

fn kill_descendants() {
    procfs::descendants(&[std::process::id()]).into_iter().for_each(|pid| procfs::signal(pid, Signal::KILL));
}

impl Running {
    fn wait(&self) -> Option<u8> {
        loop {
            match wait(WaitOptions::empty()) {
                Ok(Some((pid, status))) if pid.as_raw_pid().cast_unsigned() == self.pid => {
                    let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                    return code?.try_into().ok();
                }
                Ok(_) | Err(Errno::INTR) => {}
                Err(_) => return None,
            }
        }
    }

    /// In a sandbox they go to its PID 1 instead of here, and only their session tells them from the task's own.
    fn kill_orphans(&self) {
        let Some(init) = self.init else { return };
        let mut killed = BTreeSet::new();
        loop {
            let is_ours = |pid: &u32| procfs::stat(*pid, STAT_SESSION) == Some(self.pid.into());
            let mut found: Vec<u32> = procfs::descendants(&[init]).into_iter().filter(is_ours).collect();
            found.extend(procfs::descendants(&found));
            found.retain(|pid| killed.insert(*pid));
            if found.is_empty() {
                return;
            }
            found.into_iter().for_each(|pid| procfs::signal(pid, Signal::KILL));
        }
    }
}
