//! Generates `docs/job-reference.md`: the prose from the schema, defaults from the decoder and effects from the diff.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::specs::version;
use crate::model::{Impact, JobSpec, Shape, diff_for_group};

const REGENERATE: &str = "UPDATE_DOCS=1 cargo test --lib reference";

const INTRODUCTION: &str = "\
Every field under a job's `spec`. [Job files](jobs.md) has an example, the rules that span fields, units and limits.

\"On change\" says what changing a field does to allocations that are running:

| on change | meaning |
| --- | --- |
| no effect | Those that stay are not touched. |
| in place | They move to the new version and their tasks keep running. One whose node no longer qualifies is replaced. |
| replace | They are replaced, at the pace that `update` sets. |
";

/// A named type, and the JSON pointers at which a spec can have it.
struct Section<'a> {
    name: &'a str,
    schema: &'a Value,
    shape: &'static Shape,
    pointers: Vec<String>,
}

/// The first or the second of two values that differ in every field.
fn sample(shape: &Shape, which: usize) -> Value {
    match shape {
        Shape::Boolean => json!(which == 1),
        Shape::Integer { .. } => json!(which + 1),
        Shape::Any | Shape::Text => json!(["a", "b"][which]),
        Shape::Choice(words) => json!(words[which]),
        Shape::Formatted(parse) => {
            let pairs = [["1m", "2m"], ["1Mi", "2Mi"], ["2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"]];
            json!(pairs.iter().find(|pair| parse(pair[0]).is_ok()).unwrap()[which])
        }
        Shape::List(item) => json!([sample(item, which)]),
        Shape::Map(value) => json!({"key": sample(value, which)}),
        Shape::Object(fields) if fields.is_empty() && which == 1 => Value::Null,
        Shape::Object(fields) => fields.iter().map(|field| (&field.name, sample(&field.shape, which))).collect(),
    }
}

/// A spec with every field, read without its rules, and with one field changed or left out.
fn spec_with(pointer: &str, value: Option<&Value>) -> Option<JobSpec> {
    let mut spec = sample(Shape::of::<JobSpec>(), 0);
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    let fields = spec.pointer_mut(parent).unwrap().as_object_mut().unwrap();
    fields.remove(name);
    fields.extend(value.map(|value| (name.to_owned(), value.clone())));
    serde_json::from_value(spec).ok()
}

fn impacts(pointer: &str, shape: &Shape) -> BTreeSet<Impact> {
    match shape {
        Shape::List(item) if matches!(**item, Shape::Object(_)) => impacts(&format!("{pointer}/0"), item),
        Shape::Object(fields) if !fields.is_empty() => {
            fields.iter().flat_map(|field| impacts(&format!("{pointer}/{}", field.name), &field.shape)).collect()
        }
        _ => {
            let [old, new] = [0, 1].map(|which| version(&spec_with(pointer, Some(&sample(shape, which))).unwrap()));
            let worst = diff_for_group(&old, &new, "a").iter().map(|change| change.impact).max();
            [worst.unwrap_or_else(|| panic!("no diff shows {pointer}"))].into()
        }
    }
}

fn on_change(pointers: &[String], shape: &Shape) -> &'static str {
    let impacts: BTreeSet<_> = pointers.iter().flat_map(|pointer| impacts(pointer, shape)).collect();
    match (pointers[0].as_str(), Vec::from_iter(impacts).as_slice()) {
        // These two are acted on before any diff is.
        ("/type", _) => "refused",
        ("/stopped", _) => "stops or starts",
        (_, [Impact::NoEffect]) => "no effect",
        (_, [Impact::InPlace]) => "in place",
        (_, [Impact::Replace]) => "replace",
        _ => "by field",
    }
}

fn code(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.is_empty() => String::new(),
        Value::String(text) => format!("`{text}`"),
        _ => format!("`{value}`"),
    }
}

fn default(pointers: &[String], shape: &Shape) -> String {
    if matches!(shape, Shape::List(_) | Shape::Map(_) | Shape::Object(_)) {
        return String::new();
    }
    let mut by_value: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for job_type in ["service", "system", "batch", "sysbatch"] {
        let least =
            json!({"type": job_type, "groups": [{"name": "a", "tasks": [{"name": "a", "docker": {"image": "a"}}]}]});
        let spec = json!(JobSpec::decode(&least).unwrap());
        if let Some(value) = pointers.iter().find_map(|pointer| spec.pointer(pointer)) {
            by_value.entry(code(value)).or_default().push(job_type);
        }
    }
    if by_value.len() > 1 && pointers[0] != "/type" {
        let mut values = Vec::from_iter(by_value);
        values.sort_by_key(|(_, types)| !types.contains(&"service"));
        return Vec::from_iter(values.iter().map(|(value, types)| format!("{}: {value}", types.join(", ")))).join("; ");
    }
    // Canonical JSON leaves many defaults out, so this looks for the value that means the same as none.
    let absent = spec_with(&pointers[0], None).unwrap();
    let mut guesses = Vec::from_iter(json!(absent).pointer(&pointers[0]).cloned());
    guesses.extend([json!(null), json!(""), json!(false), json!("0s"), json!("default")]);
    if let Shape::Choice(words) = shape {
        guesses.extend(words.iter().map(|word| json!(word)));
    }
    guesses.extend((0..=100).map(Value::from));
    let found = guesses.iter().find(|guess| spec_with(&pointers[0], Some(guess)).as_ref() == Some(&absent));
    code(found.unwrap_or_else(|| panic!("the default of {} is none of the guesses", pointers[0])))
}

/// The schema of an option's value.
fn required(schema: &Value) -> &Value {
    schema["anyOf"].get(0).unwrap_or(schema)
}

fn type_name(schema: &Value) -> Option<&str> {
    required(schema)["$ref"].as_str()?.strip_prefix("#/$defs/")
}

fn kind(schema: &Value, shape: &Shape) -> String {
    let schema = required(schema);
    if let Some(name) = type_name(schema) {
        return format!("[{name}](#{})", name.to_lowercase());
    }
    match (shape, schema["format"].as_str()) {
        (Shape::List(item), _) => format!("list of {}", kind(&schema["items"], item)),
        (Shape::Map(value), _) => format!("map of {}", kind(&schema["additionalProperties"], value)),
        (Shape::Boolean, _) => "boolean".into(),
        (Shape::Integer { .. }, _) => "integer".into(),
        (_, Some("orch-duration")) => "[time](jobs.md#units)".into(),
        (_, Some("orch-bytes")) => "[size](jobs.md#units)".into(),
        (_, Some("orch-cpu")) => "[CPU](jobs.md#units)".into(),
        (_, Some("date-time")) => "timestamp".into(),
        _ => "text".into(),
    }
}

fn meaning(schema: &Value) -> String {
    schema["description"].as_str().unwrap().replace('\n', " ").replace('|', "\\|")
}

/// Every type at or below this place, in the order of their first use.
fn collect<'a>(root: &'a Value, schema: &'a Value, shape: &'static Shape, pointer: String, all: &mut Vec<Section<'a>>) {
    if let Shape::List(item) = shape {
        return collect(root, &required(schema)["items"], item, format!("{pointer}/0"), all);
    }
    let (name, schema) = match type_name(schema) {
        Some(name) => (name, &root["$defs"][name]),
        None if pointer.is_empty() => ("Job", root),
        None => return,
    };
    match all.iter_mut().find(|section| section.name == name) {
        Some(section) => section.pointers.push(pointer.clone()),
        None => all.push(Section { name, schema, shape, pointers: vec![pointer.clone()] }),
    }
    if let Shape::Object(fields) = shape {
        for field in fields {
            collect(root, &schema["properties"][&field.name], &field.shape, format!("{pointer}/{}", field.name), all);
        }
    }
}

fn table(Section { schema, shape, pointers, .. }: &Section) -> String {
    let Shape::Object(fields) = shape else {
        let row = |choice: &Value| format!("| {} | {} |\n", code(&choice["const"]), meaning(choice));
        return format!(
            "\n| value | meaning |\n| --- | --- |\n{}",
            String::from_iter(schema["oneOf"].as_array().unwrap().iter().map(row))
        );
    };
    let mut rows = String::new();
    for field in fields {
        let (name, shape, schema) = (&field.name, &field.shape, &schema["properties"][&field.name]);
        let pointers: Vec<_> = pointers.iter().map(|pointer| format!("{pointer}/{name}")).collect();
        let default = if field.required { "required".into() } else { default(&pointers, shape) };
        let cells =
            [format!("`{name}`"), kind(schema, shape), default, on_change(&pointers, shape).into(), meaning(schema)];
        rows += &format!("| {} |\n", cells.join(" | "));
    }
    if rows.is_empty() {
        return rows;
    }
    format!("\n| field | type | default | on change | meaning |\n| --- | --- | --- | --- | --- |\n{rows}")
}

#[test]
fn the_page_matches_the_types() {
    let root = schemars::schema_for!(JobSpec).to_value();
    let mut sections = Vec::new();
    collect(&root, &root, Shape::of::<JobSpec>(), String::new(), &mut sections);
    sections.sort_by_key(|section| ["Job", "Group", "Task"].iter().position(|name| *name == section.name).unwrap_or(3));
    let mut page = format!("<!-- Generated from src/model by: {REGENERATE} -->\n\n# Job reference\n\n{INTRODUCTION}");
    for section in &sections {
        page += &format!("\n## {}\n\n{}\n{}", section.name, meaning(section.schema), table(section));
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/job-reference.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(&path).is_ok_and(|found| found == page), "{path:?} is stale; run: {REGENERATE}");
}
