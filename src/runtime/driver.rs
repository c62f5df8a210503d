//! The I/O around the engine: feeds the mirror, stands for election, and sends the transactions.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::effects::Effects;
use super::engine::Engine;
use super::membership::Membership;
use super::{Reconciler, Runtime};
use crate::model::{self, Leader, Revision, Timestamp};
use crate::store::election::{Answer, Candidacy};
use crate::store::{Backoff, Decoded, Etcd, Following, Interest, Mirror, StoreError, clock, follow};
use crate::typed::Kinds;

/// How long the loops may decide before the mirror and the committer are served again.
const TIME_SLICE: Duration = Duration::from_millis(2);
/// Timers follow the wall clock, which can jump, so it is read at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
const FULL_ETCD_PAUSE: model::Duration = model::Duration::from_secs(3);

pub(super) async fn run(
    runtime: Runtime,
    etcd: Etcd,
    mirror: Arc<Mirror>,
    shutdown: impl Future<Output = ()>,
) -> Result<(), StoreError> {
    let Runtime { etcd: config, leader_key, lease_ttl: ttl, effect_timeout, address, founding_rules, reconcilers } =
        runtime;
    let serves_api = address.is_some();
    let kinds = reconcilers.iter().map(|reconciler| reconciler.kinds()).reduce(Kinds::union).filter(|_| !serves_api);
    let interest =
        Interest { leader_key: leader_key.clone(), chosen: kinds.and_then(Kinds::into_keys), founding_rules };
    let id = uuid::Uuid::new_v4().to_string();
    let stop = CancellationToken::new();
    let _stop_if_dropped = stop.clone().drop_guard();
    let lease = watch::Sender::new(None);
    let (sender, updates) = mpsc::channel(8);

    let membership = Membership { etcd: etcd.clone(), config, ttl, id: id.clone(), address, lease: lease.clone() };
    let membership = tokio::spawn(membership.run(stop.clone()));
    let follower = AbortOnDropHandle::new(tokio::spawn(follow(etcd.clone(), interest, sender)));
    let driver = Driver {
        reconcilers,
        effects: Effects::new(etcd.clone(), Arc::clone(&mirror), effect_timeout),
        mirror,
        serves_api,
        candidacy: Candidacy { etcd, key: leader_key, holder: id, lease: 0 },
        lease,
        holder: None,
        is_following: false,
        role: Role::Follower,
        call: None,
        backoff: Backoff::reconnect(),
        claim_delay: Duration::ZERO,
        deletes_only_until: Timestamp::default(),
    };
    // Deciding is computation, and would hold up the API if it ran among its tasks.
    let (handle, driver_stop) = (tokio::runtime::Handle::current(), stop.clone());
    let driver =
        tokio::task::spawn_blocking(move || handle.block_on(driver_stop.run_until_cancelled(driver.run(updates))));

    let result = tokio::select! {
        () = shutdown => Ok(()),
        ended = follower => ended.unwrap_or_else(|error| Err(StoreError::Unusable(format!("following etcd failed: {error}")))),
        Err(error) = driver => Err(StoreError::Unusable(format!("the control loops failed: {error}"))),
    };
    stop.cancel();
    // Nothing is left to do about a failure at this point: the lease runs out by itself.
    let _ = membership.await;
    result
}

struct Driver {
    reconcilers: Vec<Arc<dyn Reconciler>>,
    effects: Effects,
    mirror: Arc<Mirror>,
    /// Only the API's watches read the journal.
    serves_api: bool,
    candidacy: Candidacy,
    lease: watch::Sender<Option<i64>>,
    /// The leader key, as the mirror has it.
    holder: Option<Leader>,
    is_following: bool,
    role: Role,
    /// The one call to etcd in flight.
    call: Option<AbortOnDropHandle<Reply>>,
    backoff: Backoff,
    claim_delay: Duration,
    deletes_only_until: Timestamp,
}

enum Role {
    Follower,
    /// Holds the key at this fence, and waits for the mirror to show everything before it.
    Elected(Revision),
    Leader {
        fence: Revision,
        engine: Box<Engine>,
    },
}

enum Reply {
    Claimed(Result<Option<Revision>, StoreError>),
    Committed(Result<Option<Answer>, StoreError>),
}

impl Driver {
    async fn run(mut self, mut updates: mpsc::Receiver<Following>) {
        let mut lease = self.lease.subscribe();
        loop {
            let sleep = self.act();
            tokio::select! {
                biased;
                Some(reply) = OptionFuture::from(self.call.as_mut()) => {
                    self.call = None;
                    match reply {
                        Ok(reply) => self.on_reply(reply),
                        Err(error) => self.step_down(&error.to_string()),
                    }
                }
                Ok(()) = lease.changed() => self.step_down("its lease changed"),
                Some(finished) = self.effects.next() => match (finished, &mut self.role) {
                    (Ok(finished), Role::Leader { engine, .. }) => {
                        engine.finished(&mut self.mirror.cluster.write(), finished, clock::now());
                    }
                    _ => self.step_down("an effect was lost"),
                },
                Some(update) = updates.recv() => {
                    self.on_update(update);
                    // All that has queued up, or busy loops would hold the mirror to one message a slice.
                    for _ in 0..updates.len() {
                        updates.try_recv().into_iter().for_each(|update| self.on_update(update));
                    }
                }
                () = sleep_unless_zero(sleep) => {}
            }
        }
    }

    /// Does what the role asks for, and says how long there will be nothing more to do.
    fn act(&mut self) -> Duration {
        if let Role::Elected(fence) = self.role {
            let cluster = self.mirror.cluster.read();
            if cluster.revision() >= fence {
                tracing::info!("leading from revision {fence}");
                // On a full etcd the key is not rewritten, and still has the last term's count.
                self.holder.iter_mut().for_each(|holder| holder.sequence = 0);
                let mut engine = Engine::new(&self.reconcilers, &cluster, clock::now(), uuid::Uuid::new_v4().as_u128());
                engine.deletes_only_until = self.deletes_only_until;
                self.role = Role::Leader { fence, engine: Box::new(engine) };
            }
        }
        let Role::Leader { fence, engine } = &mut self.role else {
            self.stand_for_election();
            return LONGEST_SLEEP;
        };

        let started = Instant::now();
        while engine.step(&mut self.mirror.cluster.write(), clock::now()) && started.elapsed() < TIME_SLICE {}
        engine.due_effects().into_iter().for_each(|due| self.effects.start(due));
        if let Some(batch) = engine.next_batch() {
            let (candidacy, fence) = (self.candidacy.clone(), *fence);
            self.call = Some(spawn(async move { Reply::Committed(candidacy.commit(batch, fence).await) }));
        }
        engine.next_due().map_or(LONGEST_SLEEP, |due| LONGEST_SLEEP.min(due.since(clock::now()).into()))
    }

    fn stand_for_election(&mut self) {
        let is_open = self.holder.is_none() || self.holds_key();
        let lease = *self.lease.borrow();
        if let (Role::Follower, None, Some(lease)) =
            (&self.role, &self.call, lease.filter(|_| is_open && self.is_following))
        {
            self.candidacy.lease = lease;
            let (candidacy, delay) = (self.candidacy.clone(), self.claim_delay);
            self.call = Some(spawn(async move {
                sleep_unless_zero(delay).await;
                Reply::Claimed(candidacy.claim().await)
            }));
        }
    }

    fn holds_key(&self) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.metadata.name == self.candidacy.holder)
    }

    fn on_reply(&mut self, reply: Reply) {
        let failure = match (reply, &mut self.role) {
            (Reply::Claimed(Ok(Some(fence))), _) => return self.role = Role::Elected(fence),
            (Reply::Committed(Ok(Some(answer))), Role::Leader { fence, engine }) => {
                *fence = answer.fence;
                engine.answered(&mut self.mirror.cluster.write(), answer.written_at, &answer.landed, clock::now());
                self.backoff.reset();
                return self.claim_delay = Duration::ZERO;
            }
            (Reply::Claimed(Err(error)) | Reply::Committed(Err(error)), _) => Some(error),
            (Reply::Claimed(Ok(None)) | Reply::Committed(Ok(_)), _) => None,
        };
        match failure {
            Some(StoreError::Full) => self.deletes_only_until = clock::now() + FULL_ETCD_PAUSE,
            Some(StoreError::LeaseGone) => drop(self.lease.send_replace(None)),
            _ => {}
        }
        // The outcome may be unknown. Claiming the key again moves the fence, after which it is not.
        self.step_down(&failure.map_or("another process has the leader key".into(), |error| error.to_string()));
        self.claim_delay = self.backoff.next_wait();
    }

    fn on_update(&mut self, update: Following) {
        match update {
            Following::Listed(cluster, holder) => {
                self.step_down("the cluster was listed again");
                let revision = cluster.revision();
                let mut shared = self.mirror.cluster.write();
                *shared = *cluster;
                self.mirror.journal.lock().restart(revision);
                self.mirror.publish(Ok(revision));
                tracing::info!("following etcd from revision {revision}");
                (self.holder, self.is_following, self.claim_delay) = (holder, true, Duration::ZERO);
            }
            Following::Changed(changes) => self.on_changes(changes),
            Following::Interrupted(error) => {
                self.step_down("the watch was interrupted");
                let message = error.to_string();
                if self.mirror.subscribe().borrow().as_ref().err().is_none_or(|known| known.to_string() != message) {
                    tracing::warn!("{message}");
                }
                self.is_following = false;
                self.mirror.publish(Err(error));
            }
        }
    }

    fn on_changes(&mut self, changes: Vec<(Revision, Decoded)>) {
        let (mirror, now) = (Arc::clone(&self.mirror), clock::now());
        let (mut cluster, mut journal) = (mirror.cluster.write(), mirror.journal.lock());
        for (revision, change) in changes {
            mirror.note_step(cluster.revision(), revision);
            cluster.advance_to(revision);
            match change {
                Decoded::Record(key, stored, bytes) => {
                    let observed = cluster.apply(key, stored);
                    if let Role::Leader { engine, .. } = &mut self.role {
                        engine.observe(&cluster, &observed, now);
                    }
                    if self.serves_api {
                        journal.push(revision, observed, bytes);
                    }
                }
                Decoded::Leader(holder) => self.holder = holder,
                Decoded::Other => {}
            }
        }
        let sequence = self.holder.as_ref().filter(|_| self.holds_key()).map(|holder| holder.sequence);
        if let (Role::Leader { engine, .. }, Some(sequence)) = (&mut self.role, sequence) {
            engine.confirm(&mut cluster, sequence, now);
        }
        let is_deposed = sequence.is_none()
            && matches!(self.role, Role::Elected(fence) | Role::Leader { fence, .. } if cluster.revision() >= fence);
        mirror.publish(Ok(cluster.revision()));
        drop((cluster, journal));
        if is_deposed {
            self.step_down("the leader key is no longer its own");
        }
    }

    /// Forgets what was pending. Whatever is in flight is fenced off by the next claim, ours or another's.
    fn step_down(&mut self, why: &str) {
        self.call = None;
        self.effects.cancel();
        if let Role::Leader { engine, .. } = std::mem::replace(&mut self.role, Role::Follower) {
            tracing::warn!("no longer leading: {why}");
            engine.resign(&mut self.mirror.cluster.write());
        }
    }
}

fn spawn(call: impl Future<Output = Reply> + Send + 'static) -> AbortOnDropHandle<Reply> {
    AbortOnDropHandle::new(tokio::spawn(call))
}

/// tokio rounds every sleep up to its next millisecond, even one of no length.
async fn sleep_unless_zero(duration: Duration) {
    if duration.is_zero() { tokio::task::yield_now().await } else { tokio::time::sleep(duration).await }
}
