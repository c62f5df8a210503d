//! The node's claim to its name, and when etcd last confirmed it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::model::{NodeInfo, NodeLease, ObjectMeta, Revision};
use crate::state::{Key, Record, Table};
use crate::store::{Etcd, EtcdConfig, Lease, StoreError, codec};

/// How long a new agent holds back restarts, in case etcd says that the allocation has moved.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(super) enum RegisterError {
    #[error(
        "the node name {name:?} is held by another agent ({holder}): choose another with --name, or stop that agent \
         and let its lease run out"
    )]
    NameTaken { name: String, holder: String },
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The agent's tie to its cluster.
pub(super) struct Contact {
    ttl: Duration,
    began: Instant,
    /// The lease that the node's key was last bound to.
    lease: Mutex<Option<Arc<Lease>>>,
    /// Cancelled once the allocations have been listed.
    pub listed: CancellationToken,
    is_following: AtomicBool,
}

impl Contact {
    pub fn new(ttl: Duration) -> Self {
        Self {
            ttl,
            began: Instant::now(),
            lease: Mutex::default(),
            listed: CancellationToken::new(),
            is_following: AtomicBool::new(false),
        }
    }

    pub fn has_registered(&self) -> bool {
        self.lease.lock().is_some()
    }

    pub fn set_following(&self, is_following: bool) {
        self.is_following.store(is_following, Ordering::Relaxed);
    }

    /// Why the agent would not hear of new work, if so.
    pub fn fitness(&self) -> Result<(), &'static str> {
        match () {
            () if !self.has_registered() => Err("the node is not registered yet"),
            () if self.silence() > self.ttl => Err("etcd has not confirmed the node's lease in time"),
            () if !self.is_following.load(Ordering::Relaxed) => Err("the agent is not following its allocations"),
            () => Ok(()),
        }
    }

    /// For how long the lease has gone unconfirmed.
    pub fn silence(&self) -> Duration {
        self.lease.lock().as_ref().map_or(self.began, |lease| lease.renewed_at()).elapsed()
    }

    /// Ends when the lease has gone unconfirmed for that long.
    pub async fn silent_for(&self, limit: Duration) {
        // Renewals are a quarter of the TTL apart, so a shorter silence is no sign of anything.
        let limit = limit.max(self.ttl / 2);
        loop {
            match limit.checked_sub(self.silence()) {
                Some(left) => tokio::time::sleep(left).await,
                None => return,
            }
        }
    }

    /// Ends when what the disk says is good enough to start a task on.
    pub async fn may_start(&self, needs_etcd: bool) {
        tokio::select! {
            biased;
            () = self.listed.cancelled() => {}
            () = tokio::time::sleep_until((self.began + PATIENCE).into()), if !needs_etcd => {}
        }
    }

    /// Makes the node's key say `info`, bound to a live lease, and gives that lease and the key's revision.
    pub async fn register(
        &self,
        etcd: &Etcd,
        config: &EtcdConfig,
        name: &str,
        info: NodeInfo,
    ) -> Result<(Arc<Lease>, Revision), RegisterError> {
        let key = Key::new(Table::NodeLease, &[name]);
        let id = info.id.clone();
        let value = codec::encode(&Record::from(NodeLease::new(ObjectMeta::named("", name), info)));
        loop {
            let (_, [held]) = etcd.read([&key.to_string()]).await?;
            if let Some(held) = &held {
                let holder = match codec::decode(&key, &held.value, held.revision) {
                    Ok(Record::NodeLease(holder)) if holder.spec.id == id => None,
                    Ok(Record::NodeLease(holder)) => {
                        Some(format!("node ID {}, at {}", holder.spec.id, holder.spec.address))
                    }
                    _ => Some(format!("the key {key} cannot be decoded")),
                };
                if let Some(holder) = holder {
                    return Err(RegisterError::NameTaken { name: name.into(), holder });
                }
            }
            // A key that has gone may have taken its lease with it, whatever the keepalives say.
            let current = self.lease.lock().clone();
            let bound = |lease: &Arc<Lease>| held.as_ref().is_some_and(|held| held.lease == lease.id());
            let lease = match current.filter(|lease| bound(lease) && lease.lost().now_or_never().is_none()) {
                Some(lease) => lease,
                None => Arc::new(Lease::grant(etcd, config, self.ttl).await?),
            };
            let over = held.as_ref().map_or(Revision::ABSENT, |held| held.revision);
            let written = if bound(&lease) && held.as_ref().is_some_and(|held| held.value == value) {
                Some(over)
            } else {
                etcd.write(vec![etcd.unchanged(&key, over)], vec![etcd.put_leased(&key, value.clone(), lease.id())])
                    .await?
            };
            if let Some(revision) = written {
                *self.lease.lock() = Some(lease.clone());
                return Ok((lease, revision));
            }
        }
    }
}
