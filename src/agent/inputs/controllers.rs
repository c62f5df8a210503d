//! Which controllers there are, and in which order to try them.

use std::net::SocketAddr;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::model::Controller;
use crate::runtime::CONTROLLERS_PREFIX;
use crate::store::{Etcd, StoreError, format};

/// A node's streams fail together, and one list serves them all for this long.
const FRESH_FOR: Duration = Duration::from_millis(500);
/// How long to wait for etcd when the controllers that are known can be tried instead.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Controllers {
    etcd: Etcd,
    /// The most promising first.
    known: Mutex<Vec<SocketAddr>>,
    listed_at: tokio::sync::Mutex<Option<Instant>>,
}

impl Controllers {
    pub fn new(etcd: Etcd) -> Self {
        Self { etcd, known: Mutex::default(), listed_at: tokio::sync::Mutex::default() }
    }

    /// At least one, or why there is none.
    pub async fn addresses(&self) -> Result<Vec<SocketAddr>, String> {
        if self.known.lock().is_empty() {
            self.refresh().await.map_err(|error| format!("cannot look for a controller: {error}"))?;
        } else if let Ok(Err(error)) = timeout(PATIENCE, self.refresh()).await {
            tracing::debug!("trying the controllers that were last listed: {error}");
        }
        let known = self.known.lock().clone();
        if known.is_empty() { Err("no controller is running".into()) } else { Ok(known) }
    }

    pub fn try_last(&self, address: SocketAddr) {
        self.known.lock().sort_by_key(|known| *known == address);
    }

    async fn refresh(&self) -> Result<(), StoreError> {
        let mut listed_at = self.listed_at.lock().await;
        if listed_at.is_some_and(|at| at.elapsed() < FRESH_FOR) {
            return Ok(());
        }
        let (revision, _) = self.etcd.read([format::KEY]).await?;
        let listed = self.etcd.list(CONTROLLERS_PREFIX, revision).await?;
        let mut live: Vec<_> = listed.iter().filter_map(|raw| loopback_address(&raw.value)).collect();
        // A controller that was killed and started again is listed twice for a while.
        live.sort();
        live.dedup();
        fastrand::shuffle(&mut live);
        let mut known = self.known.lock();
        live.sort_by_key(|address| known.iter().position(|known| known == address));
        (*known, *listed_at) = (live, Some(Instant::now()));
        Ok(())
    }
}

/// Secrets travel unencrypted, so they must not leave this machine.
fn loopback_address(value: &[u8]) -> Option<SocketAddr> {
    let controller: Controller = serde_json::from_slice(value).ok()?;
    controller.address.strip_prefix("http://")?.parse().ok().filter(|address: &SocketAddr| address.ip().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ObjectMeta;

    #[test]
    fn only_loopback_controllers_count() {
        let counts = |address: &str| {
            let controller = Controller::new(ObjectMeta::named("", "id"), address.into());
            loopback_address(&serde_json::to_vec(&controller).unwrap()).is_some()
        };
        assert!(counts("http://127.0.0.1:7646") && counts("http://[::1]:7646"));
        assert!(!counts("http://192.0.2.1:7646") && !counts("http://localhost.example:7646") && !counts(""));
    }
}
