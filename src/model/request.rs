//! Requests: wishes that a loop serves.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::JobRef;
use super::meta::resource;

resource! {
    /// A wish for a loop. It is deleted by the change that serves it.
    pub struct Request("requests", namespaced: true) {
        /// The wish.
        spec: RequestSpec,
    }
}

impl Request {
    /// The annotation that names the loop which would serve it, when that is disabled and left to a replacement.
    pub const DISABLED_LOOP: &str = "orch.io/disabled-loop";
}

/// A wish.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct RequestSpec {
    /// What to do.
    pub action: Action,
    /// The job, for the actions on a rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// For `Promote`, the one group to promote. Absent promotes all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// For `StopAllocation`, the allocation's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocation: Option<String>,
    /// The job version that the wish was checked against. Set by the server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_ref: Option<JobRef>,
}

impl RequestSpec {
    /// A wish with no job, group or allocation yet.
    pub fn new(action: Action) -> Self {
        Self { action, job: None, group: None, allocation: None, job_ref: None }
    }
}

/// What a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Action {
    /// Stop one allocation and fill its slot anew.
    StopAllocation,
    /// Let healthy canaries take over and the rollout go on.
    Promote,
    /// Hold a rollout.
    Pause,
    /// Let a paused rollout go on.
    Resume,
    /// Give a rollout up.
    Fail,
    /// Collect everything that has finished, whatever its age.
    CollectGarbage,
}
