//! Cordons and drains, which are updates of a node.

use axum::response::Response;

use super::Api;
use super::error::ApiResult;
use super::kinds::Target;
use super::write::Written;
use crate::model::Node;

pub(super) async fn update(api: &Api, mut target: Target, written: Written) -> ApiResult<Response> {
    let written: Node = written.object(&mut target)?;
    let edit = |node: &mut Node| {
        // Whoever waits for this drain must not see the outcome of an earlier one.
        if node.spec.drain != written.spec.drain {
            node.status.drain = None;
        }
        node.spec = written.spec.clone();
    };
    api.update_whole(&target, &written.metadata, edit).await
}
