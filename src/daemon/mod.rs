//! `orchd`: its command line.

mod dev;
mod enrolled;
mod init;
mod join;
mod logging;
mod private_etcd;
mod probe;
mod settings;
mod signals;
mod simulate;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::builder::NonEmptyStringValueParser;
use clap::{CommandFactory, FromArgMatches, Parser};
use tokio::runtime::Builder;
use tokio_util::sync::CancellationToken;

use self::logging::LogFormat;
use self::settings::Settings;
use crate::agent::{self, AgentOptions, OnShutdown};
use crate::cli::completion::Completion;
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
    /// Get a URL and exit with 0 if the answer is a success, as a container's health check
    Probe(probe::Probe),
    /// Print the script with which a shell completes orchd's commands and flags
    Completion(Completion),
    #[command(hide = true, name = private_etcd::SUBCOMMAND)]
    PrivateEtcd(private_etcd::Tether),
    /// For benchmarks: run agents that report their tasks as running and start none
    #[command(hide = true)]
    SimulateAgents {
        #[command(flatten)]
        etcd: EtcdOptions,
        #[command(flatten)]
        fleet: simulate::Fleet,
    },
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
    let settings = Settings::gather(&described(), std::env::args_os().collect());
    let log = settings.log_format();
    log.start();
    match parse(&settings, log).map(run) {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(error)) => {
            log.fail(&format!("{error:#}"));
            ExitCode::FAILURE
        }
        Err(code) => code,
    }
}

fn described() -> clap::Command {
    settings::describe(Command::command())
}

/// Without a command to run it has said why, or printed the help that was asked for.
fn parse(settings: &Settings, log: LogFormat) -> Result<Command, ExitCode> {
    const WRONG_USE: u8 = 2;
    if !settings.mistakes.is_empty() {
        settings.mistakes.iter().for_each(|mistake| log.fail(mistake));
        return Err(WRONG_USE.into());
    }
    let parsed = described().try_get_matches_from(&settings.arguments).and_then(|it| Command::from_arg_matches(&it));
    parsed.map_err(|error| {
        let complaint = error.to_string();
        match log {
            LogFormat::Json if error.use_stderr() => log.fail(complaint.trim_end()),
            _ => drop(error.print()),
        }
        settings.explain(&complaint).for_each(|origin| log.fail(&origin));
        if error.use_stderr() { WRONG_USE.into() } else { ExitCode::SUCCESS }
    })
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
        Command::Probe(probe) => probe.run(),
        Command::Completion(completion) => completion.print(&described()),
        Command::PrivateEtcd(tether) => Err(tether.become_etcd()),
        Command::SimulateAgents { etcd, fleet } => {
            serve(&mut Builder::new_current_thread(), |shutdown| fleet.run(etcd.config(), shutdown))
        }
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
    let runtime = runtime.enable_all().build().context("cannot start threads")?;
    let outcome = runtime.block_on(async { daemon(signals::cancelled_by_signals()?).await });
    // Dropping the runtime would wait for a thread that is stuck in a name lookup or on a dead disk.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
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
        described().debug_assert();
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
