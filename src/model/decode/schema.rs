//! A type's schema in the form that Kubernetes calls structural: every node has one plain type.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

/// The schema of `T`. It has no `default`s, since they depend on the job's type.
pub(crate) fn structural_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    simplify(settings.into_generator().into_root_schema_for::<T>().as_value())
}

fn simplify(schema: &Value) -> Value {
    let mut plain = Map::new();
    for (key, value) in schema.as_object().into_iter().flatten() {
        let (key, value) = match (key.as_str(), value) {
            ("description", Value::String(text)) => ("description", text.replace('\n', " ").into()),
            ("type", Value::Array(types)) => ("type", types.iter().find(|t| *t != "null").cloned().into()),
            ("const", _) => ("enum", json!([value])),
            ("enum", Value::Array(values)) => ("enum", values.iter().filter(|v| !v.is_null()).cloned().collect()),
            ("properties", Value::Object(fields)) => {
                ("properties", fields.iter().map(|(name, field)| (name.clone(), simplify(field))).collect())
            }
            (key @ ("items" | "additionalProperties"), Value::Object(_)) => (key, simplify(value)),
            (key @ ("type" | "format" | "required" | "minimum" | "maximum" | "x-kubernetes-int-or-string"), _) => {
                (key, value.clone())
            }
            (key @ ("pattern" | "minLength" | "maxLength" | "minItems" | "maxItems" | "multipleOf"), _) => {
                (key, value.clone())
            }
            _ => continue,
        };
        plain.insert(key.to_owned(), value);
    }
    if let Some(choices) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
        let united = unite(choices);
        // The fields of a flattened enum would be pruned otherwise.
        if united.is_empty() {
            plain.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
        }
        for (key, value) in united {
            plain.entry(key).or_insert(value);
        }
    }
    if !plain.contains_key("type") && !plain.contains_key("x-kubernetes-int-or-string") {
        plain.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    Value::Object(plain)
}

/// One schema for the choices of an option or an enum. Empty, for "anything", if they differ in type.
fn unite(choices: &[Value]) -> Map<String, Value> {
    let choices: Vec<Value> = choices.iter().filter(|choice| choice["type"] != "null").map(simplify).collect();
    let united = match choices.as_slice() {
        [only] => only.clone(),
        _ if choices.iter().all(|choice| choice["type"] == "string" && choice["enum"].is_array()) => {
            let values: Vec<_> = choices.iter().filter_map(|choice| choice["enum"].as_array()).flatten().collect();
            json!({ "type": "string", "enum": values })
        }
        _ => Value::Null,
    };
    united.as_object().cloned().unwrap_or_default()
}
