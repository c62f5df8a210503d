//! The leader key, which is both the election and the fence on every write of the loops.

use etcd_client::{Compare, CompareOp, Txn, TxnOp, TxnOpResponse, TxnResponse};

use super::etcd::revision_of;
use super::{Batch, Etcd, StoreError};
use crate::model::{Leader, ObjectMeta, Revision};

/// The built-in loops' leader key.
pub(crate) const KEY: &str = "leader";

/// One process's bid for one leader key.
#[derive(Clone)]
pub(crate) struct Candidacy {
    pub etcd: Etcd,
    pub key: String,
    pub holder: String,
    pub lease: i64,
}

/// etcd's answer to a batch that passed the fence.
#[derive(Debug)]
pub(crate) struct Answer {
    /// The leader key's revision from now on.
    pub fence: Revision,
    /// `None` if nothing was written, so that no revision will show the transaction.
    pub written_at: Option<Revision>,
    pub landed: Vec<bool>,
}

impl Candidacy {
    /// Takes the key if it is free, or rewrites it if it is ours, which fences off any transaction
    /// whose outcome is unknown. Gives the new fence, or `None` if another process leads.
    pub async fn claim(&self) -> Result<Option<Revision>, StoreError> {
        let ours = Compare::lease(self.etcd.full_key(&self.key), CompareOp::Equal, self.lease);
        for guard in [self.etcd.unchanged(&self.key, Revision::ABSENT), ours] {
            match self.etcd.write(vec![guard], vec![self.put(0)]).await {
                Ok(None) => {}
                // No put can land on a full etcd, late ones included, so the key as it is will do.
                Err(StoreError::Full) => {
                    let (_, [key]) = self.etcd.read([&self.key]).await?;
                    return key
                        .filter(|key| key.lease == self.lease)
                        .map(|key| Some(key.revision))
                        .ok_or(StoreError::Full);
                }
                outcome => return outcome,
            }
        }
        Ok(None)
    }

    /// Sends a batch. `None` means that the fence has moved and nothing was written.
    pub async fn commit(&self, batch: Batch, fence: Revision) -> Result<Option<Answer>, StoreError> {
        let (etcd, moves_fence) = (&self.etcd, !batch.only_deletes());
        let children = batch.parts.into_iter().map(|part| {
            let guards: Vec<Compare> =
                part.change.guards.iter().map(|(key, revision)| etcd.unchanged(key, *revision)).collect();
            let write = |(key, value)| match value {
                Some(value) => etcd.put(key, value),
                None => etcd.delete(key),
            };
            TxnOp::txn(Txn::new().when(guards).and_then(part.values.into_iter().map(write).collect::<Vec<_>>()))
        });
        let operations: Vec<TxnOp> = children.chain(moves_fence.then(|| self.put(batch.sequence))).collect();
        let response = etcd.txn(Txn::new().when([etcd.unchanged(&self.key, fence)]).and_then(operations)).await?;
        if !response.succeeded() {
            return Ok(None);
        }

        let child = |answer| if let TxnOpResponse::Txn(child) = answer { Some(child) } else { None };
        let children: Vec<TxnResponse> = response.op_responses().into_iter().filter_map(child).collect();
        let deleted_any = |child: &TxnResponse| {
            child
                .op_responses()
                .iter()
                .any(|answer| matches!(answer, TxnOpResponse::Delete(answer) if answer.deleted() > 0))
        };
        let revision = revision_of(response.header());
        Ok(Some(Answer {
            fence: if moves_fence { revision } else { fence },
            written_at: (moves_fence || children.iter().any(deleted_any)).then_some(revision),
            landed: children.iter().map(TxnResponse::succeeded).collect(),
        }))
    }

    fn put(&self, sequence: u64) -> TxnOp {
        let value = serde_json::to_vec(&Leader::new(ObjectMeta::named("", &self.holder), sequence)).unwrap_or_default();
        self.etcd.put_leased(&self.key, value, self.lease)
    }
}
