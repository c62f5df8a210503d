//! What a loop asks to have written.

use super::{Key, Record};
use crate::model::{Exclusive, QuotaUse, Resources, Revision};

/// Writes that land together, and only if nothing they were decided on has changed.
///
/// A change must be right whether or not any other change lands.
#[derive(Clone, Debug, Default)]
pub struct Change {
    pub(crate) guards: Vec<(Key, Revision)>,
    pub(crate) writes: Vec<Write>,
    /// Held from the decision until the mirror shows the outcome, so that nothing is spent twice.
    pub(crate) claims: Vec<Claim>,
}

#[derive(Clone, Debug)]
pub(crate) enum Write {
    Put(Record),
    Delete(Key),
}

impl Write {
    pub fn key(&self) -> Key {
        match self {
            Self::Put(record) => record.key(),
            Self::Delete(key) => key.clone(),
        }
    }
}

/// Room on a node that a change will take, beyond what the same change frees there.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub node: String,
    pub resources: Resources,
    pub exclusives: Vec<Exclusive>,
    /// The same of a namespace's quota, if it has one.
    pub quota: Option<(String, QuotaUse)>,
}

#[cfg(test)]
thread_local! {
    static LOWERED_LIMIT: std::cell::Cell<Option<usize>> = const { std::cell::Cell::new(None) };
}

impl Change {
    /// The most guards, and the most writes, that one change may have. etcd's stock limit of 128
    /// operations is shared between a transaction and each of its children.
    pub(crate) const MOST_OPERATIONS: usize = 96;

    /// etcd's stock limit, shared between a transaction's longest list and each child's.
    pub(crate) fn transaction_limit() -> usize {
        #[cfg(test)]
        if let Some(limit) = LOWERED_LIMIT.get() {
            return limit;
        }
        128
    }

    /// Has this thread cut small plans up the way that large ones are.
    #[cfg(test)]
    pub(crate) fn lower_transaction_limit(limit: Option<usize>) {
        LOWERED_LIMIT.set(limit);
    }

    /// Lands only while `key` is at `revision`, or absent for [`Revision::ABSENT`].
    pub(crate) fn guard(mut self, key: Key, revision: Revision) -> Self {
        if !self.guards.iter().any(|(guarded, _)| *guarded == key) {
            self.guards.push((key, revision));
        }
        self
    }

    /// Lands only while `record` is as it was read.
    pub(crate) fn relying_on(self, record: impl Into<Record>) -> Self {
        let record = record.into();
        self.guard(record.key(), record.revision())
    }

    /// Writes without a guard: for keys named by a new ID, or that another guard covers.
    pub(crate) fn put(mut self, record: impl Into<Record>) -> Self {
        self.writes.push(Write::Put(record.into()));
        self
    }

    /// Writes an edited copy of a record, unless the stored one has changed since it was read.
    pub(crate) fn update(self, record: impl Into<Record>) -> Self {
        let record = record.into();
        self.guard(record.key(), record.revision()).put(record)
    }

    /// Deletes a record, unless it has changed since it was read.
    pub(crate) fn remove(self, record: impl Into<Record>) -> Self {
        let record = record.into();
        self.guard(record.key(), record.revision()).delete(record.key())
    }

    pub(crate) fn delete(mut self, key: Key) -> Self {
        self.writes.push(Write::Delete(key));
        self
    }

    /// Both changes as one. They must not write the same object.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.writes.extend(other.writes);
        self.claims.extend(other.claims);
        other.guards.into_iter().fold(self, |change, (key, revision)| change.guard(key, revision))
    }

    /// Whether it writes nothing.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    /// The length of its longest list, which is what etcd limits.
    pub(crate) fn operations(&self) -> usize {
        self.guards.len().max(self.writes.len())
    }

    pub(crate) fn only_deletes(&self) -> bool {
        self.writes.iter().all(|write| matches!(write, Write::Delete(_)))
    }

    /// Joins changes into fewer and larger ones, each of which also carries `shared`'s guards.
    pub(crate) fn bundle(shared: &Self, changes: impl IntoIterator<Item = Self>) -> Vec<Self> {
        // Half of etcd's limit lets a transaction carry as many children as each has operations.
        let most = Self::transaction_limit() / 2;

        let mut bundles: Vec<Self> = Vec::new();
        for change in changes.into_iter().filter(|change| !change.is_empty()) {
            let has_room = |bundle: &mut Self| {
                bundle.guards.len() + change.guards.len() <= most && bundle.writes.len() + change.writes.len() <= most
            };
            let bundle = bundles.pop_if(has_room).unwrap_or_else(|| shared.clone());
            bundles.push(bundle.and(change));
        }
        bundles
    }
}
