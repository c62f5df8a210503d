//! The part of JSONPath that printer columns use.

use serde_json::Value;

enum Step {
    Field(String),
    /// A negative one counts from the end.
    Index(i64),
    Slice(i64, i64),
    Every,
    /// The items in which a path leads to something, or to something that is or is not a value.
    Filter(Vec<Step>, Option<(bool, Value)>),
}

/// Everything in `value` at a path such as `.status.conditions[?(@.type=="Ready")].status`. A malformed path finds nothing.
pub(crate) fn json_path<'a>(value: &'a Value, path: &str) -> Vec<&'a Value> {
    parse(path, true).map(|steps| follow(value, &steps)).unwrap_or_default()
}

pub(super) fn is_json_path(path: &str) -> bool {
    path.starts_with('.') && parse(path, true).is_some()
}

fn follow<'a>(value: &'a Value, steps: &[Step]) -> Vec<&'a Value> {
    steps.iter().fold(vec![value], |found, step| found.into_iter().flat_map(|value| take(value, step)).collect())
}

fn take<'a>(value: &'a Value, step: &Step) -> Vec<&'a Value> {
    let items = value.as_array().map_or(&[][..], Vec::as_slice);
    let position = |index: i64| {
        let distance = usize::try_from(index.unsigned_abs()).unwrap_or(usize::MAX);
        if index < 0 { items.len().checked_sub(distance) } else { Some(distance) }
    };
    match step {
        Step::Field(name) => value.get(name).into_iter().collect(),
        Step::Index(index) => position(*index).and_then(|index| items.get(index)).into_iter().collect(),
        Step::Slice(first, end) => {
            items.iter().take(position(*end).unwrap_or(0)).skip(position(*first).unwrap_or(0)).collect()
        }
        Step::Every => items.iter().chain(value.as_object().into_iter().flat_map(|fields| fields.values())).collect(),
        Step::Filter(path, test) => {
            let passes = |found: &Value| test.as_ref().is_none_or(|(is_equal, wanted)| (found == wanted) == *is_equal);
            items.iter().filter(|item| follow(item, path).into_iter().any(passes)).collect()
        }
    }
}

fn parse(path: &str, may_filter: bool) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (path, Vec::new());
    while !rest.is_empty() {
        let (step, after) = if let Some(inside) = rest.strip_prefix("[?(").filter(|_| may_filter) {
            let (test, after) = inside.split_once(")]")?;
            (filter(test)?, after)
        } else if let Some(inside) = rest.strip_prefix('[').or_else(|| rest.strip_prefix(".[")) {
            let (inside, after) = inside.split_once(']')?;
            (subscript(inside.trim())?, after)
        } else {
            field(rest.strip_prefix('.')?)?
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

fn field(text: &str) -> Option<(Step, &str)> {
    let (mut name, mut characters, mut end) = (String::new(), text.char_indices(), text.len());
    while let Some((position, character)) = characters.next() {
        match character {
            '\\' => name.push(characters.next()?.1),
            '.' | '[' => {
                end = position;
                break;
            }
            ' ' | ']' | '(' | ')' | '{' | '}' | '<' | '>' | '=' | ',' => return None,
            _ => name.push(character),
        }
    }
    (!name.is_empty()).then(|| (if name == "*" { Step::Every } else { Step::Field(name) }, &text[end..]))
}

fn subscript(text: &str) -> Option<Step> {
    let number = |text: &str, absent| if text.is_empty() { Some(absent) } else { text.parse().ok() };
    match (unquoted(text), text.split_once(':')) {
        (Some(name), _) => Some(Step::Field(name.replace("\\.", "."))),
        _ if text == "*" => Some(Step::Every),
        (_, Some((first, end))) => Some(Step::Slice(number(first, 0)?, number(end, i64::MAX)?)),
        _ => text.parse().ok().map(Step::Index),
    }
}

fn filter(text: &str) -> Option<Step> {
    let text = text.trim().strip_prefix('@')?;
    let Some((path, test)) = text.find(['=', '!']).map(|position| text.split_at(position)) else {
        return Some(Step::Filter(parse(text, false)?, None));
    };
    let literal = test.strip_prefix("==").or_else(|| test.strip_prefix("!="))?.trim();
    let wanted = unquoted(literal).map(Value::from).or_else(|| serde_json::from_str(literal).ok())?;
    Some(Step::Filter(parse(path.trim(), false)?, Some((test.starts_with('='), wanted))))
}

fn unquoted(text: &str) -> Option<&str> {
    let inside = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote));
    inside('"').or_else(|| inside('\''))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_find_fields_items_and_filtered_items() {
        let list = json!([{"type": "Ready", "n": 1}, {"type": "Other", "n": 2, "x": true}]);
        let value = json!({"list": list, "labels": {"a.b/c": "é"}});
        for (path, found) in [
            (".list[0].n", json!([1])),
            (".list[-1].n", json!([2])),
            (".list[-1:].n", json!([2])),
            (".list[*].n", json!([1, 2])),
            (".list[?(@.type==\"Ready\")].n", json!([1])),
            (".list[?(@.type != 'Ready')].n", json!([2])),
            (".list[?(@.n==2)].type", json!(["Other"])),
            (".list[?(@.x)].n", json!([2])),
            (".labels.a\\.b/c", json!(["é"])),
            (".labels['a.b/c']", json!(["é"])),
            (".list[2]", json!([])),
            (".list[-3]", json!([])),
        ] {
            assert!(is_json_path(path), "{path}");
            assert_eq!(json!(json_path(&value, path)), found, "{path}");
        }
        for path in ["list", ".", "..n", ".list[", ".list[?(@.n>1)]", ".list[?(@.a[?(@.b)])]", ".a\\"] {
            assert!(!is_json_path(path) && json_path(&value, path).is_empty(), "{path}");
        }
    }
}
