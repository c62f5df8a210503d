//! Every route. All kinds, built-in and custom, share one.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::handler::Handler;
use axum::http::Method;
use axum::response::Response;
use axum::routing::{any, get};
use axum::{Router, middleware};

use super::error::{ApiError, ApiResult};
use super::target::Target;
use super::{Api, ListenOptions, agents, discovery, health, inputs, jobs, kubernetes, launch, loopback, read, write};
use crate::state::Table;

pub(super) fn router(api: Arc<Api>, exposure: &ListenOptions) -> Router {
    let own =
        Router::new().route("/diagnosis", get(health::diagnosis)).merge(agents::routes()).merge(discovery::routes());
    Router::new()
        .route("/apis/{group}/{version}/{*path}", any(resource))
        .nest("/apis/orch.io/v1", own)
        .merge(kubernetes::routes())
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(health::ready))
        .fallback(async || ApiError::new(404, "NotFound", "there is no such route; the API is under /apis/orch.io/v1"))
        .method_not_allowed_fallback(async |method: Method| not_served(&method))
        .layer(DefaultBodyLimit::max(write::LARGEST_BODY))
        .layer(middleware::from_fn_with_state(exposure.is_local_only(), loopback::refuse_foreign))
        .with_state(api)
}

fn not_served(method: &Method) -> ApiError {
    ApiError::new(405, "MethodNotAllowed", format!("{method} is not served here"))
}

async fn resource(State(api): State<Arc<Api>>, target: Target, request: Request) -> ApiResult<Response> {
    let (kind, method) = (&target.kind, request.method().clone());
    let is_object = match target.operation.as_str() {
        "" => !target.name.is_empty(),
        name => kind.subresources().any(|subresource| subresource == name),
    };
    Ok(match (method.as_str(), target.operation.as_str(), kind.table) {
        ("GET" | "HEAD", ..) if is_object => read::get.call(request, api).await,
        ("PUT" | "PATCH", ..) if is_object => write::serve.call(request, api).await,
        ("DELETE", "", _) if is_object => write::serve.call(request, api).await,
        _ if is_object => return Err(not_served(&method)),
        ("GET" | "HEAD", "", _) => read::list.call(request, api).await,
        ("POST", "", _) => write::serve.call(request, api).await,
        ("DELETE", "", _) => return Err(target.cannot("deleted as a collection")),
        (_, "", _) => return Err(not_served(&method)),
        ("POST", "inputs", Table::Allocation) => inputs::stream.call(request, api).await,
        (_, _, Table::Allocation) => return agents::operation(api, target, request).await,
        ("POST", "dispatch", Table::Job) => launch::dispatch.call(request, api).await,
        ("POST", "run", Table::Job) => launch::run_now.call(request, api).await,
        ("POST", "preview", Table::Job) => jobs::preview.call(request, api).await,
        ("POST", "stop" | "resize" | "undo" | "restart", Table::Job) | ("PUT", "apply", _) | ("POST", "preview", _) => {
            write::serve.call(request, api).await
        }
        (method, name, _) => {
            return Err(ApiError::new(
                404,
                "NotFound",
                format!("{} have no operation {method} {name:?}", kind.names.plural),
            ));
        }
    })
}
