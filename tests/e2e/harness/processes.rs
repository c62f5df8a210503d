//! Finds a cluster's shims and tasks in /proc. They leave the agent's process tree, so their folder is the mark.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};

/// A live process.
#[derive(Clone, Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// The program's name, cut to 15 bytes.
    pub name: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    folder: PathBuf,
}

impl Process {
    /// `None` once it has exited, even if nobody has reaped it yet.
    pub fn read(pid: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let mut fields = rest.split(' ');
        fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
        let strings = |file: &str| -> Vec<String> {
            let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
            String::from_utf8_lossy(&bytes).split_terminator('\0').map(Into::into).collect()
        };
        let pair = |entry: &String| entry.split_once('=').map(|(name, value)| (name.into(), value.into()));
        Some(Self {
            pid,
            parent: fields.next()?.parse().ok()?,
            name: name.into(),
            args: strings("cmdline"),
            env: strings("environ").iter().filter_map(pair).collect(),
            folder: fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default(),
        })
    }

    /// An environment variable, or nothing.
    pub fn var(&self, name: &str) -> &str {
        self.env.get(name).map_or("", String::as_str)
    }

    pub fn is_shim(&self) -> bool {
        self.name == "orch-shim"
    }

    fn is_workload_in(&self, folder: &Path) -> bool {
        let mut paths = self.args.iter().chain(self.env.values()).map(Path::new).chain([self.folder.as_path()]);
        (self.is_shim() || self.env.contains_key("ORCH_ALLOC_ID")) && paths.any(|path| path.starts_with(folder))
    }
}

pub fn is_alive(pid: u32) -> bool {
    Process::read(pid).is_some()
}

/// Signals a process that the test started. That it has already gone is no error.
pub fn signal(pid: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal);
}

/// The processes that `is_root` picks and all that descend from them, by pid.
pub(super) fn trees(is_root: impl Fn(&Process) -> bool) -> Vec<Process> {
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let mut all: Vec<Process> = pids.filter_map(Process::read).collect();
    let mut found: BTreeSet<u32> = all.iter().filter(|process| is_root(process)).map(|process| process.pid).collect();
    while let Some(child) = all.iter().find(|p| found.contains(&p.parent) && !found.contains(&p.pid)) {
        found.insert(child.pid);
    }
    all.retain(|process| found.contains(&process.pid));
    all.sort_by_key(|process| process.pid);
    all
}

/// The shims and tasks of agents whose data is under `folder`.
pub(super) fn workloads(folder: &Path) -> Vec<Process> {
    trees(|process| process.is_workload_in(folder))
}

/// Does to the agents whose data is under `folder` what a loss of power would.
pub(super) fn kill_workloads(folder: &Path) {
    kill_processes(folder);
    for data in data_folders(folder, 3) {
        remove_cgroups(&data);
        let _ = fs::read_link(data.join("secrets")).and_then(fs::remove_dir_all);
    }
}

fn data_folders(folder: &Path, depth: usize) -> Vec<PathBuf> {
    if folder.join("node.json").exists() {
        return vec![folder.into()];
    }
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().filter(|_| depth > 0);
    entries.flat_map(|entry| data_folders(&entry.path(), depth - 1)).collect()
}

fn remove_cgroups(data: &Path) {
    let json = fs::read(data.join("cgroups.json")).unwrap_or_default();
    let layout: BTreeMap<String, serde_json::Value> = serde_json::from_slice(&json).unwrap_or_default();
    for parent in layout.values().filter_map(|value| value.as_str()).map(Path::new) {
        for _ in 0..500 {
            for task in fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path()) {
                let members = fs::read_to_string(task.join("cgroup.procs")).unwrap_or_default();
                members.lines().flat_map(str::parse).filter(|pid| *pid > 0).for_each(|pid| signal(pid, Signal::KILL));
                let _ = fs::remove_dir(task);
            }
            if fs::remove_dir(parent).is_ok() || !parent.exists() {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}

/// Shims go first, so that none records its task's end.
fn kill_processes(folder: &Path) {
    for _ in 0..500 {
        let mut left = workloads(folder);
        if left.is_empty() {
            return;
        }
        left.sort_by_key(|process| !process.is_shim());
        left.iter().for_each(|process| signal(process.pid, Signal::KILL));
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
