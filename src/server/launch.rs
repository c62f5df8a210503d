//! Runs of periodic and parameterized jobs that somebody asks for.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;

use super::Api;
use super::error::ApiResult;
use super::kinds::Target;
use super::write::Written;

pub(super) async fn dispatch(State(_api): State<Arc<Api>>, target: Target, _written: Written) -> ApiResult<Response> {
    Err(target.cannot("dispatched")) // SKELETON
}

pub(super) async fn run_now(State(_api): State<Arc<Api>>, target: Target, _written: Written) -> ApiResult<Response> {
    Err(target.cannot("run")) // SKELETON
}
