//! Asking a periodic or parameterized job for a run.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FieldError, Parameterized, PayloadRule, Timestamp, is_default, nearest};

/// The label that names a run's parent.
pub const PARENT_LABEL: &str = "orch.io/parent";

pub(crate) const MAX_PAYLOAD_BYTES: usize = 16 << 10;
const MAX_META_BYTES: usize = 16 << 10;
const MAX_KEY_BYTES: usize = 256;

/// The body of a job's `dispatch` operation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Dispatch {
    /// Overrides the `meta` of every task. The job must declare each key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub meta: BTreeMap<String, String>,
    /// Up to 16 KiB, in base64. Empty means none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub payload: String,
    /// While the run that a key started is kept, the same key gives that run and starts no other.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idempotency_key: String,
}

impl Dispatch {
    /// Sets the payload from its bytes.
    pub fn set_payload(&mut self, bytes: &[u8]) {
        self.payload = BASE64_STANDARD.encode(bytes);
    }

    /// Every way in which it breaks the job's rules or the limits.
    pub(crate) fn mistakes(&self, rules: &Parameterized) -> Vec<FieldError> {
        let mut mistakes = Vec::new();
        let mut refuse = |field: &str, why: String| mistakes.push(FieldError::new(field, why));
        for key in rules.meta_required.iter().filter(|key| !self.meta.contains_key(*key)) {
            refuse("meta", format!("{key:?} is required: give it with --meta {key}=VALUE"));
        }
        let declared: Vec<&str> = rules.meta_required.iter().chain(&rules.meta_optional).map(String::as_str).collect();
        for key in self.meta.keys().filter(|key| !declared.contains(&key.as_str())).take(10) {
            let hint = match nearest(key, declared.iter().copied()) {
                Some(nearest) => format!("did you mean {nearest:?}?"),
                None => "leave it out, or add it to the job's parameterized.metaOptional".into(),
            };
            refuse("meta", format!("{:?} is not declared: {hint}", key.chars().take(64).collect::<String>()));
        }
        if self.meta.values().any(|value| value.contains('\0')) {
            refuse("meta", "a value has a NUL character, which no environment can hold: use the payload".into());
        }
        if self.meta.values().map(String::len).sum::<usize>() > MAX_META_BYTES {
            refuse("meta", format!("the values are larger than the limit of {} KiB", MAX_META_BYTES >> 10));
        }
        match (BASE64_STANDARD.decode(&self.payload).map(|bytes| bytes.len()), rules.payload) {
            (Err(error), _) => refuse("payload", format!("is not base64: {error}")),
            (Ok(0), PayloadRule::Required) => refuse("payload", "is required: give it with --payload FILE".into()),
            (Ok(1..), PayloadRule::Forbidden) => refuse("payload", "the job takes none: leave it out".into()),
            (Ok(size), _) if size > MAX_PAYLOAD_BYTES => {
                let advice = "store the data elsewhere and pass its address";
                refuse("payload", format!("is larger than the limit of {} KiB: {advice}", MAX_PAYLOAD_BYTES >> 10));
            }
            _ => {}
        }
        if self.idempotency_key.len() > MAX_KEY_BYTES || self.idempotency_key.contains(char::is_control) {
            refuse("idempotencyKey", format!("may have at most {MAX_KEY_BYTES} bytes, and no control characters"));
        }
        mistakes
    }
}

/// The runs of a periodic or parameterized job. Those that have been collected are not counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunSummary {
    /// Waiting, running or stopping.
    pub active: u32,
    /// Finished successfully.
    pub complete: u32,
    /// Given up.
    pub failed: u32,
    /// Stopped on request.
    pub stopped: u32,
    /// The name of the one that was launched last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<String>,
    /// When that was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_at: Option<Timestamp>,
    /// The next time in the schedule. Absent while the job is suspended or stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_at: Option<Timestamp>,
}
