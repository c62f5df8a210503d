//! A kind's CustomResourceDefinition, from its types.

use serde_json::{Value, json};

use super::custom::has_status;
use super::{Custom, CustomKind};
use crate::model::{DEFINITION_GROUP, DEFINITION_KIND, Resource, group_of, structural_schema};

/// A column of a kind's table. `path` is a JSON path such as `.status.ready`.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    name: &'static str,
    column_type: &'static str,
    path: &'static str,
}

impl Column {
    /// Shows a string.
    pub const fn text(name: &'static str, path: &'static str) -> Self {
        Self { name, column_type: "string", path }
    }

    /// Shows a whole number.
    pub const fn integer(name: &'static str, path: &'static str) -> Self {
        Self { name, column_type: "integer", path }
    }

    /// Shows true or false.
    pub const fn boolean(name: &'static str, path: &'static str) -> Self {
        Self { name, column_type: "boolean", path }
    }

    /// Shows how long ago a timestamp is.
    pub const fn age(name: &'static str, path: &'static str) -> Self {
        Self { name, column_type: "date", path }
    }
}

pub(super) fn definition_name<R: Resource>() -> String {
    format!("{}.{}", R::PLURAL, group_of(R::API_VERSION))
}

impl<S: CustomKind> Custom<S> {
    /// The CustomResourceDefinition that [`Client::install`](crate::client::Client::install) applies.
    pub fn definition() -> Value {
        let (group, version) = S::API_VERSION.split_once('/').unwrap_or(("", S::API_VERSION));
        let mut schema = json!({"type": "object", "properties": {"spec": open_up(structural_schema::<S>())}});
        if S::deserialize(json!({})).is_err() {
            schema["required"] = json!(["spec"]);
        }
        let mut version = json!({"name": version, "served": true, "storage": true});
        if has_status::<S>() {
            schema["properties"]["status"] = open_up(structural_schema::<S::Status>());
            version["subresources"] = json!({"status": {}});
        }
        version["schema"] = json!({"openAPIV3Schema": schema});
        if !S::COLUMNS.is_empty() {
            let column = |it: &Column| json!({"name": it.name, "type": it.column_type, "jsonPath": it.path});
            version["additionalPrinterColumns"] = S::COLUMNS.iter().map(column).collect();
        }
        let scope = if S::NAMESPACED { "Namespaced" } else { "Cluster" };
        let names = json!({"kind": S::KIND, "plural": S::PLURAL});
        json!({
            "apiVersion": format!("{DEFINITION_GROUP}/v1"),
            "kind": DEFINITION_KIND,
            "metadata": {"name": definition_name::<Self>()},
            "spec": {"group": group, "scope": scope, "names": names, "versions": [version]},
        })
    }
}

/// Lets a list or map whose contents the schema cannot describe hold anything, where it would be refused or emptied.
fn open_up(mut schema: Value) -> Value {
    const ANYTHING: &str = "x-kubernetes-preserve-unknown-fields";
    let has = |name: &str| schema.get(name).is_some();
    match schema["type"].as_str() {
        Some("array") if !has("items") => schema["items"] = json!({ANYTHING: true}),
        Some("object") if !has("properties") && !has("additionalProperties") => schema[ANYTHING] = true.into(),
        _ => {}
    }
    for (name, inner) in schema.as_object_mut().into_iter().flatten() {
        match (name.as_str(), inner) {
            ("items" | "additionalProperties", inner) => *inner = open_up(inner.take()),
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(|it| *it = open_up(it.take())),
            _ => {}
        }
    }
    schema
}
