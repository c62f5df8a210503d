//! One loop's work queue: each key at most once, now or at a time.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use crate::model::{Duration, Timestamp};
use crate::state::ObjectKey;

#[derive(Default)]
pub(super) struct WorkQueue {
    ready: VecDeque<ObjectKey>,
    is_ready: HashSet<ObjectKey>,
    timers: BTreeSet<(Timestamp, ObjectKey)>,
    due: HashMap<ObjectKey, Timestamp>,
}

impl WorkQueue {
    pub fn push(&mut self, key: &ObjectKey) {
        if !self.is_ready.contains(key) {
            self.is_ready.insert(key.clone());
            self.ready.push_back(key.clone());
        }
    }

    /// An earlier time for the same key stands.
    pub fn push_at(&mut self, key: &ObjectKey, time: Timestamp) {
        if self.due.get(key).is_none_or(|due| time < *due) {
            self.cancel_timer(key);
            self.due.insert(key.clone(), time);
            self.timers.insert((time, key.clone()));
        }
    }

    /// The key's timer goes with it: the decision that follows sets a new one if it needs one.
    pub fn pop(&mut self, now: Timestamp) -> Option<ObjectKey> {
        self.release_timers(now);
        let key = self.ready.pop_front()?;
        self.is_ready.remove(&key);
        self.cancel_timer(&key);
        Some(key)
    }

    pub fn release_timers(&mut self, until: Timestamp) {
        while self.timers.first().is_some_and(|(time, _)| *time <= until) {
            if let Some((_, key)) = self.timers.pop_first() {
                self.due.remove(&key);
                self.push(&key);
            }
        }
    }

    /// When there will be something to pop; the epoch if there is already.
    pub fn next_due(&self) -> Option<Timestamp> {
        if self.ready.is_empty() { self.timers.first().map(|(time, _)| *time) } else { Some(Timestamp::default()) }
    }

    fn cancel_timer(&mut self, key: &ObjectKey) {
        if let Some((key, time)) = self.due.remove_entry(key) {
            self.timers.remove(&(time, key));
        }
    }
}

/// Queues keys for one reconciler. Waking a key that is already queued costs nothing more.
pub struct Wake<'a> {
    pub(super) queue: &'a mut WorkQueue,
    pub(super) now: Timestamp,
}

impl Wake<'_> {
    /// Has `key` looked at as soon as possible.
    pub fn now(&mut self, key: &ObjectKey) {
        self.queue.push(key);
    }

    /// Has `key` looked at within `delay`, so that a burst of changes costs one decision.
    pub fn within(&mut self, key: &ObjectKey, delay: Duration) {
        self.queue.push_at(key, self.now + delay);
    }
}
