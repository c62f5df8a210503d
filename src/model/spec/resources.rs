//! CPU, memory, whole cores and devices.

use std::collections::BTreeMap;
use std::ops::{Add, Sub};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Bytes, Cpu, is_default};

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

/// What one task is given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct TaskResources {
    /// In cores (`0.5`) or thousandths of a core (`500m`). It is the task's share when the node is busy.
    pub cpu: Cpu,
    /// With a unit, such as `64Mi`. It is reserved, and it is the hard limit unless there is a `memoryMax`.
    /// A container needs at least `6Mi`.
    pub memory: Bytes,
    /// The hard limit, which makes `memory` a soft one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_max: Option<Bytes>,
    /// Whole cores for this task alone, in place of `cpu`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cores: u16,
    /// How many of each kind of device that agents declare with `--device`, such as `gpu: 1`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: BTreeMap<String, u16>,
}

impl TaskResources {
    /// What counts against a node's capacity.
    pub fn reserved(&self) -> Resources {
        Resources { cpu: self.cpu, memory: self.memory }
    }

    /// The memory at which it is killed.
    pub fn memory_limit(&self) -> Bytes {
        self.memory_max.unwrap_or(self.memory)
    }
}

impl Default for TaskResources {
    fn default() -> Self {
        let Resources { cpu, memory } = Resources::default();
        Self { cpu, memory, memory_max: None, cores: 0, devices: BTreeMap::new() }
    }
}
