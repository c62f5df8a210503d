//! The agent's HTTP routes, which controllers call on behalf of users.

mod control;
mod exec;
mod files;
mod guard;
mod log;
mod metrics;
mod target;
mod usage;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::de::DeserializeOwned;

use super::Node;
use crate::model::Status;
use crate::server::{ListenOptions, loopback};

pub(super) fn router(node: Arc<Node>, exposure: &ListenOptions) -> Router {
    Router::new()
        .route("/v1/allocations/{id}/log", get(log::read))
        .route("/v1/allocations/{id}/files", get(files::read))
        .route("/v1/allocations/{id}/exec", get(exec::open))
        .route("/v1/allocations/{id}/signal", post(control::signal))
        .route("/v1/allocations/{id}/restart", post(control::restart))
        .route("/v1/usage", post(usage::measure))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(metrics::ready))
        .route("/metrics", get(metrics::serve))
        .fallback(async || {
            Refusal(StatusCode::NOT_FOUND, "an agent has no such route; the API is on controllers".into())
        })
        .layer(axum::middleware::from_fn_with_state(exposure.tls.is_some(), guard::authorise))
        .layer(axum::middleware::from_fn_with_state(exposure.is_local_only(), loopback::refuse_foreign))
        .with_state(node)
}

/// An answer that is a Kubernetes `Status`.
#[derive(Debug)]
struct Refusal(StatusCode, String);

impl Refusal {
    fn bad_request(why: String) -> Self {
        Self(StatusCode::BAD_REQUEST, why)
    }

    /// The task is not in a state for it.
    fn conflict(why: String) -> Self {
        Self(StatusCode::CONFLICT, why)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(code, message) = self;
        let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
        (code, Json(Status::failure(code.as_u16(), &reason, message))).into_response()
    }
}

/// A request's query.
struct Parameters<T>(T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Parameters<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let query = Query::try_from_uri(&parts.uri).map_err(|rejection| Refusal::bad_request(rejection.body_text()))?;
        Ok(Self(query.0))
    }
}

/// A task's own bytes, which a browser must not take for a page or a script.
fn raw_bytes(body: Body) -> Response {
    ([(header::CONTENT_TYPE, "application/octet-stream"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], body)
        .into_response()
}
