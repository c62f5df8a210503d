//! The `format` key: which layout the keys have, and which cluster they belong to.

use super::{Etcd, Raw, StoreError, clock, codec};
use crate::model::{DEFAULT_NAMESPACE, Format, Namespace, NamespaceSpec, ObjectMeta, Revision};
use crate::state::Record;

pub(crate) const KEY: &str = "format";
/// Exists, and `format` does not, from the first write of a restore until its last.
pub(crate) const RESTORE_KEY: &str = "restore";
pub(super) const VERSION: u32 = 1;

/// Fails unless this program can work with it.
pub(super) fn decode(value: &[u8]) -> Result<Format, StoreError> {
    // All else about a later format may be different.
    let version = serde_json::from_slice::<serde_json::Value>(value).ok().and_then(|it| it["version"].as_u64());
    if let Some(stored) = version.filter(|stored| *stored > VERSION.into()) {
        return Err(StoreError::Unusable(format!(
            "etcd holds format {stored} and this orchd knows only {VERSION}: upgrade it"
        )));
    }
    serde_json::from_slice(value)
        .map_err(|error| StoreError::Unusable(format!("the `{KEY}` key in etcd is damaged: {error}")))
}

/// The cluster's UID, if this program can work with its format.
pub(crate) fn cluster_uid(raw: &Raw) -> Result<String, StoreError> {
    Ok(decode(&raw.value)?.metadata.uid)
}

/// Starts a new cluster in an etcd that has none. `rules` are those of its first namespace.
pub(crate) async fn initialise(etcd: &Etcd, rules: NamespaceSpec) -> Result<(), StoreError> {
    let format = serde_json::to_vec(&Format::new(new_metadata(KEY), VERSION, None)).unwrap_or_default();
    let namespace = Record::from(Namespace::new(new_metadata(DEFAULT_NAMESPACE), rules, None));
    // One that somebody has applied in the meantime stays.
    let (_, [applied]) = etcd.read([&namespace.key().to_string()]).await?;
    let mut guards = Vec::from([KEY, RESTORE_KEY].map(|key| etcd.unchanged(key, Revision::ABSENT)));
    guards.push(etcd.unchanged(namespace.key(), applied.as_ref().map_or(Revision::ABSENT, |raw| raw.revision)));
    let mut puts = vec![etcd.put(KEY, format)];
    puts.extend(applied.is_none().then(|| etcd.put(namespace.key(), codec::encode(&namespace))));
    etcd.write(guards, puts).await.map(drop)
}

pub(super) fn new_metadata(name: &str) -> ObjectMeta {
    ObjectMeta { uid: uuid::Uuid::new_v4().to_string(), ..ObjectMeta::named("", name).created_at(clock::now()) }
}
