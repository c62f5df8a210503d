//! The little of Kubernetes' core group that its clients use unasked: a namespace by name, and events.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, Path, Request, State};
use axum::handler::Handler;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::core_events;
use crate::model::{API_VERSION, DEFAULT_NAMESPACE, ObjectMeta, Status};
use crate::server::error::{ApiError, ApiResult};
use crate::server::kinds::Kind;
use crate::server::target::Target;
use crate::server::write::{self, Written};
use crate::server::{Api, read};
use crate::state::{Key, Table};

pub(super) async fn serve(
    State(api): State<Arc<Api>>,
    Path(path): Path<String>,
    mut request: Request,
) -> ApiResult<Response> {
    let (method, segments) = (request.method().clone(), path.trim_end_matches('/').split('/').collect::<Vec<_>>());
    let (namespace, name) = match (method.as_str(), segments.as_slice()) {
        ("GET", &["namespaces", name]) => return namespace(&api, name).await,
        ("GET", &["events"]) => ("", ""),
        ("GET" | "POST", &["namespaces", namespace, "events"]) => (namespace, ""),
        ("GET", &["namespaces", namespace, "events", name]) => (namespace, name),
        (method, &(["namespaces", _, plural, ..] | [plural, ..])) => return Err(refusal(method, plural)),
        (method, []) => return Err(refusal(method, "")),
    };
    let target =
        Target { kind: Kind::core_event(), namespace: namespace.into(), name: name.into(), operation: String::new() };
    if method == "POST" {
        let mut written = Written::from_request(request, &api).await?;
        let dropped = core_events::to_own(&mut written.body)?;
        let mut response = write::serve(State(api), target, written).await?;
        let note = (!dropped.is_empty()).then(|| format!("orch's events do not keep {}", dropped.join(", ")));
        write::warn(&mut response, note.as_slice());
        return Ok(response);
    }
    request.extensions_mut().insert(target);
    Ok(if name.is_empty() { read::list.call(request, api).await } else { read::get.call(request, api).await })
}

/// After a 404 kubectl asks whether the namespace exists, and shows any failure here in the place of the first.
async fn namespace(api: &Api, name: &str) -> ApiResult<Response> {
    let key = Key::new(Table::Namespace, &[name]);
    let (_, [raw]) = api.etcd.read([&key.to_string()]).await?;
    let metadata = match read::decode(&key, raw)? {
        Some(record) => record.metadata().clone(),
        None if name == DEFAULT_NAMESPACE => ObjectMeta::named("", name),
        None => return Err(Status::not_found("Namespace", name).into()),
    };
    let phase = if metadata.deletion_timestamp.is_some() { "Terminating" } else { "Active" };
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "status": {"phase": phase}});
    Ok(Json(namespace).into_response())
}

fn refusal(method: &str, plural: &str) -> ApiError {
    let own = Kind::built_in().iter().find(|kind| kind.names.plural == plural);
    match (own, plural) {
        (Some(kind), _) => {
            let why = format!(
                "{method} of Kubernetes' own {plural} is not served: orch has {plural}.{}, so use those, or apply a \
                 file with `apiVersion: {API_VERSION}` and `kind: {}`",
                kind.group, kind.names.kind
            );
            ApiError::new(405, "MethodNotAllowed", why)
        }
        (None, "pods") => {
            let why = "orch has no pods: its tasks run in allocations, which `orchctl logs` and `orchctl exec` reach";
            ApiError::new(404, "NotFound", why)
        }
        (None, _) => super::not_served(&format!("the core resource {plural:?}")),
    }
}
