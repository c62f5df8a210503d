//! Commits new jobs that arrive together in one transaction, since a call to etcd costs more than a key in it.

use std::collections::HashSet;

use etcd_client::{Txn, TxnOp, TxnOpResponse};
use tokio::sync::{mpsc, oneshot};

use crate::model::Revision;
use crate::state::{Change, Key, Write};
use crate::store::{Etcd, StoreError, codec, format};

/// A child with this many operations leaves room for the others within etcd's stock limits, and so do its bytes.
const MOST_CHILDREN: usize = 32;
const LARGEST_CHILD: (usize, usize) = (16, 32 << 10);

/// The revision, or `None` if a guard failed.
type Outcome = Result<Option<Revision>, StoreError>;

struct Child {
    txn: Txn,
    guarded: Vec<Key>,
    written: Vec<Key>,
    answer: oneshot::Sender<Outcome>,
}

pub(in crate::server) struct Together {
    etcd: Etcd,
    waiting: mpsc::UnboundedSender<Child>,
}

impl Together {
    pub fn start(etcd: Etcd) -> Self {
        let (waiting, arrivals) = mpsc::unbounded_channel();
        tokio::spawn(serve(etcd.clone(), arrivals));
        Self { etcd, waiting }
    }

    /// `None` for a change that is too large to share a transaction.
    pub async fn commit(&self, change: &Change) -> Option<Outcome> {
        let (etcd, mut bytes) = (&self.etcd, 0);
        let operation = |write: &Write| match write {
            Write::Put(record) => {
                let value = codec::encode(record);
                bytes += value.len();
                etcd.put(record.key(), value)
            }
            Write::Delete(key) => etcd.delete(key),
        };
        let operations: Vec<_> = change.writes.iter().map(operation).collect();
        if change.operations() > LARGEST_CHILD.0 || bytes > LARGEST_CHILD.1 {
            return None;
        }
        let guards: Vec<_> = change.guards.iter().map(|(key, revision)| etcd.unchanged(key, *revision)).collect();
        let (answer, answered) = oneshot::channel();
        let child = Child {
            txn: Txn::new().when(guards).and_then(operations),
            guarded: change.guards.iter().map(|(key, _)| key.clone()).collect(),
            written: change.writes.iter().map(Write::key).collect(),
            answer,
        };
        self.waiting.send(child).ok()?;
        answered.await.ok()
    }
}

async fn serve(etcd: Etcd, mut arrivals: mpsc::UnboundedReceiver<Child>) {
    let mut arrived = Vec::new();
    while arrivals.recv_many(&mut arrived, MOST_CHILDREN).await > 0 {
        let (mut written, mut children, mut answers) = (HashSet::new(), Vec::new(), Vec::new());
        for child in arrived.drain(..).filter(|child| !child.answer.is_closed()) {
            // Siblings do not see each other's writes, so the later one has lost the race.
            if child.guarded.iter().chain(&child.written).any(|key| written.contains(key)) {
                let _ = child.answer.send(Ok(None));
                continue;
            }
            written.extend(child.written);
            children.push(TxnOp::txn(child.txn));
            answers.push(child.answer);
        }
        if children.is_empty() {
            continue;
        }
        let outcomes = commit(&etcd, children).await;
        for (position, answer) in answers.into_iter().enumerate() {
            let _ =
                answer.send(outcomes.as_ref().map(|all| all.get(position).copied().flatten()).map_err(Clone::clone));
        }
        // What queued up behind a call that failed would wait as long again, and had better go its own way.
        while let Some(child) = outcomes.is_err().then(|| arrivals.try_recv().ok()).flatten() {
            let _ = child.answer.send(Ok(None));
        }
    }
}

async fn commit(etcd: &Etcd, mut operations: Vec<TxnOp>) -> Result<Vec<Option<Revision>>, StoreError> {
    // Older etcd holds only the puts of the outer transaction to its quota.
    operations.push(etcd.put_sync());
    let response =
        etcd.txn(Txn::new().when([etcd.unchanged(format::RESTORE_KEY, Revision::ABSENT)]).and_then(operations)).await?;
    let revision = response.header().map(|header| Revision(header.revision()));
    let landed = |answer| revision.filter(|_| matches!(answer, TxnOpResponse::Txn(child) if child.succeeded()));
    Ok(response.op_responses().into_iter().map(landed).collect())
}
