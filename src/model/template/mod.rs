//! Go templates: checking them at apply, and rendering them.

use super::Template;

/// Why a template can never render. `secrets` are those that its task may read.
pub(crate) fn check_template(_template: &Template, _secrets: &[String]) -> Result<(), String> {
    Ok(()) // SKELETON
}
