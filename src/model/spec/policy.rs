//! Policies for updates, failures, drains and silent nodes, with their defaults.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::JobType;
use crate::model::Duration;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;

/// How a new version replaces the old one.
#[derive(Copy, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct UpdatePolicy {
    /// How many instances may be replaced and not yet healthy at one time.
    pub max_parallel: u32,
    /// The least time between the starts of two waves. Nomad's default is 30s; here health alone paces the waves.
    pub stagger: Duration,
    /// How many instances try the new version before it is promoted.
    pub canary: u32,
    /// Promotes as soon as the canaries are healthy. It needs `canary`, and a group without canaries does not inherit it.
    pub auto_promote: bool,
    /// Goes back to the last stable version when the rollout fails.
    pub auto_revert: bool,
    /// How long an instance must run, with its checks passing, to be healthy. Less than `healthyDeadline`.
    pub min_healthy_time: Duration,
    /// An instance that is not healthy this long after it started is unhealthy.
    pub healthy_deadline: Duration,
    /// The rollout fails when no further instance has become healthy for this long. More than `stagger`.
    pub progress_deadline: Duration,
}

impl Default for UpdatePolicy {
    fn default() -> Self {
        Self {
            max_parallel: 1,
            stagger: Duration::ZERO,
            canary: 0,
            auto_promote: false,
            auto_revert: false,
            min_healthy_time: Duration::from_secs(10),
            healthy_deadline: Duration::from_secs(5 * MINUTE),
            progress_deadline: Duration::from_secs(10 * MINUTE),
        }
    }
}

/// When a task that exited is started again on the same node.
#[derive(Copy, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct RestartPolicy {
    /// How many restarts are allowed within `interval`.
    pub attempts: u32,
    /// The window over which restarts are counted.
    pub interval: Duration,
    /// The wait before a restart, to which up to a quarter is added at random.
    pub delay: Duration,
    /// What happens when the attempts are used up.
    pub mode: RestartMode,
}

impl RestartPolicy {
    /// The policy of a task that names none.
    pub fn default_for(job_type: JobType) -> Self {
        let (attempts, interval) = if job_type.runs_to_completion() { (3, 24 * HOUR) } else { (2, 30 * MINUTE) };
        Self {
            attempts,
            interval: Duration::from_secs(interval),
            delay: Duration::from_secs(15),
            mode: RestartMode::Fail,
        }
    }
}

impl Default for RestartPolicy {
    fn default() -> Self {
        Self::default_for(JobType::Service)
    }
}

/// What happens when a task has used up its restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
#[serde(rename_all = "lowercase")]
pub enum RestartMode {
    /// The allocation fails.
    #[default]
    Fail,
    /// The task waits until the interval allows another restart.
    Delay,
}

/// When a failed allocation is replaced by a new one, on another node if possible.
#[derive(Copy, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ReschedulePolicy {
    /// Never gives up. Setting `attempts` turns it off.
    pub unlimited: bool,
    /// How many replacements are allowed within `interval`. 0 means none, unless `unlimited` is on.
    pub attempts: u32,
    /// The window over which replacements are counted. An allocation that ran this long also resets the delay.
    pub interval: Duration,
    /// The wait before the first replacement.
    pub delay: Duration,
    /// How the wait grows with each failure in a row.
    pub delay_function: DelayFunction,
    /// The longest wait.
    pub max_delay: Duration,
}

impl ReschedulePolicy {
    /// The policy of a group that names none.
    pub fn default_for(job_type: JobType) -> Self {
        let service = Self {
            unlimited: true,
            attempts: 0,
            interval: Duration::from_secs(HOUR),
            delay: Duration::from_secs(30),
            delay_function: DelayFunction::Exponential,
            max_delay: Duration::from_secs(HOUR),
        };
        match job_type {
            JobType::Service => service,
            JobType::Batch => Self {
                unlimited: false,
                attempts: 1,
                interval: Duration::from_secs(24 * HOUR),
                delay: Duration::from_secs(5),
                delay_function: DelayFunction::Constant,
                ..service
            },
            JobType::System | JobType::Sysbatch => Self { unlimited: false, ..service },
        }
    }
}

impl Default for ReschedulePolicy {
    fn default() -> Self {
        Self::default_for(JobType::Service)
    }
}

/// How the wait before a replacement grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
#[serde(rename_all = "lowercase")]
pub enum DelayFunction {
    /// It stays the same.
    Constant,
    /// It doubles.
    Exponential,
    /// It is the sum of the two before.
    Fibonacci,
}

/// How a service's instances leave a draining node.
#[derive(Copy, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct MigratePolicy {
    /// How many instances may be moving at one time, across all draining nodes.
    pub max_parallel: u32,
    /// Ends the old instance before starting the new one, instead of waiting for a healthy stand-in.
    pub stop_first: bool,
}

impl Default for MigratePolicy {
    fn default() -> Self {
        Self { max_parallel: 1, stop_first: false }
    }
}

/// What happens to instances on a node that is down.
#[derive(Copy, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct DisconnectPolicy {
    /// How long they stay `Unknown`, and may come back, before they are `Lost`.
    pub lost_after: Duration,
    /// False says that an instance must never run twice: it stays `Unknown` until its node returns
    /// or is deleted, and in updates and drains it ends before its successor starts.
    pub replace: bool,
    /// Which one stays when the node returns and both are fit to serve.
    pub keep: Keep,
    /// Has an agent that is cut off from etcd for this long stop them itself. 0 never does.
    pub stop_after: Duration,
}

impl DisconnectPolicy {
    /// Whether an allocation on a down node is `Unknown` instead of `Lost`.
    pub fn tolerates_silence(&self) -> bool {
        !self.replace || self.lost_after > Duration::ZERO
    }
}

impl Default for DisconnectPolicy {
    fn default() -> Self {
        Self { lost_after: Duration::ZERO, replace: true, keep: Keep::Original, stop_after: Duration::ZERO }
    }
}

/// Which of two instances stays after a node returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
#[serde(rename_all = "lowercase")]
pub enum Keep {
    /// The one on the node that returned.
    #[default]
    Original,
    /// Its stand-in.
    Replacement,
}
