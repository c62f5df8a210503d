//! Finds and signals processes through `/proc`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

pub fn all() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The boot and the moment at which a live process began. `None` for a zombie too.
pub fn birth(pid: u32) -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let ticks = stat_field(pid, 22).filter(|_| stat_field(pid, 3).is_some_and(|state| state != "Z"))?;
    Some(format!("{}/{ticks}", boot.trim()))
}

/// Children, grandchildren and so on.
pub fn descendants(roots: &[u32]) -> BTreeSet<u32> {
    // Reading every process is slow on a busy node, but not every kernel lists children.
    let by_parent = (!Path::new("/proc/thread-self/children").exists()).then(children_by_parent);
    let (mut found, mut unvisited) = (BTreeSet::new(), roots.to_vec());
    while let Some(parent) = unvisited.pop() {
        let children = match &by_parent {
            Some(by_parent) => by_parent.get(&parent).cloned().unwrap_or_default(),
            None => listed_children(parent),
        };
        unvisited.extend(children.into_iter().filter(|child| found.insert(*child)));
    }
    found
}

/// That the process has gone meanwhile is no error.
pub fn signal(pid: u32, signal: Signal) {
    if let Some(pid) = i32::try_from(pid).ok().and_then(Pid::from_raw) {
        let _ = kill_process(pid, signal);
    }
}

pub fn children(parent: u32) -> Vec<u32> {
    match Path::new("/proc/thread-self/children").exists() {
        true => listed_children(parent),
        false => children_by_parent().remove(&parent).unwrap_or_default(),
    }
}

/// A numeric field of `stat`, numbered as in proc(5).
pub fn stat(pid: u32, number: usize) -> Option<u64> {
    stat_field(pid, number)?.parse().ok()
}

/// The number after `name` in a file with one name and number to a line, as the kernel has many.
pub fn counter(file: impl AsRef<Path>, name: &str) -> Option<u64> {
    let value = |line: &str| {
        let mut words = line.split_whitespace();
        words.next().filter(|first| *first == name).and(words.next())?.parse().ok()
    };
    fs::read_to_string(file).ok()?.lines().find_map(value)
}

fn listed_children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

fn children_by_parent() -> BTreeMap<u32, Vec<u32>> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    for pid in all() {
        if let Some(parent) = stat_field(pid, 4).and_then(|parent| parent.parse().ok()) {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

/// Numbered as in proc(5). The second field is a name that may hold anything.
fn stat_field(pid: u32, number: usize) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(number - 3).map(str::to_owned)
}
