//! Runs one process task on behalf of the agent, and goes on when the agent does not: it writes the
//! task's logs, records how it ended, and ends only when every process of the task has.

#[allow(dead_code, reason = "a part of it is for the agent alone")]
#[path = "../agent/shim/mod.rs"]
mod shared;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};

use shared::procfs;
use shared::protocol::{Entry, Launch, Order, line};
use shared::rotation::{LogFiles, LogWriter};

/// A process can fork between being listed and being killed.
const KILL_AGAIN_AFTER: Duration = Duration::from_millis(50);
/// More than a pipe holds, and an end to draining one that was passed to a process outside the task.
const LAST_READS: usize = 128;

fn main() -> ExitCode {
    let socket = io::stdout().as_fd().try_clone_to_owned().map(File::from);
    let Some(mut agent) = socket.ok().filter(|file| file.metadata().is_ok_and(|it| it.file_type().is_socket())) else {
        eprintln!("orch-shim {} is started by `orchd agent`, not by hand", env!("CARGO_PKG_VERSION"));
        return ExitCode::from(2);
    };
    match start(&mut agent) {
        Ok(shim) => {
            drop(agent);
            shim.supervise();
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = write!(agent, "{error}");
            ExitCode::FAILURE
        }
    }
}

fn start(agent: &mut File) -> io::Result<Shim> {
    rustix::process::setsid()?;
    // Orphans come to this process instead of init, so no double fork gets out of the tree.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    let mut json = Vec::new();
    agent.read_to_end(&mut json)?;
    let launch: Launch = serde_json::from_slice(&json)?;
    // Only one shim can make the journal, so no run starts twice.
    let journal = File::options().append(true).create_new(true).open(&launch.journal)?;
    let (exits, exits_writer) = io::pipe()?;
    let reaper_journal = journal.try_clone()?;

    let mut child =
        spawn(&launch).inspect_err(|error| note(&journal, &Entry::StartFailed { why: error.to_string() }))?;
    let pid = child.id();
    note(&journal, &Entry::Started { pid, birth: procfs::birth(pid).unwrap_or_default(), unix_ms: unix_ms() });
    let output = |pipe: Option<OwnedFd>, stream| {
        let log = LogWriter::new(LogFiles { folder: launch.logs.clone(), stream }, launch.log_limits);
        pipe.filter(|pipe| rustix::io::ioctl_fionbio(pipe, true).is_ok()).map(|pipe| Output { pipe: pipe.into(), log })
    };
    let outputs =
        [output(child.stdout.take().map(Into::into), "stdout"), output(child.stderr.take().map(Into::into), "stderr")];
    let main = Pid::from_child(&child);
    std::thread::Builder::new().stack_size(128 << 10).spawn(move || reap(main, &reaper_journal, exits_writer))?;
    Ok(Shim {
        journal,
        exits,
        outputs,
        orders: Vec::new(),
        kill_timeout: Duration::from_millis(launch.kill_timeout_ms),
        kill_at: None,
        terminated: BTreeSet::new(),
    })
}

fn spawn(launch: &Launch) -> io::Result<Child> {
    let mut command = Command::new(&launch.command);
    command.args(&launch.args).env_clear().envs(&launch.env);
    // In a group of its own, the task's `kill 0` does not reach the shim.
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().map_err(|error| io::Error::other(format!("cannot run {:?}: {error}", launch.command)))
}

/// Writes a byte to `exits` when the main process has ended, and closes it when all have.
fn reap(main: Pid, journal: &File, mut exits: PipeWriter) {
    let mut main = Some(main);
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if Some(pid) == main => {
                main = None;
                let (code, signal) = (status.exit_status(), status.terminating_signal());
                note(journal, &Entry::Exited { code, signal, unix_ms: unix_ms() });
                let _ = exits.write_all(b"x");
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return,
        }
    }
}

struct Shim {
    journal: File,
    exits: PipeReader,
    /// `None` once the task has closed it.
    outputs: [Option<Output>; 2],
    /// The start of an order whose end has not been read yet.
    orders: Vec<u8>,
    kill_timeout: Duration,
    kill_at: Option<Instant>,
    /// Who has had SIGTERM: to many programs a second one means "now".
    terminated: BTreeSet<u32>,
}

impl Shim {
    fn supervise(mut self) {
        let mut buffer = vec![0; 32 << 10];
        loop {
            let (ordered, exited) = self.wait();
            self.copy_output(&mut buffer);
            if ordered {
                self.obey(&mut buffer);
            }
            if exited {
                match self.exits.read(&mut buffer) {
                    Ok(0) => break,
                    _ => self.terminate(),
                }
            }
            if self.kill_at.is_some_and(|at| at <= Instant::now()) {
                tree().into_iter().for_each(|pid| procfs::signal(pid, Signal::KILL));
                self.kill_at = Some(Instant::now() + KILL_AGAIN_AFTER);
            }
        }
        for _ in 0..LAST_READS {
            self.copy_output(&mut buffer);
        }
        note(&self.journal, &Entry::Cleared);
    }

    /// Sleeps until there is something to do, and says whether orders or exits can be read.
    fn wait(&self) -> (bool, bool) {
        let outputs = self.outputs.iter().flatten().map(|output| output.pipe.as_fd());
        let sources = [rustix::stdio::stdin(), self.exits.as_fd()].into_iter().chain(outputs);
        let mut sources: Vec<PollFd> = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let timeout = self.kill_at.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        let _ = poll(&mut sources, timeout.as_ref());
        (!sources[0].revents().is_empty(), !sources[1].revents().is_empty())
    }

    fn copy_output(&mut self, buffer: &mut [u8]) {
        for slot in &mut self.outputs {
            let Some(output) = slot else { continue };
            match output.pipe.read(buffer) {
                Ok(0) => *slot = None,
                // Output that a full disk cannot take is dropped, so that the task is not held up.
                Ok(length) => drop(output.log.append(&buffer[..length])),
                Err(_) => {}
            }
        }
    }

    fn obey(&mut self, buffer: &mut [u8]) {
        let length = rustix::io::read(rustix::stdio::stdin(), &mut *buffer).unwrap_or(0);
        self.orders.extend_from_slice(&buffer[..length]);
        while let Some(end) = self.orders.iter().position(|byte| *byte == b'\n') {
            let order: Vec<u8> = self.orders.drain(..=end).collect();
            match serde_json::from_slice(&order) {
                Ok(Order::SetKillTimeout { ms }) => self.kill_timeout = Duration::from_millis(ms),
                Ok(Order::Stop) if self.kill_at.is_none() => self.terminate(),
                // A repeated stop, or an order that only newer shims know.
                _ => {}
            }
        }
    }

    fn terminate(&mut self) {
        self.kill_at.get_or_insert(Instant::now() + self.kill_timeout);
        for pid in tree() {
            if self.terminated.insert(pid) {
                procfs::signal(pid, Signal::TERM);
            }
        }
    }
}

struct Output {
    pipe: File,
    log: LogWriter,
}

fn tree() -> BTreeSet<u32> {
    procfs::descendants(&[std::process::id()])
}

/// The agent treats a run whose journal stops short as lost, so a failed write needs no more care.
fn note(mut journal: &File, entry: &Entry) {
    let _ = journal.write_all(&line(entry));
}

fn unix_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| i64::try_from(since.as_millis()).unwrap_or(i64::MAX))
}
