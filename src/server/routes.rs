//! Every route, and which handler serves which kind.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::handler::Handler;
use axum::http::Method;
use axum::response::Response;
use axum::routing::{any, get};
use axum::{Router, middleware};

use super::error::{ApiError, ApiResult};
use super::kinds::Target;
use super::write::{self, Written};
use super::{Api, agents, discovery, health, jobs, launch, loopback, namespaces, nodes, read};
use crate::state::Table;

pub(super) fn router(api: Arc<Api>) -> Router {
    let collection = || get(read::list).post(create);
    let object = || get(read::get).put(update).delete(delete);
    let resources = Router::new()
        .route("/diagnosis", get(health::diagnosis))
        .route("/{plural}", collection())
        .route("/{plural}/{name}", object())
        .route("/namespaces/{namespace}/{plural}", collection())
        .route("/namespaces/{namespace}/{plural}/{name}", object())
        .route("/namespaces/{namespace}/{plural}/{name}/{operation}", any(operation))
        .merge(agents::routes())
        .merge(discovery::routes());
    Router::new()
        .nest("/apis/orch.io/v1", resources)
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(health::ready))
        .fallback(async || ApiError::new(404, "NotFound", "there is no such route; the API is under /apis/orch.io/v1"))
        .method_not_allowed_fallback(async |method: Method| {
            ApiError::new(405, "MethodNotAllowed", format!("{method} is not served here"))
        })
        .layer(DefaultBodyLimit::max(write::LARGEST_BODY))
        .layer(middleware::from_fn(loopback::refuse_foreign))
        .with_state(api)
}

async fn create(State(api): State<Arc<Api>>, target: Target, written: Written) -> ApiResult<Response> {
    match target.kind.table {
        _ if target.kind.namespaced && target.namespace.is_empty() => Err(target.cannot("created outside a namespace")),
        Table::Job => jobs::create(&api, target, written).await,
        Table::Request => write::create_request(&api, target, written).await,
        Table::Namespace => namespaces::create(&api, target, written).await,
        _ => Err(target.cannot("created")),
    }
}

async fn update(State(api): State<Arc<Api>>, target: Target, written: Written) -> ApiResult<Response> {
    match target.kind.table {
        Table::Job => jobs::update(&api, target, written).await,
        Table::Node => nodes::update(&api, target, written).await,
        Table::Namespace => namespaces::update(&api, target, written).await,
        _ => Err(target.cannot("updated")),
    }
}

async fn delete(State(api): State<Arc<Api>>, target: Target, written: Written) -> ApiResult<Response> {
    written.no_delete_options()?;
    match target.kind.table {
        // The loops stop and collect all that the job leaves.
        Table::Job => write::delete(&api, &target, None).await,
        Table::Node => write::delete(&api, &target, Some(target.key().sibling(Table::NodeLease))).await,
        Table::Namespace => namespaces::delete(&api, target).await,
        _ => Err(target.cannot("deleted")),
    }
}

async fn operation(State(api): State<Arc<Api>>, target: Target, request: Request) -> ApiResult<Response> {
    match (target.kind.table, request.method().as_str(), target.operation.as_str()) {
        (Table::Allocation, ..) => agents::operation(api, target, request).await,
        (Table::Job, "POST", "dispatch") => Ok(launch::dispatch.call(request, api).await),
        (Table::Job, "POST", "run") => Ok(launch::run_now.call(request, api).await),
        (Table::Job, "PUT", "apply") => Ok(jobs::apply.call(request, api).await),
        (Table::Job, "POST", "preview") => Ok(jobs::preview.call(request, api).await),
        (Table::Job, "POST", "stop") => Ok(jobs::stop.call(request, api).await),
        (Table::Job, "POST", "resize") => Ok(jobs::resize.call(request, api).await),
        (Table::Job, "POST", "undo") => Ok(jobs::undo.call(request, api).await),
        (Table::Job, "POST", "restart") => Ok(jobs::restart.call(request, api).await),
        (table, method, name) => {
            Err(ApiError::new(404, "NotFound", format!("{} have no operation {method} {name:?}", table.name())))
        }
    }
}
