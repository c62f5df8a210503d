//! The cluster's settings for placement.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::meta::resource;
use super::{FieldChange, FieldError, Impact, JobType, decode_object};

resource! {
    /// How the scheduler places work. There is at most one, named `default`; without it the defaults hold.
    pub struct SchedulerConfig("schedulerconfigs", namespaced: false) {
        /// The settings.
        #[serde(default)]
        spec: SchedulerSettings,
    }
}

impl SchedulerConfig {
    /// The only name that it can have.
    pub const NAME: &str = "default";

    /// Checks one that a user wrote.
    pub(crate) fn decode(written: Value) -> Result<Self, Vec<FieldError>> {
        let config: Self = decode_object(written)?;
        if config.metadata.name != Self::NAME {
            let why = format!("must be {:?}: a cluster has one SchedulerConfig", Self::NAME);
            return Err(vec![FieldError::new("metadata.name", why)]);
        }
        Ok(config)
    }
}

/// How the scheduler places work.
#[derive(Clone, Copy, Default, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct SchedulerSettings {
    /// Which of the nodes with room is chosen.
    pub algorithm: Algorithm,
    /// Which types of job may preempt work of a lower priority.
    pub preemption: Preemption,
}

impl SchedulerSettings {
    /// The settings that `new` has otherwise.
    pub(crate) fn diff(self, new: Self) -> Vec<FieldChange> {
        let fields = |Self { algorithm, preemption: Preemption { system, sysbatch, service, batch } }| {
            [
                ("spec.algorithm", json!(algorithm)),
                ("spec.preemption.system", json!(system)),
                ("spec.preemption.sysbatch", json!(sysbatch)),
                ("spec.preemption.service", json!(service)),
                ("spec.preemption.batch", json!(batch)),
            ]
        };
        let differing = fields(self).into_iter().zip(fields(new)).filter(|(old, new)| old != new);
        differing
            .map(|((path, old), (_, new))| FieldChange {
                path: path.into(),
                old: Some(old),
                new: Some(new),
                impact: Impact::NoEffect,
            })
            .collect()
    }
}

/// Which of the nodes with room is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Algorithm {
    /// The fullest.
    #[default]
    Binpack,
    /// The emptiest.
    Spread,
}

/// Which types of job may preempt work of a lower priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Preemption {
    /// Whether system jobs may.
    pub system: bool,
    /// Whether sysbatch jobs may.
    pub sysbatch: bool,
    /// Whether service jobs may.
    pub service: bool,
    /// Whether batch jobs may.
    pub batch: bool,
}

impl Preemption {
    /// Whether a job of that type may.
    pub fn allows(self, job_type: JobType) -> bool {
        match job_type {
            JobType::System => self.system,
            JobType::Sysbatch => self.sysbatch,
            JobType::Service => self.service,
            JobType::Batch => self.batch,
        }
    }
}

impl Default for Preemption {
    fn default() -> Self {
        Self { system: true, sysbatch: false, service: false, batch: false }
    }
}
