//! Takes out what a schema does not have, and fills in its defaults.

use serde_json::{Map, Value};

use super::{RESOURCE_FIELDS, Schema};
use crate::model::MAX_JOB_BYTES;
use crate::model::decode::names::{nearest, suggest};
use crate::model::decode::report::{Path, Report};

#[derive(Default)]
pub(super) struct Pruner {
    /// In bytes. Once defaults alone have made an object too large to store, no more are filled in.
    filled: usize,
}

impl Pruner {
    pub fn value(&mut self, schema: &Schema, value: &mut Value, path: &Path, report: &mut Report) {
        if let Some(default) = (value.is_null() && !schema.nullable).then(|| self.default_of(schema, "")).flatten() {
            *value = default;
        }
        match (value, &schema.items) {
            // Of a value of the wrong type, validation says all there is to say.
            (Value::Object(fields), _) if schema.value_type == "object" || schema.keeps_unknown => {
                self.fields(schema, fields, path, report);
            }
            (Value::Array(items), Some(item_schema)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(item_schema, item, &path.item("", index), report);
                }
            }
            // A typed reader takes no `3.0` for an integer.
            (Value::Number(number), _)
                if number.is_f64() && (schema.value_type == "integer" || schema.int_or_string) =>
            {
                if let Some(whole) = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 9e15) {
                    *number = (whole as i64).into();
                }
            }
            _ => {}
        }
    }

    pub fn fields(&mut self, schema: &Schema, fields: &mut Map<String, Value>, path: &Path, report: &mut Report) {
        let is_implied = |name: &str| schema.is_resource && RESOURCE_FIELDS.contains(&name);
        for name in schema.defaulted.iter().filter(|name| !is_implied(name)) {
            if self.filled > MAX_JOB_BYTES {
                break;
            }
            let missing = schema.properties.get(name).filter(|_| !fields.contains_key(name));
            fields.extend(missing.and_then(|field| self.default_of(field, name)).map(|value| (name.clone(), value)));
        }
        fields.retain(|name, value| match schema.properties.get(name).or(schema.additional.as_deref()) {
            _ if is_implied(name) => true,
            Some(field) => {
                self.value(field, value, &path.field(name), report);
                field.nullable || !value.is_null()
            }
            None => {
                if !schema.keeps_unknown && !report.is_full() {
                    let names = || schema.properties.keys().map(String::as_str).take(1000);
                    let names: Vec<&str> = nearest(name, names()).map_or_else(|| names().collect(), |near| vec![near]);
                    report.error(&path.field(name), format!("unknown field; {}", suggest(name, &names, "fields")));
                }
                schema.keeps_unknown
            }
        });
    }

    fn default_of(&mut self, schema: &Schema, name: &str) -> Option<Value> {
        let (default, size) = schema.default.as_ref().filter(|_| self.filled <= MAX_JOB_BYTES)?;
        self.filled += size + name.len();
        Some(default.clone())
    }
}
