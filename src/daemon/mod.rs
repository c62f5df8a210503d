//! `orchd`: its command line, logging and signals.

mod dev;
mod enrolled;
mod init;
mod join;
mod private_etcd;

use std::io::{IsTerminal, Write, stderr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use crate::agent::{self, AgentOptions, OnShutdown};
use crate::server::{self, ControllerOptions};
use crate::store::EtcdConfig;

/// An agent mostly waits, and each thread costs memory on every node.
const AGENT_THREADS: usize = 2;

/// Runs orch's controllers and agents
#[derive(Parser)]
#[command(name = "orchd", version, after_help = "Logs go to stderr. Set RUST_LOG=orch=debug for more.")]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    /// Serve the API and, while elected, schedule the cluster's work
    Controller {
        #[command(flatten)]
        etcd: EtcdOptions,
        #[command(flatten)]
        options: ControllerOptions,
    },
    /// Run this machine's tasks, which go on running when the agent ends
    Agent {
        #[command(flatten)]
        etcd: enrolled::AgentEtcdOptions,
        #[command(flatten)]
        options: AgentOptions,
    },
    /// Make a cluster's certificate authorities and credentials, or those of them that are missing
    Init(init::InitOptions),
    /// Make orch's users and roles in etcd and turn its authentication on, as etcd's root user
    InitEtcd(EtcdOptions),
    /// Enrol this machine as a node, so that `orchd agent` needs no addresses or credentials
    Join(join::JoinOptions),
    /// Run a whole cluster on this machine, with a private etcd; Ctrl-C stops its tasks too
    Dev(dev::DevOptions),
    #[command(hide = true, name = private_etcd::SUBCOMMAND)]
    PrivateEtcd(private_etcd::Tether),
}

#[derive(clap::Args)]
struct EtcdOptions {
    /// etcd's client URLs, joined by commas, such as http://127.0.0.1:2379
    #[arg(long, value_name = "URLS", required = true, value_delimiter = ',', value_parser = etcd_url)]
    #[allow(rustdoc::bare_urls, reason = "this is help text")]
    etcd: Vec<String>,
    /// What the cluster's keys in etcd start with
    #[arg(long, value_name = "PREFIX", default_value = EtcdConfig::DEFAULT_PREFIX)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    etcd_prefix: String,
    /// Reach etcd by mutual TLS, with ca.crt, tls.crt and tls.key from this folder
    #[arg(long, value_name = "DIR")]
    etcd_tls: Option<PathBuf>,
}

impl EtcdOptions {
    fn config(self) -> EtcdConfig {
        let config = EtcdConfig::new(self.etcd).with_prefix(&self.etcd_prefix);
        self.etcd_tls.into_iter().fold(config, EtcdConfig::with_tls)
    }
}

/// An address that can never work would otherwise look like an etcd that is down, and be tried for ever.
fn etcd_url(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let url = if text.contains("://") { text.into() } else { format!("http://{text}") };
    match reqwest::Url::parse(&url) {
        Ok(parsed)
            if matches!(parsed.scheme(), "http" | "https") && parsed.path() == "/" && parsed.username().is_empty() =>
        {
            Ok(url)
        }
        _ => Err("write http://HOST:PORT or https://HOST:PORT"),
    }
}

/// Runs `orchd` with the process's arguments.
pub fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(stderr(), "orchd: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Controller { etcd, options } => serve(&mut Builder::new_multi_thread(), async |shutdown| {
            let listener = options.exposure.bind(options.listen).await?;
            server::run(etcd.config(), options, listener, shutdown).await
        }),
        Command::Init(options) => finish(init::run(options)),
        Command::InitEtcd(etcd) => finish(init::etcd::run(&etcd.config())),
        Command::Join(options) => finish(join::run(options)),
        Command::Agent { etcd, mut options } => {
            let etcd = etcd.settle(&mut options)?;
            serve(Builder::new_multi_thread().worker_threads(AGENT_THREADS), async |shutdown| {
                agent::run(etcd, options, OnShutdown::LeaveTasks, shutdown).await
            })
        }
        Command::Dev(options) => serve(&mut Builder::new_multi_thread(), |shutdown| dev::run(options, shutdown)),
        Command::PrivateEtcd(tether) => Err(tether.become_etcd()),
    }
}

/// Runs work that has an end, unless a signal comes first.
fn finish(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    serve(&mut Builder::new_current_thread(), async |shutdown| {
        shutdown.run_until_cancelled(work).await.context("interrupted; it is safe to run it again")?
    })
}

/// Runs `daemon` on the main thread, with a token that is cancelled when it should end.
fn serve<F>(runtime: &mut Builder, daemon: impl FnOnce(CancellationToken) -> F) -> anyhow::Result<()>
where
    F: Future<Output = anyhow::Result<()>>,
{
    start_logging();
    let runtime = runtime.enable_all().build().context("cannot start threads")?;
    let outcome = runtime.block_on(async { daemon(cancelled_by_signals()?).await });
    // Dropping the runtime would wait for a thread that is stuck in a name lookup or on a dead disk.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}

fn start_logging() {
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy())
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .with_target(false)
        // Reporting a failed write to stderr on stderr would panic.
        .log_internal_errors(false)
        .init();
}

/// Later signals change nothing, so that an impatient Ctrl-C cannot cut the cleaning up short.
fn cancelled_by_signals() -> anyhow::Result<CancellationToken> {
    let shutdown = CancellationToken::new();
    // Under nohup there is no terminal, and SIGHUP must stay ignored.
    let hangup = stderr().is_terminal().then(SignalKind::hangup);
    for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup) {
        let (mut signals, shutdown) = (signal(kind).context("cannot handle signals")?, shutdown.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                if !shutdown.is_cancelled() {
                    tracing::info!("shutting down");
                }
                shutdown.cancel();
            }
        });
    }
    Ok(shutdown)
}

/// Every route and operation of the API, for the test that tries each as several callers.
pub fn routes() -> Vec<String> {
    server::inventory()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_collide() {
        <Command as clap::CommandFactory>::command().debug_assert();
    }

    #[test]
    fn etcd_addresses_that_cannot_work_are_refused() {
        assert_eq!(etcd_url(" 127.0.0.1:2379").as_deref(), Ok("http://127.0.0.1:2379"));
        assert_eq!(etcd_url("http://[::1]:2379").as_deref(), Ok("http://[::1]:2379"));
        for bad in ["", "unix://a", "http://a:99999", "http://a:1/v3", "http://me:secret@a:1", "a b"] {
            assert!(etcd_url(bad).is_err(), "{bad:?}");
        }
    }
}
