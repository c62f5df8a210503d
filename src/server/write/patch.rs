//! Merge patches and JSON patches.

use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::Value;

use super::body::LARGEST_BODY;
use crate::model::{MAX_DEPTH, is_deeper};
use crate::server::error::{ApiError, ApiResult};

const MERGE: &str = "application/merge-patch+json";
const JSON: &str = "application/json-patch+json";
pub(in crate::server) const PATCH_TYPES: [&str; 2] = [MERGE, JSON];
const MOST_OPERATIONS: usize = 1000;

#[derive(Clone, Copy)]
pub(super) enum PatchType {
    Merge,
    Json,
}

impl PatchType {
    pub fn of(media_type: &str) -> ApiResult<Self> {
        let hint = match media_type {
            MERGE => return Ok(Self::Merge),
            JSON => return Ok(Self::Json),
            "application/strategic-merge-patch+json" => "strategic merge patches are not served, so add --type merge",
            apply if apply.starts_with("application/apply-patch") => {
                "server-side apply is not served, so leave out --server-side"
            }
            _ => "the Content-Type is no patch's",
        };
        let why = format!("{hint}; orch takes {MERGE} and {JSON}");
        Err(ApiError::new(415, "UnsupportedMediaType", why))
    }

    pub fn apply(self, patch: &Value, mut object: Value) -> ApiResult<Value> {
        match self {
            Self::Merge if patch.is_object() => json_patch::merge(&mut object, patch),
            Self::Merge => return Err(ApiError::bad_request("a merge patch is an object")),
            Self::Json => apply_operations(patch, &mut object)?,
        }
        Ok(object)
    }
}

/// One at a time, because a few that copy can double the object again and again, and a few that move can deepen it.
fn apply_operations(patch: &Value, object: &mut Value) -> ApiResult<()> {
    // serde's message would quote the patch, which may have a secret's value.
    let operations = Vec::<PatchOperation>::deserialize(patch).map_err(|_| {
        ApiError::bad_request("a JSON patch is a list of operations, each with op and path, and with value or from")
    })?;
    if operations.len() > MOST_OPERATIONS {
        return Err(ApiError::bad_request(format!("a JSON patch may have {MOST_OPERATIONS} operations")));
    }
    let mut copied = 0;
    for (position, operation) in operations.iter().enumerate() {
        let refuse = |why: &dyn std::fmt::Display| {
            ApiError::new(
                422,
                "Invalid",
                format!("operation {position} of the patch, at {:.200}: {why}", operation.path().as_str()),
            )
        };
        json_patch::patch_unsafe(object, std::slice::from_ref(operation)).map_err(|error| refuse(&error.kind))?;
        if matches!(operation, PatchOperation::Test(_) | PatchOperation::Remove(_)) {
            continue;
        }
        let path = operation.path().as_str();
        // `-` names the place after a list's last item.
        let appended = || object.pointer(path.strip_suffix("/-")?)?.as_array()?.last();
        let Some(placed) = object.pointer(path).or_else(appended) else { continue };
        copied += placed.to_string().len();
        if is_deeper(placed, MAX_DEPTH.saturating_sub(path.matches('/').count())) || copied > LARGEST_BODY {
            return Err(refuse(&"the object grows too deep or too large"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_small_patch_cannot_make_a_huge_or_deep_object() {
        for operations in [
            vec![json!({"op": "copy", "from": "/a", "path": "/a/-"}); 60],
            (0..900)
                .map(|depth| json!({"op": "add", "path": format!("/a{}", "/0".repeat(depth + 1)), "value": []}))
                .collect(),
        ] {
            let refusal = PatchType::Json.apply(&operations.into(), json!({"a": ["text"]})).unwrap_err();
            assert!(refusal.0.message.contains("too deep or too large"), "{refusal:?}");
        }
    }
}
