//! One loop's work queue: each key at most once, now or at a time, and the highest priority first.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use crate::model::{Duration, Timestamp};
use crate::state::ObjectKey;

/// The longest that a key gives way to higher ones, so that a busy one starves no other.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct WorkQueue {
    /// Ready, and not yet sorted by priority.
    arrived: Vec<ObjectKey>,
    /// By priority, each with the time at which it stops giving way. No list is empty.
    ready: BTreeMap<u8, VecDeque<(Timestamp, ObjectKey)>>,
    /// The keys that come back when their pending changes have landed, by priority. No set is empty.
    away: BTreeMap<u8, HashSet<ObjectKey>>,
    is_ready: HashSet<ObjectKey>,
    timers: BTreeSet<(Timestamp, ObjectKey)>,
    due: HashMap<ObjectKey, Timestamp>,
}

impl WorkQueue {
    pub fn push(&mut self, key: &ObjectKey) {
        if !self.is_ready.contains(key) {
            self.is_ready.insert(key.clone());
            self.arrived.push(key.clone());
        }
    }

    /// How many keys wait for their turn, not counting those that wait for a time.
    pub fn depth(&self) -> usize {
        self.is_ready.len()
    }

    /// Has lower keys wait until this one is resumed.
    pub fn keep_place(&mut self, key: &ObjectKey, priority: u8) {
        self.away.entry(priority).or_default().insert(key.clone());
    }

    pub fn resume(&mut self, key: &ObjectKey) {
        self.away.retain(|_, keys| {
            keys.remove(key);
            !keys.is_empty()
        });
        self.push(key);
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
    pub fn pop(&mut self, now: Timestamp, priority: impl Fn(&ObjectKey) -> u8) -> Option<ObjectKey> {
        self.release_timers(now);
        for key in self.arrived.drain(..) {
            self.ready.entry(priority(&key)).or_default().push_back((now + PATIENCE, key));
        }
        let overdue = self.ready.iter().rfind(|(_, keys)| keys.front().is_some_and(|(limit, _)| *limit <= now));
        let turn = overdue.map(|(priority, _)| *priority).or(self.whose_turn())?;
        let keys = self.ready.get_mut(&turn)?;
        let (_, key) = keys.pop_front()?;
        if keys.is_empty() {
            self.ready.remove(&turn);
        }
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
        if !self.arrived.is_empty() || self.whose_turn().is_some() {
            return Some(Timestamp::default());
        }
        self.ready.values().filter_map(VecDeque::front).chain(self.timers.first()).map(|(time, _)| *time).min()
    }

    /// The highest priority that is ready, unless a higher one is about to be.
    fn whose_turn(&self) -> Option<u8> {
        let highest = self.ready.keys().next_back()?;
        (Some(highest) >= self.away.keys().next_back()).then_some(*highest)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lower_keys_give_way_to_a_higher_one_and_to_its_pending_changes_but_not_for_ever() {
        let (mut queue, start) = (WorkQueue::default(), Timestamp::from_unix_millis(1000));
        let [low, other, high] = ["a", "b", "high"].map(ObjectKey::node);
        let priority = |key: &ObjectKey| if *key == high { 90 } else { 50 };
        [&low, &other, &high].into_iter().for_each(|key| queue.push(key));
        assert_eq!(queue.pop(start, priority).as_ref(), Some(&high));

        queue.keep_place(&high, 90);
        assert_eq!((queue.pop(start, priority), queue.next_due()), (None, Some(start + PATIENCE)));
        queue.resume(&high);
        assert_eq!(queue.pop(start, priority).as_ref(), Some(&high));
        assert_eq!(queue.pop(start, priority), Some(low));

        queue.keep_place(&high, 90);
        assert_eq!(queue.pop(start + PATIENCE, priority), Some(other));
        assert_eq!(queue.next_due(), None);
    }
}
