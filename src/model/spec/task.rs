//! Tasks: what to run and what it needs.

use std::collections::BTreeMap;
use std::ops::{Add, Sub};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::RestartPolicy;
use crate::model::{Bytes, Cpu, Duration, is_default};

/// One program. It has exactly one of `process` and `docker`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Task {
    /// Unique within the group.
    pub name: String,
    /// Runs it as a process on the node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<ProcessConfig>,
    /// Runs it as a Docker container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub docker: Option<DockerConfig>,
    /// Environment variables.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// What to reserve for it.
    #[serde(default)]
    pub resources: Resources,
    /// When it is started again on the same node after it exits.
    #[serde(default)]
    pub restart: RestartPolicy,
    /// How long it has between SIGTERM and SIGKILL.
    #[serde(default = "default_kill_timeout")]
    pub kill_timeout: Duration,
    /// How much of its output is kept.
    #[serde(default)]
    pub logs: LogPolicy,
}

fn default_kill_timeout() -> Duration {
    Duration::from_secs(5)
}

impl Task {
    /// The name of the driver that runs it: `process` or `docker`.
    pub fn driver(&self) -> &'static str {
        if self.docker.is_some() { "docker" } else { "process" }
    }
}

/// A task that is a process on the node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ProcessConfig {
    /// The program: a path, or a name to find on `PATH`.
    pub command: String,
    /// Its arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Must be false: process tasks cannot be sandboxed yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sandbox: bool,
}

/// A task that is a Docker container.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct DockerConfig {
    /// The image, pulled when the node does not have it.
    pub image: String,
    /// Replaces the image's command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Follows `command`, or replaces the image's command when there is none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// The names of the group's ports to publish.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<String>,
}

/// Amounts of CPU and memory.
#[derive(Copy, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Resources {
    /// In cores (`0.5`) or thousandths of a core (`500m`).
    pub cpu: Cpu,
    /// With a unit, such as `64Mi`.
    pub memory: Bytes,
}

impl Resources {
    /// Nothing at all. (The `Default` is what a task gets when it asks for nothing.)
    pub const NONE: Self = Self { cpu: Cpu::from_millis(0), memory: Bytes::new(0) };

    /// Whether neither amount is more than in `capacity`.
    pub fn fits_in(self, capacity: Self) -> bool {
        self.cpu <= capacity.cpu && self.memory <= capacity.memory
    }
}

impl Default for Resources {
    fn default() -> Self {
        Self { cpu: Cpu::from_millis(100), memory: Bytes::from_mib(300) }
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cpu: Cpu::from_millis(self.cpu.as_millis().saturating_add(other.cpu.as_millis())),
            memory: Bytes::new(self.memory.get().saturating_add(other.memory.get())),
        }
    }
}

/// Each amount stops at zero.
impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            cpu: Cpu::from_millis(self.cpu.as_millis().saturating_sub(other.cpu.as_millis())),
            memory: Bytes::new(self.memory.get().saturating_sub(other.memory.get())),
        }
    }
}

/// How much of each of a task's two output streams is kept.
#[derive(Copy, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct LogPolicy {
    /// How many files to keep; the oldest goes first.
    pub max_files: u32,
    /// The size at which a new file is begun.
    pub max_file_size: Bytes,
}

impl Default for LogPolicy {
    fn default() -> Self {
        Self { max_files: 10, max_file_size: Bytes::from_mib(10) }
    }
}
