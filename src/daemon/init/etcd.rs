//! `orchd init-etcd`: etcd's users and roles.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use super::say;
use crate::store::{Backoff, Etcd, EtcdConfig, StoreError, roles, version};

/// Long enough for etcd's members to be started after it, and to find each other.
const PATIENCE: Duration = Duration::from_secs(300);

pub(in crate::daemon) async fn run(config: &EtcdConfig) -> anyhow::Result<()> {
    anyhow::ensure!(
        config.tls.is_some(),
        "give --etcd-tls: orch's users have no passwords, so without TLS none could log in"
    );
    let etcd = Etcd::connect(config).await?;
    let (mut backoff, mut last_said, began) = (Backoff::reconnect(), String::new(), Instant::now());
    let done = loop {
        let why = match roles::ensure(&etcd).await {
            Ok(done) => break done,
            Err(error @ StoreError::Unavailable { .. }) => error.to_string(),
            // Another process changed a user or role while the call was on its way.
            Err(StoreError::Refused(why)) if why.contains("auth store is old") => why,
            Err(error) => return Err(error).context("cannot make etcd's roles, which only its user root may do"),
        };
        if began.elapsed() > PATIENCE {
            bail!("gave up after {}s: {why}", PATIENCE.as_secs());
        }
        if why != last_said {
            tracing::info!("waiting: {why}");
            last_said = why;
        }
        backoff.wait().await;
    };
    done.iter().for_each(|step| say(format_args!("etcd: {step}")));
    say("etcd has orch's users and roles, and authentication is on");
    let _ = tokio::time::timeout(Duration::from_secs(3), version::warn_of_weak_roles(config.clone())).await;
    Ok(())
}
