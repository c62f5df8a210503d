//! `orchd dev`, which brings its own etcd.

use std::path::PathBuf;
use std::process::Command;

use super::{Background, Cluster, Output, run, wait_for};

impl Cluster {
    /// Flags that keep `orchd dev` to the process driver and to ports of its own.
    pub fn dev_flags(&self) -> Vec<String> {
        let listen = format!("127.0.0.1:{}", self.port());
        ["--drivers", "process", "--listen", &listen, "--port-range", &self.port_range()].map(Into::into).into()
    }

    /// An `orchd dev` command whose temporary data is in the cluster's folder, so that its tasks are found and killed.
    pub fn dev_command(&self) -> Command {
        let mut command = Command::new(self.binary("orchd"));
        command.arg("dev").args(self.dev_flags()).env("TMPDIR", self.dir()).current_dir(self.dir());
        command
    }
}

/// A running `orchd dev`, and what it said of itself.
pub struct Dev<'a> {
    pub process: Background,
    pub api: String,
    pub etcd: String,
    pub data: PathBuf,
    cluster: &'a Cluster,
}

impl<'a> Dev<'a> {
    /// Runs the command as a shell runs a job, in a process group of its own, and waits until it is ready.
    #[track_caller]
    pub fn start(cluster: &'a Cluster, command: &mut Command) -> Self {
        let mut process = Background::start(std::os::unix::process::CommandExt::process_group(command, 0), "");
        wait_for("orchd dev to be ready", || {
            assert!(process.is_running(), "orchd dev exited:\n{}", process.stderr());
            process.stdout().split_once("data: ").is_some_and(|(_, rest)| rest.contains('\n'))
        });
        let stdout = process.stdout();
        let field = |name| stdout.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap().trim().to_owned();
        Self { api: field("API:"), etcd: field("etcd:"), data: field("data:").into(), process, cluster }
    }

    /// Runs orchctl against it, with the words of `line`.
    #[track_caller]
    pub fn orchctl(&self, line: &str, stdin: impl ToString) -> Output {
        let mut command = Command::new(self.cluster.binary("orchctl"));
        command.args(["--server", &self.api]).args(line.split_whitespace()).current_dir(self.cluster.dir());
        run(&mut command, &stdin.to_string())
    }

    #[track_caller]
    pub fn etcd_pid(&self) -> u32 {
        let family = super::processes::trees(|process| process.pid == self.process.pid());
        family.iter().find(|process| process.args.contains(&self.etcd)).expect("it has no etcd").pid
    }

    /// Sends SIGINT to its process group, as a terminal does, and waits for the exit.
    #[track_caller]
    pub fn ctrl_c(&mut self) -> Output {
        let group = rustix::process::Pid::from_raw(self.process.pid().try_into().unwrap()).unwrap();
        rustix::process::kill_process_group(group, super::Signal::INT).unwrap();
        self.process.finish()
    }
}
