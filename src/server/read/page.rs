//! Lists, whole or in pages. A later page is read from the mirror as it is now, with the journal's changes undone,
//! so every page shows the same revision, any replica can give it, and none keeps anything for a client.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::{Selection, in_order};
use crate::model::Revision;
use crate::server::error::{ApiError, ApiResult};
use crate::server::target::Target;
use crate::state::{Cluster, JobState, Key, ObjectKey, Table, View};
use crate::store::Mirror;

pub(super) struct Cursor {
    pub revision: Revision,
    /// The key of the last object that was given.
    pub last: Option<Key>,
}

impl Cursor {
    pub fn encode(&self) -> String {
        let last = self.last.as_ref().map(Key::to_string).unwrap_or_default();
        BASE64_URL_SAFE_NO_PAD.encode(format!("{} {last}", self.revision))
    }

    pub fn decode(token: &str) -> ApiResult<Self> {
        let read = || {
            let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
            let (revision, last) = text.split_once(' ')?;
            Some(Self { revision: revision.parse().ok()?, last: Some(Key::parse(last)?) })
        };
        read().ok_or_else(|| ApiError::bad_request("continue is not a token that a list gave"))
    }
}

pub(super) struct Page {
    pub revision: Revision,
    pub views: Vec<View>,
    pub next: Option<Cursor>,
}

/// A `limit` of 0 is none. Pages come in the order of etcd's keys, and a whole list by namespace and name.
pub(super) fn read(
    mirror: &Mirror,
    target: &Target,
    selection: &Selection,
    cursor: Option<Cursor>,
    limit: usize,
) -> ApiResult<Page> {
    let (cluster, limit) = (mirror.cluster.read(), if limit == 0 { usize::MAX } else { limit });
    let Cursor { revision, last } = cursor.unwrap_or(Cursor { revision: cluster.revision(), last: None });
    let is_due = |key: &Key| last.as_ref().is_none_or(|last| key > last);
    let earlier = (revision <= cluster.revision()).then(|| as_it_was(mirror, target.kind.table, revision)).flatten();
    let earlier = earlier.ok_or_else(|| {
        ApiError::new(410, "Expired", format!("revision {revision} is no longer kept: list again from the start"))
    })?;

    let untouched = candidates(&cluster, target, selection, last.as_ref());
    let untouched = untouched.filter(|view| earlier.is_empty() || !earlier.contains_key(&view.record().key()));
    let mut views: Vec<View> = untouched.take(limit.saturating_add(1)).collect();
    drop(cluster);
    if !earlier.is_empty() {
        let restored = earlier.into_iter().filter(|(key, _)| is_due(key)).filter_map(|(_, view)| view);
        views.extend(restored.filter(|view| selection.matches(view)));
        views.sort_by_cached_key(|view| view.record().key());
    }
    let has_more = views.len() > limit;
    views.truncate(limit);
    let next = has_more.then(|| Cursor { revision, last: views.last().map(|view| view.record().key()) });
    Ok(Page { revision, views: if has_more || last.is_some() { views } else { in_order(views) }, next })
}

/// For each object that has changed since `revision`, what it was then. `None` if that is no longer known.
fn as_it_was(mirror: &Mirror, table: Table, revision: Revision) -> Option<BTreeMap<Key, Option<View>>> {
    let (journal, mut earlier) = (mirror.journal.lock(), BTreeMap::new());
    for (_, observed) in journal.after(revision)?.filter(|(_, observed)| observed.concerns(table)) {
        let [old, new] = observed.views();
        if let Some(key) = old.as_ref().or(new.as_ref()).map(|view| view.record().key()) {
            earlier.entry(key).or_insert(old);
        }
    }
    Some(earlier)
}

/// Every object that matches.
pub(in crate::server) fn select(cluster: &Cluster, target: &Target, selection: &Selection) -> Vec<View> {
    candidates(cluster, target, selection, None).collect()
}

/// The objects that match after `last`, in the order of their keys, found by the narrowest index.
fn candidates<'a>(
    cluster: &'a Cluster,
    target: &Target,
    selection: &'a Selection,
    last: Option<&Key>,
) -> Box<dyn Iterator<Item = View> + 'a> {
    let (table, namespace) = (target.kind.table, target.namespace.as_str());
    let wanted = move |key: &Key| cluster.view_at(key).filter(|view| selection.matches(view));
    let required = |field: &str| selection.required(field).filter(|_| !namespace.is_empty() || !target.kind.namespaced);

    let mut keys: Vec<Key> = if let Some(name) = required("metadata.name") {
        match table {
            Table::Allocation | Table::JobVersion => cluster.view(table, namespace, name).map(|it| it.record().key()),
            _ => Some(Target { name: name.into(), ..target.clone() }.key()),
        }
        .into_iter()
        .collect()
    } else if let Some(job) = required("spec.jobRef.name").filter(|_| table != Table::Custom) {
        let records = cluster.job(&ObjectKey::new(namespace, job)).into_iter().flat_map(JobState::records);
        records.filter(|record| record.table() == table).map(|record| record.key()).collect()
    } else {
        let node = selection.required("spec.nodeName").filter(|_| table == Table::Allocation);
        let prefix = node.map_or_else(|| target.kind.prefix(namespace), |node| format!("{node}/"));
        return Box::new(cluster.scan_after(table, &prefix, last).filter_map(wanted));
    };
    keys.retain(|key| last.is_none_or(|last| key > last));
    keys.sort();
    Box::new(keys.into_iter().filter_map(move |key| wanted(&key)))
}
