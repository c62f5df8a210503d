//! Events: what happened and why.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::meta::resource;
use super::{API_VERSION, DEFAULT_NAMESPACE, ObjectMeta};

resource! {
    /// Something that happened to an object, at its `creationTimestamp`. It is in the object's namespace, or in
    /// `default` if that has none.
    pub struct Event("events", namespaced: true) {
        /// What happened.
        spec: EventSpec,
    }
}

impl Event {
    pub(crate) const DAMAGE_KIND: &str = "Key";
    /// How the name of an event about a damaged key begins.
    pub(crate) const DAMAGE_PREFIX: &str = "damaged-";

    pub(crate) fn is_about_damage(&self) -> bool {
        self.spec.regarding.is_built_in(Self::DAMAGE_KIND)
            && self.metadata.namespace == DEFAULT_NAMESPACE
            && self.metadata.name.starts_with(Self::DAMAGE_PREFIX)
    }
}

/// What happened.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EventSpec {
    /// What it happened to.
    pub regarding: Regarding,
    /// Whether it needs attention.
    #[serde(rename = "type")]
    pub event_type: EventType,
    /// What, in one word.
    pub reason: String,
    /// What and why.
    pub message: String,
}

/// The object that an event is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Regarding {
    /// Its `apiVersion`. Absent for orch's own kinds.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    /// Its kind, or `Key` for a damaged value in etcd.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its UID. The API fills it in when it is left out.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
}

impl EventSpec {
    /// In bytes.
    pub(crate) const LONGEST_MESSAGE: usize = 4096;
}

impl Regarding {
    /// Names the object that has this metadata.
    pub fn new(api_version: &str, kind: &str, metadata: &ObjectMeta) -> Self {
        let api_version = if api_version == API_VERSION { "" } else { api_version }.into();
        Self { api_version, kind: kind.into(), name: metadata.name.clone(), uid: metadata.uid.clone() }
    }

    /// Whether it is of that kind of orch's own.
    pub(crate) fn is_built_in(&self, kind: &str) -> bool {
        self.kind == kind && (self.api_version.is_empty() || self.api_version == API_VERSION)
    }
}

/// Whether an event needs attention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum EventType {
    /// It does not.
    #[default]
    Normal,
    /// It may.
    Warning,
}
