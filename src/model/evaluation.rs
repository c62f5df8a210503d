//! Evaluations: why the scheduler looked at a job, and what came of it.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::meta::resource;
use super::{JobRef, Timestamp, is_default};

resource! {
    /// A record of one scheduling decision. A job has at most one pending and one blocked.
    pub struct Evaluation("evaluations", namespaced: true) {
        /// Why the job was looked at.
        spec: EvaluationSpec,
        /// What came of it.
        status: EvaluationStatus,
    }
}

/// Why a job was looked at.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EvaluationSpec {
    /// The job, at the version that it had.
    pub job_ref: JobRef,
    /// In one word: `Apply`, `Scale`, `Undo`, `Restart`, or the reason for the plan's first step.
    pub triggered_by: String,
}

/// What came of an evaluation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EvaluationStatus {
    /// Whether it is done.
    pub phase: EvaluationPhase,
    /// When it became `Complete`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    /// What the scheduler decided, by group.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub plan: BTreeMap<String, PlanCounts>,
    /// What could not be placed, by group.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unplaced: BTreeMap<String, Unplaced>,
}

/// Whether an evaluation is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum EvaluationPhase {
    /// The scheduler has not looked yet.
    #[default]
    Pending,
    /// Something found no node. It is looked at again when capacity appears.
    Blocked,
    /// Done.
    Complete,
}

/// How many of each step a plan takes for one group.
#[derive(Copy, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PlanCounts {
    /// New allocations in empty slots.
    #[serde(default, skip_serializing_if = "is_default")]
    pub place: u32,
    /// New canaries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub canary: u32,
    /// Allocations that give way to a new one, or to a promoted canary.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replace: u32,
    /// Allocations moved to the new version without a restart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_place: u32,
    /// Allocations stopped with nothing taking their place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop: u32,
}

/// Why some of a group's instances found no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Unplaced {
    /// How many instances.
    pub count: u32,
    /// How many nodes the cluster has.
    pub nodes: u32,
    /// How many nodes each constraint or resource ruled out. A node counts once, for its first.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ruled_out: BTreeMap<String, u32>,
    /// Why the namespace holds some or all of them back: its quota, or what it does not allow.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub refusal: String,
}

impl Unplaced {
    /// What the namespace refused, and what ruled out how many nodes, for people.
    pub fn reasons(&self) -> String {
        match self.refusal.as_str() {
            "" => self.node_reasons(),
            refusal if self.ruled_out.is_empty() => refusal.into(),
            refusal => format!("{refusal}; {}", self.node_reasons()),
        }
    }

    fn node_reasons(&self) -> String {
        let noun = match self.nodes {
            0 => return "the cluster has no nodes".into(),
            1 => "node",
            _ => "nodes",
        };
        let reasons =
            self.ruled_out.iter().map(|(why, nodes)| format!("{why} ruled out {nodes} of {} {noun}", self.nodes));
        reasons.collect::<Vec<_>>().join("; ")
    }
}

impl fmt::Display for Unplaced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} cannot be placed: {}", self.count, self.reasons())
    }
}

impl std::ops::AddAssign for PlanCounts {
    fn add_assign(&mut self, more: Self) {
        let Self { place, canary, replace, in_place, stop } = more;
        self.place = self.place.saturating_add(place);
        self.canary = self.canary.saturating_add(canary);
        self.replace = self.replace.saturating_add(replace);
        self.in_place = self.in_place.saturating_add(in_place);
        self.stop = self.stop.saturating_add(stop);
    }
}
