//! An etcd lease, kept alive from a thread and a connection that no other work can starve.

use std::time::{Duration, Instant};

use etcd_client::{Client, LeaseKeepAliveStream, LeaseKeeper};
use tokio::sync::watch;

use super::etcd::CALL_TIMEOUT;
use super::{Backoff, Etcd, EtcdConfig, StoreError};

/// Dropping it stops the renewals and lets the lease run out; it is not revoked.
pub(crate) struct Lease {
    id: i64,
    /// When etcd last confirmed it. The sender goes when the lease is known to be gone.
    renewed: watch::Receiver<Instant>,
}

impl Lease {
    pub async fn grant(etcd: &Etcd, config: &EtcdConfig, ttl: Duration) -> Result<Self, StoreError> {
        let seconds = i64::try_from(ttl.as_millis().div_ceil(1000)).unwrap_or(i64::MAX);
        let id = etcd.call(CALL_TIMEOUT, async |mut client| client.lease_grant(seconds, None).await).await?.id();
        let (sender, renewed) = watch::channel(Instant::now());
        let config = config.clone();
        let cannot_start =
            |error: std::io::Error| StoreError::Unusable(format!("cannot start the keepalive thread: {error}"));
        let runtime = tokio::runtime::Builder::new_current_thread();
        let run = move || {
            let mut builder = runtime;
            match builder.enable_all().build() {
                Ok(runtime) => runtime.block_on(async {
                    tokio::select! {
                        () = sender.closed() => {}
                        () = keep_alive(&config, id, ttl, &sender) => {}
                    }
                }),
                Err(error) => tracing::error!("cannot renew the etcd lease: {error}"),
            }
        };
        std::thread::Builder::new().name("keepalive".into()).spawn(run).map_err(cannot_start)?;
        Ok(Self { id, renewed })
    }

    pub fn id(&self) -> i64 {
        self.id
    }

    /// When etcd last confirmed the lease.
    pub fn renewed_at(&self) -> Instant {
        *self.renewed.borrow()
    }

    /// Ends when etcd says that the lease is gone. Not reaching etcd does not end it: a restart or
    /// an election gives every lease its full time again. Older etcd can go on confirming a revoked
    /// lease, so a holder watches its key as well.
    pub async fn lost(&self) {
        let mut renewed = self.renewed.clone();
        while renewed.changed().await.is_ok() {}
    }

    /// Deletes the lease's keys now.
    pub async fn revoke(&self, etcd: &Etcd) -> Result<(), StoreError> {
        etcd.call(CALL_TIMEOUT, async |mut client| client.lease_revoke(self.id).await).await.map(drop)
    }
}

/// Returns when the lease is gone.
async fn keep_alive(config: &EtcdConfig, id: i64, ttl: Duration, renewed: &watch::Sender<Instant>) {
    let Ok(etcd) = Etcd::connect(config).await else { return };
    let period = ttl / 4;
    let mut backoff = Backoff::new(Duration::from_millis(50), period.min(Duration::from_secs(1)));
    let (timeout, mut stream) = (period.clamp(Duration::from_secs(1), CALL_TIMEOUT), None);
    loop {
        // Only a stream that has just answered is used again, so no answer is taken for a later request's.
        let open = stream.take();
        match etcd.call(timeout, async |client| renew(client, id, open).await).await {
            Ok(Some(answered)) => {
                stream = Some(answered);
                renewed.send_replace(Instant::now());
                backoff.reset();
                tokio::time::sleep(period).await;
            }
            Ok(None) | Err(StoreError::LeaseGone) => return,
            Err(error) => {
                tracing::debug!("could not renew the lease: {error}");
                backoff.wait().await;
            }
        }
    }
}

type Stream = (LeaseKeeper, LeaseKeepAliveStream);

/// Renews on the open stream, or else on a new one, and gives that stream. `None` when the lease is gone.
async fn renew(mut client: Client, id: i64, open: Option<Stream>) -> Result<Option<Stream>, etcd_client::Error> {
    if let Some((mut requests, mut answers)) = open
        && requests.keep_alive().await.is_ok()
        && let Ok(Some(answer)) = answers.message().await
    {
        return Ok((answer.ttl() > 0).then_some((requests, answers)));
    }
    match client.lease_keep_alive(id).await {
        Ok(stream) => Ok(Some(stream)),
        Err(etcd_client::Error::LeaseKeepAliveError(why)) if why.contains("not found") => Ok(None),
        Err(error) => Err(error),
    }
}
