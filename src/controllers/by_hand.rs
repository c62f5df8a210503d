//! What the API lets others do in the place of a built-in loop.

use serde_json::Value;

use crate::model::Status;
use crate::state::{Change, Cluster, Context, Record, View};

/// Deletes an allocation, a version, a deployment, an evaluation, an event or a request as GC would, whatever its
/// age, or says why it is still needed.
pub(crate) fn collect(_cluster: &Cluster, found: &View) -> Result<Change, Box<Status>> {
    Ok(Change::default().remove(found.record())) // SKELETON
}

/// The half of a job, node or deployment that takes `status`, as written to its status subresource, with the
/// revision that it was read at. An equal one is not written.
pub(crate) fn write_status(_found: &View, _status: &Value, _context: &Context) -> Result<Record, Box<Status>> {
    Err(Status::failure(405, "MethodNotAllowed", "SKELETON").into())
}
