//! The `format` key: which layout the keys have, and which cluster they belong to.

use super::{Etcd, Raw, StoreError, clock, codec};
use crate::model::{DEFAULT_NAMESPACE, Format, Namespace, ObjectMeta, Revision};
use crate::state::Record;

pub(crate) const KEY: &str = "format";
const VERSION: u32 = 1;

/// The cluster's UID, if this program can work with its format.
pub(crate) fn cluster_uid(raw: &Raw) -> Result<String, StoreError> {
    let format: Format = serde_json::from_slice(&raw.value)
        .map_err(|error| StoreError::Unusable(format!("the `{KEY}` key in etcd is damaged: {error}")))?;
    if format.version > VERSION {
        let stored = format.version;
        return Err(StoreError::Unusable(format!(
            "etcd holds format {stored} and this orchd knows only {VERSION}: upgrade it"
        )));
    }
    Ok(format.metadata.uid)
}

/// Starts a new cluster in an etcd that has none.
pub(crate) async fn initialise(etcd: &Etcd) -> Result<(), StoreError> {
    let named = |name: &str| ObjectMeta {
        uid: uuid::Uuid::new_v4().to_string(),
        ..ObjectMeta::named("", name).created_at(clock::now())
    };
    let format = serde_json::to_vec(&Format::new(named(KEY), VERSION)).unwrap_or_default();
    let namespace = Record::from(Namespace::new(named(DEFAULT_NAMESPACE)));
    let puts = vec![etcd.put(KEY, format), etcd.put(namespace.key(), codec::encode(&namespace))];
    etcd.write(vec![etcd.unchanged(KEY, Revision::ABSENT)], puts).await.map(drop)
}
