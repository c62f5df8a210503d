//! One term of leadership: the loops' queues and what they have pending. No I/O and no clock, so
//! that the simulation runs exactly this.

use std::collections::{BTreeSet, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::queue::WorkQueue;
use super::{Decision, Reconciler, Wake};
use crate::model::{Duration, Revision, Timestamp};
use crate::state::{Change, Claim, Cluster, Context, ObjectKey, Observed};
use crate::store::{Backoff, Batch, Committer, Released};

struct Loop {
    reconciler: Arc<dyn Reconciler>,
    queue: WorkQueue,
    /// The keys that are failing, each with the time before which it is not tried again.
    failing: HashMap<ObjectKey, (Backoff, Timestamp)>,
}

pub(crate) struct Engine {
    loops: Vec<Loop>,
    committer: Committer,
    /// For each key with changes pending, the loops that want it next.
    parked: HashMap<ObjectKey, Vec<usize>>,
    /// The loops take turns, so that a busy one starves no other.
    turn: usize,
    leader_since: Timestamp,
    last_step: Timestamp,
    seed: u128,
    /// Until then etcd is taken to be full, and only decisions that just delete are committed.
    pub deletes_only_until: Timestamp,
}

impl Engine {
    /// `cluster` must show every transaction that can still land. `seed` must be new.
    pub fn new(reconcilers: &[Arc<dyn Reconciler>], cluster: &Cluster, now: Timestamp, seed: u128) -> Self {
        let start = |reconciler: &Arc<dyn Reconciler>| {
            let mut queue = WorkQueue::default();
            reconciler.start(cluster, &mut Wake { queue: &mut queue, now });
            Loop { reconciler: Arc::clone(reconciler), queue, failing: HashMap::new() }
        };
        Self {
            loops: reconcilers.iter().map(start).collect(),
            committer: Committer::default(),
            parked: HashMap::new(),
            turn: 0,
            leader_since: now,
            last_step: now,
            seed,
            deletes_only_until: Timestamp::default(),
        }
    }

    /// Gives back the room that pending changes had claimed.
    pub fn resign(self, cluster: &mut Cluster) {
        self.committer.into_claims().for_each(|claim| cluster.count_claim(&claim, false));
    }

    pub fn observe(&mut self, cluster: &Cluster, observed: &Observed, now: Timestamp) {
        for Loop { reconciler, queue, .. } in &mut self.loops {
            let mut wake = Wake { queue, now };
            if observed.mended {
                reconciler.start(cluster, &mut wake);
            }
            reconciler.route(cluster, observed, &mut wake);
        }
    }

    /// Must follow each change to the mirror before the next step, or room is counted twice.
    /// `sequence` is that of this term's latest transaction whose leader key the mirror has seen.
    pub fn confirm(&mut self, cluster: &mut Cluster, sequence: u64, now: Timestamp) {
        let released = self.committer.confirm(cluster.revision(), sequence);
        self.release(cluster, released, now);
    }

    pub fn next_batch(&mut self) -> Option<Batch> {
        self.committer.next_batch()
    }

    /// `written_at` is `None` for a transaction that wrote nothing.
    pub fn answered(&mut self, cluster: &mut Cluster, written_at: Option<Revision>, landed: &[bool], now: Timestamp) {
        let released = self.committer.answered(written_at.unwrap_or(cluster.revision()), landed);
        self.release(cluster, released, now);
        self.confirm(cluster, 0, now);
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.loops.iter().filter_map(|each| each.queue.next_due()).min()
    }

    #[cfg(test)]
    pub fn has_unsent_parts(&self) -> bool {
        self.committer.has_unsent_parts()
    }

    /// The keys whose last decision failed, each with the name of its loop.
    #[cfg(test)]
    pub fn failing(&self) -> impl Iterator<Item = (&'static str, &ObjectKey)> {
        self.loops.iter().flat_map(|each| each.failing.keys().map(|key| (each.reconciler.name(), key)))
    }

    /// Takes one key from one loop's queue. Says whether there was one.
    pub fn step(&mut self, cluster: &mut Cluster, now: Timestamp) -> bool {
        // Timers were set by a clock that has since been put back: let every key set its own again.
        if self.last_step.since(now) > Duration::from_secs(1) {
            self.leader_since = self.leader_since.min(now);
            self.loops.iter_mut().for_each(|each| each.queue.release_timers(Timestamp::from_unix_millis(i64::MAX)));
        }
        self.last_step = now;

        for _ in 0..self.loops.len() {
            let index = self.turn;
            self.turn = (self.turn + 1) % self.loops.len();
            let Loop { reconciler, queue, .. } = &mut self.loops[index];
            if let Some(key) = queue.pop(now, |key| reconciler.priority(cluster, key)) {
                self.decide(index, key, cluster, now);
                return true;
            }
        }
        false
    }

    fn decide(&mut self, index: usize, key: ObjectKey, cluster: &mut Cluster, now: Timestamp) {
        if self.committer.is_pending(&key) {
            return self.park(index, key, cluster);
        }
        let this = &mut self.loops[index];
        if let Some((_, not_before)) = this.failing.get(&key).filter(|(_, not_before)| now < *not_before) {
            return this.queue.push_at(&key, *not_before);
        }

        self.seed = self.seed.wrapping_add(1);
        let context = Context::new(now, self.leader_since, self.seed);
        let outcome = catch_unwind(AssertUnwindSafe(|| this.reconciler.reconcile(cluster, &key, &context)));
        let outcome = outcome.unwrap_or_else(|_| Err("it panicked".into())).map_err(|error| error.to_string());
        match outcome.and_then(|decision| self.submit(index, &key, decision, cluster, now)) {
            Ok(()) => drop(self.loops[index].failing.remove(&key)),
            Err(why) => self.loops[index].back_off(key, &why, now),
        }
    }

    fn submit(
        &mut self,
        index: usize,
        key: &ObjectKey,
        decision: Decision,
        cluster: &mut Cluster,
        now: Timestamp,
    ) -> Result<(), String> {
        let Decision { mut changes, again_at } = decision;
        let queue = &mut self.loops[index].queue;
        again_at.into_iter().for_each(|time| queue.push_at(key, time));
        if now < self.deletes_only_until && !changes.iter().all(Change::only_deletes) {
            queue.push_at(key, self.deletes_only_until);
            changes.retain(Change::only_deletes);
        }
        // A damaged value's revision is not known, so a guard on it would fail for ever.
        changes.retain(|change| !change.guards.iter().any(|(key, _)| cluster.damaged().contains_key(key)));

        let claims: Vec<Claim> = changes.iter().flat_map(|change| change.claims.iter().cloned()).collect();
        self.committer.submit(key, changes)?;
        claims.iter().for_each(|claim| cluster.count_claim(claim, true));
        if self.committer.is_pending(key) {
            self.park(index, key.clone(), cluster);
        }
        Ok(())
    }

    fn park(&mut self, index: usize, key: ObjectKey, cluster: &Cluster) {
        let Loop { reconciler, queue, .. } = &mut self.loops[index];
        queue.keep_place(&key, reconciler.priority(cluster, &key));
        let waiting = self.parked.entry(key).or_default();
        if !waiting.contains(&index) {
            waiting.push(index);
        }
    }

    fn release(&mut self, cluster: &mut Cluster, released: Released, now: Timestamp) {
        released.claims.iter().for_each(|claim| cluster.count_claim(claim, false));
        let nodes: BTreeSet<&str> = released.claims.iter().map(|claim| claim.node.as_str()).collect();
        for node in nodes {
            self.observe(cluster, &Observed::released(node), now);
        }
        for key in released.subjects {
            let waiting = self.parked.remove(&key).unwrap_or_default();
            // The loop that decided is first in the list, and lets one that waited go before it.
            self.turn = waiting.get(1).copied().unwrap_or(self.turn);
            waiting.into_iter().for_each(|index| self.loops[index].queue.resume(&key));
        }
    }
}

impl Loop {
    fn back_off(&mut self, key: ObjectKey, why: &str, now: Timestamp) {
        let fresh = || (Backoff::new(std::time::Duration::from_millis(100), std::time::Duration::from_secs(60)), now);
        let (backoff, not_before) = self.failing.entry(key.clone()).or_insert_with(fresh);
        let wait = Duration::from_millis(u64::try_from(backoff.next_wait().as_millis()).unwrap_or(u64::MAX));
        tracing::error!("{} failed on {key} and will try again in {wait}: {why}", self.reconciler.name());
        *not_before = now + wait;
        self.queue.push_at(&key, *not_before);
    }
}
