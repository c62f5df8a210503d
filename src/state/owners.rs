//! Who owns what: the index from an owner to its dependents, and what an owner reference leads to.

use std::collections::{BTreeMap, BTreeSet};

use super::{Cluster, Key, Record, Table, locate};
use crate::model::{OwnerReference, Revision};

/// By the UID that they name. An object without owners has no entry.
#[derive(Debug, Default)]
pub(super) struct Dependents(BTreeMap<String, BTreeSet<Key>>);

impl Dependents {
    pub fn update(&mut self, key: &Key, record: &Record, add: bool) {
        for OwnerReference { uid, .. } in record.owner_references() {
            if add {
                self.0.entry(uid.clone()).or_default().insert(key.clone());
            } else if self.0.get_mut(uid).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.0.remove(uid);
            }
        }
    }
}

/// What an owner reference leads to.
pub(crate) enum Owner<'a> {
    Stored(&'a Record),
    /// With the key that it had, and the revision of whatever is there now.
    Gone(Key, Revision),
    /// It is damaged, or of a kind that is not known or that cannot own this object. It may well be there.
    Unknown,
}

impl Table {
    /// Those whose objects have UIDs and take finalizers.
    pub const OWNERS: [Self; 6] =
        [Self::Namespace, Self::Node, Self::Job, Self::Secret, Self::SchedulerConfig, Self::Custom];
}

impl Record {
    /// None for the kinds that only their loops delete, and for a namespace, which goes only when it is empty.
    pub fn owner_references(&self) -> &[OwnerReference] {
        let can_be_owned = self.table() != Table::Namespace && Table::OWNERS.contains(&self.table());
        if can_be_owned { &self.metadata().owner_references } else { &[] }
    }
}

impl Cluster {
    pub(crate) fn owner(&self, dependent: &Record, reference: &OwnerReference) -> Owner<'_> {
        let (OwnerReference { api_version, kind, name, uid, .. }, namespace) =
            (reference, dependent.metadata().namespace.as_str());
        if let Some(key) = self.find(api_version, kind, namespace, name) {
            return match self.record(&key).filter(|_| !self.damaged().contains_key(&key)) {
                Some(found) if uid.is_empty() || found.metadata().uid.is_empty() => Owner::Unknown,
                Some(found) if found.metadata().uid == *uid => Owner::Stored(found),
                Some(namesake) => Owner::Gone(key, namesake.revision()),
                None => Owner::Unknown,
            };
        }
        let key = match self.is_namespaced(api_version, kind) {
            Some(true) if !namespace.is_empty() => locate(api_version, kind, namespace, name),
            Some(false) => locate(api_version, kind, "", name),
            _ => None,
        };
        key.map_or(Owner::Unknown, |key| Owner::Gone(key, Revision::ABSENT))
    }

    /// The objects that name this UID as an owner's.
    pub(crate) fn naming(&self, uid: &str) -> impl Iterator<Item = &Key> + use<'_> {
        self.dependents.0.get(uid).into_iter().flatten()
    }

    /// Every object that has owners, once for each of them.
    pub(crate) fn owned(&self) -> impl Iterator<Item = &Key> {
        self.dependents.0.values().flatten()
    }

    /// Each with its reference to `owner`.
    pub(crate) fn dependents_of<'a>(
        &'a self,
        owner: &'a Record,
    ) -> impl Iterator<Item = (&'a Record, &'a OwnerReference)> {
        let uid = &owner.metadata().uid;
        self.naming(uid).filter_map(move |key| {
            let dependent = self.record(key)?;
            let leads_here =
                |it: &&OwnerReference| it.uid == *uid && matches!(self.owner(dependent, it), Owner::Stored(_));
            Some((dependent, dependent.owner_references().iter().find(leads_here)?))
        })
    }
}
