//! The signals that end a daemon.

use std::io::{IsTerminal, stderr};

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Later signals change nothing, so that an impatient Ctrl-C cannot cut the cleaning up short.
pub(super) fn cancelled_by_signals() -> anyhow::Result<CancellationToken> {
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
