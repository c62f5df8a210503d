//! Deployments: the rollout of one job version.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::meta::resource;
use super::{JobRef, Timestamp, is_default};

resource! {
    /// The rollout of one version of a service or system job.
    pub struct Deployment("deployments", namespaced: true) {
        /// What is being rolled out.
        spec: DeploymentSpec,
        /// How far it is.
        status: DeploymentStatus,
    }
}

/// What a deployment rolls out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DeploymentSpec {
    /// The job version.
    pub job_ref: JobRef,
}

/// How far a rollout is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DeploymentStatus {
    /// Where it is in its life.
    pub phase: DeploymentPhase,
    /// What it is waiting for, or why it ended.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When it reached a terminal phase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    /// Each group's progress.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub groups: BTreeMap<String, GroupProgress>,
}

/// Where a rollout is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum DeploymentPhase {
    /// Under way, or waiting for promotion.
    #[default]
    Running,
    /// Held by `orchctl rollout pause`. Lost and failed instances are still replaced.
    Paused,
    /// Every instance is up to date and healthy. The version is stable.
    Successful,
    /// Given up. Lost and failed instances are still replaced.
    Failed,
    /// Overtaken by a newer version, or the job was stopped.
    Cancelled,
}

impl DeploymentPhase {
    /// Whether it is final. A terminal phase never changes.
    pub fn is_terminal(self) -> bool {
        !matches!(self, Self::Running | Self::Paused)
    }
}

/// One group's progress in a rollout.
#[derive(Copy, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GroupProgress {
    /// How many instances the group should have.
    pub desired: u32,
    /// How many canaries must be healthy before promotion.
    #[serde(default, skip_serializing_if = "is_default")]
    pub canaries: u32,
    /// Whether its canaries were promoted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub promoted: bool,
    /// How many instances, canaries among them, are up to date.
    pub updated: u32,
    /// How many of those are healthy.
    pub healthy: u32,
    /// The most that `healthy` has been. Only passing it counts as progress.
    #[serde(default, skip_serializing_if = "is_default")]
    pub most_healthy: u32,
    /// When the progress deadline began. Absent while the group is done or waits for a person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_since: Option<Timestamp>,
}

impl GroupProgress {
    /// Whether the group has canaries that are not promoted yet.
    pub fn needs_promotion(&self) -> bool {
        self.canaries > 0 && !self.promoted
    }
}
