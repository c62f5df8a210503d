//! The job spec. A decoded spec is canonical: equal meanings are equal values.

mod constraint;
mod group;
mod policy;
mod service;
mod task;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use constraint::*;
pub use group::*;
pub use policy::*;
pub use service::*;
pub use task::*;

use super::is_default;

/// What a job should run, and where.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct JobSpec {
    /// How its work is scheduled. It cannot change once the job exists.
    #[serde(default, rename = "type")]
    pub job_type: JobType,
    /// Stops every allocation and keeps the job's history. `orchctl stop job` sets it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped: bool,
    /// Where it may run; `*` matches any text. Absent means anywhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub datacenters: Vec<String>,
    /// Conditions that a node must meet for every group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub constraints: Vec<Constraint>,
    /// Defaults for each group's `update`. Decoding moves them into the groups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update: Option<UpdatePolicy>,
    /// The sets of tasks that are placed together.
    pub groups: Vec<Group>,
}

impl JobSpec {
    /// The group of that name.
    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }
}

/// How a job's work is scheduled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
#[serde(rename_all = "lowercase")]
pub enum JobType {
    /// `count` instances that run until they are stopped.
    #[default]
    Service,
    /// `count` instances that run to completion.
    Batch,
    /// One instance on every matching node.
    System,
    /// One instance on every matching node, run to completion.
    Sysbatch,
}

impl JobType {
    /// Whether a task that exits with 0 has finished its work.
    pub fn runs_to_completion(self) -> bool {
        matches!(self, Self::Batch | Self::Sysbatch)
    }

    /// Whether it has one slot per node instead of a count.
    pub fn runs_on_every_node(self) -> bool {
        matches!(self, Self::System | Self::Sysbatch)
    }
}

impl std::fmt::Display for JobType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
