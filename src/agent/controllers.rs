//! Which controllers there are, and in which order to try them.

use std::net::SocketAddr;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::model::Controller;
use crate::net::server_url;
use crate::runtime::CONTROLLERS_PREFIX;
use crate::server::ListenOptions;
use crate::store::{Etcd, StoreError, format};

/// A node's streams fail together, and one list serves them all for this long.
const FRESH_FOR: Duration = Duration::from_millis(500);
/// How long to wait for etcd when the controllers that are known can be tried instead.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Controllers {
    etcd: Etcd,
    exposure: ListenOptions,
    /// From `--server`.
    given: Vec<String>,
    /// From the controllers' `--agent-server`.
    told: Mutex<Vec<String>>,
    /// Their URLs, the most promising first.
    known: Mutex<Vec<String>>,
    listed_at: tokio::sync::Mutex<Option<Instant>>,
}

impl Controllers {
    pub fn new(etcd: Etcd, exposure: ListenOptions, given: Vec<String>) -> anyhow::Result<Self> {
        given.iter().try_for_each(|url| check(&exposure, url)).map_err(anyhow::Error::msg)?;
        Ok(Self {
            etcd,
            exposure,
            given,
            told: Mutex::default(),
            known: Mutex::default(),
            listed_at: Default::default(),
        })
    }

    /// Uses these in place of what etcd lists, unless there are none or `--server` named some.
    pub fn told(&self, servers: &[String]) {
        *self.told.lock() = servers.to_vec();
    }

    /// At least one, or why there is none.
    pub async fn addresses(&self) -> Result<Vec<String>, String> {
        let fixed = if self.given.is_empty() { self.told.lock().clone() } else { self.given.clone() };
        if !fixed.is_empty() {
            self.keep(fixed);
        } else if self.known.lock().is_empty() {
            self.refresh().await.map_err(|error| format!("cannot look for a controller: {error}"))?;
        } else if let Ok(Err(error)) = timeout(PATIENCE, self.refresh()).await {
            tracing::debug!("trying the controllers that were last listed: {error}");
        }
        let known = self.known.lock().clone();
        let usable: Vec<_> = known.iter().filter(|url| check(&self.exposure, url).is_ok()).cloned().collect();
        match known.iter().min() {
            _ if !usable.is_empty() => Ok(usable),
            Some(unusable) => check(&self.exposure, unusable).map(|()| usable),
            None => Err("no controller is running".into()),
        }
    }

    pub fn try_last(&self, address: &str) {
        self.known.lock().sort_by_key(|known| known == address);
    }

    async fn refresh(&self) -> Result<(), StoreError> {
        let mut listed_at = self.listed_at.lock().await;
        if listed_at.is_some_and(|at| at.elapsed() < FRESH_FOR) {
            return Ok(());
        }
        let (revision, _) = self.etcd.read([format::KEY]).await?;
        let listed = self.etcd.list(CONTROLLERS_PREFIX, revision).await?;
        let controllers = listed.iter().filter_map(|raw| serde_json::from_slice::<Controller>(&raw.value).ok());
        self.keep(controllers.filter_map(|controller| server_url(&controller.address).ok()).collect());
        *listed_at = Some(Instant::now());
        Ok(())
    }

    fn keep(&self, mut live: Vec<String>) {
        // A controller that was killed and started again is listed twice for a while.
        live.sort();
        live.dedup();
        fastrand::shuffle(&mut live);
        let mut known = self.known.lock();
        live.sort_by_key(|address| known.iter().position(|known| known == address));
        *known = live;
    }
}

/// Secrets must not leave this machine unencrypted, unless that was asked for.
fn check(exposure: &ListenOptions, url: &str) -> Result<(), String> {
    let is_loopback = |place: &str| place.parse().is_ok_and(|address: SocketAddr| address.ip().is_loopback());
    let why = match (url.strip_prefix("http://"), exposure.tls.is_some()) {
        (None, true) => return Ok(()),
        (Some(place), false) if exposure.insecure || is_loopback(place) => return Ok(()),
        (Some(_), false) => "has no TLS and is not on a loopback address, and this agent has no --insecure",
        (Some(_), true) => "has no TLS, and this agent insists on it",
        (None, false) => "needs TLS, and this agent has no certificate: run `orchd join`",
    };
    Err(format!("the controller at {url} {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_is_for_loopback_or_for_those_who_ask() {
        let urls = ["http://127.0.0.1:7646", "http://[::1]:7646", "http://192.0.2.1:7646", "https://a.example:7646"];
        let usable = |tls: Option<&str>, insecure| {
            urls.map(|url| check(&ListenOptions { tls: tls.map(Into::into), insecure }, url).is_ok())
        };
        assert_eq!(usable(None, false), [true, true, false, false]);
        assert_eq!(usable(None, true), [true, true, true, false]);
        assert_eq!(usable(Some("tls"), false), [false, false, false, true]);
    }
}
