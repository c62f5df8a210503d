//! The two things that the shim needs and safe Rust does not offer.

#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::sys::signal::{SigHandler, Signal};

use crate::Cannot;

/// Runs `prepare` in the new process, before its program. The caller must not have started a thread yet.
pub fn spawn(mut command: Command, prepare: impl Fn() -> io::Result<()> + Send + Sync + 'static) -> io::Result<Child> {
    // `Command` passes on only an error's number.
    let (mut complaints, mut complain) = io::pipe()?;
    let prepare = move || prepare().inspect_err(|error| drop(write!(complain, "{error}")));
    // SAFETY: the process has one thread, so its copy inherits no held lock, and may allocate and do anything else.
    let child = unsafe { command.pre_exec(prepare) }.spawn();
    let child = child.cannot(format_args!("run {:?}", command.get_program()));
    drop(command);
    child.map_err(|error| {
        let mut complaint = String::new();
        let _ = complaints.read_to_string(&mut complaint);
        if complaint.is_empty() { error } else { io::Error::other(complaint) }
    })
}

pub fn set_ignored(signal: Signal, ignored: bool) {
    let disposition = if ignored { SigHandler::SigIgn } else { SigHandler::SigDfl };
    // SAFETY: no handler is installed, and the one that is returned is not used.
    let _ = unsafe { nix::sys::signal::signal(signal, disposition) };
}
