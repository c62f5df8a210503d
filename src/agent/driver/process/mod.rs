//! Runs a task as a process, through `orch-shim`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::unix::pipe;
use tokio::process::Command;

use super::{CommandOutput, Driver, KEPT_OUTPUT, keep_output, strays};
use crate::agent::data::TaskDir;
use crate::agent::environment::Invocation;
use crate::agent::handle::Handle;
use crate::agent::logs;
use crate::agent::record::{Exit, Started};
use crate::agent::shim::protocol::{Entry, Launch, Order, line};
use crate::model::{CommandCheck, Task, Timestamp};
use crate::store::{Backoff, clock};

const SHIM: &str = "orch-shim";

pub(in crate::agent) fn find_shim() -> Result<PathBuf, String> {
    let beside = std::env::current_exe().ok().map(|orchd| orchd.with_file_name(SHIM));
    let path = search_path();
    let on_path = std::env::split_paths(&path).map(|folder| folder.join(SHIM));
    let found = beside.into_iter().chain(on_path).find(|shim| shim.is_file());
    found
        .and_then(|shim| std::path::absolute(shim).ok())
        .ok_or_else(|| format!("{SHIM} is neither beside orchd nor on PATH"))
}

fn search_path() -> String {
    std::env::var("PATH").unwrap_or_else(|_| "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin".into())
}

pub(in crate::agent) struct ProcessTask {
    handle: Arc<Handle>,
    name: String,
    dir: TaskDir,
}

impl ProcessTask {
    pub fn new(handle: Arc<Handle>, task: &Task) -> Self {
        Self { dir: handle.dir.task(&task.name), name: task.name.clone(), handle }
    }

    fn launch(&self, run: u64) -> Result<Launch, String> {
        let assignment = self.handle.assignment();
        let task = assignment.group.task(&self.name).ok_or("it is not in its group")?;
        let process = task.process.as_ref().ok_or("it has neither `process` nor `docker`")?;
        if process.sandbox {
            return Err("this agent cannot sandbox a process".into());
        }
        let argv = std::iter::once(&process.command).chain(&process.args);
        let Invocation { mut argv, env } = Invocation::of(&self.handle, task, Some(&search_path()), argv)?;
        Ok(Launch {
            command: argv.remove(0),
            args: argv,
            env,
            journal: self.dir.journal(run),
            logs: self.dir.logs(),
            log_limits: logs::limits(&task.logs),
            kill_timeout_ms: task.kill_timeout.as_millis(),
        })
    }

    /// Gives what the shim had to complain of.
    async fn spawn_shim(&self, shim: &Path, run: u64, launch: &Launch) -> io::Result<String> {
        fs::create_dir_all(self.dir.work())?;
        fs::create_dir_all(self.dir.logs())?;
        match rustix::fs::mkfifoat(rustix::fs::CWD, self.dir.control(run), Mode::RUSR | Mode::WUSR) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        // Opened here, so that the FIFO has a reader from the shim's first instant.
        let control = File::options().read(true).write(true).open(self.dir.control(run))?;
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let mut command = Command::new(shim);
        // The arguments are for whoever reads `ps`.
        command.args([&self.handle.id, &self.name]).env_clear().current_dir(self.dir.work());
        command.stdin(control).stdout(OwnedFd::from(theirs)).stderr(Stdio::null());
        // tokio reaps a child that was dropped.
        drop(command.spawn()?);
        drop(command);
        ours.set_nonblocking(true)?;
        let mut socket = tokio::net::UnixStream::from_std(ours)?;
        socket.write_all(&line(launch)).await?;
        socket.shutdown().await?;
        let mut complaint = String::new();
        socket.read_to_string(&mut complaint).await?;
        Ok(complaint)
    }

    /// The way to the run's shim, or `None` when it has none.
    async fn control(&self, run: u64) -> Option<File> {
        self.patiently(|| self.try_control(run)).await
    }

    fn try_control(&self, run: u64) -> io::Result<Option<File>> {
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        match rustix::fs::open(self.dir.control(run), flags, Mode::empty()) {
            Ok(fifo) => Ok(Some(fifo.into())),
            Err(Errno::NXIO | Errno::NOENT | Errno::NOTDIR) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// `None` when no shim ever took the run.
    async fn journal(&self, run: u64) -> Option<Vec<Entry>> {
        let read = || match fs::read(self.dir.journal(run)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            other => other.map(Some),
        };
        let text = self.patiently(read).await?;
        Some(text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    /// Running out of file descriptors, say, must not pass for the task's death.
    async fn patiently<T>(&self, attempt: impl Fn() -> io::Result<T>) -> T {
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(10));
        loop {
            match attempt() {
                Ok(value) => return value,
                Err(error) => tracing::warn!(allocation = self.handle.id, "cannot look at task {}: {error}", self.name),
            }
            backoff.wait().await;
        }
    }
}

impl Driver for ProcessTask {
    async fn attach(&self, run: u64) -> Option<Result<Started, String>> {
        let mut backoff = Backoff::new(Duration::from_millis(5), Duration::from_secs(1));
        loop {
            let alive = self.control(run).await.is_some();
            let journal = self.journal(run).await;
            match journal.as_deref().and_then(<[Entry]>::first) {
                Some(&Entry::Started { pid, unix_ms, .. }) => {
                    return Some(Ok(Started { pid: Some(pid), at: Timestamp::from_unix_millis(unix_ms) }));
                }
                Some(Entry::StartFailed { why }) => return Some(Err(why.clone())),
                _ if alive && journal.is_none() => backoff.wait().await,
                // The shim is about to say more, unless the disk is full or the journal damaged.
                _ if alive && backoff.next_wait() < Duration::from_millis(500) => backoff.wait().await,
                _ => return journal.map(|_| Ok(Started { pid: None, at: clock::now() })),
            }
        }
    }

    async fn prepare(&self) -> Result<(), String> {
        Ok(())
    }

    async fn start(&self, run: u64) -> Result<Started, String> {
        let shim = self.handle.node.shim.as_ref().map_err(|why| format!("the process driver is unavailable: {why}"))?;
        let complaint = match self.spawn_shim(shim, run, &self.launch(run)?).await {
            Ok(complaint) if complaint.is_empty() => format!("{SHIM} ended without a word"),
            Ok(complaint) => complaint,
            Err(error) => format!("cannot run {}: {error}", shim.display()),
        };
        self.attach(run).await.unwrap_or(Err(complaint))
    }

    async fn wait(&self, run: u64) -> Exit {
        // A FIFO's writer is in error from the moment that its last reader goes.
        let watch = || self.try_control(run)?.map(pipe::Sender::from_file).transpose();
        if let Some(fifo) = self.patiently(watch).await
            && fifo.ready(Interest::ERROR).await.is_err()
        {
            // The runtime is shutting down, which is no news of the task.
            std::future::pending::<()>().await;
        }
        let (mut main, mut exit, mut cleared) = (None, None, false);
        for entry in self.journal(run).await.unwrap_or_default() {
            match entry {
                Entry::Started { pid, birth, .. } => main = Some((pid, birth)),
                Entry::Exited { code, signal, unix_ms } => exit = Some(exit_of(code, signal, unix_ms)),
                Entry::Cleared => cleared = true,
                Entry::StartFailed { .. } => {}
            }
        }
        if !cleared {
            let kill_timeout = self.handle.assignment().group.task(&self.name).map(|task| task.kill_timeout);
            strays::end(&self.handle.id, Some(&self.name), main, kill_timeout.unwrap_or_default().into()).await;
        }
        exit.unwrap_or_else(|| Exit::lost("its shim was killed, or the machine restarted", clock::now()))
    }

    fn set_kill_timeout(&self, run: u64, kill_timeout: Duration) {
        if let Ok(Some(mut fifo)) = self.try_control(run) {
            let _ = fifo.write_all(&kill_timeout_order(kill_timeout));
        }
    }

    async fn stop(&self, run: u64, kill_timeout: Duration) {
        if let Some(mut fifo) = self.control(run).await {
            // It fails only when the shim has just gone.
            let _ = fifo.write_all(&[kill_timeout_order(kill_timeout), line(&Order::Stop)].concat());
        }
    }

    async fn clear(&self, run: u64) {
        let _ = fs::remove_file(self.dir.control(run));
        let _ = fs::remove_file(self.dir.journal(run));
    }
}

fn kill_timeout_order(kill_timeout: Duration) -> Vec<u8> {
    line(&Order::SetKillTimeout { ms: u64::try_from(kill_timeout.as_millis()).unwrap_or(u64::MAX) })
}

fn exit_of(code: Option<i32>, signal: Option<i32>, unix_ms: i64) -> Exit {
    let at = Timestamp::from_unix_millis(unix_ms);
    match signal {
        Some(signal) => {
            Exit { at, code: Some(signal.saturating_add(128)), how: format!("was ended by signal {signal}") }
        }
        None => Exit::with_code(code.unwrap_or(-1), at),
    }
}

/// Runs a command in the task's folder and environment. When it ends or is cancelled, so is its process group.
pub(super) async fn exec(handle: &Handle, task: &Task, check: &CommandCheck) -> Result<CommandOutput, String> {
    let argv = std::iter::once(&check.command).chain(&check.args);
    let Invocation { argv, env } = Invocation::of(handle, task, Some(&search_path()), argv)?;
    let run = async {
        let (writer, mut reader) = pipe::pipe()?;
        let writer = writer.into_blocking_fd()?;
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).env_clear().envs(env).current_dir(handle.dir.task(&task.name).work());
        command.process_group(0).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let mut child = command.spawn()?;
        drop(command);
        let _group = ProcessGroup(child.id().and_then(|pid| Pid::from_raw(pid.cast_signed())));
        let (mut output, mut buffer, mut open) = (Vec::new(), [0; KEPT_OUTPUT], true);
        let status = loop {
            tokio::select! {
                status = child.wait() => break status?,
                length = reader.read(&mut buffer), if open => match length? {
                    0 => open = false,
                    length => keep_output(&mut output, &buffer[..length]),
                },
            }
        };
        let length = rustix::io::read(&reader, &mut buffer).unwrap_or(0);
        keep_output(&mut output, &buffer[..length]);
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(-1);
        io::Result::Ok(CommandOutput { code: code.into(), output })
    };
    run.await.map_err(|error| error.to_string())
}

struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = rustix::process::kill_process_group(leader, Signal::KILL);
        }
    }
}

// SKELETON
pub(super) async fn signal(_: &Handle, _: &Task, _: crate::model::Signal) -> Result<(), String> {
    Err("SKELETON".into())
}

pub(super) async fn consumption(_: &Handle, _: &Task) -> Option<super::Consumption> {
    None
}

pub(super) async fn open_session(
    _: &Handle,
    _: &Task,
    _: Vec<String>,
    _: Option<super::TerminalSize>,
) -> Result<super::Session, String> {
    Err("SKELETON".into())
}

/// The means that this machine gives the agent to confine processes.
pub(in crate::agent) struct Isolation {}

impl Isolation {
    pub async fn probe(_data: &crate::agent::data::DataDir, _node: &crate::model::NodeInfo) -> Self {
        Self {} // SKELETON
    }

    /// `sandbox`, `user`, `limits` and `cores`, or why not.
    pub fn abilities(&self) -> Vec<(&'static str, Result<(), String>)> {
        Vec::new()
    }

    /// Removes what an allocation of which there is no record has left.
    pub async fn remove_allocation(&self, _id: &str) {}
}
