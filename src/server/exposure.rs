//! Who can reach a daemon's port.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, bail};
use tokio::net::TcpListener;

use super::connection::Listener;
use crate::net::tls::Credentials;

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct ListenOptions {
    /// Serve TLS and authenticate callers, with ca.crt, tls.crt and tls.key from this folder
    #[arg(long, value_name = "DIR")]
    pub tls: Option<PathBuf>,
    /// Listen beyond loopback without --tls: whoever reaches the port can then run commands on the nodes
    #[arg(long, conflicts_with = "tls")]
    pub insecure: bool,
}

impl ListenOptions {
    pub async fn bind(&self, address: SocketAddr) -> anyhow::Result<Listener> {
        let tls = self.tls.as_deref().map(Credentials::open).transpose()?;
        if tls.is_none() && !address.ip().is_loopback() {
            if !self.insecure {
                bail!(
                    "cannot listen on {address}: beyond loopback orch needs TLS and authentication; give --tls with a \
                     folder from `orchd init`, or --insecure to let whoever reaches the port run commands on the nodes"
                );
            }
            tracing::warn!("{address} is open to anybody, without TLS or authentication");
        }
        let socket = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        Ok(Listener::new(socket, tls))
    }

    /// Whether all callers are on this machine, so that one who names another host must be a web page.
    pub fn is_local_only(&self) -> bool {
        self.tls.is_none() && !self.insecure
    }
}
