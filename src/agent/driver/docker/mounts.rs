//! What a container has mounted: the task's folders, host volumes, and its own `mounts`.

use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use bollard::models::{Mount, MountTmpfsOptions, MountType as Kind};
use cap_std::fs::Dir;

use super::container::signed;
use crate::agent::environment::expand;
use crate::agent::folders;
use crate::agent::handle::Handle;
use crate::model::{self, DockerConfig, MountType, Task};

pub(super) fn mounts(handle: &Handle, task: &Task, docker: &DockerConfig) -> Result<Vec<Mount>, String> {
    let mut all = Vec::new();
    for folder in ["alloc", "local", "secrets"] {
        all.push(bind(&own_path(handle, task, folder)?, Path::new("/").join(folder).as_path(), false));
    }
    all.extend(folders::volumes(handle, task)?.iter().map(|it| bind(&it.source, &it.destination, it.read_only)));
    for mount in &docker.mounts {
        let mount = written(handle, task, mount)?;
        all.retain(|other| other.target != mount.target);
        all.push(mount);
    }
    let covers: Vec<_> = all.iter().flat_map(|mount| covers(mount, &handle.node.credentials)).collect();
    all.retain(|mount| covers.iter().all(|cover| cover.target != mount.target));
    all.extend(covers);
    Ok(all)
}

/// Empty folders to lay over those of `hidden` that a mount would show.
fn covers(mount: &Mount, hidden: &[PathBuf]) -> Vec<Mount> {
    let (Some(Kind::BIND), Some(source), Some(target)) = (&mount.typ, &mount.source, &mount.target) else {
        return Vec::new();
    };
    let source = std::fs::canonicalize(source).unwrap_or_else(|_| source.into());
    let cover = |inner: &Path| {
        let target = if inner.as_os_str().is_empty() {
            target.clone()
        } else {
            Path::new(target).join(inner).display().to_string()
        };
        Mount { typ: Some(Kind::TMPFS), target: Some(target), read_only: Some(true), ..Default::default() }
    };
    hidden.iter().filter_map(|folder| folder.strip_prefix(&source).ok()).map(cover).collect()
}

fn bind(source: &Path, target: &Path, read_only: bool) -> Mount {
    let text = |path: &Path| Some(path.to_string_lossy().into_owned());
    Mount {
        typ: Some(Kind::BIND),
        source: text(source),
        target: text(target),
        read_only: Some(read_only),
        ..Default::default()
    }
}

fn written(handle: &Handle, task: &Task, mount: &model::Mount) -> Result<Mount, String> {
    let (source, target) = (expand(handle, task, &mount.source)?, expand(handle, task, &mount.target)?);
    let common = Mount { target: Some(target.clone()), read_only: Some(mount.read_only), ..Default::default() };
    Ok(match mount.mount_type {
        // Consent is asked for what was written, so a variable cannot turn a path into one of the host.
        MountType::Bind if mount.source.starts_with('/') => bind(source.as_ref(), target.as_ref(), mount.read_only),
        MountType::Bind => bind(&own_path(handle, task, &source)?, target.as_ref(), mount.read_only),
        MountType::Volume => {
            // A namespace's name has no dot, so no job can name another's volume, or one of the machine's.
            let name = format!("orch.{}.{source}", handle.assignment().allocation.metadata.namespace);
            Mount { typ: Some(Kind::VOLUME), source: (!source.is_empty()).then_some(name), ..common }
        }
        MountType::Tmpfs => {
            let options = MountTmpfsOptions { size_bytes: mount.size.map(signed), ..Default::default() };
            Mount { typ: Some(Kind::TMPFS), tmpfs_options: Some(options), ..common }
        }
    })
}

/// The real place of something in the task's folders, made as a folder if it is missing. The engine would follow
/// a link that an earlier run left there to anywhere on the node.
fn own_path(handle: &Handle, task: &Task, path: &str) -> Result<PathBuf, String> {
    let resolve = || {
        let (root, rest) = folders::open(handle, &task.name, path)?;
        let place = std::fs::read_link(format!("/proc/self/fd/{}", root.as_raw_fd()))?;
        if rest.as_os_str().is_empty() {
            return Ok(place);
        }
        if !root.try_exists(&rest)? {
            make_like_parent(&root, &rest)?;
        }
        io::Result::Ok(place.join(root.canonicalize(rest)?))
    };
    resolve().map_err(|error| format!("cannot mount {path}: {error}"))
}

/// So that whoever may write to `root` may write there.
fn make_like_parent(root: &Dir, path: &Path) -> io::Result<()> {
    use cap_std::fs::MetadataExt;

    root.create_dir_all(path)?;
    let (parent, made) = (root.dir_metadata()?, root.open(path)?);
    made.set_permissions(parent.permissions())?;
    std::os::unix::fs::fchown(&made, Some(parent.uid()), Some(parent.gid()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bind_that_holds_the_credentials_gets_them_covered() {
        let covered = |source: &str| -> Vec<_> {
            let mount = bind(source.as_ref(), "/host".as_ref(), true);
            covers(&mount, &["/no-such/orch/credentials".into()]).into_iter().filter_map(|it| it.target).collect()
        };
        assert_eq!(covered("/no-such"), ["/host/orch/credentials"]);
        assert_eq!(covered("/no-such/orch/credentials"), ["/host"]);
        assert!(covered("/no-such/orch/allocations").is_empty());
    }
}
