//! Puts folders of the node where a task sees them. The task may have left links on the way, and none is followed.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use nix::sched::{CloneFlags, unshare};
use rustix::fs::{AtFlags, Mode, OFlags, StatVfsMountFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, mount_bind_recursive, mount_change, mount_remount};

use crate::Cannot;
use crate::shared::mount_table::{self, Mounted};
use crate::shared::protocol::Bind;

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A mount namespace that this process has to itself, and from which nothing reaches the node's.
pub struct Namespace {
    inherited: Vec<Mounted>,
}

impl Namespace {
    pub fn enter() -> io::Result<Self> {
        unshare(CloneFlags::CLONE_NEWNS).cannot("make a mount namespace")?;
        // Private, or what the node mounts later would appear writable inside what is read-only.
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).cannot("detach its mounts")?;
        Ok(Self { inherited: mount_table::read()? })
    }

    /// Mounts a folder, with what is mounted in it, under `top`, and gives the new mount.
    pub fn bind(&self, top: &Path, bind: &Bind) -> io::Result<OwnedFd> {
        let mount = || {
            let source = rustix::fs::open(&bind.source, FOLDER | OFlags::PATH, Mode::empty())?;
            mount_bind_recursive(path_of(&source), path_of(&make_folders(top, &bind.destination)?))?;
            // The first descriptor is of what now lies underneath.
            let mounted = make_folders(top, &bind.destination)?;
            if bind.read_only {
                make_read_only(&path_of(&mounted))?;
                for inner in self.inherited.iter().filter_map(|it| it.point.strip_prefix(&bind.source).ok()) {
                    match make_read_only(&path_of(&mounted).join(inner)) {
                        // Another mount covers it, or it is a FUSE mount that lets nobody else in.
                        Err(Errno::NOENT | Errno::INVAL | Errno::ACCESS) => {}
                        other => other?,
                    }
                }
            }
            io::Result::Ok(mounted)
        };
        mount().cannot(format_args!("mount {:?} at {:?}", bind.source, bind.destination))
    }
}

pub fn path_of(folder: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", folder.as_raw_fd()).into()
}

pub fn make_read_only(mount: &Path) -> Result<(), Errno> {
    // A remount clears the flags that it does not name.
    let had = rustix::fs::statvfs(mount)?.f_flag;
    let mut flags = MountFlags::BIND | MountFlags::RDONLY;
    flags.set(MountFlags::NOEXEC, had.contains(StatVfsMountFlags::NOEXEC));
    flags.set(MountFlags::NOSUID, had.contains(StatVfsMountFlags::NOSUID));
    flags.set(MountFlags::NODEV, had.contains(StatVfsMountFlags::NODEV));
    mount_remount(mount, flags, "")
}

/// Puts a link in the working folder for each volume that may be written, and clears the way for the others.
pub fn link_volumes(volumes: &[Bind]) -> io::Result<()> {
    let link = |volume: &Bind| {
        let (parent, name) = volume.destination.parent().zip(volume.destination.file_name()).ok_or(Errno::INVAL)?;
        let parent = make_folders(Path::new("."), parent)?;
        if rustix::fs::readlinkat(&parent, name, Vec::new()).is_ok() {
            rustix::fs::unlinkat(&parent, name, AtFlags::empty())?;
        }
        if !volume.read_only {
            // An empty folder may be left from a version that mounted it.
            let _ = rustix::fs::unlinkat(&parent, name, AtFlags::REMOVEDIR);
            rustix::fs::symlinkat(&volume.source, &parent, name)?;
        }
        io::Result::Ok(())
    };
    volumes.iter().try_for_each(|it| link(it).cannot(format_args!("put a volume at {:?}", it.destination)))
}

pub fn mount_read_only_volumes(volumes: &[Bind]) -> io::Result<()> {
    let mut read_only = volumes.iter().filter(|volume| volume.read_only).peekable();
    if read_only.peek().is_none() {
        return Ok(());
    }
    let namespace = Namespace::enter()?;
    read_only.try_for_each(|volume| namespace.bind(Path::new("."), volume).map(drop))
}

/// Opens `path` under `top`, even if it is absolute, and makes what is missing.
pub fn make_folders(top: &Path, path: &Path) -> io::Result<OwnedFd> {
    let mut folder = rustix::fs::open(top, FOLDER, Mode::empty())?;
    for component in path.components() {
        match component {
            Component::Normal(name) => folder = make_folder(&folder, name)?,
            Component::ParentDir => return Err(io::Error::other("the path has `..` in it")),
            _ => {}
        }
    }
    Ok(folder)
}

fn make_folder(parent: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    let mode = Mode::from_raw_mode(0o755);
    let made = rustix::fs::mkdirat(parent, name, mode);
    match (rustix::fs::openat(parent, name, FOLDER, Mode::empty()), made) {
        // Whatever the umask.
        (Ok(folder), Ok(())) => Ok(rustix::fs::fchmod(&folder, mode).map(|()| folder)?),
        (Ok(folder), Err(_)) => Ok(folder),
        (Err(Errno::LOOP | Errno::NOTDIR), _) => Err(io::Error::other(format!("{name:?} is a link or a file"))),
        (Err(_), Err(error)) => Err(error).cannot(format_args!("make the folder {name:?}")),
        (Err(error), Ok(())) => Err(error.into()),
    }
}
