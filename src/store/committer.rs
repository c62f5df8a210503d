//! Packs the loops' changes into transactions, and remembers them until the mirror shows the outcome.
//!
//! No pending change depends on another: a key with changes pending is not decided on again, and
//! of what is pending only the room that it *takes* is visible. So any child of a transaction can
//! fail alone. This half does no I/O, so that the simulation can drive it.

use std::collections::{HashMap, HashSet, VecDeque};

use super::codec;
use crate::model::Revision;
use crate::state::{Change, Claim, Key, ObjectKey, Write};

/// etcd refuses a request over 1.5 MiB. A single change may come nearer to that than a batch does.
const MOST_BYTES: usize = 1 << 20;
const LARGEST_CHANGE: usize = 1400 << 10;
/// Per operation: the key prefix, and the protocol's framing.
const OVERHEAD_BYTES: usize = 96;

/// A change with its values encoded.
#[derive(Debug)]
pub(crate) struct Part {
    pub change: Change,
    /// One for each write; `None` deletes.
    pub values: Vec<(Key, Option<Vec<u8>>)>,
    bytes: usize,
}

/// One transaction: each part is a child that lands or not on its own guards.
#[derive(Debug)]
pub(crate) struct Batch {
    pub sequence: u64,
    pub parts: Vec<Part>,
}

impl Batch {
    /// Such a transaction leaves the leader key alone, so that it works on a full etcd.
    pub fn only_deletes(&self) -> bool {
        self.parts.iter().all(|part| part.change.only_deletes())
    }
}

/// What is no longer pending.
#[derive(Debug, Default)]
pub(crate) struct Released {
    /// Keys that may be decided on again.
    pub subjects: Vec<ObjectKey>,
    pub claims: Vec<Claim>,
}

struct Sent {
    sequence: u64,
    /// Each part's subject and claims.
    parts: Vec<(ObjectKey, Vec<Claim>)>,
    /// The revision that the mirror must reach, once etcd has answered.
    visible_at: Option<Revision>,
}

#[derive(Default)]
pub(crate) struct Committer {
    /// Served in turn, a part at a time, so that a large plan does not hold up a small one.
    waiting: VecDeque<(ObjectKey, VecDeque<Part>)>,
    sent: VecDeque<Sent>,
    /// How many parts of each subject are waiting or sent.
    pending: HashMap<ObjectKey, usize>,
    sequence: u64,
    in_flight: bool,
}

impl Committer {
    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    #[cfg(test)]
    pub fn has_unsent_parts(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Takes all of one decision's changes, or none if one of them is more than etcd would accept.
    pub fn submit(&mut self, subject: &ObjectKey, changes: Vec<Change>) -> Result<(), String> {
        let parts: VecDeque<Part> =
            changes.into_iter().filter(|change| !change.is_empty()).map(encode).collect::<Result<_, _>>()?;
        if !parts.is_empty() {
            *self.pending.entry(subject.clone()).or_default() += parts.len();
            self.waiting.push_back((subject.clone(), parts));
        }
        Ok(())
    }

    /// The next transaction, unless one is in flight or nothing waits.
    pub fn next_batch(&mut self) -> Option<Batch> {
        if self.in_flight || self.waiting.is_empty() {
            return None;
        }
        let (mut parts, mut sent) = (Vec::new(), Vec::new());
        let (mut bytes, mut widest) = (0, 0);
        let mut written: HashSet<Key> = HashSet::new();
        while let Some((subject, mut queue)) = self.waiting.pop_front() {
            let fits = |part: &mut Part| {
                // The parent's list has the children and the leader key. A child that touches what
                // a sibling writes would not see that write, so it waits for the next transaction.
                let operations = parts.len() + 2 + widest.max(part.change.operations());
                (parts.is_empty() || (operations <= Change::transaction_limit() && bytes + part.bytes <= MOST_BYTES))
                    && !part
                        .change
                        .guards
                        .iter()
                        .map(|(key, _)| key)
                        .chain(part.values.iter().map(|(key, _)| key))
                        .any(|key| written.contains(key))
            };
            let Some(mut part) = queue.pop_front_if(fits) else {
                self.waiting.push_front((subject, queue));
                break;
            };
            bytes += part.bytes;
            widest = widest.max(part.change.operations());
            written.extend(part.values.iter().map(|(key, _)| key.clone()));
            sent.push((subject.clone(), std::mem::take(&mut part.change.claims)));
            parts.push(part);
            if !queue.is_empty() {
                self.waiting.push_back((subject, queue));
            }
        }
        self.sequence += 1;
        self.in_flight = true;
        self.sent.push_back(Sent { sequence: self.sequence, parts: sent, visible_at: None });
        Some(Batch { sequence: self.sequence, parts })
    }

    /// The subject of each part of the transaction that [`Committer::next_batch`] has just given.
    pub fn last_subjects(&self) -> Vec<ObjectKey> {
        self.sent.back().into_iter().flat_map(|sent| &sent.parts).map(|(subject, _)| subject.clone()).collect()
    }

    /// etcd has answered the transaction in flight. The mirror shows its outcome, and whatever made
    /// a child fail, from `visible_at` on. What else was decided with a failed child is dropped.
    pub fn answered(&mut self, visible_at: Revision, landed: &[bool]) -> Released {
        self.in_flight = false;
        let mut released = Released::default();
        // The mirror may have shown it first.
        let Some(sent) = self.sent.back_mut().filter(|sent| sent.sequence == self.sequence) else { return released };
        sent.visible_at = Some(visible_at);
        let failed: HashSet<&ObjectKey> =
            sent.parts.iter().zip(landed).filter(|(_, landed)| !**landed).map(|((subject, _), _)| subject).collect();
        self.waiting.retain_mut(|(subject, queue)| {
            if failed.contains(subject) {
                self.pending.entry(subject.clone()).and_modify(|parts| *parts -= queue.len());
                released.claims.extend(queue.drain(..).flat_map(|part| part.change.claims));
            }
            !queue.is_empty()
        });
        released
    }

    /// Forgets the transactions that the mirror now shows: by its revision, or because the leader
    /// key in it carries their sequence number.
    pub fn confirm(&mut self, mirror: Revision, sequence: u64) -> Released {
        let mut released = Released::default();
        let is_shown =
            |sent: &mut Sent| sent.sequence <= sequence || sent.visible_at.is_some_and(|revision| revision <= mirror);
        while let Some(sent) = self.sent.pop_front_if(is_shown) {
            for (subject, claims) in sent.parts {
                released.claims.extend(claims);
                match self.pending.get_mut(&subject) {
                    Some(parts) if *parts > 1 => *parts -= 1,
                    _ => released.subjects.extend(self.pending.remove_entry(&subject).map(|(subject, _)| subject)),
                }
            }
        }
        released
    }

    /// The claims of everything that is pending.
    pub fn into_claims(self) -> impl Iterator<Item = Claim> {
        let waiting = self.waiting.into_iter().flat_map(|(_, queue)| queue).flat_map(|part| part.change.claims);
        waiting.chain(self.sent.into_iter().flat_map(|sent| sent.parts).flat_map(|(_, claims)| claims))
    }
}

fn encode(change: Change) -> Result<Part, String> {
    let value = |write: &Write| match write {
        Write::Put(record) => Some(codec::encode(record)),
        Write::Delete(_) => None,
    };
    let values: Vec<(Key, Option<Vec<u8>>)> = change.writes.iter().map(|write| (write.key(), value(write))).collect();
    let keys = change.guards.iter().map(|(key, _)| key).chain(values.iter().map(|(key, _)| key));
    let bytes = keys.map(|key| key.path.len() + OVERHEAD_BYTES).sum::<usize>()
        + values.iter().flat_map(|(_, value)| value).map(Vec::len).sum::<usize>();

    let mut seen = HashSet::new();
    if let Some((key, _)) = values.iter().find(|(key, _)| !seen.insert(key)) {
        return Err(format!("one change writes {key} twice"));
    }
    if change.operations() > Change::MOST_OPERATIONS || bytes > LARGEST_CHANGE {
        return Err(format!("a change of {} operations and {bytes} bytes is too large for etcd", change.operations()));
    }
    Ok(Part { change, values, bytes })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::Table;

    fn deleting(names: impl IntoIterator<Item = impl ToString>) -> Change {
        names
            .into_iter()
            .fold(Change::default(), |change, name| change.delete(Key::new(Table::Node, &[&name.to_string()])))
    }

    #[test]
    fn a_large_plan_is_cut_to_etcds_limit_and_lets_a_small_one_through() {
        let mut committer = Committer::default();
        let large = (0..200).map(|part| deleting((0..64).map(|key| format!("{part}-{key}")))).collect();
        committer.submit(&ObjectKey::node("large"), large).unwrap();
        committer.submit(&ObjectKey::node("small"), vec![deleting(["small"])]).unwrap();

        let batch = committer.next_batch().unwrap();
        assert_eq!(batch.parts.len() + 1 + 64, 128);
        assert!(committer.next_batch().is_none(), "one transaction is in flight at a time");
        committer.answered(Revision(7), &[true; 63]);
        assert!(committer.confirm(Revision(6), 0).subjects.is_empty());
        assert_eq!(committer.confirm(Revision(7), 0).subjects, [ObjectKey::node("small")]);
    }

    #[test]
    fn a_change_never_shares_a_transaction_with_a_write_to_a_key_it_touches() {
        let mut committer = Committer::default();
        committer.submit(&ObjectKey::node("a"), vec![deleting(["x"])]).unwrap();
        committer
            .submit(&ObjectKey::node("b"), vec![deleting(["y"]).guard(Key::new(Table::Node, &["x"]), Revision(1))])
            .unwrap();
        assert_eq!(committer.next_batch().unwrap().parts.len(), 1);
    }

    #[test]
    fn a_failed_child_takes_the_rest_of_its_decision_with_it() {
        let (mut committer, subject) = (Committer::default(), ObjectKey::node("a"));
        committer.submit(&subject, vec![deleting(["x"]), deleting(["x"])]).unwrap();
        committer.next_batch().unwrap();
        committer.answered(Revision(3), &[false]);
        assert!(committer.next_batch().is_none());
        assert_eq!(committer.confirm(Revision(3), 0).subjects, [subject]);
        assert!(committer.is_idle());
    }
}
