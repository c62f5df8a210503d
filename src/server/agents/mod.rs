//! Passes a request for logs on to the allocation's agent.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use futures::stream;

use super::Api;
use super::error::{ApiError, ApiResult};
use super::kinds::Target;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);

/// Routes under `/apis/orch.io/v1` that are not operations on an allocation.
pub(super) fn routes() -> axum::Router<std::sync::Arc<Api>> {
    axum::Router::new() // SKELETON
}

/// Any operation on an allocation.
pub(super) async fn operation(
    api: std::sync::Arc<Api>,
    target: Target,
    request: axum::extract::Request,
) -> ApiResult<Response> {
    match (request.method().as_str(), target.operation.as_str()) {
        ("GET", "log") => proxy(&api, target, request.uri().query().map(str::to_owned)).await,
        (method, name) => {
            Err(ApiError::new(404, "NotFound", format!("allocations have no operation {method} {name:?}")))
        }
    }
}

async fn proxy(api: &Api, target: Target, query: Option<String>) -> ApiResult<Response> {
    api.mirror.sync(&api.etcd).await?;
    let (node, address) = {
        let cluster = api.mirror.cluster.read();
        let node =
            cluster.allocation(&target.namespace, &target.name).ok_or_else(|| target.not_found())?.node().to_owned();
        let address = cluster.node(&node).and_then(|node| node.lease.as_ref()).map(|lease| lease.spec.address.clone());
        (node, address)
    };
    // Without a lease the last known address may be another agent's by now.
    let address = address
        .ok_or_else(|| ApiError::new(410, "Gone", format!("node {node} is gone or down, and the logs are there")))?;
    let unreachable = |why: &dyn std::fmt::Display| {
        ApiError::unavailable(format!("the agent of node {node} at {address} does not answer: {why}"))
    };
    let socket: SocketAddr = address.parse().map_err(|error| unreachable(&error))?;

    let url = format!("http://{socket}/v1/allocations/{}/log?{}", target.name, query.unwrap_or_default());
    let answer =
        tokio::time::timeout(ANSWER_TIMEOUT, api.agents.get(url).send()).await.map_err(|error| unreachable(&error))?;
    let answer = answer.map_err(|error| unreachable(&anyhow::Error::from(error).root_cause()))?;
    // A browser must take a task's output as text, whatever it looks like.
    let content_type = if answer.status().is_success() { "text/plain; charset=utf-8" } else { "application/json" };
    let headers = [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    let (status, shutdown) = (answer.status(), api.shutdown.clone());
    let chunks = stream::try_unfold((answer, shutdown), async |(mut answer, shutdown)| {
        // An error breaks the response off, so that the client does not take it for the whole log.
        let chunk = shutdown.run_until_cancelled(answer.chunk()).await.context("the controller is shutting down")??;
        anyhow::Ok(chunk.map(|chunk| (chunk, (answer, shutdown))))
    });
    Ok((status, headers, Body::from_stream(chunks)).into_response())
}
