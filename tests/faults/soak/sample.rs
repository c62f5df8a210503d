//! What a cluster holds at one moment.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::NODES;
use crate::harness::{Cluster, Daemon, http};

/// Measures by name.
pub type Sample = BTreeMap<String, u64>;

pub fn take(cluster: &Cluster, daemons: &[Arc<Daemon>]) -> Sample {
    let mut sample = Sample::new();
    for daemon in daemons.iter().map(Arc::as_ref).chain([&*cluster.etcd]) {
        assert!(daemon.is_running(), "{} has exited", daemon.name);
        let process = PathBuf::from(format!("/proc/{}", daemon.pid()));
        let status = fs::read_to_string(process.join("status")).unwrap();
        sample.insert(format!("{} resident KiB", daemon.name), number_after(&status, "VmRSS:"));
        // The rest is the program's own file, which dwarfs a small leak and which the kernel evicts as it likes.
        sample.insert(format!("{} anonymous KiB", daemon.name), number_after(&status, "RssAnon:"));
        sample.insert(format!("{} descriptors", daemon.name), children(&process.join("fd")).len() as u64);
    }
    let folders = NODES.map(|node| cluster.agent(node).data_dir.clone());
    sample.insert("cgroups".into(), folders.iter().map(|data| cgroups(data).len() as u64).sum());
    sample.insert("data folders KiB".into(), folders.iter().map(|data| bytes_under(data)).sum::<u64>() >> 10);

    let metrics = http().get(cluster.etcd.url() + "/metrics").send().unwrap().text().unwrap();
    sample.insert("etcd database KiB".into(), number_after(&metrics, "etcd_mvcc_db_total_size_in_bytes ") >> 10);
    let in_use = number_after(&metrics, "etcd_mvcc_db_total_size_in_use_in_bytes ");
    sample.insert("etcd database in use KiB".into(), in_use >> 10);
    sample.insert("etcd keys".into(), cluster.etcd.keys("").len() as u64);
    sample
}

/// User and system time, over all threads.
pub fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let from_state = stat.rsplit_once(") ").unwrap().1.split(' ');
    let ticks: f64 = from_state.skip(11).take(2).map(|field| field.parse::<f64>().unwrap()).sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}

/// The cgroups of an agent's tasks, in every hierarchy. None if it may not make any.
pub fn cgroups(data: &Path) -> Vec<PathBuf> {
    let layout = fs::read(data.join("cgroups.json")).unwrap_or_default();
    let layout: BTreeMap<String, Value> = serde_json::from_slice(&layout).unwrap_or_default();
    let parents = layout.values().filter_map(Value::as_str).map(Path::new);
    let mut found: Vec<PathBuf> = parents.flat_map(children).filter(|path| path.is_dir()).collect();
    found.sort();
    found.dedup();
    found
}

pub fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Folders count too, so that empty ones cannot pile up unseen.
fn bytes_under(path: &Path) -> u64 {
    let Ok(metadata) = path.symlink_metadata() else { return 0 };
    let inside = if metadata.is_dir() { children(path).iter().map(|child| bytes_under(child)).sum() } else { 0 };
    metadata.len() + inside
}

fn number_after(text: &str, start: &str) -> u64 {
    let rest = text.lines().find_map(|line| line.strip_prefix(start)).unwrap_or_else(|| panic!("no line {start}"));
    rest.split_whitespace().next().unwrap().parse::<f64>().unwrap() as u64
}
