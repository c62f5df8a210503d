//! Records to and from the JSON that etcd holds.

use crate::model::Revision;
use crate::state::{Key, Record};

/// The revision is etcd's to give, so it is left out.
pub(crate) fn encode(record: &Record) -> Vec<u8> {
    let json = match record.revision() {
        Revision::ABSENT => serde_json::to_vec(record),
        _ => serde_json::to_vec(&record.clone().at(Revision::ABSENT)),
    };
    // Records have string keys and only finite numbers, which leaves serde_json nothing to refuse.
    json.unwrap_or_default()
}

/// Fails, with the reason, on a value that is malformed or that belongs under another key.
pub(crate) fn decode(key: &Key, json: &[u8], revision: Revision) -> Result<Record, String> {
    let record = Record::from_json(key.table, json).map_err(|error| error.to_string())?;
    match record.key() {
        own if own == *key => Ok(record.at(revision)),
        own => Err(format!("the value describes {own}")),
    }
}
