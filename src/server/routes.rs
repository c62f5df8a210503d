//! Every route, and which handler serves which kind.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRequest, Request, State};
use axum::handler::Handler;
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Router, middleware};

use super::error::{ApiError, ApiResult};
use super::kinds::Target;
use super::plain::{self, Verb};
use super::write::{self, Written};
use super::{Api, agents, discovery, health, inputs, jobs, launch, loopback, namespaces, read, secrets};
use crate::model::{Namespace, Node, SchedulerConfig, Secret};
use crate::state::Table;

pub(super) fn router(api: Arc<Api>) -> Router {
    let object = || get(read).put(update).delete(delete);
    let resources = Router::new()
        .route("/diagnosis", get(health::diagnosis))
        .route("/{plural}", get(read::list).post(create))
        .route("/{plural}/{name}", object())
        .route("/{plural}/{name}/{operation}", any(operation))
        .route("/namespaces/{namespace}/{plural}", any(in_namespace))
        .route("/namespaces/{namespace}/{plural}/{name}", object())
        .route("/namespaces/{namespace}/{plural}/{name}/{operation}", any(operation))
        .merge(agents::routes())
        .merge(discovery::routes());
    Router::new()
        .nest("/apis/orch.io/v1", resources)
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(health::ready))
        .fallback(async || ApiError::new(404, "NotFound", "there is no such route; the API is under /apis/orch.io/v1"))
        .method_not_allowed_fallback(async |method: Method| not_served(&method))
        .layer(DefaultBodyLimit::max(write::LARGEST_BODY))
        .layer(middleware::from_fn(loopback::refuse_foreign))
        .with_state(api)
}

fn not_served(method: &Method) -> ApiError {
    ApiError::new(405, "MethodNotAllowed", format!("{method} is not served here"))
}

/// A collection in a namespace, or an operation on the namespace itself.
async fn in_namespace(State(api): State<Arc<Api>>, target: Target, request: Request) -> ApiResult<Response> {
    match *request.method() {
        _ if !target.operation.is_empty() => operation(State(api), target, request).await,
        Method::GET | Method::HEAD => Ok(read::list.call(request, api).await),
        Method::POST => Ok(create.call(request, api).await),
        _ => Err(not_served(request.method())),
    }
}

async fn read(State(api): State<Arc<Api>>, target: Target) -> ApiResult<Response> {
    match target.kind.table {
        Table::Secret => secrets::get(&api, &target).await,
        _ => Ok(read::get(&api, &target).await?.into_response()),
    }
}

async fn write_plain(api: &Api, verb: Verb, target: Target, written: Written) -> ApiResult<Response> {
    match (target.kind.table, verb) {
        (Table::Namespace, _) => plain::write::<Namespace>(api, verb, target, written).await,
        (Table::Secret, _) => plain::write::<Secret>(api, verb, target, written).await,
        (Table::SchedulerConfig, _) => plain::write::<SchedulerConfig>(api, verb, target, written).await,
        (Table::Node, Verb::Update) => plain::write::<Node>(api, verb, target, written).await,
        (_, Verb::Create) => Err(target.cannot("created")),
        (_, Verb::Update) => Err(target.cannot("updated")),
        (_, Verb::Apply | Verb::Preview) => Err(target.cannot("applied")),
    }
}

async fn create(State(api): State<Arc<Api>>, target: Target, written: Written) -> ApiResult<Response> {
    match target.kind.table {
        _ if target.kind.namespaced && target.namespace.is_empty() => Err(target.cannot("created outside a namespace")),
        Table::Job => jobs::create(&api, target, written).await,
        Table::Request => write::create_request(&api, target, written).await,
        _ => write_plain(&api, Verb::Create, target, written).await,
    }
}

async fn update(State(api): State<Arc<Api>>, target: Target, written: Written) -> ApiResult<Response> {
    match target.kind.table {
        Table::Job => jobs::update(&api, target, written).await,
        _ => write_plain(&api, Verb::Update, target, written).await,
    }
}

async fn delete(State(api): State<Arc<Api>>, target: Target, written: Written) -> ApiResult<Response> {
    written.no_delete_options()?;
    match target.kind.table {
        // The loops stop and collect all that the job leaves.
        Table::Job => write::delete(&api, &target, None).await,
        Table::Node => write::delete(&api, &target, Some(target.key().sibling(Table::NodeLease))).await,
        Table::Namespace => namespaces::delete(&api, target).await,
        Table::Secret | Table::SchedulerConfig => write::delete(&api, &target, None).await,
        _ => Err(target.cannot("deleted")),
    }
}

async fn operation(State(api): State<Arc<Api>>, target: Target, request: Request) -> ApiResult<Response> {
    match (target.kind.table, request.method().as_str(), target.operation.as_str()) {
        (Table::Allocation, "POST", "inputs") => Ok(inputs::stream.call(request, api).await),
        (Table::Allocation, ..) => agents::operation(api, target, request).await,
        (Table::Job, "POST", "dispatch") => Ok(launch::dispatch.call(request, api).await),
        (Table::Job, "POST", "run") => Ok(launch::run_now.call(request, api).await),
        (Table::Job, "PUT", "apply") => Ok(jobs::apply.call(request, api).await),
        (Table::Job, "POST", "preview") => Ok(jobs::preview.call(request, api).await),
        (Table::Job, "POST", "stop") => Ok(jobs::stop.call(request, api).await),
        (Table::Job, "POST", "resize") => Ok(jobs::resize.call(request, api).await),
        (Table::Job, "POST", "undo") => Ok(jobs::undo.call(request, api).await),
        (Table::Job, "POST", "restart") => Ok(jobs::restart.call(request, api).await),
        (_, "PUT", "apply") => {
            write_plain(&api, Verb::Apply, target, Written::from_request(request, &api).await?).await
        }
        (_, "POST", "preview") => {
            write_plain(&api, Verb::Preview, target, Written::from_request(request, &api).await?).await
        }
        (table, method, name) => {
            Err(ApiError::new(404, "NotFound", format!("{} have no operation {method} {name:?}", table.name())))
        }
    }
}
