//! When a job starts: after other jobs, on a schedule, or on request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Duration, Timestamp, is_default};

/// Another job that must be in some state first.
#[derive(Clone, PartialOrd, Ord, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Dependency {
    /// Its name.
    pub job: String,
    /// The state to wait for.
    pub condition: DependencyCondition,
}

/// The state of a job that another waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum DependencyCondition {
    /// A service or system job whose current version has rolled out and whose instances are all healthy.
    Healthy,
    /// A batch or sysbatch job whose current version has finished successfully.
    Complete,
}

/// A schedule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Periodic {
    /// Cron lines, such as `30 2 * * *` or `@hourly`. A sixth field in front gives seconds.
    pub schedules: Vec<String>,
    /// The IANA time zone in which they are read, such as `Europe/Berlin`.
    #[serde(default = "utc")]
    pub time_zone: String,
    /// Starts no run while an earlier one has not finished.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_overlap: bool,
    /// Starts no runs but those asked for with `orchctl run`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended: bool,
    /// How late a missed run may still start. Absent means however late.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starting_deadline: Option<Duration>,
}

fn utc() -> String {
    "UTC".into()
}

/// What a dispatch may and must bring.
#[derive(Clone, Default, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Parameterized {
    /// Whether it carries a payload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub payload: PayloadRule,
    /// The `meta` keys that it must give.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub meta_required: Vec<String>,
    /// The `meta` keys that it may give.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub meta_optional: Vec<String>,
}

/// Whether a dispatch carries a payload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum PayloadRule {
    /// It may.
    #[default]
    Optional,
    /// It must.
    Required,
    /// It must not.
    Forbidden,
}

/// What made a copy of a periodic or parameterized job.
#[derive(Clone, Default, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Launch {
    /// The parent's name.
    pub parent: String,
    /// The parent's UID.
    pub parent_uid: String,
    /// The time in the schedule that it runs for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheduled_at: Option<Timestamp>,
    /// The key of the dispatch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idempotency_key: String,
    /// The payload of the dispatch, in base64.
    #[serde(default, skip_serializing_if = "is_default")]
    pub payload: String,
}
