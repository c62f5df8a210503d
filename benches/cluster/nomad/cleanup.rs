//! What a Nomad client leaves when it is killed: executors, loggers, tasks, mounts and cgroups.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::mount::{UnmountFlags, unmount};

use crate::harness::{Process, Signal, is_alive, signal};

const CGROUPS: &str = "/sys/fs/cgroup";

pub fn descendants(ancestor: u32) -> Vec<Process> {
    let pids = entries(Path::new("/proc")).filter_map(|path| path.file_name()?.to_str()?.parse().ok());
    let mut others: Vec<Process> = pids.filter_map(Process::read).collect();
    let (mut found, mut parents) = (Vec::new(), vec![ancestor]);
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |process| process.parent == parent) {
            parents.push(child.pid);
            found.push(child);
        }
    }
    found
}

/// Stops the whole tree before killing any of it, so that none forks or is orphaned out of sight.
pub fn kill_tree(root: u32) {
    let (mut stopped, mut fresh) = (BTreeSet::new(), vec![root]);
    while !fresh.is_empty() {
        fresh.iter().for_each(|pid| signal(*pid, Signal::STOP));
        stopped.extend(fresh);
        fresh = descendants(root).iter().map(|process| process.pid).filter(|pid| !stopped.contains(pid)).collect();
    }
    stopped.iter().for_each(|pid| signal(*pid, Signal::KILL));
    patiently(|| !stopped.iter().any(|pid| is_alive(*pid)));
}

/// Each task has a tmpfs for its secrets.
pub fn unmount_under(folder: &Path) {
    let table = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let points = table.lines().rev().filter_map(|line| line.split(' ').nth(1));
    for point in points.filter(|point| Path::new(point).starts_with(folder)) {
        if let Err(error) = unmount(point, UnmountFlags::DETACH) {
            eprintln!("cannot unmount {point}: {error}");
        }
    }
}

/// Nomad's cgroups from before the client started. They are another Nomad's, and stay.
pub struct Cgroups(Vec<PathBuf>);

impl Cgroups {
    pub fn before_client() -> Self {
        Self(nomad_cgroups())
    }

    /// Removes those of the allocations that have a folder in `allocations`, and the parents that the client made.
    pub fn remove(&self, allocations: &Path) {
        for cgroup in nomad_cgroups().iter().filter(|cgroup| !self.0.contains(cgroup)) {
            let name = cgroup.file_name().unwrap_or_default().to_string_lossy();
            let stem = name.split('.').next().unwrap_or_default();
            let is_ours = matches!(stem, "nomad" | "share" | "reserve") || allocations.join(stem).exists();
            if is_ours && !patiently(|| fs::remove_dir(cgroup).is_ok() || !cgroup.exists()) {
                eprintln!("cannot remove {}", cgroup.display());
            }
        }
    }
}

/// In both versions of cgroups, with children before their parents.
fn nomad_cgroups() -> Vec<PathBuf> {
    fn tree(folder: PathBuf) -> Vec<PathBuf> {
        let children: Vec<_> = entries(&folder).filter(|path| path.is_dir()).flat_map(tree).collect();
        [children, vec![folder]].concat()
    }
    let tops = entries(Path::new(CGROUPS)).map(|controller| controller.join("nomad"));
    tops.chain([Path::new(CGROUPS).join("nomad.slice")]).filter(|top| top.is_dir()).flat_map(tree).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Gives up without a panic, since one may be under way.
fn patiently(mut is_done: impl FnMut() -> bool) -> bool {
    for _ in 0..500 {
        if is_done() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    false
}
