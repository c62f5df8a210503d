//! What the API lets others do in the place of a built-in loop.

use serde_json::Value;

use crate::model::{DEFAULT_NAMESPACE, Event, EventSpec, FieldError, ObjectMeta, Regarding, Status};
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

/// A new event as it is to be stored, with the UID of what it is about.
pub(crate) fn admit_event(cluster: &Cluster, event: &Event) -> Result<Event, Box<Status>> {
    const LONGEST_WORD: usize = 253;
    let EventSpec { regarding: Regarding { api_version, kind, name, uid }, reason, message, .. } = &event.spec;
    let namespace = &event.metadata.namespace;
    let lengths = [
        ("spec.regarding.apiVersion", api_version, 2 * LONGEST_WORD),
        ("spec.regarding.name", name, LONGEST_WORD),
        ("spec.regarding.uid", uid, LONGEST_WORD),
        ("spec.reason", reason, LONGEST_WORD),
        ("spec.message", message, EventSpec::LONGEST_MESSAGE),
    ];
    let too_long = lengths.into_iter().filter(|(_, text, longest)| text.len() > *longest);
    let mut mistakes: Vec<FieldError> =
        too_long.map(|(field, _, longest)| FieldError::new(field, format!("is longer than {longest} bytes"))).collect();
    mistakes.extend(match cluster.is_namespaced(api_version, kind) {
        None => Some(FieldError::new("spec.regarding.kind", "is not known; a custom kind needs its apiVersion too")),
        Some(false) if namespace != DEFAULT_NAMESPACE => {
            Some(FieldError::new("metadata.namespace", "must be default, for a kind that has no namespaces"))
        }
        Some(_) => None,
    });
    if !mistakes.is_empty() {
        return Err(Status::invalid("Event", &event.metadata.name, mistakes).into());
    }
    let found = cluster.find(api_version, kind, namespace, name).and_then(|key| cluster.record(&key));
    let uid = found.filter(|_| uid.is_empty()).map_or(uid, |record| &record.metadata().uid).clone();
    let mut event = event.clone();
    event.spec.regarding = Regarding::new(api_version, kind, &ObjectMeta { uid, ..ObjectMeta::named("", name) });
    Ok(event)
}
