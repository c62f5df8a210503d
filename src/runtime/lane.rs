//! One reconciler during one term: its queue, the keys that must wait, and a guard against its panics.

use std::any::Any;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::queue::WorkQueue;
use super::{Decision, Reconciler, Wake};
use crate::model::{Duration, Timestamp};
use crate::state::{Cluster, Context, ObjectKey, Observed};
use crate::store::Backoff;

/// How many races in a row a key may lose and still be decided on again at once.
const FREE_CONFLICTS: u32 = 8;
const LONGEST_CONFLICT_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Lane {
    pub reconciler: Arc<dyn Reconciler>,
    pub queue: WorkQueue,
    /// The keys that are failing, each with the time before which it is not tried again.
    pub failing: HashMap<ObjectKey, (Backoff, Timestamp)>,
    /// The keys whose guards fail: how many times in a row, and the same time.
    pub conflicts: HashMap<ObjectKey, (u32, Timestamp)>,
    /// The keys with an effect under way, and whether each was woken meanwhile.
    pub working: HashMap<ObjectKey, bool>,
    /// What effects have decided, while another loop has changes pending for the key.
    pub follow_ups: HashMap<ObjectKey, Decision>,
    /// When to wake every key again, after a panic that may have lost a wake-up.
    pub restart_at: Option<Timestamp>,
    restarts: Backoff,
    /// Since the meters last took them, as is `new_conflicts`.
    pub new_failures: u64,
    pub new_conflicts: u64,
}

impl Lane {
    pub fn new(reconciler: &Arc<dyn Reconciler>, cluster: &Cluster, now: Timestamp) -> Self {
        let mut lane = Self {
            reconciler: Arc::clone(reconciler),
            queue: WorkQueue::default(),
            failing: HashMap::new(),
            conflicts: HashMap::new(),
            working: HashMap::new(),
            follow_ups: HashMap::new(),
            restart_at: None,
            restarts: fresh_backoff(),
            new_failures: 0,
            new_conflicts: 0,
        };
        lane.start(cluster, now);
        lane
    }

    pub fn start(&mut self, cluster: &Cluster, now: Timestamp) {
        self.restart_at = None;
        self.wake(now, |reconciler, wake| reconciler.start(cluster, wake));
    }

    pub fn route(&mut self, cluster: &Cluster, observed: &Observed, now: Timestamp) {
        self.wake(now, |reconciler, wake| reconciler.route(cluster, observed, wake));
    }

    fn wake(&mut self, now: Timestamp, call: impl FnOnce(&dyn Reconciler, &mut Wake<'_>)) {
        let outcome = contained(|| call(&*self.reconciler, &mut Wake { queue: &mut self.queue, now }));
        if let (Err(why), None) = (outcome, self.restart_at) {
            let (name, wait) = (self.reconciler.name(), next_wait(&mut self.restarts));
            tracing::error!("{name} failed to say where to look, and will look at everything in {wait}: {why}");
            self.restart_at = Some(now + wait);
            self.new_failures += 1;
        }
    }

    pub fn pop(&mut self, cluster: &Cluster, now: Timestamp) -> Option<ObjectKey> {
        if self.restart_at.is_some_and(|time| time <= now) {
            self.start(cluster, now);
        }
        self.queue.pop(now, |key| priority(&*self.reconciler, cluster, key))
    }

    pub fn keep_place(&mut self, cluster: &Cluster, key: &ObjectKey) {
        self.queue.keep_place(key, priority(&*self.reconciler, cluster, key));
    }

    pub fn reconcile(&self, cluster: &Cluster, key: &ObjectKey, context: &Context) -> Result<Decision, String> {
        contained(|| self.reconciler.reconcile(cluster, key, context))?.map_err(|error| error.to_string())
    }

    /// The time before which `key` is not decided on.
    pub fn held_until(&self, key: &ObjectKey) -> Option<Timestamp> {
        self.failing.get(key).map(|(_, time)| *time).max(self.conflicts.get(key).map(|(_, time)| *time))
    }

    pub fn back_off(&mut self, key: ObjectKey, why: &str, now: Timestamp) {
        self.new_failures += 1;
        let (backoff, not_before) = self.failing.entry(key.clone()).or_insert_with(|| (fresh_backoff(), now));
        let wait = next_wait(backoff);
        tracing::error!("{} failed on {key} and will try again in {wait}: {why}", self.reconciler.name());
        *not_before = now + wait;
        self.queue.push_at(&key, *not_before);
    }

    /// Losing a race is normal. Losing every one must not keep etcd and a core busy.
    pub fn note_conflict(&mut self, key: &ObjectKey, now: Timestamp) {
        self.new_conflicts += 1;
        let (count, not_before) = self.conflicts.entry(key.clone()).or_default();
        *count = count.saturating_add(1);
        if let Some(excess) = count.checked_sub(FREE_CONFLICTS) {
            let wait = Duration::from_millis(50 << excess.min(16)).min(LONGEST_CONFLICT_WAIT);
            *not_before = now + wait;
            let name = self.reconciler.name();
            tracing::warn!("{name} will try {key} again in {wait}: {count} times, what it relied on had changed");
        }
    }
}

fn priority(reconciler: &dyn Reconciler, cluster: &Cluster, key: &ObjectKey) -> u8 {
    contained(|| reconciler.priority(cluster, key)).unwrap_or_default()
}

fn fresh_backoff() -> Backoff {
    Backoff::new(std::time::Duration::from_millis(100), std::time::Duration::from_secs(60))
}

fn next_wait(backoff: &mut Backoff) -> Duration {
    Duration::from_millis(u64::try_from(backoff.next_wait().as_millis()).unwrap_or(u64::MAX))
}

fn contained<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).map_err(describe_panic)
}

pub(super) fn describe_panic(panic: Box<dyn Any + Send>) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    format!("it panicked: {}", text.unwrap_or("with no message"))
}
