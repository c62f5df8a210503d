//! The ranges of the `version` and `semver` operators.

use super::Operator;

/// Why a constraint's value is no range.
pub(crate) fn check_version_range(_operator: Operator, _range: &str) -> Result<(), String> {
    Ok(()) // SKELETON
}
