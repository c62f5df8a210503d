//! Keeps this process holding a lease and, if it is a controller, listed under `controllers/`.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::model::{Controller, ObjectMeta};
use crate::store::{Backoff, Etcd, EtcdConfig, Lease, StoreError};

pub(crate) const CONTROLLERS_PREFIX: &str = "controllers/";
const CHECK_EVERY: Duration = Duration::from_secs(3);

pub(super) struct Membership {
    pub etcd: Etcd,
    pub config: EtcdConfig,
    pub ttl: Duration,
    pub id: String,
    pub address: Option<String>,
    /// The lease's ID while there is one. Setting it to `None` from outside asks for a new one.
    pub lease: watch::Sender<Option<i64>>,
}

impl Membership {
    /// Revokes the lease at the end, so that another process leads at once.
    pub async fn run(self, stop: CancellationToken) {
        let (mut backoff, mut has_warned) = (Backoff::reconnect(), false);
        while let Some(joined) = stop.run_until_cancelled(self.join()).await {
            let lease = match joined {
                Ok(lease) => lease,
                Err(error) => {
                    // That etcd is away, the mirror says already.
                    if matches!(error, StoreError::Unavailable { .. }) || std::mem::replace(&mut has_warned, true) {
                        tracing::debug!("could not get a lease: {error}");
                    } else {
                        tracing::warn!("cannot stand for election without a lease, and will keep trying: {error}");
                    }
                    stop.run_until_cancelled(backoff.wait()).await;
                    continue;
                }
            };
            backoff.reset();
            has_warned = false;
            self.lease.send_replace(Some(lease.id()));
            let mut current = self.lease.subscribe();
            let is_stopping = tokio::select! {
                () = stop.cancelled() => true,
                () = lease.lost() => false,
                () = async { drop(current.wait_for(Option::is_none).await) } => false,
                never = self.stay_listed(&lease) => match never {},
            };
            self.lease.send_replace(None);
            if !is_stopping {
                tracing::warn!("the etcd lease is gone; getting another");
            } else if let Err(error) = self.give_up(&lease).await {
                tracing::warn!("could not give up the etcd lease, which will run out instead: {error}");
            }
        }
    }

    /// The member that was last used may be the one that is going down with this process.
    async fn give_up(&self, lease: &Lease) -> Result<(), StoreError> {
        let mut members_left = self.etcd.endpoints().split(',').count();
        loop {
            members_left -= 1;
            match lease.revoke(&self.etcd).await {
                Err(StoreError::Unavailable { .. }) if members_left > 0 => {}
                Err(StoreError::LeaseGone) => return Ok(()),
                outcome => return outcome,
            }
        }
    }

    async fn join(&self) -> Result<Lease, StoreError> {
        let lease = Lease::grant(&self.etcd, &self.config, self.ttl).await?;
        self.list(&lease).await?;
        Ok(lease)
    }

    /// The key can go while the lease lives, as when the prefix is emptied.
    async fn stay_listed(&self, lease: &Lease) -> Infallible {
        while self.address.is_some() {
            tokio::time::sleep(CHECK_EVERY).await;
            if let Ok((_, [None])) = self.etcd.read([&self.key()]).await
                && let Err(error) = self.list(lease).await
            {
                tracing::debug!("could not list this controller again: {error}");
            }
        }
        std::future::pending().await
    }

    fn key(&self) -> String {
        format!("{CONTROLLERS_PREFIX}{}", self.id)
    }

    async fn list(&self, lease: &Lease) -> Result<(), StoreError> {
        if let Some(address) = &self.address {
            let value = serde_json::to_vec(&Controller::new(ObjectMeta::named("", &self.id), address.clone()))
                .unwrap_or_default();
            let put = self.etcd.put_leased(self.key(), value, lease.id());
            self.etcd.write(Vec::new(), vec![put]).await?;
        }
        Ok(())
    }
}
