//! Where in the machine's cgroup hierarchies the node's parent goes.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use serde::{Deserialize, Serialize};

use super::{make, write};
use crate::agent::shim::mount_table::{self, Mounted};

/// In v2 a cgroup holds processes or hands out controllers, never both. An agent in a cgroup of this name takes that
/// as leave to use the one above. It is `DelegateSubgroup` in the systemd unit.
const AGENT_LEAF: &str = "orch-agent";

/// The node's parent cgroup for each controller. Several can be the same folder, and in v2 all are.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Layout {
    /// Whether it is v2.
    pub unified: bool,
    pub memory: PathBuf,
    pub cpu: PathBuf,
    pub cpuacct: Option<PathBuf>,
    pub cpuset: Option<PathBuf>,
}

impl Layout {
    pub fn find(parent: &str) -> Result<Self, String> {
        let read = || io::Result::Ok((mount_table::read()?, fs::read_to_string("/proc/self/cgroup")?));
        let (mounts, own) = read().map_err(|error| format!("cannot find the agent's cgroups: {error}"))?;
        Self::choose(&mounts, &own, parent)
    }

    /// `own` is the text of `/proc/self/cgroup`.
    pub fn choose(mounts: &[Mounted], own: &str, parent: &str) -> Result<Self, String> {
        let v1 = |controller| locate(mounts, own, Some(controller)).map(|(_, own)| own.join(parent));
        if let (Some(memory), Some(cpu)) = (v1("memory"), v1("cpu")) {
            let optional = |controller| v1(controller).filter(|parent| parent.parent().is_some_and(may_write));
            return Ok(Self { unified: false, memory, cpu, cpuacct: optional("cpuacct"), cpuset: optional("cpuset") });
        }
        let (top, own) = locate(mounts, own, None).ok_or("no cgroup hierarchy with the agent in it is mounted")?;
        let base = own.parent().filter(|_| own != top && own.ends_with(AGENT_LEAF)).unwrap_or(&top);
        let has_cpuset = hand_out_controllers(base, base == own).map_err(|error| error.to_string())?;
        let parent = base.join(parent);
        let (cpuacct, cpuset) = (Some(parent.clone()), has_cpuset.then(|| parent.clone()));
        Ok(Self { unified: true, memory: parent.clone(), cpu: parent, cpuacct, cpuset })
    }

    pub fn parents(&self) -> BTreeSet<&Path> {
        [&self.memory, &self.cpu].into_iter().chain(&self.cpuacct).chain(&self.cpuset).map(PathBuf::as_path).collect()
    }

    pub fn is_writable(&self) -> bool {
        self.parents().into_iter().all(may_write)
    }
}

fn may_write(path: &Path) -> bool {
    rustix::fs::access(path, Access::WRITE_OK).is_ok()
}

/// The top of a v1 controller's hierarchy, or of v2's, and the agent's cgroup in it.
fn locate(mounts: &[Mounted], own: &str, controller: Option<&str>) -> Option<(PathBuf, PathBuf)> {
    let names = |list: &str| list.split(',').any(|name| name == controller.unwrap_or_default());
    let mut lines = own.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let own = Path::new(lines.find(|(controllers, _)| names(controllers))?.1);
    let is_it = |mount: &&Mounted| match controller {
        Some(_) => mount.kind == "cgroup" && names(&mount.options),
        None => mount.kind == "cgroup2",
    };
    // A container is often shown only its own part of a hierarchy.
    let place = |mount: &Mounted| Some((mount.point.clone(), mount.point.join(own.strip_prefix(&mount.root).ok()?)));
    mounts.iter().rev().filter(is_it).find_map(place)
}

/// Lets the children of `base` be limited, and says whether also in their cores.
fn hand_out_controllers(base: &Path, holds_agent: bool) -> io::Result<bool> {
    let offered = fs::read_to_string(base.join("cgroup.controllers"))?;
    let offers = |controller: &str| offered.split_whitespace().any(|name| name == controller);
    if let Some(missing) = ["cpu", "memory"].into_iter().find(|controller| !offers(controller)) {
        return Err(io::Error::other(format!("the cgroup {} has no {missing} controller", base.display())));
    }
    let enable = |controllers| write(&base.join("cgroup.subtree_control"), controllers);
    match enable("+cpu +memory") {
        // The top of a container's hierarchy is not the real root, which alone may hold processes too.
        Err(error) if error.kind() == ErrorKind::ResourceBusy && holds_agent => {
            make(&base.join(AGENT_LEAF))?;
            write(&base.join(AGENT_LEAF).join("cgroup.procs"), "0")?;
            enable("+cpu +memory")?;
        }
        other => other?,
    }
    Ok(offers("cpuset") && enable("+cpuset").is_ok())
}
