//! Puts a backup into an etcd that holds nothing of value.
//!
//! The first transaction puts the `restore` key in the place of all else, and the last puts `format` in the place of
//! that. In between, controllers and extensions wait for the one to go and agents for the other to come, and every
//! write is guarded on the key's revision, so a later attempt fences an earlier one off.

use etcd_client::{DeleteOptions, TxnOp};

use super::{AFTER_ALL, Entry, Header, lasts};
use crate::model::{Format, Restore, Revision};
use crate::store::format::{self, RESTORE_KEY};
use crate::store::{Backoff, Etcd, Raw, StoreError, clock};

/// Within etcd's stock limits. A larger value goes alone.
const BATCH_KEYS: usize = 128;
const BATCH_BYTES: usize = 512 << 10;
/// Enough to outlast an election, and controllers and agents that are starting.
const ATTEMPTS: usize = 12;

/// `entries` must have passed a [`super::Reader`].
pub(crate) async fn restore(etcd: &Etcd, header: &Header, mut entries: Vec<Entry>) -> Result<(), StoreError> {
    let stored = entries.extract_if(.., |entry| entry.key == format::KEY).next().map(|entry| entry.value);
    let stored = format::decode(&stored.unwrap_or_default())?;
    let fence = persist(async || begin(etcd, header).await).await?;

    // Requests are served, and old events collected, in the order in which they were written.
    entries.sort_by_key(|entry| entry.revision);
    let mut rest = entries.as_slice();
    while !rest.is_empty() {
        let batch;
        (batch, rest) = rest.split_at(batch_length(rest));
        let puts: Vec<TxnOp> = batch.iter().map(|entry| etcd.put(&entry.key, entry.value.clone())).collect();
        persist(async || write(etcd, fence, puts.clone()).await?.ok_or_else(overtaken).map(Some)).await?;
    }

    let stored = Format::new(stored.metadata, stored.version, Some(clock::now()));
    let value = serde_json::to_vec(&stored).unwrap_or_default();
    persist(async || {
        write(etcd, fence, vec![etcd.put(format::KEY, value.clone()), etcd.delete(RESTORE_KEY)]).await?;
        // An earlier try, whose answer was lost, may have done it.
        let (_, [now]) = etcd.read([format::KEY]).await?;
        now.filter(|now| now.value == value).map(|_| Some(())).ok_or_else(overtaken)
    })
    .await
}

fn batch_length(entries: &[Entry]) -> usize {
    let (mut bytes, mut requests) = (0, 0);
    let fitting = entries.iter().take(BATCH_KEYS).take_while(|entry| {
        bytes += entry.key.len() + entry.value.len();
        requests += usize::from(entry.key.starts_with("requests/"));
        bytes <= BATCH_BYTES && requests <= 1
    });
    fitting.count().max(1)
}

/// Gives the revision of the `restore` key, or `None` if somebody wrote in the meantime.
async fn begin(etcd: &Etcd, header: &Header) -> Result<Option<Revision>, StoreError> {
    let (revision, [earlier, stored]) = etcd.read([RESTORE_KEY, format::KEY]).await?;
    if earlier.is_none() || stored.is_some() {
        let uid = stored.as_ref().map(format::cluster_uid).transpose()?;
        refuse_what_has_value(etcd, revision, uid.as_ref() == Some(&header.cluster)).await?;
    }
    // etcd takes no put inside a range that the same transaction deletes.
    let delete = |first: &str, end: &str| {
        TxnOp::delete(etcd.full_key(first), Some(DeleteOptions::new().with_range(etcd.full_key(end))))
    };
    let marker = serde_json::to_vec(&Restore::new(format::new_metadata(RESTORE_KEY))).unwrap_or_default();
    let operations =
        vec![delete("", RESTORE_KEY), delete(&format!("{RESTORE_KEY}\0"), AFTER_ALL), etcd.put(RESTORE_KEY, marker)];
    let guard = match earlier.filter(|_| stored.is_none()) {
        Some(earlier) => etcd.unchanged(RESTORE_KEY, earlier.revision),
        None => etcd.none_written_since("", revision),
    };
    etcd.write(vec![guard], operations).await
}

async fn refuse_what_has_value(etcd: &Etcd, at: Revision, is_same_cluster: bool) -> Result<(), StoreError> {
    // Controllers and agents write these by themselves.
    let has_value = |raw: &Raw| {
        let is_automatic = ["nodes/", "enrolments/", "events/"].iter().any(|table| raw.key.starts_with(table));
        lasts(raw) && !is_automatic && ![format::KEY, "namespaces/default"].contains(&raw.key.as_str())
    };
    let mut next = Some(Vec::new());
    while let Some(from) = next {
        let page;
        (page, next) = etcd.page(&from, AFTER_ALL, at).await?;
        if let Some(Raw { key, .. }) = page.into_iter().find(has_value) {
            let (prefix, which) = (etcd.full_key(""), if is_same_cluster { "this very cluster" } else { "a cluster" });
            return Err(StoreError::Unusable(format!(
                "etcd already holds {which} under {prefix}, with {key:?} for one, so nothing was written: restore into \
                 an empty etcd or under another --etcd-prefix, or give that cluster up with `etcdctl del --prefix {prefix}`"
            )));
        }
    }
    Ok(())
}

async fn write(etcd: &Etcd, fence: Revision, operations: Vec<TxnOp>) -> Result<Option<Revision>, StoreError> {
    etcd.write(vec![etcd.unchanged(RESTORE_KEY, fence)], operations).await
}

fn overtaken() -> StoreError {
    StoreError::Unusable("another restore has taken over, or the keys were deleted".into())
}

/// Repeats a step, which must be safe to repeat, while it gives `None` or etcd does not answer.
async fn persist<T>(step: impl AsyncFn() -> Result<Option<T>, StoreError>) -> Result<T, StoreError> {
    let (mut backoff, mut left) = (Backoff::reconnect(), ATTEMPTS);
    loop {
        left -= 1;
        match step().await {
            Ok(Some(done)) => return Ok(done),
            Ok(None) | Err(StoreError::Unavailable { .. }) if left > 0 => backoff.wait().await,
            Ok(None) => {
                return Err(StoreError::Unusable("others keep writing to etcd: stop them, and try again".into()));
            }
            Err(error) => return Err(error),
        }
    }
}
