//! Renders a task's templates, and keeps them up to date.

use std::collections::BTreeMap;

use super::handle::Handle;
use crate::model::Task;

/// Before each start: returns once every template is rendered and written. Until then the reason is in the task's
/// `waiting_for`. Safe to cancel.
pub(super) async fn prepare(_handle: &Handle, _task: &Task) {} // SKELETON

/// While a run lasts, also one that an earlier agent started: acts on changed results. Never returns.
pub(super) async fn follow(_handle: &Handle, _task: &Task) -> std::convert::Infallible {
    std::future::pending().await // SKELETON
}

/// The variables that the task's `env` templates gave when they were last written.
pub(super) fn variables(_handle: &Handle, _task: &Task) -> Result<BTreeMap<String, String>, String> {
    Ok(BTreeMap::new()) // SKELETON
}
