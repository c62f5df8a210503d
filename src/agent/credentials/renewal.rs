//! Keeps an enrolled node's certificate, CAs and etcd credential as the controllers would have them.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::bail;

use super::{Settings, Wallet, ask};
use crate::agent::controllers::Controllers;
use crate::model::{EnrolAnswer, identity};
use crate::net::pki::files;
use crate::net::tls::{Credentials, Trust};
use crate::store::Backoff;

pub(in crate::agent) struct Renewal {
    wallet: Wallet,
    settings: Settings,
    http: reqwest::Client,
}

impl Renewal {
    pub fn new(wallet: Wallet, settings: Settings) -> anyhow::Result<Self> {
        let tls = Credentials::open(&wallet.tls())?.client_config(Trust::Name(identity::CONTROLLER.into()))?;
        Ok(Self { wallet, settings, http: crate::net::tls_client(tls).build()? })
    }

    pub async fn run(mut self, controllers: &Controllers) -> Infallible {
        let (mut backoff, mut last_said) =
            (Backoff::new(Duration::from_millis(250), Duration::from_secs(60)), String::new());
        loop {
            match self.check(controllers).await {
                Ok(wait) => {
                    backoff.reset();
                    if !std::mem::take(&mut last_said).is_empty() {
                        tracing::info!("the node's credentials are up to date again");
                    }
                    // Agents that started together must not go on asking together.
                    tokio::time::sleep(wait.max(Duration::from_secs(1)).mul_f64(0.75 + fastrand::f64() / 4.0)).await;
                }
                Err(error) => {
                    let why = format!("{error:#}");
                    if why != last_said {
                        tracing::warn!("cannot renew the node's credentials, and will keep trying: {why}");
                        last_said = why;
                    }
                    backoff.wait().await;
                }
            }
        }
    }

    /// Gives how long to wait before the next.
    async fn check(&mut self, controllers: &Controllers) -> anyhow::Result<Duration> {
        if !self.wallet.has_valid_certificate() {
            bail!("its certificate has expired or cannot be read: run `orchd join` again");
        }
        let answer = self.ask_any(controllers).await?;
        let (wait, wallet, old) = (answer.check_after.into(), self.wallet.clone(), self.settings.clone());
        let store = move || {
            let _lock = files::lock_private_folder(wallet.path())?;
            wallet.store(&old.name, &old.joined_at, &answer)
        };
        let old = std::mem::replace(&mut self.settings, tokio::task::spawn_blocking(store).await??).addresses;
        let new = &self.settings.addresses;
        controllers.told(&new.servers);
        if (&old.etcd, &old.etcd_prefix) != (&new.etcd, &new.etcd_prefix) {
            tracing::warn!("etcd is at {:?} now, which the agent will use when it is restarted", new.etcd.join(","));
        }
        Ok(wait)
    }

    async fn ask_any(&self, controllers: &Controllers) -> anyhow::Result<EnrolAnswer> {
        let (request, mut failures) = (self.wallet.request()?, Vec::new());
        let mut servers = controllers.addresses().await.unwrap_or_default();
        if !servers.contains(&self.settings.joined_at) {
            servers.push(self.settings.joined_at.clone());
        }
        for server in servers {
            match ask(&self.http, &server, &self.settings.name, None, &request).await {
                Ok(answer) => return Ok(answer),
                Err(why) => failures.push(format!("the controller at {server} {why}")),
            }
        }
        failures.sort();
        bail!(failures.join("; "))
    }
}
