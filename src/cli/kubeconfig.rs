//! `kubeconfig`.

use anyhow::Result;
use serde_json::json;

use super::output::{self, Exit};
use super::session::Session;
use crate::manifest;

pub(super) fn print(session: &Session) -> Result<Exit> {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "orch", "cluster": {"server": session.client.address()}}],
        "users": [{"name": "orch", "user": {}}],
        "contexts": [{"name": "orch", "context": {"cluster": "orch", "user": "orch", "namespace": session.namespace()}}],
        "current-context": "orch",
    });
    output::raw(manifest::to_yaml(&config).as_bytes())?;
    Ok(Exit::Success)
}
