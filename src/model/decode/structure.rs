//! Compares JSON with a shape: unknown and missing fields, wrong types, and values that do not parse.

use serde_json::{Map, Value};

use super::names::{nearest, suggest};
use super::report::{Path, Report, quoted};
use super::shape::{Field, Shape};
use super::spelling::choice;

/// Reports what does not fit, and returns a value that does, so that further rules can be checked.
///
/// Null and empty fields are left out of it, and so are unreadable ones. Where something must stand,
/// it has a stand-in, at a path that the report knows not to trust.
pub(super) fn check(value: &Value, shape: &Shape, path: &Path, report: &mut Report) -> Value {
    let checked = match (value, shape) {
        (Value::Null, Shape::Object(fields)) => Some(object(&Map::new(), fields, path, report)),
        _ => fit(value, shape, path, report),
    };
    checked.unwrap_or_else(|| stand_in(shape))
}

fn fit(value: &Value, shape: &Shape, path: &Path, report: &mut Report) -> Option<Value> {
    let checked = match (shape, value) {
        (Shape::Object(fields), Value::Object(written)) => Ok(object(written, fields, path, report)),
        (Shape::Map(shape), Value::Object(entries)) => {
            let entries = entries.iter().filter(|(_, value)| !value.is_null());
            let entry =
                |(key, value): (&String, _)| Some((key.clone(), loose(value, shape, &path.field(key), report)?));
            Ok(entries.filter_map(entry).collect())
        }
        (Shape::List(shape), Value::Array(items)) => {
            let item = |(i, item)| loose(item, shape, &path.item("", i), report).unwrap_or_else(|| stand_in(shape));
            Ok(items.iter().enumerate().map(item).collect())
        }
        _ => scalar(value, shape),
    };
    checked.map_err(|message| report.unreadable(path, message)).ok()
}

/// Like `fit`, where a number or a boolean will do for text.
fn loose(value: &Value, shape: &Shape, path: &Path, report: &mut Report) -> Option<Value> {
    match (shape, value) {
        (Shape::Text, Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
        _ => fit(value, shape, path, report),
    }
}

pub(super) fn object<'a>(
    written: impl IntoIterator<Item = (&'a String, &'a Value)>,
    fields: impl IntoIterator<Item = &'a Field> + Clone,
    path: &Path,
    report: &mut Report,
) -> Value {
    let mut checked = Map::new();
    let mut misspelt = Vec::new();
    for (name, value) in written {
        let path = path.field(name);
        match fields.clone().into_iter().find(|field| field.name == *name) {
            Some(field) if means_absent(value, &field.shape) => {}
            Some(field) => {
                // A constraint's `value` is as often a number as it is text.
                let check = if name == "value" { loose } else { fit };
                checked.extend(check(value, &field.shape, &path, report).map(|value| (name.clone(), value)));
            }
            None if report.is_full() => {}
            None => {
                let names = fields.clone().into_iter().map(|field| field.name.as_str());
                let names: Vec<_> = names.collect();
                report.error(&path, format!("unknown field; {}", suggest(name, &names, "fields")));
                misspelt.extend(nearest(name, names));
            }
        }
    }
    for meant in misspelt.into_iter().filter(|meant| !checked.contains_key(*meant)) {
        report.mark_unknown(&path.field(meant));
    }
    for field in fields {
        if field.required && !checked.contains_key(&field.name) {
            let message = if matches!(field.shape, Shape::List(_)) { "needs at least one item" } else { "is required" };
            report.unreadable(&path.field(&field.name), message);
            checked.insert(field.name.clone(), stand_in(&field.shape));
        }
    }
    Value::Object(checked)
}

fn means_absent(value: &Value, shape: &Shape) -> bool {
    match (value, shape) {
        (Value::Null, _) => true,
        (Value::String(text), _) => text.is_empty(),
        (Value::Array(items), Shape::List(_) | Shape::Map(_) | Shape::Object(_)) => items.is_empty(),
        (Value::Object(entries), Shape::List(_) | Shape::Map(_)) => entries.is_empty(),
        // An empty object that is complete stays, because it can be a choice: `tcp: {}`. So does one that
        // lacks a time, because `drain: {}` is a wish to drain and must not cancel a drain instead.
        (Value::Object(entries), Shape::Object(fields)) => {
            entries.is_empty() && fields.iter().any(|field| field.required && matches!(field.shape, Shape::Text))
        }
        _ => false,
    }
}

fn scalar(value: &Value, shape: &Shape) -> Result<Value, String> {
    match (shape, value) {
        (Shape::Text, Value::String(text)) if text.contains('\0') => Err("must not contain a NUL character".into()),
        (Shape::Any, _) | (Shape::Boolean, Value::Bool(_)) | (Shape::Text, Value::String(_)) => Ok(value.clone()),
        (Shape::Integer { min, max }, Value::Number(number)) => {
            // The cast saturates, far outside every range.
            let whole = number.as_i128().or_else(|| number.as_f64().filter(|n| n.fract() == 0.0).map(|n| n as i128));
            match whole {
                None => Err(format!("expected a whole number, found {number}")),
                Some(whole) if whole < *min => Err(format!("{number} is less than {min}")),
                Some(whole) if whole > *max && *max >= u32::MAX.into() => Err(format!("{number} is too large")),
                Some(whole) if whole > *max => Err(format!("{number} is more than {max}")),
                Some(whole) => Ok(serde_json::Number::from_i128(whole).into()),
            }
        }
        (Shape::Choice(words), Value::String(text)) => match choice(text, words) {
            Some(word) => Ok(word.as_str().into()),
            None => {
                let words: Vec<_> = words.iter().map(String::as_str).collect();
                Err(format!("unknown value {}; {}", quoted(text), suggest(text, &words, "values")))
            }
        },
        (Shape::Formatted(parse), Value::String(text)) => parse(text).map(|()| value.clone()),
        (Shape::Formatted(parse), Value::Number(number)) => parse(&number.to_string()).map(|()| value.clone()),
        _ => Err(mismatch(value, shape)),
    }
}

fn mismatch(value: &Value, shape: &Shape) -> String {
    let expected = match shape {
        Shape::Boolean => "true or false".into(),
        Shape::Integer { .. } => "a whole number".into(),
        Shape::Choice(words) => format!("one of {}", words.join(", ")),
        Shape::Any | Shape::Text | Shape::Formatted(_) => "a string".into(),
        Shape::List(_) => "a list".into(),
        Shape::Map(_) => "a map of names to values".into(),
        Shape::Object(_) => "an object".to_owned(),
    };
    let found = match value {
        Value::String(text) => format!("the string {}", quoted(text)),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "an object".into(),
        _ => value.to_string(),
    };
    let hint = match (shape, value) {
        (_, Value::Array(items)) if matches!(items.as_slice(), [Value::Array(_)]) => {
            "; is there a [[ placeholder ]] that was not rendered?"
        }
        (Shape::Object(_) | Shape::Map(_), Value::String(text)) if text.contains(':') => {
            "; a key's colon needs a plain space after it"
        }
        (Shape::Text, Value::Null | Value::Number(_) | Value::Bool(_)) => "; put it in quotes",
        (Shape::Integer { .. }, Value::String(text)) if text.parse::<i128>().is_ok() => {
            "; write it without quotes or leading zeros"
        }
        (Shape::Boolean, Value::String(text)) if text.parse::<bool>().is_ok() => "; write it without quotes",
        _ => "",
    };
    format!("expected {expected}, found {found}{hint}")
}

fn stand_in(shape: &Shape) -> Value {
    match shape {
        Shape::Any => Value::Null,
        Shape::Boolean => false.into(),
        Shape::Integer { .. } => 0.into(),
        Shape::Text => "".into(),
        Shape::Choice(words) => words.first().cloned().into(),
        Shape::Formatted(parse) => ["0", "1970-01-01T00:00:00Z"].into_iter().find(|text| parse(text).is_ok()).into(),
        Shape::List(_) => Value::Array(Vec::new()),
        Shape::Map(_) => Value::Object(Map::new()),
        Shape::Object(fields) => fields.iter().filter(|f| f.required).map(|f| (&f.name, stand_in(&f.shape))).collect(),
    }
}
