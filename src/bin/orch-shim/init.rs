//! A sandbox's PID 1. It builds the sandbox, holds its namespaces and adopts its orphans.
//!
//! The task's main process is not this one, since the kernel drops every signal for which PID 1 has no handler.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::Signal;
use rustix::io::Errno;
use rustix::process::WaitOptions;

use crate::shared::protocol::{Sandbox, line};
use crate::{Cannot, confine, fork, read_line, root};

pub const FLAG: &str = "--init";

pub struct Init {
    pub pid: u32,
    /// Once this is closed, the sandbox ends with its last orphan.
    _lifeline: UnixStream,
}

/// Returns when the sandbox is ready to be entered.
pub fn start(sandbox: &Sandbox) -> io::Result<Init> {
    let (mut ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0("orch-shim").arg(FLAG).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
    let child = confine::with_children_in(|| unshare(CloneFlags::CLONE_NEWPID), move || command.spawn())?;
    ours.write_all(&line(sandbox))?;
    let built: Result<(), String> = read_line(&mut BufReader::new(&ours)).cannot("hear from the sandbox")?;
    built.map_err(io::Error::other)?;
    Ok(Init { pid: child.id(), _lifeline: ours })
}

pub fn run(shim: File) -> ExitCode {
    let _ = rustix::thread::set_name(c"orch-shim");
    // The kernel then reaps them.
    fork::set_ignored(Signal::SIGCHLD, true);
    let built = read_line(&mut BufReader::new(&shim)).and_then(|sandbox| {
        unshare(CloneFlags::CLONE_NEWIPC).cannot("make an IPC namespace")?;
        root::build(&sandbox)?;
        confine::drop_capabilities()
    });
    let _ = (&shim).write_all(&line(&built.as_ref().map_err(ToString::to_string)));
    if built.is_err() {
        return ExitCode::FAILURE;
    }
    let _ = io::copy(&mut &shim, &mut io::sink());
    while let Ok(_) | Err(Errno::INTR) = rustix::process::wait(WaitOptions::empty()) {}
    ExitCode::SUCCESS
}
