//! Long-running processes that a test stops, kills and starts again.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rustix::process::Signal;

use super::{Background, Cluster, Output, processes, wait_for};

type Probe = Box<dyn Fn(&Daemon) -> bool + Send + Sync>;

/// etcd, a controller or an agent. It keeps its port, flags and data folder across restarts.
pub struct Daemon {
    /// `etcd`, `controller-N`, or the node's name.
    pub name: String,
    /// Where it listens, on 127.0.0.1.
    pub port: u16,
    pub data_dir: PathBuf,
    pub(super) role: Role,
    /// With TLS: the folder with which the harness calls it.
    pub(super) tls: Option<PathBuf>,
    program: PathBuf,
    is_ready: Probe,
    state: Mutex<State>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Etcd,
    Controller,
    Agent,
}

#[derive(Default)]
struct State {
    flags: Vec<(String, String)>,
    env: Vec<(String, String)>,
    process: Option<Background>,
    paused: bool,
    earlier_logs: String,
}

impl Daemon {
    pub(super) fn new(role: Role, name: &str, program: PathBuf, port: u16, root: &Path, is_ready: Probe) -> Self {
        Self {
            name: name.into(),
            port,
            data_dir: root.join(name),
            role,
            tls: None,
            program,
            is_ready,
            state: Mutex::default(),
        }
    }

    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}", if self.tls.is_some() { "https" } else { "http" }, self.port)
    }

    /// A client that can call it, as admin if it has TLS.
    pub fn http(&self) -> reqwest::blocking::Client {
        self.tls.as_deref().map_or_else(|| super::http().clone(), |folder| super::secure::https(folder, Some(folder)))
    }

    /// Sets a flag for the next start, in place of any of that name.
    pub fn set_flag(&self, name: &str, value: impl ToString) {
        let flags = &mut self.state.lock().flags;
        flags.retain(|(other, _)| other != name);
        flags.push((name.into(), value.to_string()));
    }

    /// Starts it without waiting until it is ready.
    #[track_caller]
    pub fn spawn(&self) {
        assert!(!self.is_running(), "{} is already running", self.name);
        let mut state = self.state.lock();
        let mut command = Command::new(&self.program);
        match self.role {
            Role::Etcd => &mut command,
            Role::Controller => command.arg("controller"),
            Role::Agent => command.arg("agent"),
        };
        let spelt =
            |(name, value): &(String, String)| if value.is_empty() { name.clone() } else { format!("{name}={value}") };
        command.args(state.flags.iter().map(spelt)).envs(state.env.clone());
        command.current_dir(self.data_dir.parent().unwrap());
        if let Some(earlier) = state.process.replace(Background::start(&mut command, "")) {
            state.earlier_logs += &format!("{}(started again)\n", earlier.stderr());
        }
        state.paused = false;
    }

    /// Starts it and waits until it serves: etcd answers, a controller is ready, an agent holds its node's key.
    #[track_caller]
    pub fn start(&self) {
        self.spawn();
        wait_for(&format!("{} to be ready", self.name), || {
            assert!(self.is_running(), "{} exited:\n{}", self.name, self.log());
            TcpStream::connect(("127.0.0.1", self.port)).is_ok() && (self.is_ready)(self)
        });
    }

    /// `kill -9`, then [`Daemon::start`].
    #[track_caller]
    pub fn restart(&self) {
        self.kill();
        self.start();
    }

    /// `kill -9`. An agent's tasks go on.
    pub fn kill(&self) {
        if self.is_running() {
            self.process().signal(Signal::KILL);
            self.finish();
        }
    }

    /// Kills an agent with all its shims and task processes.
    pub fn kill_machine(&self) {
        self.kill();
        processes::kill_workloads(&self.data_dir);
    }

    /// Sends SIGTERM and waits for the exit.
    #[track_caller]
    pub fn terminate(&self) -> Output {
        self.process().signal(Signal::TERM);
        self.finish()
    }

    /// Waits for it to exit by itself.
    #[track_caller]
    pub fn finish(&self) -> Output {
        self.process().finish()
    }

    /// SIGSTOP.
    pub fn pause(&self) {
        self.process().signal(Signal::STOP);
        self.state.lock().paused = true;
    }

    /// SIGCONT.
    pub fn resume(&self) {
        self.process().signal(Signal::CONT);
        self.state.lock().paused = false;
    }

    pub fn pid(&self) -> u32 {
        self.process().pid()
    }

    pub fn is_running(&self) -> bool {
        self.state.lock().process.as_mut().is_some_and(Background::is_running)
    }

    pub(super) fn can_answer(&self) -> bool {
        self.is_running() && !self.state.lock().paused
    }

    /// Its stderr, over all its starts.
    pub fn log(&self) -> String {
        let state = self.state.lock();
        state.earlier_logs.clone() + &state.process.as_ref().map(Background::stderr).unwrap_or_default()
    }

    fn process(&self) -> MappedMutexGuard<'_, Background> {
        MutexGuard::map(self.state.lock(), |state| state.process.as_mut().expect("it was never started"))
    }
}

/// A controller or agent that has not started yet.
#[must_use]
pub struct Launch<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) daemon: Arc<Daemon>,
}

impl Launch<'_> {
    /// Sets a flag, in place of any of that name.
    pub fn flag(self, name: &str, value: impl ToString) -> Self {
        self.daemon.set_flag(name, value);
        self
    }

    pub fn without_flag(self, name: &str) -> Self {
        self.daemon.state.lock().flags.retain(|(other, _)| other != name);
        self
    }

    /// Adds a flag that takes no value.
    pub fn switch(self, name: &str) -> Self {
        self.flag(name, "")
    }

    /// Adds a flag that may be given several times.
    pub fn repeat_flag(self, name: &str, value: impl ToString) -> Self {
        self.daemon.state.lock().flags.push((name.into(), value.to_string()));
        self
    }

    pub fn env(self, name: &str, value: impl ToString) -> Self {
        self.daemon.state.lock().env.push((name.into(), value.to_string()));
        self
    }

    /// Starts it and waits until it serves. With a controller up, that includes an agent's node being `Ready`.
    #[track_caller]
    pub fn start(self) -> Arc<Daemon> {
        self.daemon.start();
        if self.daemon.role == Role::Agent && self.cluster.live_controller().is_some() {
            self.cluster.wait_node(&self.daemon.name, orch::model::NodePhase::Ready);
        }
        self.daemon
    }

    /// Starts it without waiting, for one that should fail: `.spawn().finish().err()`.
    #[track_caller]
    pub fn spawn(self) -> Arc<Daemon> {
        self.daemon.spawn();
        self.daemon
    }
}
