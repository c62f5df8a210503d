//! `kubeconfig`.

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::output::{self, Exit};
use super::session::Session;
use crate::client::Identity;
use crate::manifest;

pub(super) fn print(session: &Session) -> Result<Exit> {
    let client = &session.client;
    let mut cluster = json!({"server": client.address()});
    if let Some(authority) = client.authority_pem()? {
        cluster["certificate-authority-data"] = STANDARD.encode(certificates_in(&authority)).into();
    }
    if let Some(name) = client.server_name() {
        cluster["tls-server-name"] = name.into();
    }
    let user = match client.identity()? {
        None => json!({}),
        Some(Identity::Token(token)) => json!({"token": token}),
        Some(Identity::Certificate { certificate, key }) => {
            json!({"client-certificate-data": STANDARD.encode(certificate), "client-key-data": STANDARD.encode(key)})
        }
    };
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "orch", "cluster": cluster}],
        "users": [{"name": "orch", "user": user}],
        "contexts": [{"name": "orch", "context": {"cluster": "orch", "user": "orch", "namespace": session.namespace()}}],
        "current-context": "orch",
    });
    output::raw(manifest::to_yaml(&config).as_bytes())?;
    Ok(Exit::Success)
}

/// The output is handed to others, so a key that is kept in the same file must stay behind.
fn certificates_in(pem: &[u8]) -> String {
    const END: &str = "-----END CERTIFICATE-----";
    let text = String::from_utf8_lossy(pem);
    let blocks = text.split_inclusive(END).filter(|part| part.ends_with(END));
    blocks.filter_map(|part| Some(format!("{}\n", &part[part.rfind("-----BEGIN CERTIFICATE-----")?..]))).collect()
}
