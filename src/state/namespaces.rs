//! Each namespace's rules, with a running total of what counts against its quota.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Alloc, Change, Cluster, Key, Record, Table, View};
use crate::model::{JobSpec, Namespace, NamespaceStatus, QuotaUse, Status};

#[derive(Debug, Default)]
pub(super) struct Namespaces(BTreeMap<String, Entry>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Entry {
    record: Option<Arc<Namespace>>,
    /// By allocations that should run.
    used: QuotaUse,
    /// By changes that are on their way to etcd.
    claimed: QuotaUse,
}

impl Namespaces {
    pub fn set(&mut self, name: &str, record: Option<Arc<Namespace>>) {
        self.edit(name, |entry| entry.record = record);
    }

    /// Follows one allocation. Gives its namespace if that has a quota, and more or less of it left now.
    pub fn count(&mut self, before: Option<&Alloc>, after: Option<&Alloc>) -> Option<String> {
        let name = &before.or(after)?.object.metadata.namespace;
        let [before, after] = [before, after].map(|alloc| alloc.map(Alloc::quota_use).unwrap_or_default());
        if before == after {
            return None;
        }
        self.edit(name, |entry| entry.used = entry.used + after - before);
        self.0.get(name)?.record.as_ref()?.spec.quota.is_set().then(|| name.clone())
    }

    pub fn count_claim(&mut self, name: &str, amount: QuotaUse, add: bool) {
        self.edit(name, |entry| entry.claimed = if add { entry.claimed + amount } else { entry.claimed - amount });
    }

    /// Takes one namespace as it is in `real`.
    pub fn imitate(&mut self, real: &Self, name: &str) {
        self.edit(name, |entry| *entry = real.0.get(name).cloned().unwrap_or_default());
    }

    fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Entry)) {
        let entry = match self.0.get_mut(name) {
            Some(entry) => entry,
            None => self.0.entry(name.to_owned()).or_default(),
        };
        edit(entry);
        if entry.record.is_none() && *entry == Entry::default() {
            self.0.remove(name);
        }
    }
}

impl Alloc {
    pub fn quota_use(&self) -> QuotaUse {
        if self.should_run() { QuotaUse::of(self.spec().resources) } else { QuotaUse::default() }
    }
}

impl Cluster {
    /// `Err` with its key if it cannot be read, so that its rules are not known.
    pub(crate) fn namespace(&self, name: &str) -> Result<Option<&Arc<Namespace>>, &Key> {
        let mut damaged = self.damaged().keys().take_while(|key| key.table <= Table::Namespace);
        match damaged.find(|key| key.table == Table::Namespace && key.path == name) {
            Some(key) => Err(key),
            None => Ok(self.namespaces.0.get(name).and_then(|entry| entry.record.as_ref())),
        }
    }

    /// What is gone of a namespace's quota, with what pending changes will take.
    pub(crate) fn quota_spent(&self, name: &str) -> QuotaUse {
        self.namespaces.0.get(name).map(|entry| entry.used + entry.claimed).unwrap_or_default()
    }

    /// Has a scratch copy count an allocation as no use of quota, because the totals that it copied have it already.
    pub(crate) fn discount(&mut self, namespace: &str, amount: QuotaUse) {
        self.namespaces.edit(namespace, |entry| entry.used = entry.used - amount);
    }

    /// A change that lands only while the namespace is as it is now, if it allows the job.
    pub(crate) fn admit(&self, namespace: &str, name: &str, job: &JobSpec) -> Result<Change, Box<Status>> {
        match self.namespace(namespace) {
            Ok(Some(namespace)) => namespace.admit(name, job).map(|()| Change::default().relying_on(namespace)),
            Ok(None) => Ok(Change::default()),
            Err(key) => Err(Status::conflict(format!("{key} is damaged in etcd: mend it with etcdctl")).into()),
        }
    }

    /// Gives a namespace that has a quota its status. Anything else stays as it is.
    pub(crate) fn with_quota_use(&self, view: View) -> View {
        match view {
            View::Whole(Record::Namespace(mut namespace)) if namespace.spec.quota.is_set() => {
                let used = self.namespaces.0.get(&namespace.metadata.name).map(|entry| entry.used).unwrap_or_default();
                Arc::make_mut(&mut namespace).status = Some(NamespaceStatus { used });
                View::Whole(Record::Namespace(namespace))
            }
            other => other,
        }
    }
}
