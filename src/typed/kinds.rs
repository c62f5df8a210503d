//! Which kinds a mirror holds, and where each is kept.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::definition::definition_name;
use crate::model::{API_VERSION, DEFINITION_GROUP, DEFINITION_KIND, JobVersion, Resource, group_of};
use crate::state::{Cluster, Key, ObjectKey, Table};

/// The kinds that a reconciler reads. A runtime's mirror lists and keeps those of its reconcilers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Kinds {
    /// Prefixes, which end in a slash, and whole keys. `None` is everything.
    keys: Option<BTreeSet<String>>,
}

impl Kinds {
    /// Every kind, built-in and custom.
    pub fn all() -> Self {
        Self { keys: None }
    }

    /// Only `R`.
    pub fn of<R: Resource>() -> Self {
        let place = Place::of::<R>();
        let whole = |table: Table| Key::new(table, &[]).to_string();
        let mut keys = BTreeSet::from([place.prefix.to_string()]);
        keys.extend(place.prefix.table.other_half().map(whole));
        match place.prefix.table {
            // Only its job tells a version from one that a purged job of that name left.
            Table::JobVersion => keys.extend([whole(Table::Job)]),
            // Creating an object relies on these.
            Table::Custom => keys.extend([definition_key::<R>().to_string(), whole(Table::Namespace)]),
            _ => {}
        }
        Self { keys: Some(keys) }
    }

    /// These and `R`.
    pub fn and<R: Resource>(self) -> Self {
        self.union(Self::of::<R>())
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self { keys: self.keys.zip(other.keys).map(|(own, others)| &own | &others) }
    }

    /// In order.
    pub(crate) fn into_keys(self) -> Option<Arc<[String]>> {
        self.keys.map(|keys| keys.into_iter().collect())
    }
}

pub(super) fn definition_key<R: Resource>() -> Key {
    Key::custom(DEFINITION_GROUP, DEFINITION_KIND, "", &definition_name::<R>())
}

/// Where one kind's objects are kept.
pub(super) struct Place {
    pub prefix: Key,
}

impl Place {
    pub fn of<R: Resource>() -> Self {
        if R::API_VERSION != API_VERSION {
            return Self { prefix: Key::new(Table::Custom, &[group_of(R::API_VERSION), R::KIND, ""]) };
        }
        match Table::named(R::PLURAL).filter(|table| *table != Table::Report) {
            Some(table) => Self { prefix: Key::new(table, &[]) },
            None => panic!("{} is not a kind that a mirror can show", R::KIND),
        }
    }

    /// Panics unless `cluster` holds them.
    pub fn within<R: Resource>(cluster: &Cluster) -> Self {
        let place = Self::of::<R>();
        let last_half = place.prefix.table.other_half().map(|table| Key::new(table, &[]));
        cluster.require(&last_half.as_ref().unwrap_or(&place.prefix).to_string(), R::KIND);
        place
    }

    /// The object of this kind that `key` holds, or holds half of.
    pub fn object_at(&self, key: &Key) -> Option<ObjectKey> {
        let table = self.prefix.table;
        let is_here = key.table == table || key.table.other_half() == Some(table);
        (is_here && key.path.starts_with(&self.prefix.path)).then(|| match table {
            Table::Custom if key.part(2) == "_" => ObjectKey::new("", key.part(3)),
            Table::Custom => ObjectKey::new(key.part(2), key.part(3)),
            Table::Allocation => ObjectKey::new(key.part(1), key.part(2)),
            Table::JobVersion => {
                ObjectKey::new(key.part(0), &JobVersion::name_for(key.part(1), key.part(3).parse().unwrap_or(0)))
            }
            _ if key.part(1).is_empty() => ObjectKey::new("", key.part(0)),
            _ => ObjectKey::new(key.part(0), key.part(1)),
        })
    }
}
