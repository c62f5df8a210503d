//! Who may use a folder.

use std::collections::BTreeSet;
use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, XattrFlags};
use rustix::io::Errno;
use rustix::process::geteuid;

use crate::agent::handle::Handle;
use crate::agent::users::{self, Owner};
use crate::model::Task;

/// The mode of a folder that has been made and not yet handed over.
const UNFINISHED: u32 = 0o1700;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// The agent's user alone.
    Agent,
    User(Owner),
    /// Whoever gets to it, which the folder around it decides.
    Open,
}

impl Access {
    pub fn of(handle: &Handle, task: &Task) -> Result<Self, String> {
        Ok(match users::owner(handle, task)? {
            Some(owner) if owner.uid == geteuid().as_raw() => Self::Agent,
            Some(owner) if geteuid().is_root() => Self::User(owner),
            _ if task.docker.is_some() => Self::Open,
            _ => Self::Agent,
        })
    }

    /// What suits both. Only an agent that is root has tasks of other users, and root gets in anywhere.
    pub fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Agent, wider) | (wider, Self::Agent) => wider,
            _ if self == other => self,
            _ => Self::Open,
        }
    }

    pub fn apply(self, folder: &File) -> io::Result<()> {
        if let Self::User(owner) = self {
            fchown(folder, Some(owner.uid), Some(owner.gid))?;
        }
        folder.set_permissions(Permissions::from_mode(if self == Self::Open { 0o777 } else { 0o700 }))
    }
}

/// Opens a folder, unless the last part of its path is a link.
pub(super) fn open(parent: impl AsFd, path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, path, flags, Mode::empty())?.into())
}

/// Makes a folder for a task. One that is there stays as the task left it, and anything else in its place goes.
pub(super) fn folder(parent: impl AsFd, path: &Path, access: Access) -> io::Result<File> {
    let parent = parent.as_fd();
    let folder = match open(parent, path) {
        Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP)) => {
            let _ = rustix::fs::unlinkat(parent, path, AtFlags::empty());
            match rustix::fs::mkdirat(parent, path, Mode::from_raw_mode(UNFINISHED)) {
                Ok(()) | Err(Errno::EXIST) => open(parent, path)?,
                Err(error) => return Err(error.into()),
            }
        }
        other => other?,
    };
    let found = folder.metadata()?;
    if found.uid() == geteuid().as_raw() && found.mode() & 0o1777 == UNFINISHED {
        access.apply(&folder)?;
    }
    Ok(folder)
}

/// Makes a folder that only the agent can list or change. Others can pass through it if it is `passable`.
pub(super) fn gate(path: &Path, passable: bool) -> io::Result<File> {
    match rustix::fs::mkdir(path, Mode::RWXU) {
        Ok(()) | Err(Errno::EXIST) => {}
        Err(error) => return Err(error.into()),
    }
    let folder = open(rustix::fs::CWD, path)?;
    if folder.metadata()?.uid() != geteuid().as_raw() {
        return Err(io::Error::other(format!("{} belongs to another user", path.display())));
    }
    if passable {
        folder.set_permissions(Permissions::from_mode(0o711))?;
    }
    Ok(folder)
}

/// Lets just these users pass through a gate, by a POSIX access list in the kernel's encoding.
pub(super) fn admit(gate: &File, users: &BTreeSet<u32>) -> io::Result<()> {
    const VERSION: u32 = 2;
    const NO_ID: u32 = u32::MAX;
    let [owner, user, group, mask, others]: [u16; 5] = [0x01, 0x02, 0x04, 0x10, 0x20];
    let [nothing, pass, all]: [u16; 3] = [0, 1, 7];
    let mut entries = vec![(owner, all, NO_ID)];
    entries.extend(users.iter().map(|uid| (user, pass, *uid)));
    entries.extend([(group, nothing, NO_ID), (mask, pass, NO_ID), (others, nothing, NO_ID)]);
    let mut list = VERSION.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        list.extend(tag.to_le_bytes().into_iter().chain(rights.to_le_bytes()).chain(id.to_le_bytes()));
    }
    rustix::fs::fsetxattr(gate, "system.posix_acl_access", &list, XattrFlags::empty()).map_err(|error| {
        io::Error::other(format!(
            "tasks of different users need POSIX ACLs to share alloc/, and setting one gave: {error}"
        ))
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use rustix::fs::CWD;

    use super::*;

    #[test]
    fn a_link_in_a_folders_place_is_replaced_and_never_followed() {
        let root = tempfile::tempdir().unwrap();
        let (target, local) = (root.path().join("target"), root.path().join("local"));
        gate(&target, false).unwrap();
        std::os::unix::fs::symlink(&target, &local).unwrap();
        assert!(open(CWD, &local).is_err());
        folder(CWD, &local, Access::Open).unwrap();
        let mode = |path| fs::symlink_metadata(path).unwrap().mode();
        assert_eq!((mode(&local), mode(&target)), (0o40777, 0o40700));

        fs::set_permissions(&local, Permissions::from_mode(0o750)).unwrap();
        folder(CWD, &local, Access::Open).unwrap();
        assert_eq!(mode(&local), 0o40750);
    }
}
