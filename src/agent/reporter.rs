//! Writes allocations' reports to etcd: only those that changed, and many in one transaction.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use etcd_client::{Txn, TxnOp, TxnOpResponse, TxnResponse};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::model::{Allocation, AllocationReport, AllocationStatus, ObjectMeta, Revision};
use crate::state::{Key, Record, Table};
use crate::store::{Backoff, Etcd, Raw, StoreError, codec};

/// Within etcd's stock limits for a transaction.
const BATCH_REPORTS: usize = 64;
const BATCH_BYTES: usize = 512 << 10;

/// What etcd holds under a report's key.
#[derive(Clone)]
pub(super) struct Stored {
    revision: Revision,
    /// `None` when it cannot be decoded.
    pub report: Option<Arc<AllocationReport>>,
}

impl Stored {
    fn decode(key: &Key, value: &[u8], revision: Revision) -> Self {
        let report = codec::decode(key, value, revision).ok().and_then(|record| record.try_into().ok());
        Self { revision, report }
    }

    /// What the transaction of a write whose guards failed has read instead.
    fn found_by(key: &Key, answer: &TxnResponse) -> Option<Self> {
        let TxnOpResponse::Get(found) = answer.op_responses().pop()? else { return None };
        found.kvs().first().map(|pair| Self::decode(key, pair.value(), Revision(pair.mod_revision())))
    }

    pub fn is_terminal(&self) -> bool {
        self.report.as_ref().is_some_and(|report| report.status.phase.is_terminal())
    }
}

#[derive(Default)]
pub(super) struct Reporter {
    books: Mutex<Books>,
    wake: Notify,
    written: Notify,
}

#[derive(Default)]
struct Books {
    wanted: BTreeMap<Key, Arc<AllocationReport>>,
    stored: BTreeMap<Key, Stored>,
    /// Where the two may differ.
    dirty: BTreeSet<Key>,
}

struct Write {
    key: Key,
    report: Arc<AllocationReport>,
    over: Revision,
}

impl Reporter {
    pub fn set(&self, allocation: &Allocation, status: AllocationStatus) {
        let report = report(allocation, fitted(status));
        let key = Record::from(&report).key();
        let mut books = self.books.lock();
        books.wanted.insert(key.clone(), report);
        books.dirty.insert(key);
        self.wake.notify_one();
    }

    /// Ends when etcd has all that there is to report of the allocation.
    pub async fn caught_up(&self, allocation: &Allocation) {
        let key = Record::from(&report(allocation, AllocationStatus::default())).key();
        let is_behind = || {
            let books = self.books.lock();
            books.wanted.get(&key).is_some_and(|report| is_news(&report.status, books.stored.get(&key)))
        };
        loop {
            let written = self.written.notified();
            if !is_behind() {
                return;
            }
            written.await;
        }
    }

    /// How many reports etcd does not have yet.
    pub fn unsent(&self) -> usize {
        let books = self.books.lock();
        books.wanted.iter().filter(|(key, report)| is_news(&report.status, books.stored.get(*key))).count()
    }

    pub fn stored(&self, allocation: &Key) -> Option<Stored> {
        self.books.lock().stored.get(&allocation.sibling(Table::Report)).cloned()
    }

    pub fn forget(&self, allocation: &Key) {
        let (key, mut books) = (allocation.sibling(Table::Report), self.books.lock());
        books.wanted.remove(&key);
        books.stored.remove(&key);
    }

    /// Takes a fresh list of this node's reports.
    pub fn listed(&self, reports: &[Raw]) {
        let decode =
            |raw: &Raw| Key::parse(&raw.key).map(|key| (key.clone(), Stored::decode(&key, &raw.value, raw.revision)));
        let mut books = self.books.lock();
        books.stored = reports.iter().filter_map(decode).collect();
        books.dirty = books.wanted.keys().cloned().collect();
    }

    /// Never returns. After it is cancelled, [`Reporter::listed`] must come before the next call.
    pub async fn run(&self, etcd: &Etcd) {
        let (mut backoff, mut failing) = (Backoff::reconnect(), false);
        loop {
            let (writes, transactions) = self.next_batch(etcd);
            if writes.is_empty() {
                self.wake.notified().await;
            } else if let Err(error) = self.commit(etcd, &writes, transactions).await {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!("cannot report on allocations, and will keep trying: {error}");
                }
                self.books.lock().dirty.extend(writes.into_iter().map(|write| write.key));
                backoff.wait().await;
            } else {
                failing = false;
                backoff.reset();
                self.written.notify_waiters();
            }
        }
    }

    fn next_batch(&self, etcd: &Etcd) -> (Vec<Write>, Vec<TxnOp>) {
        let mut books = self.books.lock();
        let (mut writes, mut transactions, mut bytes) = (Vec::new(), Vec::new(), 0);
        while writes.len() < BATCH_REPORTS
            && bytes < BATCH_BYTES
            && let Some(key) = books.dirty.pop_first()
        {
            let (Some(report), stored) = (books.wanted.get(&key), books.stored.get(&key)) else { continue };
            if !is_news(&report.status, stored) {
                continue;
            }
            let over = stored.map_or(Revision::ABSENT, |stored| stored.revision);
            // The second guard keeps a write that timed out from landing on top of a newer one.
            let guards = [etcd.exists(key.sibling(Table::Allocation)), etcd.unchanged(&key, over)];
            let value = codec::encode(&report.into());
            bytes += value.len();
            let (put, get) = (etcd.put(&key, value), TxnOp::get(etcd.full_key(&key), None));
            transactions.push(TxnOp::txn(Txn::new().when(guards).and_then([put]).or_else([get])));
            writes.push(Write { key, report: report.clone(), over });
        }
        (writes, transactions)
    }

    async fn commit(&self, etcd: &Etcd, writes: &[Write], transactions: Vec<TxnOp>) -> Result<(), StoreError> {
        let response = etcd.txn(Txn::new().and_then(transactions)).await?;
        let revision = Revision(response.header().map_or(0, |header| header.revision()));
        for (Write { key, report, over }, answer) in writes.iter().zip(response.op_responses()) {
            let TxnOpResponse::Txn(answer) = answer else {
                return Err(StoreError::Unusable("etcd's answer does not match the transaction".into()));
            };
            let stored = if answer.succeeded() {
                Some(Stored { revision, report: Some(report.clone()) })
            } else {
                let found = Stored::found_by(key, &answer);
                if found.as_ref().map_or(Revision::ABSENT, |found| found.revision) == *over {
                    // It was the other guard, then: the allocation is gone.
                    continue;
                }
                found
            };
            let mut books = self.books.lock();
            books.stored.remove(key);
            if books.wanted.contains_key(key) {
                books.stored.extend(stored.map(|stored| (key.clone(), stored)));
                books.dirty.insert(key.clone());
            }
        }
        Ok(())
    }
}

fn report(allocation: &Allocation, status: AllocationStatus) -> Arc<AllocationReport> {
    let metadata = ObjectMeta::named(&allocation.metadata.namespace, &allocation.metadata.name);
    Arc::new(AllocationReport::new(metadata, allocation.spec.node_name.clone(), status))
}

/// Leaves out the particulars of a huge group, as a report that etcd refuses would hold up all others.
fn fitted(mut status: AllocationStatus) -> AllocationStatus {
    let too_large = |status: &AllocationStatus| serde_json::to_vec(status).is_ok_and(|json| json.len() > BATCH_BYTES);
    if too_large(&status) {
        status.tasks.values_mut().for_each(|task| task.events.clear());
        if too_large(&status) {
            (status.tasks, status.checks) = Default::default();
        }
    }
    status
}

fn is_news(status: &AllocationStatus, stored: Option<&Stored>) -> bool {
    match stored {
        Some(stored) => !stored.is_terminal() && stored.report.as_ref().is_none_or(|report| report.status != *status),
        // No report reads as Pending, so an allocation that starts at once costs one write.
        None => status.phase != Default::default() || !status.message.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{TaskEvent, TaskStatus};

    #[test]
    fn a_huge_report_sheds_its_events_and_then_its_tasks() {
        let event = TaskEvent { message: "x".repeat(500), ..TaskEvent::default() };
        let task = TaskStatus { events: vec![event; 8], ..TaskStatus::default() };
        for (count, tasks, events) in [(10, 10, 80), (1000, 1000, 0), (5000, 0, 0)] {
            let all = (0..count).map(|number| (format!("{number:0100}"), task.clone())).collect();
            let status = fitted(AllocationStatus { tasks: all, ..AllocationStatus::default() });
            assert_eq!((status.tasks.len(), status.tasks.values().map(|it| it.events.len()).sum()), (tasks, events));
        }
    }
}
