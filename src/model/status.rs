//! Kubernetes' `Status` object, in which the API reports errors.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// Why a request failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// Always `v1`.
    pub api_version: String,
    /// Always `Status`.
    pub kind: String,
    /// `Failure` or `Success`.
    pub status: String,
    /// What went wrong and what to do about it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// For programs: `NotFound`, `AlreadyExists`, `Conflict`, `Invalid`, `Expired` and so on.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The fields at fault.
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: StatusDetails,
    /// The HTTP status code.
    pub code: u16,
}

impl Status {
    pub(crate) fn failure(code: u16, reason: &str, message: impl Into<String>) -> Self {
        Self {
            api_version: "v1".into(),
            kind: "Status".into(),
            status: "Failure".into(),
            message: message.into(),
            reason: reason.into(),
            details: StatusDetails::default(),
            code,
        }
    }

    pub(crate) fn not_found(kind: &str, name: &str) -> Self {
        let details = StatusDetails { name: name.into(), kind: kind.into(), causes: Vec::new() };
        Self { details, ..Self::failure(404, "NotFound", format!("{} {name:?} not found", kind.to_lowercase())) }
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::failure(409, "Conflict", message)
    }

    pub(crate) fn invalid(kind: &str, name: &str, causes: Vec<FieldError>) -> Self {
        let mistakes: Vec<String> = causes.iter().map(FieldError::to_string).collect();
        let message = format!("{} {name:?} is invalid: {}", kind.to_lowercase(), mistakes.join("; "));
        Self {
            details: StatusDetails { name: name.into(), kind: kind.into(), causes },
            ..Self::failure(422, "Invalid", message)
        }
    }
}

/// The particulars of a [`Status`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StatusDetails {
    /// The name of the object at fault.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Its kind.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// One entry for each mistake in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<FieldError>,
}

/// One mistake in an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FieldError {
    /// Where it is, such as `spec.groups[0].count`. Empty for the object as a whole.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub field: String,
    /// What is wrong.
    pub message: String,
}

impl FieldError {
    pub(crate) fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.message),
            field => write!(f, "{field}: {}", self.message),
        }
    }
}
