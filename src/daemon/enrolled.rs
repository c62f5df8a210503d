//! An agent's settings: its flags, and for the rest what `orchd join` has stored.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::builder::NonEmptyStringValueParser;

use crate::agent::AgentOptions;
use crate::agent::credentials::Wallet;
use crate::store::EtcdConfig;

#[derive(clap::Args)]
pub(super) struct AgentEtcdOptions {
    /// etcd's client URLs, joined by commas [default: those that `orchd join` was told]
    #[arg(long, value_name = "URLS", value_delimiter = ',', value_parser = super::etcd_url)]
    etcd: Vec<String>,
    /// What the cluster's keys in etcd start with [default: what `orchd join` was told, or /orch/v1/]
    #[arg(long, value_name = "PREFIX", value_parser = NonEmptyStringValueParser::new())]
    etcd_prefix: Option<String>,
    /// Reach etcd by mutual TLS, with ca.crt, tls.crt and tls.key from this folder [default: what `orchd join` was given]
    #[arg(long, value_name = "DIR")]
    etcd_tls: Option<PathBuf>,
}

impl AgentEtcdOptions {
    /// Also fills in the name and the TLS folder of a node that has joined.
    pub fn settle(mut self, agent: &mut AgentOptions) -> anyhow::Result<EtcdConfig> {
        let wallet = Wallet::of(&agent.data_dir);
        if let Some(settings) = wallet.settings()? {
            ensure!(!agent.exposure.insecure, "this node has joined a cluster with TLS, so it takes no --insecure");
            agent.name.get_or_insert(settings.name);
            agent.exposure.tls.get_or_insert_with(|| wallet.tls());
            self.etcd_prefix.get_or_insert(settings.addresses.etcd_prefix);
            if self.etcd.is_empty() {
                self.etcd = settings.addresses.etcd;
            }
            if self.etcd.iter().any(|url| url.starts_with("https://")) {
                self.etcd_tls.get_or_insert_with(|| wallet.etcd());
            }
        } else if self.etcd.is_empty() {
            bail!("{} has not joined a cluster: run `orchd join`, or give --etcd", agent.data_dir.display());
        }
        let prefix = self.etcd_prefix.as_deref().unwrap_or(EtcdConfig::DEFAULT_PREFIX);
        Ok(self.etcd_tls.into_iter().fold(EtcdConfig::new(self.etcd).with_prefix(prefix), EtcdConfig::with_tls))
    }
}
