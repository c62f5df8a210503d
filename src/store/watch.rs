//! A watch that hands over whole revisions and ends at the first sign of trouble.

use etcd_client::{EventType, WatchOptions, WatchStream};

use super::etcd::{CALL_TIMEOUT, LARGEST_MESSAGE, after_prefix};
use super::{Etcd, StoreError};
use crate::model::Revision;

/// One key's change.
#[derive(Clone, Debug)]
pub(crate) struct RawEvent {
    /// Without the prefix.
    pub key: String,
    /// `None` for a delete.
    pub value: Option<Vec<u8>>,
    pub revision: Revision,
}

/// It is never resumed: after any error, list again.
pub(crate) struct Watch {
    etcd: Etcd,
    stream: WatchStream,
    after: Revision,
}

impl Etcd {
    /// Follows every change after revision `after` to keys that start with `prefix`.
    pub async fn watch(&self, prefix: &str, after: Revision) -> Result<Watch, StoreError> {
        self.watch_range(prefix, WatchOptions::new().with_prefix(), after).await
    }

    /// The same for every key of the cluster from `first` on.
    pub async fn watch_from(&self, first: &str, after: Revision) -> Result<Watch, StoreError> {
        self.watch_range(first, WatchOptions::new().with_range(after_prefix(&self.full_key(""))), after).await
    }

    async fn watch_range(&self, first: &str, range: WatchOptions, after: Revision) -> Result<Watch, StoreError> {
        // Older etcd misses a delete when a watch starts exactly at the compacted revision. Starting
        // one early turns that case into an error, at the cost of events that `next` drops.
        let options = range.with_start_revision(after.0);
        let key = self.full_key(first);
        let stream = self.call(CALL_TIMEOUT, async |client| {
            client.watch_client().max_decoding_message_size(LARGEST_MESSAGE).watch(key, Some(options)).await
        });
        Ok(Watch { etcd: self.clone(), stream: stream.await?, after })
    }
}

impl Watch {
    /// The events of one or more whole revisions, in order. Safe to cancel.
    pub async fn next(&mut self) -> Result<Vec<RawEvent>, StoreError> {
        let endpoints = self.etcd.endpoints();
        loop {
            let message = self.stream.message().await.map_err(|error| StoreError::from_etcd(error, endpoints))?;
            let response = message.ok_or_else(|| StoreError::unavailable(endpoints, "the watch was closed"))?;
            if response.compact_revision() > 0 {
                return Err(StoreError::Compacted);
            }
            if response.canceled() {
                return Err(StoreError::Refused(format!("the watch was cancelled: {}", response.cancel_reason())));
            }
            let events = response.events().iter().filter_map(|event| {
                let pair = event.kv().filter(|pair| pair.mod_revision() > self.after.0)?;
                Some(RawEvent {
                    key: self.etcd.relative_key(pair.key()),
                    value: (event.event_type() == EventType::Put).then(|| pair.value().to_vec()),
                    revision: Revision(pair.mod_revision()),
                })
            });
            let events: Vec<RawEvent> = events.collect();
            if !events.is_empty() {
                return Ok(events);
            }
        }
    }
}
