//! Downloads into a task's folders.

use super::handle::Handle;
use crate::model::Task;

/// Returns once all the task's artifacts are in place, at once if they already are. Until then it tries again and
/// again, with the reason in the task's `waiting_for`. Safe to cancel.
pub(super) async fn fetch(_handle: &Handle, _task: &Task) {} // SKELETON
