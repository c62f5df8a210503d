//! Objects as a Kubernetes `Table`.

use axum::http::request::Parts;
use serde_json::Value;

use crate::server::error::ApiResult;
use crate::server::kinds::Kind;
use crate::state::View;

/// A request for a table.
#[derive(Clone, Copy, Debug)]
pub(in crate::server) struct TableOptions {}

impl TableOptions {
    /// From `Accept` and `includeObject`. `None` when plain objects are wanted.
    pub fn of(_request: &Parts) -> ApiResult<Option<Self>> {
        Ok(None) // SKELETON
    }

    /// `metadata` is the list's.
    pub fn render(self, _kind: &Kind, _views: &[View], _metadata: Value) -> Value {
        Value::Null // SKELETON
    }
}
