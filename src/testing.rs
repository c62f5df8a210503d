//! A real cluster for your tests.

use std::fs::{self, File};
use std::io::{Error, Result};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::client::Client;
use crate::store::EtcdConfig;

/// Long enough for a loaded machine. Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(50);
/// Each cluster's tasks get one block of an agent's usual range.
const FIRST_PORT: u16 = 20_000;
const PORTS: u16 = 100;
const BLOCKS: u16 = 120;

/// An `orchd dev` of its own: etcd, a controller, and one node with the process driver, on free loopback ports.
///
/// Dropping it stops them and their tasks, and deletes their data. After a panic it first prints orchd's log.
pub struct DevCluster {
    client: Client,
    etcd: EtcdConfig,
    orchd: Orchd,
}

impl DevCluster {
    /// Starts the program that the variable `ORCHD` names, or else `orchd` from `PATH`, and blocks until the node is
    /// ready. `etcd` must be on `PATH`.
    pub fn start() -> Result<Self> {
        Self::start_with(std::env::var_os("ORCHD").unwrap_or_else(|| "orchd".into()))
    }

    /// Like [`start`](Self::start), with that `orchd`.
    pub fn start_with(orchd: impl Into<PathBuf>) -> Result<Self> {
        let (program, ports, folder) = (orchd.into(), claim_ports()?, TempDir::with_prefix("orch-test-")?);
        let process = spawn(&program, folder.path(), &ports)?;
        let mut orchd = Orchd { program, process, ports, folder };
        let banner = orchd.wait_until_ready()?;
        let field = |name: &str| banner.lines().find_map(|line| line.trim().strip_prefix(name)).map_or("", str::trim);
        let client = Client::new(field("API:")).map_err(Error::other)?;
        Ok(Self { client, etcd: EtcdConfig::new([field("etcd:")]), orchd })
    }

    /// A client of its API.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Its etcd, for a [`Runtime`](crate::runtime::Runtime).
    pub fn etcd(&self) -> EtcdConfig {
        self.etcd.clone()
    }

    /// A folder that is deleted with it. Tests may keep files there.
    pub fn folder(&self) -> &Path {
        self.orchd.folder.path()
    }
}

/// Asks `probe` again and again until it gives a value.
///
/// # Panics
///
/// After 90 seconds, naming `what`.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting for {what}");
        tokio::time::sleep(POLL).await;
    }
}

struct Orchd {
    program: PathBuf,
    process: Child,
    ports: TcpListener,
    folder: TempDir,
}

/// Listening on a block's first port is the claim on the rest, so the kernel settles races between tests.
fn claim_ports() -> Result<TcpListener> {
    let start = fastrand::u16(..BLOCKS);
    let mut firsts = (0..BLOCKS).map(|block| FIRST_PORT + (start + block) % BLOCKS * PORTS);
    let claim = firsts.find_map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok());
    claim.ok_or_else(|| Error::other("no block of ports is free for another cluster"))
}

fn spawn(program: &Path, folder: &Path, ports: &TcpListener) -> Result<Child> {
    let claimed = ports.local_addr()?.port();
    let mut command = Command::new(program);
    command.args(["dev", "--drivers", "process", "--listen", "127.0.0.1:0"]);
    command.arg("--port-range").arg(format!("{}-{}", claimed + 1, claimed + PORTS - 1));
    command.arg("--data-dir").arg(folder.join("orchd"));
    let (output, log) = (File::create(folder.join("orchd.out"))?, File::create(folder.join("orchd.log"))?);
    command.stdin(Stdio::null()).stdout(output).stderr(log).spawn().map_err(|error| {
        let advice = "put orchd on PATH, or set ORCHD to its path";
        Error::new(error.kind(), format!("cannot run {}: {error}; {advice}", program.display()))
    })
}

impl Orchd {
    fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join(file)).unwrap_or_default()).into()
    }

    /// Gives what it has printed by then.
    fn wait_until_ready(&mut self) -> Result<String> {
        let started = Instant::now();
        loop {
            let banner = self.read("orchd.out");
            if banner.contains("data: ") {
                return Ok(banner);
            }
            if self.process.try_wait()?.is_some() || started.elapsed() > DEADLINE {
                return Err(Error::other(format!("orchd dev did not become ready:\n{}", self.read("orchd.log"))));
            }
            sleep(POLL);
        }
    }

    /// Says whether it ended in good order, and so has stopped its tasks.
    fn stop(&mut self) -> Result<bool> {
        if self.process.try_wait()?.is_none() {
            kill_process(Pid::from_child(&self.process), Signal::TERM)?;
        }
        let started = Instant::now();
        while self.process.try_wait()?.is_none() && started.elapsed() < DEADLINE {
            sleep(POLL);
        }
        self.process.kill()?;
        Ok(self.process.wait()?.success())
    }
}

impl Drop for Orchd {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- orchd dev\n{}", self.read("orchd.log"));
        }
        let was_ready = !self.read("orchd.out").is_empty();
        // Tasks outlive an orchd that is killed. Another on the same data finds them, and stops them as it ends.
        if !self.stop().unwrap_or(false)
            && was_ready
            && let Ok(process) = spawn(&self.program, self.folder.path(), &self.ports)
        {
            self.process = process;
            let _ = (self.wait_until_ready(), self.stop());
        }
    }
}
