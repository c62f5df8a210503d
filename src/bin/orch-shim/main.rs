//! Runs one process task on behalf of the agent, and goes on when the agent does not: it writes the
//! task's logs, records how it ended, and ends only when every process of the task has.
//!
//! With a flag, it is instead the first process of a sandbox, or runs one command beside a task.

mod confine;
mod exec;
mod fork;
mod init;
mod mounts;
mod root;
#[allow(dead_code, reason = "a part of it is for the agent alone")]
#[path = "../../agent/shim/mod.rs"]
mod shared;
mod supervisor;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::process::ExitCode;

use rustix::stdio::{stdin, stdout};
use serde::de::DeserializeOwned;

fn main() -> ExitCode {
    close_inherited_files();
    let outcome = match std::env::args_os().nth(1) {
        Some(role) if role == shared::protocol::EXEC => socket(stdin()).map(exec::run),
        Some(role) if role == init::FLAG => socket(stdin()).map(init::run),
        _ => socket(stdout()).map(supervisor::run),
    };
    outcome.unwrap_or_else(|| {
        eprintln!("orch-shim {} is started by `orchd agent`, not by hand", env!("CARGO_PKG_VERSION"));
        ExitCode::from(2)
    })
}

/// What the agent was started with is not for tasks, and an open folder would be a way out of a sandbox.
fn close_inherited_files() {
    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let numbers: Vec<RawFd> = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for number in numbers.into_iter().filter(|number| *number > 2) {
        let _ = nix::unistd::close(number);
    }
}

fn socket(fd: BorrowedFd) -> Option<File> {
    let file = File::from(fd.try_clone_to_owned().ok()?);
    file.metadata().ok()?.file_type().is_socket().then_some(file)
}

fn read_line<T: DeserializeOwned>(reader: &mut impl BufRead) -> io::Result<T> {
    let mut json = Vec::new();
    reader.read_until(b'\n', &mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

/// Says in an error what could not be done.
trait Cannot<T> {
    fn cannot(self, what: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Cannot<T> for Result<T, E> {
    fn cannot(self, what: impl Display) -> io::Result<T> {
        self.map_err(|error| io::Error::other(format!("cannot {what}: {}", error.into())))
    }
}
