//! Service discovery.

use std::sync::Arc;

use axum::Router;

use super::Api;

pub(super) fn routes() -> Router<Arc<Api>> {
    Router::new() // SKELETON
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct DnsOptions {}

pub(super) async fn start_dns(_api: &Arc<Api>, _options: &DnsOptions) -> anyhow::Result<()> {
    Ok(()) // SKELETON
}
