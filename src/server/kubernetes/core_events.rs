//! orch's events in the shape of Kubernetes' core `Event`, which `kubectl describe` reads and client libraries record.

use serde_json::{Map, Value, json};

use crate::model::{API_VERSION, DEFAULT_NAMESPACE, Event, Regarding};
use crate::server::error::{ApiError, ApiResult};
use crate::server::kinds::Kind;

/// Each field that a selector may name, and the field of orch's event that answers for it.
pub(in crate::server) const FIELDS: &[(&str, &str)] = &[
    ("involvedObject.apiVersion", "spec.regarding.apiVersion"),
    ("involvedObject.kind", "spec.regarding.kind"),
    ("involvedObject.name", "spec.regarding.name"),
    ("involvedObject.namespace", "metadata.namespace"),
    ("involvedObject.uid", "spec.regarding.uid"),
    ("reason", "spec.reason"),
    ("type", "spec.type"),
];

/// Turns one term of a field selector into one for orch's events.
pub(in crate::server) fn translate(field: &mut String, values: &mut [String]) {
    // Events about what has no namespace are in the default one.
    if field == "involvedObject.namespace" {
        values.iter_mut().filter(|value| value.is_empty()).for_each(|value| value.push_str(DEFAULT_NAMESPACE));
    }
    if let Some((_, own)) = FIELDS.iter().find(|(core, _)| core == field) {
        *field = (*own).into();
    }
}

pub(in crate::server) fn api_version_of(regarding: &Regarding) -> &str {
    if regarding.api_version.is_empty() { API_VERSION } else { &regarding.api_version }
}

pub(in crate::server) fn from_own(event: &Event) -> Value {
    let (metadata, spec, regarding) = (&event.metadata, &event.spec, &event.spec.regarding);
    let api_version = api_version_of(regarding);
    let mut involved =
        json!({"apiVersion": api_version, "kind": regarding.kind, "name": regarding.name, "uid": regarding.uid});
    let has_no_namespace = api_version == API_VERSION
        && Kind::built_in().iter().any(|kind| kind.names.kind == regarding.kind && !kind.namespaced);
    if !has_no_namespace {
        involved["namespace"] = metadata.namespace.clone().into();
    }
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": metadata,
        "involvedObject": involved,
        "type": spec.event_type,
        "reason": spec.reason,
        "message": spec.message,
        "count": 1,
        "firstTimestamp": metadata.creation_timestamp,
        "lastTimestamp": metadata.creation_timestamp,
    })
}

/// Rewrites a core event as one of orch's, and gives the names of the fields that have no place there.
pub(super) fn to_own(body: &mut Value) -> ApiResult<Vec<String>> {
    let Value::Object(mut fields) = body.take() else {
        return Err(ApiError::bad_request("expected an Event: an object with metadata and involvedObject"));
    };
    let mut take = |name: &str| fields.shift_remove(name).filter(|value| !value.is_null());
    let (_, kind, involved) = (take("apiVersion"), take("kind"), take("involvedObject").unwrap_or_default());
    let named = ["apiVersion", "kind", "name", "uid"].map(|name| (name.to_owned(), involved[name].clone()));
    *body = json!({
        "apiVersion": API_VERSION,
        "kind": kind.unwrap_or_else(|| "Event".into()),
        "metadata": take("metadata").unwrap_or_else(|| json!({})),
        "spec": {
            "regarding": Map::from_iter(named),
            "type": take("type").unwrap_or_else(|| "Normal".into()),
            "reason": take("reason"),
            "message": take("message"),
        },
    });
    let says_nothing = |value: &Value| value.is_null() || *value == "" || *value == json!({});
    Ok(fields.into_iter().filter(|(_, value)| !says_nothing(value)).map(|(name, _)| name).collect())
}
