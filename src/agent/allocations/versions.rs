//! Reads job versions: several in one call, since a node is often given work of several jobs at once.

use std::sync::Arc;

use super::{Allocations, should_run};
use crate::model::{Allocation, JobVersion};
use crate::state::{Key, Record};
use crate::store::{Backoff, Etcd, Raw, StoreError, codec};

/// Versions can be large, and a record has its own copy of what it needs.
const CACHED: usize = 8;
/// How many of the allocations that are next in turn have their versions read ahead.
const LOOK_AHEAD: usize = 64;
/// Giving up ends the session, and a new one asks far more of an etcd that is merely slow.
const RETRIES: usize = 2;

impl Allocations {
    /// The inner error says why the allocation's version is not to be had.
    pub(super) async fn version(
        &mut self,
        etcd: &Etcd,
        allocation: &Allocation,
    ) -> Result<Result<Arc<JobVersion>, String>, StoreError> {
        let key = version_key(allocation);
        if let Some(version) = self.cached(&key) {
            return Ok(Ok(version.clone()));
        }
        let keys = self.with_those_needed_next(key);
        let found = read(etcd, &keys).await?;
        let versions: Vec<_> = keys.iter().zip(found).map(|(key, raw)| decode(key, raw)).collect();
        let readable = keys.into_iter().zip(&versions).filter_map(|(key, version)| Some((key, version.clone().ok()?)));
        self.versions.splice(..0, readable);
        self.versions.truncate(CACHED);
        Ok(versions.into_iter().next().unwrap_or_else(|| Err("etcd did not answer with its job version".into())))
    }

    fn cached(&self, key: &Key) -> Option<&Arc<JobVersion>> {
        self.versions.iter().find(|(cached, _)| cached == key).map(|(_, version)| version)
    }

    fn with_those_needed_next(&self, first: Key) -> Vec<Key> {
        let new = self.dirty.iter().take(LOOK_AHEAD).filter(|id| !self.local.contains_key(*id));
        let new = new.filter_map(|id| self.assigned.get(id)?.allocation.as_deref()).filter(|it| should_run(it));
        let mut keys = vec![first];
        for key in new.map(version_key) {
            if keys.len() < CACHED && !keys.contains(&key) && self.cached(&key).is_none() {
                keys.push(key);
            }
        }
        keys
    }
}

fn version_key(allocation: &Allocation) -> Key {
    Key::job_version(&allocation.metadata.namespace, &allocation.spec.job_ref)
}

async fn read(etcd: &Etcd, keys: &[Key]) -> Result<Vec<Option<Raw>>, StoreError> {
    let (mut backoff, mut retries_left) = (Backoff::reconnect(), RETRIES);
    loop {
        match etcd.read_all(keys).await {
            Err(StoreError::Unavailable { .. }) if retries_left > 0 => retries_left -= 1,
            answer => return answer.map(|(_, found)| found),
        }
        backoff.wait().await;
    }
}

fn decode(key: &Key, raw: Option<Raw>) -> Result<Arc<JobVersion>, String> {
    match raw.map(|raw| codec::decode(key, &raw.value, raw.revision)) {
        Some(Ok(Record::JobVersion(version))) => Ok(version),
        Some(Err(why)) => Err(format!("its job version, {key}, cannot be decoded: {why}")),
        _ => Err(format!("its job version, {key}, is missing")),
    }
}
