//! What Kubernetes' clients ask for beside objects: discovery, OpenAPI, tables and a little of `/api/v1`.

pub(super) mod table;

use std::sync::Arc;

use super::Api;

pub(super) fn routes() -> axum::Router<Arc<Api>> {
    axum::Router::new() // SKELETON
}
