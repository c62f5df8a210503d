//! Runs the Job objects of a Kubernetes cluster on orch. `docs/bridge.md` is the manual.

mod kubernetes;
mod mark;
mod queue;
mod status;
mod sync;
mod watch;

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use axum::routing::get;
use clap::Parser;
use orch::client::Client;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use kubernetes::Kubernetes;
use sync::Bridge;
use watch::Readiness;

/// Runs the Job objects of a Kubernetes cluster on orch.
///
/// It reaches Kubernetes by KUBECONFIG, or as its pod's service account.
#[derive(Parser)]
#[command(name = "orch-bridge", version)]
struct Options {
    /// The address of orch's API
    #[arg(long, value_name = "URL")]
    server: String,
    /// A folder with ca.crt, tls.crt and tls.key for orch's API
    #[arg(long, value_name = "DIR")]
    tls: Option<PathBuf>,
    /// Serve only this namespace; may be repeated [default: all]
    #[arg(long = "namespace", value_name = "NS", value_parser = plain_name)]
    namespaces: Vec<String>,
    /// Where to serve /healthz and /readyz
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// What tells this Kubernetes cluster's jobs from another's [default: the UID of its namespace kube-system]
    #[arg(long, value_name = "ID", value_parser = plain_name)]
    cluster_id: Option<String>,
    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    log_format: String,
}

/// Names an object and its job.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    namespace: String,
    name: String,
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

fn plain_name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let fits = is_plain && (1..=63).contains(&text.len());
    fits.then(|| text.to_owned()).ok_or("it takes 1 to 63 lower-case letters, digits and dashes")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    // kube logs each failed request, and the bridge reports what comes of it.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info,kube_client=off,kube_runtime=off".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match options.log_format.as_str() {
        "json" => log.json().flatten_event(true).init(),
        _ => log.with_ansi(std::io::stderr().is_terminal()).init(),
    }
    match until_signal(options).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(error = format!("{error:#}"), "cannot run");
            ExitCode::FAILURE
        }
    }
}

/// Every step is one guarded write, so any moment is a good one to stop at.
async fn until_signal(options: Options) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        result = run(options) => result,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

async fn run(options: Options) -> Result<()> {
    // This comes first, since it also chooses the cryptography that kube uses.
    let orch = options.tls.iter().fold(Client::builder(&options.server), |it, folder| it.tls_folder(folder)).build()?;
    let kubernetes = Kubernetes::connect().await?;
    let mut scopes: Vec<Option<String>> = options.namespaces.into_iter().map(Some).collect();
    if scopes.is_empty() {
        scopes.push(None);
    }
    let readiness = Arc::new(Readiness::default());
    if let Some(address) = options.listen {
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        tokio::spawn(axum::serve(listener, probes(Arc::clone(&readiness))).into_future());
    }
    let cluster = match options.cluster_id {
        Some(id) => id,
        None => identify(&kubernetes).await,
    };
    tracing::info!(cluster, server = orch.address(), "bridging");
    let bridge = Arc::new(Bridge { kubernetes, orch, cluster });
    queue::run(&bridge, watch::start(&bridge, &scopes, &readiness)).await;
    Ok(())
}

async fn identify(kubernetes: &Kubernetes) -> String {
    loop {
        match kubernetes.cluster_id().await {
            Ok(id) => return id,
            Err(error) => tracing::warn!(error = format!("{error:#}"), "waiting to learn which cluster this is"),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

fn probes(readiness: Arc<Readiness>) -> axum::Router {
    let ready = move || async move {
        match readiness.obstacle() {
            None => (StatusCode::OK, "ok\n".to_owned()),
            Some(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
        }
    };
    axum::Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready))
}
