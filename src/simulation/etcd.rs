//! A model of etcd that holds typed records: revisions, nested transactions and the leader key.

use std::collections::BTreeSet;

use super::ensure;
use crate::model::Revision;
use crate::state::{Change, Cluster, Key, Observed, Record, Stored, Write};
use crate::store::Batch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct LeaderKey {
    pub holder: usize,
    pub sequence: u64,
    pub revision: Revision,
}

/// One revision, as a watch shows it.
pub(super) struct Commit {
    pub writes: Vec<(Key, Option<Record>)>,
    pub leader: Option<LeaderKey>,
}

impl Commit {
    pub fn contents(&self) -> impl Iterator<Item = (Key, Stored)> {
        self.writes.iter().map(|(key, record)| (key.clone(), record.clone().map_or(Stored::Absent, Stored::Value)))
    }
}

#[derive(Default)]
pub(super) struct Etcd {
    /// The truth. No claim is ever counted in it.
    pub cluster: Cluster,
    pub leader: Option<LeaderKey>,
    /// Revision `n` is at position `n - 1`.
    pub log: Vec<Commit>,
}

impl Etcd {
    pub fn revision(&self) -> Revision {
        self.cluster.revision()
    }

    pub fn next_revision(&self) -> Revision {
        Revision(self.revision().0 + 1)
    }

    /// What comes after `revision`, if anything does.
    pub fn after(&self, revision: Revision) -> Option<&Commit> {
        self.log.get(usize::try_from(revision.0).unwrap())
    }

    pub fn guards_hold(&self, change: &Change) -> bool {
        let actual = |key| self.cluster.record(key).map_or(Revision::ABSENT, Record::revision);
        change.guards.iter().all(|(key, revision)| actual(key) == *revision)
    }

    /// Makes one revision, unless nothing changes.
    pub fn write(&mut self, writes: Vec<Write>, leader: Option<LeaderKey>) -> Option<Vec<Observed>> {
        let revision = self.next_revision();
        let effect = |write| match write {
            Write::Put(record) => Some((record.key(), Some(record.at(revision)))),
            Write::Delete(key) => self.cluster.record(&key).is_some().then_some((key, None)),
        };
        let commit = Commit { writes: writes.into_iter().filter_map(effect).collect(), leader };
        if commit.writes.is_empty() && leader == self.leader {
            return None;
        }
        self.leader = leader;
        self.cluster.advance_to(revision);
        let observed = commit.contents().map(|(key, stored)| self.cluster.apply(key, stored)).collect();
        self.log.push(commit);
        Some(observed)
    }
}

/// What etcd refuses before it looks at any guard.
pub(super) fn check_limits(batch: &Batch) {
    let widest = batch.parts.iter().map(|part| part.change.guards.len().max(part.values.len())).max().unwrap_or(0);
    let operations = batch.parts.len() + 1 + widest;
    ensure!(operations <= 128, "etcd's limits", "a transaction has {operations} operations");
    let mut written = BTreeSet::new();
    for (key, _) in batch.parts.iter().flat_map(|part| &part.values) {
        ensure!(written.insert(key), "etcd's limits", "a transaction writes {key} twice");
    }
}
