//! Namespaces: what their jobs may do, and how much they may reserve.

use std::ops::{Add, Sub};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::meta::resource;
use super::{Bytes, Cpu, FieldChange, Impact, Resources, is_default};

resource! {
    /// A space of job names, with the rules for its jobs. It can be deleted once it holds no job.
    pub struct Namespace("namespaces", namespaced: false) {
        /// The rules.
        #[serde(default, skip_serializing_if = "is_default")]
        spec: NamespaceSpec,
        /// Worked out for each get and list of a namespace that has a quota, and never stored.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        status: Option<NamespaceStatus>,
    }
}

/// The rules for a namespace's jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct NamespaceSpec {
    /// The ways in which its tasks may reach into a node. Absent allows none.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: NodeAccess,
    /// The most that its allocations may reserve together.
    #[serde(skip_serializing_if = "is_default")]
    pub quota: Quota,
}

impl NamespaceSpec {
    /// The rules that `new` has otherwise.
    pub(crate) fn diff(self, new: Self) -> Vec<FieldChange> {
        let fields = |Self { allow, quota: Quota { cpu, memory, allocations } }| {
            let allowed = allow.by_name().map(|(name, is_allowed)| (format!("spec.allow.{name}"), json!(is_allowed)));
            let limits = [("cpu", json!(cpu)), ("memory", json!(memory)), ("allocations", json!(allocations))];
            allowed.into_iter().chain(limits.map(|(name, limit)| (format!("spec.quota.{name}"), limit)))
        };
        let differing = fields(self).zip(fields(new)).filter(|(old, new)| old != new);
        differing
            .map(|((path, old), (_, new))| {
                let [old, new] = [old, new].map(|value| Some(value).filter(|value| !value.is_null()));
                FieldChange { path, old, new, impact: Impact::NoEffect }
            })
            .collect()
    }
}

/// The ways in which a task can reach into its node. Each can be enough to take the node over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct NodeAccess {
    /// Processes without `sandbox: true`, or with a `user`.
    #[serde(skip_serializing_if = "is_default")]
    pub unsandboxed: bool,
    /// Containers that are privileged, add capabilities, join a network of the node, raise their priority or log
    /// through the Docker daemon to elsewhere.
    #[serde(skip_serializing_if = "is_default")]
    pub privileged: bool,
    /// Host volumes, device files, and bind mounts from outside the task's own `local/` and `secrets/`.
    #[serde(skip_serializing_if = "is_default")]
    pub host_paths: bool,
}

impl NodeAccess {
    pub(crate) const ALL: Self = Self { unsandboxed: true, privileged: true, host_paths: true };

    fn by_name(self) -> [(&'static str, bool); 3] {
        let Self { unsandboxed, privileged, host_paths } = self;
        [("unsandboxed", unsandboxed), ("privileged", privileged), ("hostPaths", host_paths)]
    }

    /// The fields that are set.
    pub(crate) fn names(self) -> Vec<&'static str> {
        self.by_name().into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect()
    }
}

/// Limits on a namespace's allocations. One that is absent is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Quota {
    /// In cores (`0.5`) or thousandths of a core (`500m`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Cpu>,
    /// With a unit, such as `64Gi`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Bytes>,
    /// How many allocations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocations: Option<u32>,
}

impl Quota {
    pub(crate) fn is_set(self) -> bool {
        !is_default(&self)
    }

    /// The first limit that `more` would break, such as `cpu 2`. What does not grow breaks none.
    pub(crate) fn broken_by(self, used: QuotaUse, more: QuotaUse) -> Option<String> {
        let total = used + more;
        let cpu = self.cpu.filter(|limit| total.cpu > used.cpu.max(*limit));
        let memory = self.memory.filter(|limit| total.memory > used.memory.max(*limit));
        let allocations = self.allocations.filter(|limit| total.allocations > used.allocations.max(*limit));
        (cpu.map(|limit| format!("cpu: {limit}")))
            .or_else(|| memory.map(|limit| format!("memory: {limit}")))
            .or_else(|| allocations.map(|limit| format!("allocations: {limit}")))
    }
}

/// How a namespace stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NamespaceStatus {
    /// What counts against its quota.
    pub used: QuotaUse,
}

/// What the allocations that should run reserve.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QuotaUse {
    /// Their CPU.
    pub cpu: Cpu,
    /// Their memory.
    pub memory: Bytes,
    /// Their number.
    pub allocations: u32,
}

impl QuotaUse {
    /// That of one allocation.
    pub(crate) fn of(resources: Resources) -> Self {
        Self::new(resources, 1)
    }

    fn new(Resources { cpu, memory }: Resources, allocations: u32) -> Self {
        Self { cpu, memory, allocations }
    }

    fn resources(self) -> Resources {
        Resources { cpu: self.cpu, memory: self.memory }
    }
}

impl Add for QuotaUse {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.resources() + other.resources(), self.allocations.saturating_add(other.allocations))
    }
}

/// Each amount stops at zero.
impl Sub for QuotaUse {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::new(self.resources() - other.resources(), self.allocations.saturating_sub(other.allocations))
    }
}

impl Namespace {
    /// CPU, memory and allocations for a table, each as `USED/LIMIT`, or `-` without a limit.
    pub(crate) fn quota_cells(&self) -> [String; 3] {
        fn cell<T: ToString>(used: Option<T>, limit: Option<T>) -> String {
            let used = used.map_or("?".into(), |used| used.to_string());
            limit.map_or("-".into(), |limit| format!("{used}/{}", limit.to_string()))
        }
        let (used, quota) = (self.status.map(|status| status.used), self.spec.quota);
        [
            cell(used.map(|used| used.cpu), quota.cpu),
            cell(used.map(|used| used.memory), quota.memory),
            cell(used.map(|used| used.allocations), quota.allocations),
        ]
    }
}
