//! Passes requests about tasks on to their agents.

mod agent;
mod exec;
mod usage;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures::stream;

use self::agent::Agent;
use super::Api;
use super::error::{ApiError, ApiResult};
use super::target::Target;

/// Routes under `/apis/orch.io/v1` that are not operations on an allocation.
pub(super) fn routes() -> Router<Arc<Api>> {
    Router::new().route("/usage/{*path}", get(usage::list))
}

/// Any operation on an allocation.
pub(super) async fn operation(api: Arc<Api>, target: Target, request: Request) -> ApiResult<Response> {
    let (method, name) = (request.method().clone(), target.operation.as_str());
    if !matches!((method.as_str(), name), ("GET", "log" | "files" | "exec") | ("POST", "signal" | "restart")) {
        return Err(ApiError::new(404, "NotFound", format!("allocations have no operation {method} {name:?}")));
    }
    api.mirror.sync(&api.etcd).await?;
    let agent = {
        let cluster = api.mirror.cluster.read();
        let allocation = cluster.allocation(&target.namespace, &target.name).ok_or_else(|| target.not_found())?;
        Agent::of(&api, &cluster, allocation.node())?
    };
    let query = request.uri().query().unwrap_or_default();
    let onward = agent.request(method, &format!("/v1/allocations/{}/{name}?{query}", target.name));
    if name == "exec" {
        return exec::open(agent, onward, request).await;
    }
    let answer = agent.send(onward).await?;
    Ok(pass_on(agent, answer, if name == "log" { "text/plain; charset=utf-8" } else { "application/octet-stream" }))
}

/// `raw_type` is for a task's own bytes, which a browser must not take for a page, whatever they look like.
fn pass_on(agent: Agent, answer: reqwest::Response, raw_type: &'static str) -> Response {
    const JSON: &str = "application/json";
    let is_json = answer.headers().get(CONTENT_TYPE).is_some_and(|it| it == JSON);
    let headers = [(CONTENT_TYPE, if is_json { JSON } else { raw_type }), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    let status = answer.status();
    let chunks = stream::try_unfold((answer, agent), async |(mut answer, agent)| {
        // An error breaks the response off, so that the client does not take it for the whole.
        let chunk = tokio::select! {
            chunk = answer.chunk() => chunk?,
            why = agent.interruption() => anyhow::bail!(why),
        };
        Ok(chunk.map(|chunk| (chunk, (answer, agent))))
    });
    (status, headers, Body::from_stream(chunks)).into_response()
}
