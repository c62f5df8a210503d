//! `orchd join`: enrols this machine as a node.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rustls::ClientConfig;

use super::init::say;
use crate::agent::credentials::{Failure, Wallet, ask, send};
use crate::agent::{name_or_host_name, node_name};
use crate::model::{AUTHORITIES_PATH, identity};
use crate::net::pki::{certificates, files};
use crate::net::tls::{self, Credentials, Trust};
use crate::net::{https_url, tls_client};
use crate::store::Backoff;

const PATIENCE: Duration = Duration::from_secs(300);
const LONGEST_BUNDLE: usize = 1 << 20;

#[derive(clap::Args)]
pub(super) struct JoinOptions {
    /// The URL of a controller, which is waited for if it is not up
    #[arg(long, value_name = "URL", value_parser = https_url)]
    server: String,
    /// A token from `orchctl create token --enrol`; ORCH_TOKEN keeps it out of the list of processes
    #[arg(long, conflicts_with = "tls")]
    token: Option<String>,
    /// The hash of the cluster's CA, which was printed with the token
    #[arg(long, value_name = "sha256:HEX", value_parser = hash, conflicts_with = "tls")]
    ca_hash: Option<String>,
    /// In place of a token and a hash: the TLS folder of an enroller or an admin
    #[arg(long, value_name = "DIR")]
    tls: Option<PathBuf>,
    /// The node's name [default: the host name]
    #[arg(long, value_parser = node_name)]
    name: Option<String>,
    /// The data folder of the agent that will run here
    #[arg(long, value_name = "DIR", default_value = "/var/lib/orch")]
    data_dir: PathBuf,
}

pub(super) async fn run(options: JoinOptions) -> anyhow::Result<()> {
    let (wallet, server, place) = (Wallet::of(&options.data_dir), options.server.as_str(), options.data_dir.display());
    let _lock = files::lock_private_folder(wallet.path())?;
    let joined_as = wallet.settings()?.map(|settings| settings.name);
    if let Some(old) = &joined_as {
        let is_same = options.name.as_ref().is_none_or(|name| name == old);
        ensure!(is_same, "{place} has joined as node {old}: remove {} to join anew", wallet.path().display());
        if wallet.has_valid_certificate() {
            say(format_args!("{place} has joined as node {old} already"));
            return Ok(());
        }
    }
    let name = name_or_host_name(joined_as.or(options.name))?;
    let controller = Trust::Name(identity::CONTROLLER.into());
    let token = options.token.or_else(|| std::env::var("ORCH_TOKEN").ok()).filter(|token| !token.is_empty());
    let (tls, token) = match (&options.tls, token, &options.ca_hash) {
        (Some(folder), ..) => (Credentials::open(folder)?.client_config(controller)?, None),
        (None, Some(token), Some(hash)) => (pinned(server, hash, controller).await?, Some(token)),
        _ => bail!("give --token and --ca-hash, as `orchctl create token --enrol` prints them, or give --tls"),
    };
    let (http, request) = (tls_client(tls).build()?, wallet.request()?);
    let answer = patiently(server, async || ask(&http, server, &name, token.as_deref(), &request).await).await?;
    wallet.store(&name, server, &answer)?;
    if answer.addresses.etcd.iter().all(|url| is_local(url)) && !is_local(server) {
        tracing::warn!(
            "this node is told to reach etcd on loopback: unless it runs here, give controllers --agent-etcd"
        );
    }
    say(format_args!("joined as node {name}; start it with: orchd agent --data-dir {place} --listen 0.0.0.0:7647"));
    Ok(())
}

/// Trusts only the one CA that has the hash: whatever else came with it came from an unknown server.
async fn pinned(server: &str, hash: &str, trust: Trust) -> anyhow::Result<ClientConfig> {
    let http = tls_client(tls::unchecked_config()?).build()?;
    let fetch = async || {
        let (mut answer, mut bundle) = (send(http.get(format!("{server}{AUTHORITIES_PATH}"))).await?, Vec::new());
        let broke_off = |_| Failure::Unavailable("closed the connection".into());
        while bundle.len() < LONGEST_BUNDLE
            && let Some(chunk) = answer.chunk().await.map_err(broke_off)?
        {
            bundle.extend(chunk);
        }
        Ok(String::from_utf8_lossy(&bundle).into_owned())
    };
    let offered = certificates(&patiently(server, fetch).await?).with_context(|| format!("{server} sent no CA"))?;
    let authority = offered.into_iter().find(|authority| tls::sha256(authority) == hash);
    let authority =
        authority.with_context(|| format!("no CA of {server} has the hash {hash}, so the token was not sent"))?;
    Ok(tls::pinned_config(authority, trust)?)
}

async fn patiently<T>(server: &str, attempt: impl AsyncFn() -> Result<T, Failure>) -> anyhow::Result<T> {
    let (mut backoff, mut last_said, began) = (Backoff::reconnect(), String::new(), Instant::now());
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(Failure::Unavailable(why)) if began.elapsed() < PATIENCE => {
                if why != last_said {
                    tracing::info!("waiting: the controller at {server} {why}");
                    last_said = why;
                }
                backoff.wait().await;
            }
            Err(why) => bail!("the controller at {server} {why}"),
        }
    }
}

fn is_local(url: &str) -> bool {
    ["://127.", "://localhost:", "://[::1]"].iter().any(|start| url.contains(start))
}

fn hash(text: &str) -> Result<String, &'static str> {
    let is_hex = |digits: &str| digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    let is_hash = text.strip_prefix("sha256:").is_some_and(is_hex);
    is_hash.then(|| text.to_ascii_lowercase()).ok_or("write sha256: and 64 hexadecimal digits")
}
