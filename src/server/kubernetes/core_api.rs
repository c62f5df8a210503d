//! The little of Kubernetes' core group that its clients use unasked: a namespace by name, and events.

use std::sync::Arc;

use axum::extract::{FromRequest, Request, State};
use axum::handler::Handler;
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::json;

use super::core_events;
use crate::model::{API_VERSION, DEFAULT_NAMESPACE, ObjectMeta, Status};
use crate::server::error::{ApiError, ApiResult};
use crate::server::kinds::Kind;
use crate::server::target::Target;
use crate::server::write::{self, Written};
use crate::server::{Api, read};
use crate::state::{Key, Table};

pub(in crate::server) const ROUTE: &str = "/api/v1/{*path}";

/// What a path under `/api/v1` names.
pub(in crate::server) fn target(method: &Method, path: &str) -> ApiResult<Target> {
    let segments: Vec<_> = path.trim_end_matches('/').split('/').collect();
    let namespaces = Kind::built_in().iter().find(|kind| kind.table == Table::Namespace);
    let (kind, namespace, name) = match (method.as_str(), segments.as_slice(), namespaces) {
        _ if segments.contains(&"") => return Err(refusal(method.as_str(), "")),
        ("GET", &["namespaces", name], Some(kind)) => (Arc::clone(kind), "", name),
        ("GET", &["events"], _) => (Kind::core_event(), "", ""),
        ("GET" | "POST", &["namespaces", namespace, "events"], _) => (Kind::core_event(), namespace, ""),
        ("GET", &["namespaces", namespace, "events", name], _) => (Kind::core_event(), namespace, name),
        (method, &(["namespaces", _, plural, ..] | [plural, ..]), _) => return Err(refusal(method, plural)),
        (method, [], _) => return Err(refusal(method, "")),
    };
    Ok(Target { kind, namespace: namespace.into(), name: name.into(), operation: String::new(), presumed_new_in: None })
}

/// The access check has found the target.
pub(super) async fn serve(
    State(api): State<Arc<Api>>,
    Extension(target): Extension<Target>,
    request: Request,
) -> ApiResult<Response> {
    if target.kind.table == Table::Namespace {
        return namespace(&api, &target.name).await;
    }
    if request.method() == Method::POST {
        let mut written = Written::from_request(request, &api).await?;
        let dropped = core_events::to_own(&mut written.body)?;
        let mut response = write::serve(State(api), target, written).await?;
        let note = (!dropped.is_empty()).then(|| format!("orch's events do not keep {}", dropped.join(", ")));
        write::warn(&mut response, note.as_slice());
        return Ok(response);
    }
    Ok(if target.name.is_empty() { read::list.call(request, api).await } else { read::get.call(request, api).await })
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
