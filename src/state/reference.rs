//! From the kind and name by which an owner reference or an event names an object, to its key.

use super::{Cluster, Key, Table};
use crate::model::{API_VERSION, group_of};

/// The table of one of the kinds that the API serves in `orch.io`, and whether it has namespaces.
fn built_in(kind: &str) -> Option<(Table, bool)> {
    Some(match kind {
        "Namespace" => (Table::Namespace, false),
        "Node" => (Table::Node, false),
        "SchedulerConfig" => (Table::SchedulerConfig, false),
        "Job" => (Table::Job, true),
        "JobVersion" => (Table::JobVersion, true),
        "Allocation" => (Table::Allocation, true),
        "Deployment" => (Table::Deployment, true),
        "Evaluation" => (Table::Evaluation, true),
        "Request" => (Table::Request, true),
        "Event" => (Table::Event, true),
        "Secret" => (Table::Secret, true),
        _ => return None,
    })
}

fn is_built_in(api_version: &str) -> bool {
    api_version.is_empty() || group_of(api_version) == group_of(API_VERSION)
}

/// The key that such an object would have. An empty `api_version` is orch's own, and `namespace` is empty for a custom
/// kind that has none. Allocations and versions give `None`, since their keys hold more than their names.
pub(crate) fn locate(api_version: &str, kind: &str, namespace: &str, name: &str) -> Option<Key> {
    let key = match is_built_in(api_version).then(|| built_in(kind)) {
        None => Key::custom(group_of(api_version), kind, namespace, name),
        Some(Some((table, true))) => Key::new(table, &[namespace, name]),
        Some(Some((table, false))) => Key::new(table, &[name]),
        Some(None) => return None,
    };
    Key::parse(&key.to_string()).filter(|parsed| parsed.table != Table::Allocation && parsed.table != Table::JobVersion)
}

impl Cluster {
    /// Whether a kind's objects are in namespaces. `None` for a kind that is not known.
    pub(crate) fn is_namespaced(&self, api_version: &str, kind: &str) -> Option<bool> {
        if is_built_in(api_version) {
            return built_in(kind).map(|(_, namespaced)| namespaced);
        }
        let mut definitions = self.definitions();
        definitions.find(|it| it.group == group_of(api_version) && it.names.kind == kind).map(|it| it.is_namespaced())
    }

    /// The key of the object that something in `namespace` names in this way, if one is stored, even a damaged one.
    pub(crate) fn find(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Option<Key> {
        if let Some((table @ (Table::Allocation | Table::JobVersion), _)) =
            built_in(kind).filter(|_| is_built_in(api_version))
        {
            return self.view(table, namespace, name).map(|view| view.record().key());
        }
        let mut keys = [namespace, ""].into_iter().filter_map(|namespace| locate(api_version, kind, namespace, name));
        keys.find(|key| self.record(key).is_some() || self.damaged().contains_key(key))
    }
}
