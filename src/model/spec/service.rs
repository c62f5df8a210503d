//! Services and the checks that decide an instance's health.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Duration, is_default};

/// Something that a group serves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Service {
    /// Its name in discovery and DNS: lower-case letters, digits and `-`. Unique within the group.
    pub name: String,
    /// The name of the group's port that it listens on. `http` and `tcp` checks need it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<String>,
    /// Shown in discovery, which can select by them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// What a canary has in place of `tags`. Absent gives it `tags`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub canary_tags: Vec<String>,
    /// An instance is healthy only while all of these pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
}

/// A test that the agent repeats. It has exactly one of `http`, `tcp` and `command`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Check {
    /// Passes on a 2xx answer from the service's port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpCheck>,
    /// Passes when the service's port accepts a connection. Write `tcp: {}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tcp: Option<TcpCheck>,
    /// Passes when a command exits with 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<CommandCheck>,
    /// The task in which a command runs, and that `restartAfter` restarts. Absent restarts every
    /// task; a command check needs it when the group has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The time between two runs.
    #[serde(default = "default_interval")]
    pub interval: Duration,
    /// A run that takes longer fails.
    #[serde(default = "default_timeout")]
    pub timeout: Duration,
    /// Restarts the task, under its restart policy, after this many failures in a row. 0 never does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart_after: u32,
    /// How long after the task starts failures do not count towards `restartAfter`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grace: Duration,
}

fn default_interval() -> Duration {
    Duration::from_secs(10)
}

fn default_timeout() -> Duration {
    Duration::from_secs(2)
}

/// A check by HTTP GET.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct HttpCheck {
    /// The path to ask for.
    pub path: String,
}

impl Default for HttpCheck {
    fn default() -> Self {
        Self { path: "/".into() }
    }
}

/// A check by TCP connection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct TcpCheck {}

/// A check by command, run with the task's environment: inside its container, if it has one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct CommandCheck {
    /// The program.
    pub command: String,
    /// Its arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
}
