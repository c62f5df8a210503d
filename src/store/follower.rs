//! Lists the cluster at one revision, then follows one watch. After any trouble it lists again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::Sender;

use super::etcd::after_prefix;
use super::mirror::SYNC_KEY;
use super::{Backoff, Etcd, Raw, RawEvent, StoreError, codec, format};
use crate::model::{Leader, NamespaceSpec, Revision};
use crate::state::{Cluster, Key, Stored, Table};

/// How often to check that the watch is still telling the truth.
const CHECK_EVERY: Duration = Duration::from_secs(2);
/// Checks in a row at which the watch may have delivered nothing although something is due.
const MOST_SILENT_CHECKS: u32 = 5;
/// How many nodes' allocations are listed as one range.
const NODES_PER_RANGE: usize = 64;

/// What a mirror follows.
pub(crate) struct Interest {
    pub leader_key: String,
    /// Prefixes, which end in a slash, and whole keys, in order. `None` is every table.
    pub chosen: Option<Arc<[String]>>,
    /// Those of `default`, if this process may start a cluster in an etcd that has none.
    pub founding_rules: Option<NamespaceSpec>,
}

impl Interest {
    fn covers(&self, key: &str) -> bool {
        let covers = |chosen: &String| if chosen.ends_with('/') { key.starts_with(chosen) } else { key == chosen };
        self.chosen.as_ref().is_none_or(|chosen| chosen.iter().any(covers))
    }

    /// Only one watch keeps the kinds and the leader key in step, and it has one range. That reaches to the end, for
    /// the `sync` key. Allocations and their reports, which are most of the traffic, sort first and so can be left out.
    fn first_watched(&self) -> &str {
        let first = self.chosen.as_ref().and_then(|chosen| chosen.first());
        first.map_or("", |first| first.min(&self.leader_key).as_str())
    }
}

pub(crate) enum Following {
    /// The whole cluster, in the place of all that was known, and the leader key's holder.
    Listed(Box<Cluster>, Option<Leader>),
    /// One or more whole revisions.
    Changed(Vec<(Revision, Decoded)>),
    /// What is known may be out of date, until the next `Listed`.
    Interrupted(StoreError),
}

pub(crate) enum Decoded {
    /// With the size of its value in bytes.
    Record(Key, Stored, usize),
    Leader(Option<Leader>),
    Other,
}

/// Runs until the receiver goes, or until etcd turns out to hold something unusable.
pub(crate) async fn follow(etcd: Etcd, interest: Interest, updates: Sender<Following>) -> Result<(), StoreError> {
    let mut backoff = Backoff::reconnect();
    loop {
        let error = match list_and_watch(&etcd, &interest, &updates, &mut backoff).await {
            Ok(()) => return Ok(()),
            Err(error @ StoreError::Unusable(_)) => return Err(error),
            Err(error) => error,
        };
        if updates.send(Following::Interrupted(error)).await.is_err() {
            return Ok(());
        }
        backoff.wait().await;
    }
}

async fn list_and_watch(
    etcd: &Etcd,
    interest: &Interest,
    updates: &Sender<Following>,
    backoff: &mut Backoff,
) -> Result<(), StoreError> {
    let leader_key = interest.leader_key.as_str();
    let (listed_at, stored, leader) = loop {
        match (etcd.read([format::RESTORE_KEY, format::KEY, leader_key]).await?, interest.founding_rules) {
            ((_, [Some(_), ..]), _) => return Err(StoreError::Restoring),
            ((revision, [_, Some(stored), leader]), _) => break (revision, format::decode(&stored.value)?, leader),
            (_, Some(rules)) => format::initialise(etcd, rules).await?,
            (_, None) => {
                let why = format!("no controller has made a cluster under {} yet", etcd.full_key(""));
                return Err(StoreError::unavailable(etcd.endpoints(), why));
            }
        }
    };
    let (mut cluster, uid) = (list(etcd, interest, listed_at).await?, stored.metadata.uid);
    cluster.restored_at = stored.restored_at;
    let mut watch = etcd.watch_from(interest.first_watched(), listed_at).await?;
    if updates.send(Following::Listed(Box::new(cluster), leader.map(|raw| decode_leader(&raw.value)))).await.is_err() {
        return Ok(());
    }
    backoff.reset();

    let (progress, seen) = tokio::sync::watch::channel(listed_at);
    let forward = async {
        loop {
            let events = watch.next().await?;
            if events.iter().any(|event| event.key == format::RESTORE_KEY) {
                return Err(StoreError::Restoring);
            }
            progress.send_replace(events.last().map_or(listed_at, |event| event.revision));
            let decoded = events.into_iter().map(|event| (event.revision, decode(event, interest))).collect();
            if updates.send(Following::Changed(decoded)).await.is_err() {
                return Ok(());
            }
        }
    };
    tokio::select! {
        result = forward => result,
        error = check(etcd, leader_key, &uid, seen) => Err(error),
    }
}

/// A watch stays open and silent on an etcd that was restored, emptied or cut off. Ends when it is so.
async fn check(etcd: &Etcd, leader_key: &str, uid: &str, seen: tokio::sync::watch::Receiver<Revision>) -> StoreError {
    let stale = |why: &str| StoreError::unavailable(etcd.endpoints(), why);
    let (mut silent_checks, mut seen_last_time) = (0, Revision::ABSENT);
    loop {
        tokio::time::sleep(CHECK_EVERY).await;
        let seen_before = *seen.borrow();
        let is_behind = match etcd.read([format::KEY, leader_key, SYNC_KEY]).await {
            Ok((revision, _)) if revision < seen_before => return stale("its revision went backwards"),
            Ok((_, [format, landmarks @ ..])) => match format.as_ref().map(format::cluster_uid) {
                Some(Ok(now)) if now == uid => landmarks.iter().flatten().any(|raw| raw.revision > seen_before),
                Some(Err(error)) => return error,
                _ => return stale("it holds another cluster now"),
            },
            Err(_) => true,
        };
        silent_checks = if is_behind && seen_before == seen_last_time { silent_checks + 1 } else { 0 };
        seen_last_time = seen_before;
        if silent_checks >= MOST_SILENT_CHECKS {
            return stale("the watch has gone silent");
        }
    }
}

async fn list(etcd: &Etcd, interest: &Interest, at: Revision) -> Result<Cluster, StoreError> {
    let mut cluster = Cluster::default();
    cluster.chosen.clone_from(&interest.chosen);
    let tables = || Table::ALL.iter().map(|table| format!("{}/", table.name())).collect();
    for prefix in interest.chosen.clone().unwrap_or_else(tables).iter() {
        let end = if prefix.ends_with('/') { after_prefix(prefix) } else { format!("{prefix}\0") };
        // In a whole mirror nodes are listed first, and their names cut the two large tables into small ranges.
        let mut bounds = BTreeSet::from([prefix.clone(), end]);
        if matches!(Table::named(prefix.trim_end_matches('/')), Some(Table::Allocation | Table::Report)) {
            bounds.extend(cluster.nodes().keys().step_by(NODES_PER_RANGE).map(|node| format!("{prefix}{node}/")));
        }
        for (first, end) in bounds.iter().zip(bounds.iter().skip(1)) {
            let take = |page: Vec<Raw>| {
                for (key, raw) in page.into_iter().filter_map(|raw| Some((Key::parse(&raw.key)?, raw))) {
                    let stored = decode_record(&key, &raw.value, raw.revision);
                    cluster.apply(key, stored);
                }
            };
            etcd.scan(first, end, at, take).await?;
        }
    }
    cluster.advance_to(at);
    Ok(cluster)
}

fn decode(event: RawEvent, interest: &Interest) -> Decoded {
    match (Key::parse(&event.key).filter(|_| interest.covers(&event.key)), event.value) {
        (Some(key), Some(value)) => {
            let stored = decode_record(&key, &value, event.revision);
            Decoded::Record(key, stored, value.len())
        }
        (Some(key), None) => Decoded::Record(key, Stored::Absent, 0),
        (None, value) if event.key == interest.leader_key => Decoded::Leader(value.as_deref().map(decode_leader)),
        (None, _) => Decoded::Other,
    }
}

fn decode_record(key: &Key, value: &[u8], revision: Revision) -> Stored {
    codec::decode(key, value, revision).map_or_else(
        |why| {
            tracing::warn!("{:?} cannot be read and is left alone: {why:?}", key.to_string());
            Stored::Damaged(why)
        },
        Stored::Value,
    )
}

/// A key that cannot be read is held by somebody unknown.
fn decode_leader(value: &[u8]) -> Leader {
    serde_json::from_slice(value).unwrap_or_else(|_| Leader::new(crate::model::ObjectMeta::default(), 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chosen_mirror_keeps_only_its_keys_and_watches_from_the_first_or_from_its_leader_key() {
        let interest = |chosen: &[&str]| Interest {
            leader_key: "leaders/x".into(),
            chosen: Some(chosen.iter().map(ToString::to_string).collect()),
            founding_rules: None,
        };
        let custom = interest(&["custom/a/B/_/c", "jobs/"]);
        assert_eq!(custom.first_watched(), "custom/a/B/_/c");
        assert!(custom.covers("custom/a/B/_/c") && custom.covers("jobs/default/web"));
        assert!(!custom.covers("custom/a/B/_/cd") && !custom.covers("jobstatus/default/web"));
        assert_eq!(interest(&["nodes/"]).first_watched(), "leaders/x");
    }
}
