//! What nodes and allocations really use. It is measured when somebody asks, and never stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Bytes, Resources};

/// What one node's whole machine uses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeUsage {
    /// The node's name.
    pub name: String,
    /// The measurement. Absent when `message` says why there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineUsage>,
    /// What its allocations have reserved.
    pub reserved: Resources,
    /// What they may reserve in all.
    pub capacity: Resources,
    /// Why it could not be measured.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// A machine's figures, which cover more than orch's tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineUsage {
    /// CPU over the last half second, and memory that is not available to new work.
    pub used: Resources,
    /// All its cores and memory.
    pub total: Resources,
}

/// What one allocation uses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AllocationUsage {
    /// Its namespace.
    pub namespace: String,
    /// Its ID.
    pub name: String,
    /// Its job's name.
    pub job: String,
    /// Its group's name.
    pub group: String,
    /// Its slot.
    pub index: u32,
    /// The node that runs it.
    pub node_name: String,
    /// What is reserved for it.
    pub reserved: Resources,
    /// Each task that is running, by name. Empty when `message` says why there is no measurement.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tasks: BTreeMap<String, TaskUsage>,
    /// Why it could not be measured.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl AllocationUsage {
    /// The sum over its tasks. `None`, not zero, when it could not be measured.
    pub fn used(&self) -> Option<Resources> {
        self.tasks.values().map(|task| task.used).reduce(|sum, used| sum + used)
    }
}

/// What one running task uses, with all its processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TaskUsage {
    /// CPU over the last half second, and memory without cache that the kernel can drop.
    pub used: Resources,
    /// What is reserved for it.
    pub reserved: Resources,
    /// The memory at which it is killed. Absent when its node cannot enforce one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_limit: Option<Bytes>,
}

/// The API's answer about usage.
#[derive(Serialize, Deserialize)]
pub(crate) struct UsageList<T> {
    pub items: Vec<T>,
}

/// An agent's answer about usage. An error says why something could not be measured.
#[derive(Serialize, Deserialize)]
pub(crate) struct UsageSample {
    pub machine: Result<MachineUsage, String>,
    /// By ID, then by task.
    pub allocations: BTreeMap<String, Result<BTreeMap<String, TaskUsage>, String>>,
}
