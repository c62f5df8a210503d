//! What a controller hands to the nodes that it enrols.

use std::path::PathBuf;

use anyhow::{Context, ensure};

use crate::model::{ClusterAddresses, Duration, TlsFiles};
use crate::net::pki::{Authority, files, subject_of};
use crate::net::server_url;
use crate::store::{EtcdConfig, roles};

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct EnrolOptions {
    /// Enrol nodes, and sign their certificates with the CA whose tls.crt and tls.key are in this folder
    #[arg(long, value_name = "DIR", requires = "tls")]
    signer: Option<PathBuf>,
    /// The TLS folder that enrolled agents are given for etcd
    #[arg(long, value_name = "DIR", requires = "signer")]
    agent_etcd_tls: Option<PathBuf>,
    /// The URLs at which enrolled agents reach etcd [default: those of --etcd]
    #[arg(long, value_name = "URLS", value_delimiter = ',', requires = "signer", value_parser = server_url)]
    agent_etcd: Vec<String>,
    /// A URL at which enrolled agents reach the API, in place of what controllers advertise; repeat it for several
    #[arg(long, value_name = "URL", value_delimiter = ',', requires = "signer", value_parser = crate::net::https_url)]
    agent_server: Vec<String>,
    /// How long a node's certificate is valid; its agent gets the next halfway through [default: 90d]
    #[arg(long, value_name = "DURATION", requires = "signer")]
    node_certificate_lifetime: Option<Duration>,
}

/// Its folders are read for each request, so that they can be replaced.
pub(in crate::server) struct Registrar {
    signer: PathBuf,
    etcd_tls: Option<PathBuf>,
    pub(super) addresses: ClusterAddresses,
    pub(super) lifetime: Duration,
}

impl Registrar {
    pub fn new(options: &EnrolOptions, own: &EtcdConfig) -> anyhow::Result<Option<Self>> {
        let Some(signer) = options.signer.clone() else { return Ok(None) };
        let lifetime = options.node_certificate_lifetime.unwrap_or(Duration::from_secs(90 * 24 * 3600));
        ensure!(lifetime >= Duration::from_secs(10), "--node-certificate-lifetime must be at least 10s");
        let etcd = if options.agent_etcd.is_empty() { &own.endpoints } else { &options.agent_etcd }.clone();
        let has_tls = options.agent_etcd_tls.is_some();
        ensure!(
            etcd.iter().all(|url| url.starts_with("https://") == has_tls),
            "agents need --agent-etcd-tls exactly when they reach etcd by https"
        );
        let addresses =
            ClusterAddresses { etcd, etcd_prefix: own.prefix.clone(), servers: options.agent_server.clone() };
        let registrar = Self { signer, etcd_tls: options.agent_etcd_tls.clone(), addresses, lifetime };
        registrar.authority()?;
        registrar.etcd_tls()?;
        Ok(Some(registrar))
    }

    pub(super) fn authority(&self) -> anyhow::Result<Authority> {
        Authority::read(&self.signer)
    }

    pub(super) fn etcd_tls(&self) -> anyhow::Result<Option<TlsFiles>> {
        let Some(folder) = &self.etcd_tls else { return Ok(None) };
        let (files, place) = (files::read_tls_folder(folder)?, folder.display());
        let user = subject_of(&files.certificate).with_context(|| format!("{place} holds no certificate"))?.name;
        ensure!(
            ![roles::ROOT, roles::CONTROLLER].contains(&user.as_str()),
            "--agent-etcd-tls {place} is for etcd's user {user}, whose rights no agent may have"
        );
        Ok(Some(files))
    }
}
