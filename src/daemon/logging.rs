//! The log on stderr, as text or as one JSON object to a line.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{IsTerminal, Write, stderr};
use std::panic::PanicHookInfo;

use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(super) enum LogFormat {
    #[default]
    Text,
    Json,
}

impl LogFormat {
    pub fn start(self) {
        let wanted = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_default();
        let log = tracing_subscriber::fmt()
            .with_env_filter(filter(&wanted))
            .with_writer(stderr)
            // Reporting a failed write to stderr on stderr would panic.
            .log_internal_errors(false);
        match self {
            Self::Text => {
                let has_colour = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
                log.with_ansi(has_colour).with_target(false).init();
            }
            Self::Json => {
                log.with_ansi(false).json().flatten_event(true).with_current_span(false).with_span_list(false).init();
                std::panic::set_hook(Box::new(log_panic));
            }
        }
        for directive in directives(&wanted).filter(|directive| !is_valid(directive)) {
            tracing::warn!("RUST_LOG has {directive:?}, which means nothing and is ignored");
        }
    }

    /// Says why the process ends.
    pub fn fail(self, why: &str) {
        match self {
            Self::Text => drop(writeln!(stderr(), "orchd: {why}")),
            Self::Json => tracing::error!(target: "orch::fatal", "{why}"),
        }
    }
}

/// The record of who changed what, and of why the process died, is kept unless `wanted` names those very targets.
fn filter(wanted: &str) -> EnvFilter {
    let mut chosen: Vec<&str> = directives(wanted).filter(|directive| is_valid(directive)).collect();
    if chosen.is_empty() {
        chosen.push("info");
    }
    for kept in ["orch::audit=info", "orch::fatal=error", "orch::panic=error"] {
        if !chosen.iter().any(|directive| directive.split('=').next() == kept.split('=').next()) {
            chosen.push(kept);
        }
    }
    EnvFilter::builder().parse_lossy(chosen.join(","))
}

fn directives(wanted: &str) -> impl Iterator<Item = &str> {
    wanted.split(',').map(str::trim).filter(|directive| !directive.is_empty())
}

/// The crate would complain of one that is not on stderr, in plain text.
fn is_valid(directive: &str) -> bool {
    EnvFilter::builder().parse(directive).is_ok()
}

fn log_panic(panic: &PanicHookInfo<'_>) {
    let backtrace = Backtrace::capture();
    let backtrace = (backtrace.status() == BacktraceStatus::Captured).then(|| backtrace.to_string());
    let (location, thread) = (panic.location().map(ToString::to_string), std::thread::current());
    let message = panic.payload_as_str().unwrap_or("a panic with no message");
    tracing::error!(target: "orch::panic", location, thread = thread.name(), backtrace, "{message}");
}
