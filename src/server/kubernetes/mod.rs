//! What Kubernetes' clients ask for beside objects: discovery, OpenAPI, tables and a little of `/api/v1`.

pub(super) mod applied;
mod columns;
pub(super) mod core_api;
pub(super) mod core_events;
mod discovery;
mod openapi;
pub(super) mod table;

use std::sync::Arc;

use axum::Router;
use axum::http::request::Parts;
use axum::routing::{MethodRouter, any, get};

use super::Api;
use super::error::{ApiError, ApiResult};
use super::kinds::Kind;
use crate::model::API_VERSION;

/// They describe kinds, and show no object.
fn documents() -> [(&'static str, MethodRouter<Arc<Api>>); 9] {
    [
        ("/version", get(discovery::version)),
        ("/api", get(discovery::core_versions)),
        ("/api/v1", get(discovery::core_resources)),
        ("/apis", get(discovery::groups)),
        ("/apis/{group}", get(discovery::group)),
        ("/apis/{group}/{version}", get(discovery::resources)),
        ("/openapi/v2", get(openapi::version_2)),
        ("/openapi/v3", get(openapi::index)),
        ("/openapi/v3/apis/{group}/{version}", get(openapi::group_version)),
    ]
}

pub(super) fn is_document(route: &str) -> bool {
    documents().iter().any(|(path, _)| *path == route.trim_end_matches('/'))
}

pub(super) fn routes() -> Router<Arc<Api>> {
    // Generated clients end these paths with a slash.
    documents().into_iter().fold(Router::new().route(core_api::ROUTE, any(core_api::serve)), |router, (path, get)| {
        router.route(path, get.clone()).route(&format!("{path}/"), get)
    })
}

/// The command for which kubectl says that it asks, such as `apply`.
pub(super) fn kubectl_command(request: &Parts) -> Option<&str> {
    Some(request.headers.get("kubectl-command")?.to_str().ok()?.split_once(' ')?.1)
}

/// Every kind that is served. A definition that was acknowledged holds from then on, on every replica.
async fn all_kinds(api: &Api) -> ApiResult<Vec<Arc<Kind>>> {
    api.mirror.sync(&api.etcd).await?;
    Ok(Kind::all(&api.mirror.cluster.read()))
}

/// The kinds of one group at one version, of which there is at least one.
pub(super) async fn kinds_of(api: &Api, api_version: &str) -> ApiResult<Vec<Arc<Kind>>> {
    if api_version == API_VERSION {
        return Ok(Kind::built_in().to_vec());
    }
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    api.mirror.sync(&api.etcd).await?;
    let cluster = api.mirror.cluster.read();
    let in_group = cluster.definitions().filter(|definition| definition.group == group);
    let kinds: Vec<_> = in_group.flat_map(Kind::defined).filter(|kind| kind.version == version).collect();
    if kinds.is_empty() { Err(not_served(api_version)) } else { Ok(kinds) }
}

fn not_served(what: &str) -> ApiError {
    let why = format!(
        "{what:.300} is not served: orch has its own kinds, in {API_VERSION}, and those that \
         CustomResourceDefinitions add; `kubectl api-resources` lists them"
    );
    ApiError::new(404, "NotFound", why)
}
