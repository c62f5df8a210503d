//! Runs the effects of one term of leadership.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinSet};

use super::Decision;
use super::engine::Due;
use super::lane::describe_panic;
use crate::state::{Context, ObjectKey};
use crate::store::{Backoff, Etcd, Mirror, clock};

/// For each reconciler, so that one whose effects hang holds up no other.
const MOST_AT_ONCE: usize = 16;

pub(super) struct Finished {
    pub lane: usize,
    pub key: ObjectKey,
    pub outcome: Result<Decision, String>,
}

pub(super) struct Effects {
    etcd: Etcd,
    mirror: Arc<Mirror>,
    timeout: Duration,
    running: JoinSet<Finished>,
    turns: HashMap<usize, Arc<Semaphore>>,
}

impl Effects {
    pub fn new(etcd: Etcd, mirror: Arc<Mirror>, timeout: Duration) -> Self {
        Self { etcd, mirror, timeout, running: JoinSet::new(), turns: HashMap::new() }
    }

    pub fn start(&mut self, Due { lane, key, effect, leader_since }: Due) {
        let turns = Arc::clone(self.turns.entry(lane).or_insert_with(|| Arc::new(Semaphore::new(MOST_AT_ONCE))));
        let (etcd, mirror, limit) = (self.etcd.clone(), Arc::clone(&self.mirror), self.timeout);
        self.running.spawn(async move {
            let turn = turns.acquire_owned().await;
            let context = Context::new(clock::now(), leader_since, uuid::Uuid::new_v4().as_u128());
            let work = AssertUnwindSafe(async move { (effect.0)(context).await }).catch_unwind();
            let outcome = match tokio::time::timeout(limit, work).await {
                Ok(Ok(outcome)) => outcome.map_err(|error| error.to_string()),
                Ok(Err(panic)) => Err(describe_panic(panic)),
                Err(_) => Err(format!("its effect did not end within {limit:?}")),
            };
            drop(turn);
            // One that failed may have written all the same.
            let mut backoff = Backoff::reconnect();
            while let Err(error) = mirror.sync(&etcd).await {
                tracing::debug!("the mirror has not caught up with an effect on {key}: {error}");
                backoff.wait().await;
            }
            Finished { lane, key, outcome }
        });
    }

    /// An effect that has ended, and whose writes the mirror shows. `None` at once when there is none to wait for.
    pub async fn next(&mut self) -> Option<Result<Finished, JoinError>> {
        self.running.join_next().await
    }

    /// Nothing is heard of them again.
    pub fn cancel(&mut self) {
        self.running = JoinSet::new();
    }
}
