//! One cgroup for each run of a task, under a parent that is the node's. All of this blocks.
//!
//! The cgroups' names say all that there is to know of them, so a new agent needs nothing from the last one but
//! where the parent is.

mod layout;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::Signal;

pub(super) use settings::Limits;

use self::layout::Layout;
use crate::agent::driver::Consumption;
use crate::agent::shim::procfs;

/// In the data folder.
const LAYOUT_FILE: &str = "cgroups.json";
const CORES: &str = "cpuset.cpus";

/// Written `ALLOCATION.TASK.RUN`, and then `.pinned` if its cores are its own.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Name {
    pub allocation: String,
    pub task: String,
    pub run: u64,
    pub pinned: bool,
}

impl Name {
    fn parse(text: &str) -> Option<Self> {
        let (text, pinned) = text.strip_suffix(".pinned").map_or((text, false), |rest| (rest, true));
        let (allocation, rest) = text.split_once('.')?;
        let (task, run) = rest.rsplit_once('.')?;
        Some(Self { allocation: allocation.into(), task: task.into(), run: run.parse().ok()?, pinned })
    }

    fn under(&self, parent: &Path) -> PathBuf {
        parent.join(self.to_string())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}{}", self.allocation, self.task, self.run, if self.pinned { ".pinned" } else { "" })
    }
}

pub(super) struct Cgroups {
    layout: Layout,
    /// The parent goes with the last task, unless an earlier agent chose its place: that could go along with it.
    keeps_parent: bool,
    /// Held while cgroups come and go, since one task's cores depend on the others'.
    changing: Mutex<()>,
}

impl Cgroups {
    /// Removes every empty cgroup of the node that is not `in_use`.
    pub fn open(data: &Path, node_id: &str, in_use: impl Fn(&Name) -> bool) -> Result<Self, String> {
        let new = |layout, keeps_parent| Self { layout, keeps_parent, changing: Mutex::default() };
        let (file, found) = (data.join(LAYOUT_FILE), Layout::find(&format!("orch-{node_id}")));
        if let Some(earlier) = fs::read(&file).ok().and_then(|json| serde_json::from_slice::<Layout>(&json).ok()) {
            let has_moved = found.as_ref() != Ok(&earlier);
            let earlier = new(earlier, has_moved);
            earlier.list().iter().filter(|name| !in_use(name)).for_each(|name| drop(earlier.remove(name)));
            earlier.remove_parent();
            if !earlier.list().is_empty() && earlier.layout.is_writable() {
                return Ok(earlier);
            }
        }
        let cgroups = new(found?, false);
        let saved = serde_json::to_vec(&cgroups.layout).map_err(Into::into).and_then(|json| fs::write(&file, json));
        if let Err(error) = saved {
            tracing::warn!("cannot write {}: {error}", file.display());
        }
        let made = cgroups.make_parent();
        cgroups.remove_parent();
        made.map(|()| cgroups).map_err(|error| error.to_string())
    }

    pub fn can_pin(&self) -> Result<(), String> {
        self.layout.cpuset.as_ref().map(drop).ok_or_else(|| "the agent cannot use the cpuset controller".into())
    }

    /// Gives the files through which a process joins it.
    pub fn create(&self, name: &Name, limits: Limits, cores: &[u16]) -> Result<Vec<PathBuf>, String> {
        let (_changing, layout) = (self.changing.lock(), &self.layout);
        let create = || {
            self.make_parent()?;
            layout.parents().iter().try_for_each(|parent| make(&name.under(parent)))?;
            for setting in settings::of(layout, limits) {
                match write(&name.under(setting.parent).join(setting.file), &setting.value) {
                    Err(error) if setting.optional && error.kind() == ErrorKind::NotFound => {}
                    other => other?,
                }
            }
            let Some(parent) = &layout.cpuset else { return Ok(()) };
            if !layout.unified {
                write(&name.under(parent).join("cpuset.mems"), &fs::read_to_string(parent.join("cpuset.mems"))?)?;
            }
            let cores = if name.pinned { cores.iter().copied().collect() } else { self.shared_cores(parent) };
            write(&name.under(parent).join(CORES), &settings::core_list(&cores))
        };
        create().map_err(|error: io::Error| error.to_string())?;
        if name.pinned {
            self.share_out_cores();
        }
        // To move one thread, as v1 can, the kernel need not first stop all forks, which takes milliseconds.
        let members = if layout.unified { "cgroup.procs" } else { "tasks" };
        Ok(layout.parents().iter().map(|parent| name.under(parent).join(members)).collect())
    }

    pub fn oom_counter(&self, name: &Name) -> PathBuf {
        name.under(&self.layout.memory).join(if self.layout.unified { "memory.events" } else { "memory.oom_control" })
    }

    pub fn consumption(&self, name: &Name) -> Option<Consumption> {
        let (cpu, memory) = (name.under(self.layout.cpuacct.as_ref()?), name.under(&self.layout.memory));
        let number = |file: PathBuf| fs::read_to_string(file).ok()?.trim().parse::<u64>().ok();
        let (cpu_time, used, cache) = if self.layout.unified {
            let cpu_time = Duration::from_micros(procfs::counter(cpu.join("cpu.stat"), "usage_usec")?);
            (cpu_time, number(memory.join("memory.current"))?, ["active_file", "inactive_file"])
        } else {
            let cpu_time = Duration::from_nanos(number(cpu.join("cpuacct.usage"))?);
            (cpu_time, number(memory.join("memory.usage_in_bytes"))?, ["total_active_file", "total_inactive_file"])
        };
        let cache: u64 = cache.iter().filter_map(|kind| procfs::counter(memory.join("memory.stat"), kind)).sum();
        Some(Consumption { cpu_time, memory: used.saturating_sub(cache) })
    }

    pub fn list(&self) -> Vec<Name> {
        let folders: BTreeSet<PathBuf> = self.layout.parents().into_iter().flat_map(subfolders).collect();
        let names: BTreeSet<&str> = folders.iter().filter_map(|folder| folder.file_name()?.to_str()).collect();
        names.into_iter().filter_map(Name::parse).collect()
    }

    /// Fails as busy until its processes have gone.
    pub fn kill_and_remove(&self, name: &Name) -> io::Result<()> {
        self.remove(name).inspect_err(|_| self.layout.parents().iter().for_each(|it| kill_all(&name.under(it))))
    }

    fn remove(&self, name: &Name) -> io::Result<()> {
        let _changing = self.changing.lock();
        self.layout.parents().iter().try_for_each(|parent| remove_tree(&name.under(parent)))?;
        if name.pinned {
            self.share_out_cores();
        }
        if !self.keeps_parent {
            self.remove_parent();
        }
        Ok(())
    }

    fn make_parent(&self) -> io::Result<()> {
        let layout = &self.layout;
        layout.parents().into_iter().try_for_each(make)?;
        if layout.unified {
            let controllers = if layout.cpuset.is_some() { "+cpu +memory +cpuset" } else { "+cpu +memory" };
            write(&layout.memory.join("cgroup.subtree_control"), controllers)?;
            // A cgroup is given no more protection than its parent has.
            write(&layout.memory.join("memory.low"), "max")?;
        } else if let Some(parent) = &layout.cpuset {
            // In v1 it begins with no cores and no memory nodes.
            for file in [CORES, "cpuset.mems"] {
                if fs::read_to_string(parent.join(file))?.trim().is_empty() {
                    write(&parent.join(file), &fs::read_to_string(parent.with_file_name(file))?)?;
                }
            }
        }
        Ok(())
    }

    /// The kernel refuses while it has a task's cgroup.
    fn remove_parent(&self) {
        self.layout.parents().into_iter().for_each(|parent| drop(fs::remove_dir(parent)));
    }

    fn shared_cores(&self, parent: &Path) -> BTreeSet<u16> {
        let read = |file: PathBuf| settings::parse_cores(&fs::read_to_string(file).unwrap_or_default());
        let all = read(parent.join(if self.layout.unified { "cpuset.cpus.effective" } else { CORES }));
        let pinned = subfolders(parent).filter(|folder| is_pinned(folder)).flat_map(|it| read(it.join(CORES)));
        settings::shared_cores(all, &pinned.collect())
    }

    /// Gives the tasks without cores of their own those that are left.
    fn share_out_cores(&self) {
        let Some(parent) = &self.layout.cpuset else { return };
        let cores = settings::core_list(&self.shared_cores(parent));
        for folder in subfolders(parent).filter(|folder| !is_pinned(folder)) {
            if let Err(error) = write(&folder.join(CORES), &cores) {
                tracing::warn!("a task keeps the cores that it had: {error}");
            }
        }
    }
}

fn is_pinned(folder: &Path) -> bool {
    folder.extension().is_some_and(|extension| extension == "pinned")
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

fn make(folder: &Path) -> io::Result<()> {
    match fs::create_dir(folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(io::Error::new(error.kind(), format!("cannot make the cgroup {}: {error}", folder.display())))
        }
        _ => Ok(()),
    }
}

fn write(file: &Path, value: &str) -> io::Result<()> {
    let value = value.trim();
    let written = File::options().write(true).open(file).and_then(|mut file| file.write_all(value.as_bytes()));
    written
        .map_err(|error| io::Error::new(error.kind(), format!("cannot write {value} to {}: {error}", file.display())))
}

/// A task that runs as root can make cgroups inside its own.
fn remove_tree(folder: &Path) -> io::Result<()> {
    let removed = fs::remove_dir(folder).or_else(|_| {
        subfolders(folder).try_for_each(|inner| remove_tree(&inner))?;
        fs::remove_dir(folder)
    });
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn kill_all(folder: &Path) {
    // Only v2 has it, since Linux 5.14.
    if write(&folder.join("cgroup.kill"), "1").is_err() {
        let members = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
        members.lines().flat_map(str::parse).for_each(|pid| procfs::signal(pid, Signal::KILL));
        subfolders(folder).for_each(|inner| kill_all(&inner));
    }
}
