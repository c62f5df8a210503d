//! Walks through the history, with the keys as they were after each commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::record::{Commit, Keys, Start};

pub struct Change {
    pub key: String,
    pub old: Option<Arc<Value>>,
    pub new: Option<Arc<Value>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Write,
    /// etcd went back to an older snapshot, which may lose anything newer.
    Rewind,
    /// All from the loss of etcd to the end of a restore. The backup was current, so this may lose nothing.
    Restore,
}

pub struct Step<'a> {
    pub position: usize,
    pub revision: i64,
    pub kind: Kind,
    pub changes: &'a [Change],
    pub keys: &'a Keys,
}

impl Step<'_> {
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a Change> {
        self.changes.iter().filter(move |change| change.key.starts_with(prefix))
    }

    pub fn place(&self) -> String {
        format!("revision {} (history line {})", self.revision, self.position + 1)
    }
}

pub fn replay(commits: &[Commit], mut visit: impl FnMut(&Step<'_>)) {
    let (mut keys, mut interim) = (Keys::new(), None);
    for (position, commit) in commits.iter().enumerate() {
        if commit.start.is_some() {
            interim = Some(Keys::new());
        }
        let written = apply(interim.as_mut().unwrap_or(&mut keys), commit);
        let is_rewind = commit.start == Some(Start::Snapshot);
        let is_restored = |keys: &mut Keys| keys.get("format").is_some_and(|format| format["restoredAt"].is_string());
        let (kind, changes) = match interim.take_if(|keys| is_rewind || is_restored(keys)) {
            Some(next) => {
                let changes = difference(&std::mem::replace(&mut keys, next), &keys);
                (if is_rewind { Kind::Rewind } else { Kind::Restore }, changes)
            }
            None if interim.is_some() => continue,
            None => (Kind::Write, written),
        };
        visit(&Step { position, revision: commit.revision, kind, changes: &changes, keys: &keys });
    }
}

fn apply(keys: &mut Keys, commit: &Commit) -> Vec<Change> {
    let change = |(key, new): &(String, Option<Arc<Value>>)| {
        let old = match new {
            Some(value) => keys.insert(key.clone(), value.clone()),
            None => keys.remove(key),
        };
        Change { key: key.clone(), old, new: new.clone() }
    };
    commit.writes.iter().map(change).collect()
}

fn difference(old: &Keys, new: &Keys) -> Vec<Change> {
    let all: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    let change = |key: &String| Change { key: key.clone(), old: old.get(key).cloned(), new: new.get(key).cloned() };
    all.into_iter().map(change).filter(|change| change.old != change.new).collect()
}
