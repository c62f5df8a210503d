//! Hands an ended allocation's files to its successor.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

use rustix::fs::CWD;

use super::access::{self, Access};
use super::layout;
use crate::agent::data::AllocationDir;
use crate::agent::handle::Handle;

/// Moves `alloc/data` and each task's `local` over. No task of either allocation may be running. Each folder moves by
/// one rename, so after a crash it is simply done again.
pub(in crate::agent) fn take_over(handle: &Handle, from: &AllocationDir) -> io::Result<()> {
    let mut result = Ok(());
    for task in &handle.assignment().group.tasks {
        let access = Access::of(handle, task).unwrap_or(Access::Agent);
        layout::make(handle, task, access)?;
        result = result.and(hand_over(&from.task(&task.name).local(), &handle.dir.task(&task.name).local(), access));
    }
    result.and(hand_over(&from.shared().join("data"), &handle.dir.shared().join("data"), layout::sharing(handle).0))
}

fn hand_over(from: &Path, to: &Path, access: Access) -> io::Result<()> {
    let folder = match access::open(CWD, from) {
        Ok(folder) => folder,
        Err(_) if !fs::symlink_metadata(from).is_ok_and(|found| found.is_dir()) => return Ok(()),
        Err(error) => return Err(error),
    };
    adapt(&folder, from, access)?;
    fs::rename(from, to)
}

/// The successor can run as another user.
fn adapt(folder: &File, path: &Path, access: Access) -> io::Result<()> {
    let former = folder.metadata()?.uid();
    match access {
        Access::User(owner) if owner.uid != former => {
            let mut folders = vec![path.to_owned()];
            while let Some(folder) = folders.pop() {
                for entry in fs::read_dir(folder)? {
                    let (path, found) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
                    // A file with several names can be somebody's outside.
                    if found.is_dir() || found.nlink() == 1 {
                        lchown(&path, Some(owner.uid), Some(owner.gid))?;
                    }
                    folders.extend(found.is_dir().then_some(path));
                }
            }
            access.apply(folder)
        }
        Access::User(_) => access.apply(folder),
        // A container can have given it to a user of its own, whom an agent without root cannot overrule.
        Access::Agent | Access::Open => access.apply(folder).or(Ok(())),
    }
}
