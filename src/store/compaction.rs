//! Discards etcd's old history, which it otherwise keeps until it is full.

use std::time::Duration;

use super::{Etcd, StoreError, format};

/// Keeps between one and two periods of history. It writes no key, so every replica may run it,
/// and it works on a full etcd.
pub(crate) async fn run(etcd: Etcd, period: Duration) {
    let (mut period_ago, mut compacted) = (None, None);
    loop {
        if let Some(revision) = period_ago.filter(|_| period_ago != compacted) {
            match etcd.compact(revision).await {
                Ok(()) => compacted = period_ago,
                Err(StoreError::Refused(why)) if why.contains("permission denied") => {
                    return tracing::warn!(
                        "this etcd lets only root compact, so this controller will not: run etcd with \
                         --auto-compaction-retention=5m or it will fill up, and controllers with --compact-every 0"
                    );
                }
                Err(error) => tracing::warn!("could not compact etcd: {error}"),
            }
        }
        period_ago = etcd.read([format::KEY]).await.ok().map(|(revision, _)| revision);
        tokio::time::sleep(period).await;
    }
}
