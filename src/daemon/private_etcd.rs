//! The etcd that `orchd dev` starts, and that cannot outlive it.

use std::ffi::OsString;
use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow};
use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, getppid, kill_process, set_parent_process_death_signal};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::store::{Etcd, EtcdConfig, format};

pub(super) const SUBCOMMAND: &str = "private-etcd";
const START_TIMEOUT: Duration = Duration::from_secs(60);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// Another program can take a free port before etcd binds it.
const ATTEMPTS: usize = 3;

/// The step between `orchd dev` and etcd. A process can only ask for itself to be killed with its parent, so orchd
/// starts itself again, asks, and turns into etcd.
#[derive(clap::Args)]
pub(super) struct Tether {
    parent: i32,
    program: PathBuf,
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

impl Tether {
    /// Returns only when it fails.
    pub fn become_etcd(self) -> anyhow::Error {
        if let Err(error) = set_parent_process_death_signal(Some(Signal::KILL)) {
            return anyhow!("cannot tie etcd to orchd: {error}");
        }
        if Pid::as_raw(getppid()) != self.parent {
            return anyhow!("orchd ended before etcd started");
        }
        let error = std::process::Command::new(&self.program).args(self.arguments).exec();
        anyhow!("cannot run {}: {error}", self.program.display())
    }
}

/// The etcd program on `PATH`.
pub(super) fn find() -> anyhow::Result<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join("etcd"))
        .find(|program| program.is_file() && access(program, Access::EXEC_OK).is_ok())
        .context(
            "no etcd on PATH: install etcd 3.4 or later (Debian and Ubuntu: `apt-get install etcd-server`; elsewhere: \
             https://etcd.io/docs/latest/install/), or run `make dev` in orch's source, which fetches it",
        )
}

pub(super) struct PrivateEtcd {
    child: Child,
    log: PathBuf,
    pub url: String,
}

impl PrivateEtcd {
    /// Starts etcd with its data in `folder`, and waits until it answers. Call it on the main thread: the kernel
    /// kills etcd when the thread that started it ends.
    pub async fn start(program: &Path, folder: &Path) -> anyhow::Result<Self> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let mut etcd = Self::spawn(program, folder).context("cannot start etcd")?;
            let client = Etcd::connect(&etcd.config()).await?;
            let answers = async {
                while client.read([format::KEY]).await.is_err() {
                    sleep(Duration::from_millis(20)).await;
                }
            };
            let error = tokio::select! {
                answered = timeout(START_TIMEOUT, answers) => match answered {
                    Ok(()) => return Ok(etcd),
                    Err(_) => anyhow!("etcd did not answer within {START_TIMEOUT:?}{}", etcd.last_words()),
                },
                error = etcd.died() => error,
            };
            if attempt == ATTEMPTS || !etcd.last_words().contains("address already in use") {
                return Err(error);
            }
        }
    }

    fn spawn(program: &Path, folder: &Path) -> std::io::Result<Self> {
        let [url, peer_url] = free_urls()?;
        let log = folder.join("etcd.log");
        let output = File::create(&log)?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(SUBCOMMAND).arg(std::process::id().to_string()).arg(program).arg("--");
        command.arg("--data-dir").arg(folder.join("etcd"));
        command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
        command.args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url]);
        command.args(["--initial-cluster", &format!("default={peer_url}"), "--logger=zap", "--log-level=warn"]);
        // Its JSON gateway would let any web page open on this machine write jobs, and so run commands.
        command.arg("--enable-grpc-gateway=false");
        // Settings meant for another etcd would clash with these flags, or redirect this one.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"ETCD_") && name != "ETCD_UNSUPPORTED_ARCH" {
                command.env_remove(name);
            }
        }
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        // In a group of its own it does not get the terminal's Ctrl-C, and serves until the tasks have stopped.
        let child = command.process_group(0).kill_on_drop(true).spawn()?;
        Ok(Self { child, log, url })
    }

    pub fn config(&self) -> EtcdConfig {
        EtcdConfig::new([&self.url])
    }

    /// Waits for etcd to exit, and says how it did.
    pub async fn died(&mut self) -> anyhow::Error {
        match self.child.wait().await {
            Ok(status) => anyhow!("etcd ended unexpectedly ({status}){}", self.last_words()),
            Err(error) => anyhow!("cannot wait for etcd: {error}"),
        }
    }

    pub async fn stop(mut self) {
        if let Some(pid) = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process(pid, Signal::TERM);
        }
        if timeout(STOP_TIMEOUT, self.child.wait()).await.is_err() {
            let _ = self.child.kill().await;
        }
    }

    /// Goes into the error itself, because a temporary folder takes the log with it.
    fn last_words(&self) -> String {
        let log = std::fs::read_to_string(&self.log).unwrap_or_default();
        let line = log.lines().find(|line| line.starts_with("panic:")).or_else(|| log.lines().next_back());
        line.map(|line| format!("; its log ends: {line:.400}")).unwrap_or_default()
    }
}

fn free_urls() -> std::io::Result<[String; 2]> {
    let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (first, second) = (listen()?, listen()?);
    Ok([first.local_addr()?, second.local_addr()?].map(|address| format!("http://{address}")))
}
