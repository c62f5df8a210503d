//! Holds objects to their definition's schema.

mod compile;
mod formats;
mod pattern;
mod prune;
#[cfg(test)]
mod tests;
mod validate;

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub(super) use self::compile::Compiler;
use self::pattern::Pattern;
use self::prune::Pruner;
use self::validate::Validator;
use super::{CustomObject, Version};
use crate::model::FieldError;
use crate::model::decode::limits::check_written;
use crate::model::decode::report::{Path, Report};

/// What every resource has, whatever its schema says.
const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// One node of an OpenAPI schema, in a form that is quick to walk.
#[derive(Debug, Default)]
pub(super) struct Schema {
    /// Empty for any.
    value_type: String,
    format: String,
    nullable: bool,
    int_or_string: bool,
    keeps_unknown: bool,
    /// The root, or an embedded resource.
    is_resource: bool,
    /// With its size as JSON.
    default: Option<(Value, usize)>,
    /// With their size as JSON.
    choices: (Vec<Value>, usize),

    properties: BTreeMap<String, Schema>,
    /// The properties that have a default.
    defaulted: Vec<String>,
    required: Vec<String>,
    additional: Option<Box<Schema>>,
    field_count: Limits,

    items: Option<Box<Schema>>,
    item_count: Limits,
    list_type: String,
    list_keys: Vec<String>,

    length: Limits,
    pattern: Option<Pattern>,

    minimum: Bound,
    maximum: Bound,
    multiple_of: Option<f64>,

    all_of: Vec<Schema>,
    any_of: Vec<Schema>,
    one_of: Vec<Schema>,
    not: Option<Box<Schema>>,
}

#[derive(Debug, Default)]
struct Limits {
    least: Option<usize>,
    most: Option<usize>,
}

#[derive(Debug, Default)]
struct Bound {
    value: Option<f64>,
    is_exclusive: bool,
}

impl Schema {
    /// The type of the field at a path such as `.spec.color`.
    pub fn type_at(&self, path: &str) -> Option<&str> {
        let mut names = path.strip_prefix('.')?.split('.');
        let found = names.try_fold(self, |schema, name| schema.properties.get(name).or(schema.additional.as_deref()));
        found.map(|schema| schema.value_type.as_str())
    }
}

impl Version {
    /// The OpenAPI schema of its objects.
    pub fn object_schema(&self) -> &Value {
        &self.schema["openAPIV3Schema"]
    }

    /// Takes out the fields that the schema does not have, with an error for each, and fills in defaults.
    pub fn prune(&self, object: &mut CustomObject) -> Vec<FieldError> {
        let mut report = Report::default();
        Pruner::default().fields(&self.compiled, &mut object.fields, &Path::Root, &mut report);
        report.into_errors()
    }

    /// Every mistake in an object that has been pruned. What is as it was in `stored` may stay so.
    pub fn validate(&self, object: &CustomObject, stored: Option<&CustomObject>) -> Vec<FieldError> {
        let (mut report, value) = (Report::default(), json!(object));
        if stored.is_some_and(|stored| stored.fields == object.fields)
            || !check_written(&value, &Path::Root, &mut report)
        {
            return report.into_errors();
        }
        let old = stored.map(|stored| json!(stored));
        Validator::default().run(&self.compiled, &value, old.as_ref(), &Path::Root, &mut report);

        let mut mistakes = report.into_errors();
        for path in self.subresources.scale.iter().flat_map(|it| [&it.spec_replicas_path, &it.status_replicas_path]) {
            let field = path.trim_start_matches('.');
            let changed = object.at(path).filter(|count| stored.and_then(|stored| stored.at(path)) != Some(count));
            let is_count = |count: &Value| count.as_i64().is_some_and(|it| (0..=i32::MAX.into()).contains(&it));
            if changed.is_some_and(|count| !is_count(count)) && mistakes.iter().all(|known| known.field != field) {
                mistakes.push(FieldError::new(field, "must be a count, since the scale subresource shows it"));
            }
        }
        mistakes
    }
}
