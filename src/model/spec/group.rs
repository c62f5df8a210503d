//! Groups: the tasks that share a node, and their ports.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Constraint, DisconnectPolicy, MigratePolicy, ReschedulePolicy, Resources, RestartPolicy, Service, Task,
    UpdatePolicy,
};
use crate::model::is_default;

/// Tasks that run together on one node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Group {
    /// Unique within the job.
    pub name: String,
    /// How many instances to run. Absent keeps the count that the group has, or 1 for a new group.
    /// System and sysbatch jobs have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// Conditions that a node must meet, beside the job's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub constraints: Vec<Constraint>,
    /// Host ports to reserve for each instance.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<Port>,
    /// What each instance serves, and how to check it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<Service>,
    /// How a new version is rolled out. Only for service and system jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update: Option<UpdatePolicy>,
    /// Defaults for each task's `restart`. Decoding moves them into the tasks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart: Option<RestartPolicy>,
    /// When a failed instance is replaced by a new one.
    #[serde(default)]
    pub reschedule: ReschedulePolicy,
    /// How instances leave a draining node. Only for service jobs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub migrate: MigratePolicy,
    /// What happens to instances on a node that goes silent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disconnect: DisconnectPolicy,
    /// The programs to run.
    pub tasks: Vec<Task>,
}

impl Group {
    /// The task of that name.
    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.name == name)
    }

    /// What one instance needs: the sum over its tasks.
    pub fn resources(&self) -> Resources {
        self.tasks.iter().fold(Resources::NONE, |sum, task| sum + task.resources)
    }
}

/// A host port, given to tasks as `ORCH_PORT_<name>`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Port {
    /// Unique within the group.
    pub name: String,
    /// Pins the host port. Absent picks a free one from the node's range.
    #[serde(default, rename = "static", skip_serializing_if = "Option::is_none")]
    pub fixed: Option<u16>,
    /// The port inside a container that the host port leads to. Absent means the same number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<u16>,
}
