//! Holds objects to their definition's schema.

use serde_json::Value;

use super::{CustomObject, Version};
use crate::model::FieldError;

impl Version {
    /// The OpenAPI schema of its objects.
    pub fn object_schema(&self) -> &Value {
        &self.schema["openAPIV3Schema"]
    }

    /// Takes out the fields that the schema does not have, with an error for each, and fills in defaults.
    pub fn prune(&self, _object: &mut CustomObject) -> Vec<FieldError> {
        Vec::new() // SKELETON
    }

    /// Every mistake in an object that has been pruned. What is as it was in `stored` may stay so.
    pub fn validate(&self, _object: &CustomObject, _stored: Option<&CustomObject>) -> Vec<FieldError> {
        Vec::new() // SKELETON
    }
}
