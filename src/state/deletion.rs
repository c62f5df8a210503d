//! How an object is deleted, and how finalizers put that off.

use super::{Change, Record, Table};
use crate::model::{Timestamp, finalizer};

impl Record {
    /// The object once its deletion has been asked for. Give it to [`Change::save`].
    pub fn marked_for_deletion(mut self, now: Timestamp) -> Self {
        let is_definition = matches!(&self, Self::Custom(object) if object.is_definition());
        // A job's generation is that of its spec alone.
        let counts_generations = self.table() == Table::Custom;
        let metadata = self.metadata_mut();
        if metadata.deletion_timestamp.is_none() {
            metadata.deletion_timestamp = Some(now);
            metadata.generation += u64::from(counts_generations);
            metadata.finalizers.extend(is_definition.then(|| finalizer::DEFINITION.into()));
        }
        self
    }
}

impl Change {
    /// Like [`Change::update`], but deletes an object that is marked for deletion and has no finalizer left.
    pub(crate) fn save(self, record: impl Into<Record>) -> Self {
        let record = record.into();
        match record.table() {
            _ if !record.metadata().is_finalized() => self.update(record),
            Table::Node => self.delete(record.key().sibling(Table::NodeLease)).remove(record),
            _ => self.remove(record),
        }
    }
}
