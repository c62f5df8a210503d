//! Events: what happened and why.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::meta::resource;

resource! {
    /// Something that happened to a job or a node, at its `creationTimestamp`. Events about nodes
    /// are in the default namespace.
    pub struct Event("events", namespaced: true) {
        /// What happened.
        spec: EventSpec,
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
    /// `Job` or `Node`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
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
