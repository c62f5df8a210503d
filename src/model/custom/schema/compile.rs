//! Reads an OpenAPI schema, and refuses one that is not what Kubernetes calls structural.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Pattern, Pruner, Schema, Validator};
use crate::model::decode::names::{nearest, suggest};
use crate::model::decode::report::{Path, Report, quoted};

const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];
/// Each takes time to compile and memory to keep.
const MOST_PATTERNS: usize = 256;
/// For the hint after a slip.
const COMMON_KEYWORDS: &str = "type format description default enum nullable properties required additionalProperties \
    items minimum maximum minLength maxLength minItems maxItems pattern x-kubernetes-preserve-unknown-fields";

/// Where a node is.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    /// It says what a field or an item is.
    Structure,
    /// Under `allOf`, `anyOf`, `oneOf` or `not`, where it may only narrow values down.
    Logic,
    /// The same, for an integer or a string.
    TypeChoice,
}

/// Serves one definition, so that the limits on cost hold for all its versions together.
#[derive(Default)]
pub(in crate::model::custom) struct Compiler {
    patterns: BTreeMap<String, Result<Pattern, String>>,
    pruner: Pruner,
    validator: Validator,
}

impl Compiler {
    pub fn root(&mut self, written: &Value, path: &Path, report: &mut Report) -> Schema {
        let schema = self.node(written, Place::Root, path, report);
        if schema.value_type != "object" {
            report.error(&path.field("type"), "must be object");
        }
        if schema.additional.is_some() {
            report.error(&path.field("additionalProperties"), "cannot be used at the root");
        }
        let restricts_more = |metadata: &Schema| {
            metadata.default.is_some() || metadata.properties.keys().any(|it| it != "name" && it != "generateName")
        };
        if schema.properties.get("metadata").is_some_and(restricts_more) {
            report.error(&path.field("properties").field("metadata"), "may restrict only name and generateName");
        }
        for branch in schema.all_of.iter().chain(&schema.any_of).chain(&schema.one_of).chain(schema.not.as_deref()) {
            if let Some(name) = undeclared(branch, &schema) {
                report
                    .error(path, format!("{} must also be declared outside allOf, anyOf, oneOf and not", quoted(name)));
            }
        }
        schema
    }

    fn node(&mut self, written: &Value, place: Place, path: &Path, report: &mut Report) -> Schema {
        let mut schema = Schema { is_resource: place == Place::Root, ..Schema::default() };
        let Some(keywords) = written.as_object() else {
            report.unreadable(path, "expected a schema, which is an object");
            return schema;
        };
        let is_logic = matches!(place, Place::Logic | Place::TypeChoice);
        let inside = if is_logic { Place::Logic } else { Place::Structure };
        let chooses_type = place == Place::TypeChoice || written["x-kubernetes-int-or-string"] == true;
        let branch = if chooses_type { Place::TypeChoice } else { Place::Logic };

        for (keyword, value) in keywords.iter().filter(|(_, value)| !value.is_null()) {
            let path = &path.field(keyword);
            let is_structure = matches!(keyword.as_str(), "default" | "additionalProperties" | "nullable")
                || keyword.starts_with("x-kubernetes-")
                || (keyword == "type" && place != Place::TypeChoice);
            match (keyword.as_str(), value) {
                ("x-kubernetes-validations", Value::Array(rules)) if rules.is_empty() => {}
                ("x-kubernetes-validations", _) => {
                    report.error(path, "orch does not evaluate CEL rules: take them out, and check in the reconciler");
                }
                _ if is_logic && is_structure && *value != false => {
                    report.error(path, "cannot be used under allOf, anyOf, oneOf or not");
                }
                ("properties", Value::Object(fields)) => {
                    for (name, field) in fields {
                        schema.properties.insert(name.clone(), self.node(field, inside, &path.field(name), report));
                    }
                }
                ("properties", _) => report.error(path, "expected a map of names to schemas"),
                ("additionalProperties", Value::Bool(is_open)) => {
                    let anything = Schema { keeps_unknown: true, nullable: true, ..Schema::default() };
                    schema.additional = is_open.then(|| anything.into());
                }
                ("additionalProperties", _) => schema.additional = Some(self.node(value, inside, path, report).into()),
                ("items", _) => schema.items = Some(self.node(value, inside, path, report).into()),
                ("allOf", _) => schema.all_of = self.branches(value, branch, path, report),
                ("anyOf", _) => schema.any_of = self.branches(value, branch, path, report),
                ("oneOf", _) => schema.one_of = self.branches(value, branch, path, report),
                ("not", _) => schema.not = Some(self.node(value, Place::Logic, path, report).into()),
                ("pattern", _) => schema.pattern = self.pattern(value).map_err(|why| report.error(path, why)).ok(),
                _ => {
                    if let Err(why) = schema.set(keyword, value) {
                        report.unreadable(path, why);
                    }
                }
            }
        }
        let defaulted = schema.properties.iter().filter(|(_, field)| field.default.is_some());
        schema.defaulted = defaulted.map(|(name, _)| name.clone()).collect();
        if !is_logic {
            check_structure(&schema, written, path, report);
            self.check_default(&schema, &path.field("default"), report);
        }
        schema
    }

    fn branches(&mut self, written: &Value, place: Place, path: &Path, report: &mut Report) -> Vec<Schema> {
        if !written.is_array() {
            report.error(path, "expected a list of schemas");
        }
        let branches = written.as_array().into_iter().flatten().enumerate();
        branches.map(|(index, branch)| self.node(branch, place, &path.item("", index), report)).collect()
    }

    fn pattern(&mut self, written: &Value) -> Result<Pattern, String> {
        let text: String = read(written)?;
        if self.patterns.len() >= MOST_PATTERNS && !self.patterns.contains_key(&text) {
            return Err(format!("a definition may have {MOST_PATTERNS} different patterns"));
        }
        self.patterns.entry(text).or_insert_with_key(|text| Pattern::new(text)).clone()
    }

    fn check_default(&mut self, schema: &Schema, path: &Path, report: &mut Report) {
        if let Some((mut default, _)) = schema.default.clone() {
            self.pruner.value(schema, &mut default, path, report);
            self.validator.run(schema, &default, None, path, report);
        }
    }
}

fn read<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    T::deserialize(value).map_err(|error| error.to_string())
}

fn word(value: &Value, words: &[&str]) -> Result<String, String> {
    match read::<String>(value)? {
        word if words.contains(&word.as_str()) => Ok(word),
        word => Err(format!("unknown value {}; {}", quoted(&word), suggest(&word, words, "values"))),
    }
}

impl Schema {
    /// Takes a keyword that holds no further schema.
    fn set(&mut self, keyword: &str, value: &Value) -> Result<(), String> {
        match keyword {
            "type" => self.value_type = word(value, &TYPES)?,
            "format" => self.format = read(value)?,
            "nullable" => self.nullable = read(value)?,
            "default" => self.default = Some((value.clone(), value.to_string().len())),
            "enum" => self.choices = (read(value)?, value.to_string().len()),
            "required" => self.required = read(value)?,
            "minProperties" => self.field_count.least = read(value)?,
            "maxProperties" => self.field_count.most = read(value)?,
            "minItems" => self.item_count.least = read(value)?,
            "maxItems" => self.item_count.most = read(value)?,
            "minLength" => self.length.least = read(value)?,
            "maxLength" => self.length.most = read(value)?,
            "minimum" => self.minimum.value = read(value)?,
            "maximum" => self.maximum.value = read(value)?,
            "exclusiveMinimum" => self.minimum.is_exclusive = read(value)?,
            "exclusiveMaximum" => self.maximum.is_exclusive = read(value)?,
            "multipleOf" if value.as_f64().is_some_and(|factor| factor > 0.0) => self.multiple_of = value.as_f64(),
            "multipleOf" => return Err("must be a number above 0".into()),
            "uniqueItems" if *value == false => {}
            "uniqueItems" => return Err("is not supported: use x-kubernetes-list-type: set".into()),
            "x-kubernetes-int-or-string" => self.int_or_string = read(value)?,
            "x-kubernetes-preserve-unknown-fields" => self.keeps_unknown = read(value)?,
            "x-kubernetes-embedded-resource" => self.is_resource |= read::<bool>(value)?,
            "x-kubernetes-list-type" => self.list_type = word(value, &["atomic", "set", "map"])?,
            "x-kubernetes-list-map-keys" => self.list_keys = read(value)?,
            // These are for readers and for tools, which get them from the OpenAPI document.
            "x-kubernetes-map-type" => drop(word(value, &["atomic", "granular"])?),
            "description" | "title" => drop(read::<String>(value)?),
            "example" | "externalDocs" => {}
            "$ref" | "$schema" | "id" | "definitions" | "dependencies" | "patternProperties" | "additionalItems" => {
                return Err("is not allowed in a definition's schema".into());
            }
            _ => {
                let hint = nearest(keyword, COMMON_KEYWORDS.split_whitespace());
                let hint = hint.map(|hint| format!("; did you mean {}?", quoted(hint))).unwrap_or_default();
                return Err(format!("unknown field{hint}"));
            }
        }
        Ok(())
    }
}

fn check_structure(schema: &Schema, written: &Value, path: &Path, report: &mut Report) {
    let Schema { value_type, list_type, list_keys, .. } = schema;
    let is_key = |name: &String| {
        let item = schema.items.as_deref();
        item.and_then(|item| item.properties.get(name)).is_some_and(|key| {
            !matches!(key.value_type.as_str(), "object" | "array")
                && (key.default.is_some() || item.is_some_and(|item| item.required.contains(name)))
        })
    };
    let rules = [
        (
            value_type.is_empty() && !schema.int_or_string && !schema.keeps_unknown,
            "type",
            "is required, unless x-kubernetes-int-or-string or x-kubernetes-preserve-unknown-fields is true",
        ),
        (value_type == "array" && schema.items.is_none(), "items", "is required for an array"),
        (schema.is_resource && value_type != "object", "type", "must be object"),
        (
            !schema.properties.is_empty()
                && !matches!(written["additionalProperties"], Value::Null | Value::Bool(true)),
            "additionalProperties",
            "cannot be used together with properties",
        ),
        (!list_type.is_empty() && value_type != "array", "x-kubernetes-list-type", "is only for an array"),
        (
            (list_type == "map") == list_keys.is_empty(),
            "x-kubernetes-list-map-keys",
            "is needed when x-kubernetes-list-type is map, and only then",
        ),
        (
            !list_keys.iter().all(is_key),
            "x-kubernetes-list-map-keys",
            "must name plain fields of the items, each required or with a default",
        ),
    ];
    for (_, keyword, why) in rules.into_iter().filter(|(is_broken, ..)| *is_broken) {
        report.error(&path.field(keyword), why);
    }
}

/// A field that `branch` has a rule for, and that would be pruned before the rule is checked.
fn undeclared<'a>(branch: &'a Schema, declared: &Schema) -> Option<&'a str> {
    let in_items = branch.items.as_deref().zip(declared.items.as_deref());
    let mut fields = branch.properties.iter();
    let in_fields =
        fields.find_map(|(name, rule)| match declared.properties.get(name).or(declared.additional.as_deref()) {
            Some(field) => undeclared(rule, field),
            None => Some(name.as_str()),
        });
    in_fields.or_else(|| in_items.and_then(|(rule, item)| undeclared(rule, item)))
}
