//! Keeps the outcomes of batch work whose allocations are deleted, so that it does not run again.

use super::job::removal;
use crate::model::LedgerEntry;
use crate::scheduler::has_completed;
use crate::state::{Alloc, Change, Current, JobState, SlotId};

/// Each takes two of a change's writes. The rest wait for the next change, as both rewrite the ledger.
const MOST_PER_CHANGE: usize = (Change::MOST_OPERATIONS - 2) / 2;

/// Deletes some of `finished` and records their outcomes, all in one change.
pub(super) fn fold(job: Current<'_>, finished: &[&Alloc]) -> Change {
    if finished.is_empty() {
        return Change::default();
    }
    let mut ledger = JobState::ledger_to_edit(Some(job.state), job.job);
    let mut change = Change::default();

    for alloc in finished.iter().take(MOST_PER_CHANGE) {
        let (group, version, succeeded) = (&alloc.spec().group, alloc.version(), has_completed(job, alloc));
        let is_its_entry =
            |entry: &LedgerEntry| entry.group == *group && entry.version == version && entry.succeeded == succeeded;
        if !ledger.entries.iter().any(is_its_entry) {
            ledger.entries.push(LedgerEntry { group: group.clone(), version, succeeded, ..LedgerEntry::default() });
        }
        for entry in ledger.entries.iter_mut().filter(|entry| entry.group == *group) {
            match (SlotId::of(job, alloc), is_its_entry(entry)) {
                (SlotId::Index(index), true) => entry.indexes.insert(index),
                (SlotId::Index(index), false) => entry.indexes.remove(index),
                (SlotId::Node(node), true) => drop(entry.nodes.insert(node.to_owned())),
                (SlotId::Node(node), false) => drop(entry.nodes.remove(node)),
            }
        }
        change = change.and(removal(alloc));
    }
    ledger.entries.retain(|entry| !entry.indexes.is_empty() || !entry.nodes.is_empty());
    change.update(ledger)
}
