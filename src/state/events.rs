//! The events about objects other than jobs and nodes, by what they are about.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Cluster, ObjectKey, Record};
use crate::model::{API_VERSION, DEFAULT_NAMESPACE, Event, Regarding, group_of};

/// By name.
pub(crate) type Events = BTreeMap<String, Arc<Event>>;

/// Its keys are named `GROUP/Kind/NAME`, as no job or node is.
#[derive(Debug, Default)]
pub(super) struct Subjects(BTreeMap<ObjectKey, Events>);

fn subject(namespace: &str, api_version: &str, kind: &str, name: &str) -> ObjectKey {
    let namespace = if namespace.is_empty() { DEFAULT_NAMESPACE } else { namespace };
    let group = group_of(if api_version.is_empty() { API_VERSION } else { api_version });
    ObjectKey::new(namespace, &format!("{group}/{kind}/{name}"))
}

fn subject_of(event: &Event) -> ObjectKey {
    let Regarding { api_version, kind, name, .. } = &event.spec.regarding;
    subject(&event.metadata.namespace, api_version, kind, name)
}

impl Subjects {
    pub fn update(&mut self, event: &Arc<Event>, add: bool) {
        let (subject, name) = (subject_of(event), &event.metadata.name);
        if add {
            self.0.entry(subject).or_default().insert(name.clone(), Arc::clone(event));
        } else if self.0.get_mut(&subject).is_some_and(|events| events.remove(name).is_some() && events.is_empty()) {
            self.0.remove(&subject);
        }
    }
}

impl Cluster {
    pub(crate) fn event_subjects(&self) -> &BTreeMap<ObjectKey, Events> {
        &self.subjects.0
    }

    /// The entry of [`Cluster::event_subjects`] that a record is, or is an event about.
    pub(crate) fn event_subject(&self, record: &Record) -> Option<ObjectKey> {
        let (namespace, name) = (&record.metadata().namespace, &record.metadata().name);
        let key = match record {
            _ if self.subjects.0.is_empty() => return None,
            Record::Event(event) => subject_of(event),
            Record::Custom(object) => subject(namespace, &object.api_version, &object.kind, name),
            _ => subject(namespace, API_VERSION, record.table().kind(), name),
        };
        self.subjects.0.contains_key(&key).then_some(key)
    }
}
