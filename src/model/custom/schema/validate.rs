//! Finds every way in which a value breaks its schema.

use std::collections::HashSet;

use serde_json::{Map, Number, Value};

use super::{Limits, Schema, formats};
use crate::model::decode::names::suggest;
use crate::model::decode::report::{Path, Report, printable, quoted};

/// Several times what the largest object takes under an ordinary schema.
const MOST_STEPS: usize = 2_000_000;
/// Comparing or scanning this many bytes counts as one step.
const BYTES_PER_STEP: usize = 32;

#[derive(Default)]
pub(super) struct Validator {
    steps: usize,
}

impl Validator {
    /// Whatever is equal to its place in `old` passes, so that a stricter schema locks no object.
    pub fn run(&mut self, schema: &Schema, value: &Value, old: Option<&Value>, path: &Path, report: &mut Report) {
        self.check(schema, value, old, path, report);
        if self.steps > MOST_STEPS {
            report.error(path, "takes too long to check against its schema: make one of them smaller");
        }
    }

    fn can_afford(&mut self, steps: usize) -> bool {
        self.steps = self.steps.saturating_add(steps);
        self.steps <= MOST_STEPS
    }

    fn check(&mut self, schema: &Schema, value: &Value, old: Option<&Value>, path: &Path, report: &mut Report) {
        let cost = 1 + schema.choices.1 / BYTES_PER_STEP;
        if !self.can_afford(cost) || report.is_full() || old == Some(value) || (value.is_null() && schema.nullable) {
            return;
        }
        if let Some(expected) = expected_type(schema, value) {
            return report.error(path, format!("expected {expected}, found {}", described(value)));
        }
        check_choice(&schema.choices.0, value, path, report);
        match value {
            Value::Object(fields) => self.object(schema, fields, old, path, report),
            Value::Array(items) => self.list(schema, items, path, report),
            Value::String(text) => self.text(schema, text, path, report),
            Value::Number(number) => check_number(schema, number, path, report),
            Value::Bool(_) | Value::Null => {}
        }
        schema.all_of.iter().for_each(|branch| self.check(branch, value, old, path, report));
        for (branches, only_one) in [(&schema.any_of, false), (&schema.one_of, true)] {
            self.choose(branches, only_one, value, path, report);
        }
        if schema.not.as_ref().is_some_and(|banned| self.first_mistake(banned, value).is_none()) && self.can_afford(0) {
            report.error(path, "has a form that the schema rules out with `not`");
        }
    }

    fn choose(&mut self, branches: &[Schema], only_one: bool, value: &Value, path: &Path, report: &mut Report) {
        let mistakes: Vec<String> = branches.iter().filter_map(|branch| self.first_mistake(branch, value)).collect();
        match branches.len() - mistakes.len() {
            _ if branches.is_empty() || !self.can_afford(0) => {}
            0 => report.error(path, format!("fits none of the schema's choices: {}", mistakes.join("; or "))),
            fitting @ 2.. if only_one => {
                report.error(path, format!("must fit exactly one of the schema's choices, and fits {fitting}"));
            }
            _ => {}
        }
    }

    fn first_mistake(&mut self, schema: &Schema, value: &Value) -> Option<String> {
        const STEPS_PER_MESSAGE: usize = 16;
        let mut report = Report::default();
        self.check(schema, value, None, &Path::Root, &mut report);
        let mistakes = report.into_errors();
        self.steps = self.steps.saturating_add(mistakes.len() * STEPS_PER_MESSAGE);
        mistakes.first().map(ToString::to_string)
    }

    fn object(
        &mut self,
        schema: &Schema,
        fields: &Map<String, Value>,
        old: Option<&Value>,
        path: &Path,
        report: &mut Report,
    ) {
        if !self.can_afford(schema.required.len() + fields.len()) {
            return;
        }
        let implied = ["apiVersion", "kind"].into_iter().filter(|_| schema.is_resource);
        for name in schema.required.iter().map(String::as_str).chain(implied).filter(|it| !fields.contains_key(*it)) {
            report.error(&path.field(name), "is required");
        }
        check_count(&schema.field_count, fields.len(), "fields", path, report);
        for (name, value) in fields {
            if let Some(field) = schema.properties.get(name).or(schema.additional.as_deref()) {
                self.check(field, value, old.and_then(|old| old.get(name)), &path.field(name), report);
            }
        }
    }

    fn list(&mut self, schema: &Schema, items: &[Value], path: &Path, report: &mut Report) {
        check_count(&schema.item_count, items.len(), "items", path, report);
        let mut seen = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            if !self.can_afford(1 + schema.list_keys.len()) {
                return;
            }
            let path = &path.item("", index);
            schema.items.iter().for_each(|item_schema| self.check(item_schema, item, None, path, report));
            match schema.list_type.as_str() {
                "set" if !seen.insert(vec![item]) => report.error(path, "is already in the list"),
                "map" if !seen.insert(schema.list_keys.iter().map(|key| &item[key]).collect()) => {
                    report.error(path, format!("has the same {} as an earlier item", schema.list_keys.join(" and ")));
                }
                _ => {}
            }
        }
    }

    fn text(&mut self, schema: &Schema, text: &str, path: &Path, report: &mut Report) {
        let passes = 1 + schema.pattern.as_ref().map_or(0, |pattern| pattern.written.len() / 8);
        if !self.can_afford(passes.saturating_mul(text.len()) / BYTES_PER_STEP) {
            return;
        }
        check_count(&schema.length, text.chars().count(), "characters", path, report);
        if let Some(pattern) = schema.pattern.as_ref().filter(|pattern| !pattern.regex.is_match(text)) {
            report.error(path, format!("{} does not match {:.400}", quoted(text), pattern.written));
        }
        if let Some(expected) = formats::expected(&schema.format, text) {
            report.error(path, format!("{} is not {expected}", quoted(text)));
        }
    }
}

/// What `value` should have been, if it is not.
fn expected_type(schema: &Schema, value: &Value) -> Option<&'static str> {
    let is_integer = value.is_i64() || value.is_u64();
    let (holds, expected) = match schema.value_type.as_str() {
        _ if schema.int_or_string => (is_integer || value.is_string(), "a whole number or a string"),
        "object" => (value.is_object(), "an object"),
        "array" => (value.is_array(), "a list"),
        "string" => (value.is_string(), "a string"),
        "integer" => (is_integer, "a whole number"),
        "number" => (value.is_number(), "a number"),
        "boolean" => (value.is_boolean(), "true or false"),
        _ => return None,
    };
    (!holds).then_some(expected)
}

fn described(value: &Value) -> String {
    match value {
        Value::String(text) => format!("the string {}", quoted(text)),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "an object".into(),
        _ => value.to_string(),
    }
}

fn check_choice(choices: &[Value], value: &Value, path: &Path, report: &mut Report) {
    let is_it = |choice: &Value| choice == value || (value.is_number() && choice.as_f64() == value.as_f64());
    if choices.is_empty() || choices.iter().any(is_it) {
        return;
    }
    let shown = |value: &Value| printable(&value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    let words: Vec<String> = choices.iter().take(32).map(shown).collect();
    let (word, words) = (shown(value), words.iter().map(String::as_str).collect::<Vec<_>>());
    report.error(path, format!("unknown value \"{word}\"; {}", suggest(&word, &words, "values")));
}

fn check_count(limits: &Limits, count: usize, what: &str, path: &Path, report: &mut Report) {
    match (limits.least, limits.most) {
        (Some(least), _) if count < least => report.error(path, format!("has {count} {what}, and needs {least}")),
        (_, Some(most)) if count > most => report.error(path, format!("has {count} {what}, and may have {most}")),
        _ => {}
    }
}

fn check_number(schema: &Schema, number: &Number, path: &Path, report: &mut Report) {
    let value = number.as_f64().unwrap_or_default();
    let (least, most) = formats::integer_range(&schema.format);
    let is_multiple = |factor: &f64| ((value / factor).round() - value / factor).abs() < 1e-9;
    let why = match (schema.minimum.value, schema.maximum.value) {
        (Some(bound), _) if value < bound => format!("is less than {bound}"),
        (Some(bound), _) if value == bound && schema.minimum.is_exclusive => format!("must be more than {bound}"),
        (_, Some(bound)) if value > bound => format!("is more than {bound}"),
        (_, Some(bound)) if value == bound && schema.maximum.is_exclusive => format!("must be less than {bound}"),
        _ if schema.value_type == "integer" && number.as_i128().is_some_and(|it| it < least || it > most) => {
            format!("is not between {least} and {most}")
        }
        _ => match schema.multiple_of.filter(|factor| !is_multiple(factor)) {
            Some(factor) => format!("is not a multiple of {factor}"),
            None => return,
        },
    };
    report.error(path, format!("{number} {why}"));
}
