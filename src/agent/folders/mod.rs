//! The folders that tasks see.

use std::io;
use std::path::PathBuf;

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use super::data::DataDir;
use super::handle::Handle;
use crate::model::Task;

/// A folder of the node that a task sees somewhere else.
pub(super) struct Mount {
    pub source: PathBuf,
    /// As written in the job.
    pub destination: PathBuf,
    pub read_only: bool,
}

/// Whether secrets can be kept off the disk.
pub(super) fn probe_secrets(_data: &DataDir) -> Result<(), String> {
    Ok(()) // SKELETON
}

/// The host volumes that a task mounts.
pub(super) fn volumes(handle: &Handle, task: &Task) -> Result<Vec<Mount>, String> {
    let assignment = handle.assignment();
    let resolve = |mount: &crate::model::VolumeMount| {
        let volume = assignment.group.volumes.iter().find(|volume| volume.name == mount.volume);
        let volume = volume.ok_or_else(|| format!("its group has no volume {:?}", mount.volume))?;
        let offered = handle.node.fingerprint.volumes.get(&volume.source);
        let offered = offered.ok_or_else(|| format!("the agent declares no host volume {:?}", volume.source))?;
        let read_only = mount.read_only || volume.read_only || offered.read_only;
        Ok(Mount { source: offered.path.clone().into(), destination: mount.destination.clone().into(), read_only })
    };
    task.volume_mounts.iter().map(resolve).collect()
}

/// For a path under `local/`, `secrets/` or `alloc/`: that folder, which no link can lead out of, and the rest of
/// the path, which may be empty.
pub(super) fn open(handle: &Handle, task: &str, path: &str) -> io::Result<(Dir, PathBuf)> {
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let root = match first {
        "alloc" => handle.dir.shared(),
        "local" => handle.dir.task(task).local(),
        "secrets" => handle.dir.task(task).secrets(),
        _ => return Err(io::Error::other(format!("{path:?} is not under local/, secrets/ or alloc/"))),
    };
    std::fs::create_dir_all(&root)?; // SKELETON: make them up front; refuse a link put in their place
    Ok((Dir::open_ambient_dir(root, ambient_authority())?, rest.into()))
}
