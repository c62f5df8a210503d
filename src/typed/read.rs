//! Typed copies of what the mirror holds.

use std::collections::BTreeSet;

use super::ObjectError;
use super::kinds::Place;
use crate::model::{Allocation, Job, ObjectMeta, OwnerReference, Resource, group_of};
use crate::state::{Cluster, Key, ObjectKey, Observed, Table, View};

fn typed<R: Resource>(view: &View) -> serde_json::Result<R> {
    serde_json::to_value(view).and_then(serde_json::from_value)
}

/// Each of these panics when the kind is not among the runtime's [`Kinds`](super::Kinds), where any answer would be
/// a lie. The runtime logs that, and backs off.
impl Cluster {
    /// A copy of one object, as the API would give it. Kinds that have no namespace ignore `namespace`.
    ///
    /// One that is stored and cannot be read as an `R` is an error, never `None`.
    pub fn get<R: Resource>(&self, namespace: &str, name: &str) -> Result<Option<R>, ObjectError> {
        let (place, namespace) = (Place::within::<R>(self), if R::NAMESPACED { namespace } else { "" });
        let unreadable = |why: &dyn std::fmt::Display| {
            ObjectError::new::<R>(namespace, name, format!("cannot be read and is left alone: {why}"))
        };
        let is_wanted = |key: &Key| place.object_at(key).is_some_and(|it| it.namespace == namespace && it.name == name);
        if let Some((_, why)) = self.damaged().iter().find(|(key, _)| is_wanted(key)) {
            return Err(unreadable(why));
        }
        let view = match place.prefix.table {
            Table::Custom => self.view_at(&Key::custom(group_of(R::API_VERSION), R::KIND, namespace, name)),
            table => self.view(table, namespace, name),
        };
        view.map(|view| typed(&view).map_err(|error| unreadable(&error))).transpose()
    }

    /// Copies of a kind's objects in one namespace or in all, by namespace and name, with an error in the place of
    /// each that cannot be read.
    pub fn list<R: Resource>(
        &self,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = Result<R, ObjectError>> + use<'_, R> {
        let mut keys = self.keys::<R>();
        keys.retain(|key| !R::NAMESPACED || namespace.is_none_or(|namespace| key.namespace == namespace));
        keys.into_iter().filter_map(|key| self.get(&key.namespace, &key.name).transpose())
    }

    /// The key of each of a kind's objects, whether it can be read or not.
    pub fn keys<R: Resource>(&self) -> Vec<ObjectKey> {
        let place = Place::within::<R>(self);
        let readable = self.scan(place.prefix.table, &place.prefix.path).map(|(key, _)| key);
        let keys = readable.chain(self.damaged().keys()).filter_map(|key| place.object_at(key));
        keys.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Copies of a job's allocations, as the API would give them. It needs both kinds.
    pub fn allocations_of(&self, job: &ObjectKey) -> impl Iterator<Item = Allocation> {
        Place::within::<Job>(self);
        Place::within::<Allocation>(self);
        self.job(job)
            .into_iter()
            .flat_map(|job| job.own_allocations())
            .filter_map(|alloc| typed(&View::Allocation(alloc.clone())).ok())
    }
}

impl Observed {
    /// The object's key, if it is an `R`.
    pub fn key_of<R: Resource>(&self) -> Option<ObjectKey> {
        Place::of::<R>().object_at(&self.new.as_ref().or(self.old.as_ref())?.key())
    }

    /// If the object is an `R`: it before the change and after, as far as it existed and can be read.
    pub fn objects<R: Resource>(&self) -> Vec<R> {
        let views = self.key_of::<R>().map(|_| self.views());
        views.iter().flatten().flatten().filter_map(|view| typed(view).ok()).collect()
    }

    /// The keys of the `R`s that own the object, or did before the change.
    pub fn owners<R: Resource>(&self) -> Vec<ObjectKey> {
        let mut owners = Vec::new();
        for view in self.views().iter().flatten() {
            let metadata = view.metadata();
            let namespace = if R::NAMESPACED { metadata.namespace.as_str() } else { "" };
            let references = metadata.owner_references.iter().filter(|owner| names_kind::<R>(owner));
            owners.extend(references.map(|owner| ObjectKey::new(namespace, &owner.name)));
        }
        owners.dedup();
        owners
    }
}

fn names_kind<R: Resource>(owner: &OwnerReference) -> bool {
    owner.kind == R::KIND && group_of(&owner.api_version) == group_of(R::API_VERSION)
}

impl ObjectMeta {
    /// This with `owner`, which must have been read from the cluster, as its controller. It is deleted with its owner.
    pub fn owned_by<R: Resource>(mut self, owner: &R) -> Self {
        if !self.is_owned_by(owner) {
            self.owner_references.push(OwnerReference {
                api_version: R::API_VERSION.into(),
                kind: R::KIND.into(),
                name: owner.metadata().name.clone(),
                uid: owner.metadata().uid.clone(),
                controller: Some(true),
                block_owner_deletion: Some(true),
            });
        }
        self
    }

    /// Whether that very object is among its owners, and not only one of the same name.
    pub fn is_owned_by<R: Resource>(&self, owner: &R) -> bool {
        self.owner_references.iter().any(|it| names_kind::<R>(it) && it.uid == owner.metadata().uid)
    }
}
