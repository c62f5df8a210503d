//! Whom a task runs as.

use super::handle::Handle;
use crate::model::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Owner {
    pub uid: u32,
    pub gid: u32,
}

/// Who should own the task's folders and files. `None` leaves them the agent's: the task runs as the agent's user,
/// or is a container whose user has no number here.
pub(super) fn owner(_handle: &Handle, _task: &Task) -> Result<Option<Owner>, String> {
    Ok(None) // SKELETON
}
