//! Jobs, their versions and their status.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::meta::resource;
use super::{DependencyCondition, JobRef, JobSpec, RunSummary, Timestamp, is_default};

resource! {
    /// Work to run: a service, a batch, or something for every node.
    pub struct Job("jobs", namespaced: true) {
        /// The spec as its author wrote it. [`JobSpec::decode`] gives its meaning.
        #[schemars(with = "JobSpec", description = "What to run, and how. It comes back as it was written.")]
        spec: serde_json::Value,
        /// What is happening to it. Ignored when a job is written.
        #[serde(default, skip_serializing_if = "Option::is_none")]
status: Option<JobStatus>,
    }
}

/// The jobs in their own order, except that each comes after those among them that it depends on.
pub(crate) fn dependencies_first(jobs: &[Job]) -> Vec<&Job> {
    let mut positions: BTreeMap<(&str, &str), usize> = BTreeMap::new();
    for (position, job) in jobs.iter().enumerate() {
        positions.insert((&job.metadata.namespace, &job.metadata.name), position);
    }
    let needs = |job: &Job| -> Vec<usize> {
        let named = JobSpec::decode(&job.spec).map(|spec| spec.depends_on).unwrap_or_default();
        named
            .iter()
            .filter_map(|it| positions.get(&(job.metadata.namespace.as_str(), it.job.as_str())).copied())
            .collect()
    };
    let (mut ordered, mut is_reached) = (Vec::new(), vec![false; jobs.len()]);
    let mut stack: Vec<(usize, bool)> = (0..jobs.len()).rev().map(|position| (position, false)).collect();
    while let Some((position, is_ready)) = stack.pop() {
        if is_ready {
            ordered.push(&jobs[position]);
        } else if !std::mem::replace(&mut is_reached[position], true) {
            stack.push((position, true));
            stack.extend(needs(&jobs[position]).into_iter().map(|needed| (needed, false)));
        }
    }
    ordered
}

/// What is happening to a job, computed from its allocations and deployments.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobStatus {
    /// Where it is in its life.
    pub phase: JobPhase,
    /// The deepest reason why not everything is running. Empty when all is well.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The number of its current version, from 1.
    pub version: u64,
    /// Whether the current version has rolled out successfully.
    pub stable: bool,
    /// The newest version that rolled out successfully.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stable_version: Option<u64>,
    /// The `metadata.generation` that the rest of this status describes.
    pub observed_generation: u64,
    /// When it became `Dead`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    /// Counts for each group.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub groups: BTreeMap<String, GroupSummary>,
    /// `Ready` for service and system jobs; `Complete` and `Failed` for batch work; then those that others have set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The dependencies that hold its current version back, or would hold a run that it launched now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting_for: Vec<UnmetDependency>,
    /// What a periodic or parameterized job has in the place of groups and conditions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs: Option<RunSummary>,
}

/// A dependency that does not hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UnmetDependency {
    /// The job that is waited for.
    pub job: String,
    /// The state that it should be in.
    pub condition: DependencyCondition,
    /// Why it is not.
    pub reason: String,
}

impl std::fmt::Display for UnmetDependency {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let state = if self.condition == DependencyCondition::Healthy { "be healthy" } else { "complete" };
        write!(f, "job {} to {state} ({})", self.job, self.reason)
    }
}

impl JobStatus {
    /// The types of condition that orch computes. Any other is somebody else's.
    pub(crate) const OWN_CONDITIONS: [&str; 3] = ["Ready", "Complete", "Failed"];

    pub(crate) fn others_conditions(&self) -> impl Iterator<Item = &Condition> {
        self.conditions.iter().filter(|condition| !Self::OWN_CONDITIONS.contains(&condition.condition_type.as_str()))
    }

    /// Whether the condition of that type is `True`.
    pub fn is(&self, condition_type: &str) -> bool {
        self.conditions.iter().any(|c| c.condition_type == condition_type && c.status == "True")
    }
}

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum JobPhase {
    /// It has work to do and no task is running.
    #[default]
    Pending,
    /// At least one of its allocations is running, or it is a periodic or parameterized job that is not stopped.
    Running,
    /// Nothing of it is running and nothing will: it is stopped, has finished or has given up.
    Dead,
}

/// How many of a group's slots are in each state. `queued` to `failed` add up to `desired`.
#[derive(Copy, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GroupSummary {
    /// The count, or for system jobs the number of matching nodes.
    pub desired: u32,
    /// Not placed.
    pub queued: u32,
    /// Placed and not yet running.
    pub starting: u32,
    /// Running.
    pub running: u32,
    /// On a node that is down, and not given up.
    pub unknown: u32,
    /// Finished successfully.
    pub complete: u32,
    /// Failed, and not replaced yet or never to be.
    pub failed: u32,
    /// Running and healthy.
    pub healthy: u32,
    /// Canaries, and instances that a stand-in is taking over from. Beside the slots above.
    pub extra: u32,
    /// Asked to stop and not yet stopped. Beside the slots above.
    pub stopping: u32,
}

/// One yes-or-no fact about an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// What it is about.
    #[serde(rename = "type")]
    pub condition_type: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// Why, in one word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Why, for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When `status` last changed.
    pub last_transition_time: Timestamp,
    /// The generation that it describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: u64,
}

resource! {
    /// One immutable version of a job, named `JOB.vN`.
    pub struct JobVersion("jobversions", namespaced: true) {
        /// Its number and content.
        spec: JobVersionSpec,
    }
}

impl JobVersion {
    /// The `metadata.name` of a job's version.
    pub fn name_for(job: &str, version: u64) -> String {
        format!("{job}.v{version}")
    }
}

/// The content of a job version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobVersionSpec {
    /// The job, and this version's number.
    pub job_ref: JobRef,
    /// What made it.
    pub cause: VersionCause,
    /// For an undo or a revert, the version that it restores.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restores: Option<u64>,
    /// Allocations of versions before this one are replaced even if their spec is equal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarted_at_version: u64,
    /// The canonical spec, with every default and count filled in.
    pub job: JobSpec,
}

/// What made a job version. Only `Apply` uses canaries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum VersionCause {
    /// The spec was written.
    #[default]
    Apply,
    /// `orchctl rollout undo`.
    Undo,
    /// A rollout failed under `autoRevert`.
    Revert,
    /// `orchctl rollout restart`.
    Restart,
}
