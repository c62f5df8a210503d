//! The agent's HTTP routes, which controllers call on behalf of users.

use std::sync::Arc;

use super::Node;

pub(super) fn router(node: Arc<Node>) -> axum::Router {
    super::logs::router(node) // SKELETON
}
