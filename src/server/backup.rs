//! The whole cluster at one revision, as a stream.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures::TryStreamExt;

use super::Api;
use super::error::ApiResult;
use crate::store::backup;

/// After a failure half way the stream lacks its trailer, by which every reader can tell.
pub(super) async fn serve(State(api): State<Arc<Api>>) -> ApiResult<Response> {
    let chunks = backup::take(api.etcd.clone()).await?;
    let chunks = chunks.inspect_err(|error| tracing::warn!("a backup was cut short: {error}"));
    Ok(([(CONTENT_TYPE, "application/x-ndjson"), (CACHE_CONTROL, "no-store")], Body::from_stream(chunks))
        .into_response())
}
