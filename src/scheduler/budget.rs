//! What a job's namespace lets one plan place.

use std::sync::Arc;

use crate::model::{Group, Namespace, QuotaUse};
use crate::state::{Change, Cluster, Key};

/// As with a node's room, what the plan frees is not there to be taken, but by the very step that frees it.
pub(super) struct Budget<'a> {
    /// `Err` if it is damaged.
    namespace: Result<Option<&'a Arc<Namespace>>, &'a Key>,
    spent: QuotaUse,
    has_placed: bool,
}

impl<'a> Budget<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &str) -> Self {
        Self { namespace: cluster.namespace(namespace), spent: cluster.quota_spent(namespace), has_placed: false }
    }

    /// Why nothing of the group may be placed, if so.
    pub fn objection(&self, group: &Group) -> Option<String> {
        match self.namespace {
            Ok(namespace) => namespace?.objection(group),
            Err(key) => Some(format!("{key} is damaged in etcd")),
        }
    }

    /// Why there is no quota for `more`, if so. The use is left out, as it changes all the time.
    pub fn shortfall(&self, more: QuotaUse) -> Option<String> {
        let namespace = self.with_quota()?;
        let limit = namespace.spec.quota.broken_by(self.spent, more)?;
        Some(format!("it would take namespace {} over its quota ({limit})", namespace.metadata.name))
    }

    /// Counts a placement, and gives what it must claim.
    pub fn spend(&mut self, more: QuotaUse) -> Option<(String, QuotaUse)> {
        self.has_placed = true;
        let name = self.with_quota()?.metadata.name.clone();
        self.spent = self.spent + more;
        Some((name, more))
    }

    /// Under this, nothing is placed by rules that have changed since.
    pub fn guard(&self) -> Change {
        let relied_on = self.namespace.ok().flatten().filter(|_| self.has_placed);
        relied_on.map(|namespace| Change::default().relying_on(namespace)).unwrap_or_default()
    }

    fn with_quota(&self) -> Option<&'a Arc<Namespace>> {
        self.namespace.ok()?.filter(|namespace| namespace.spec.quota.is_set())
    }
}
