//! A parsed document that still knows its lines, and its scalars as they were typed.

use std::rc::Rc;

use serde_json::{Number, Value};

use crate::model::{Shape, printable};

/// An alias shares the content of its anchor, so nothing is expanded before its size is known.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Node {
    pub line: usize,
    pub content: Rc<Content>,
    /// Roughly the bytes that it takes with its aliases expanded.
    pub weight: usize,
    /// How many levels of lists and maps it has.
    pub depth: usize,
}

#[derive(Debug, PartialEq)]
pub(super) enum Content {
    /// A scalar without quotes, whose type depends on where it stands.
    Plain(String),
    Quoted(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub key: String,
    pub line: usize,
    pub value: Node,
}

impl Node {
    pub fn new(line: usize, content: Content) -> Self {
        const OVERHEAD: usize = 16;
        let add = |(weight, depth): (usize, usize), key: &str, node: &Node| {
            (weight + key.len() + node.weight, depth.max(node.depth + 1))
        };
        let (weight, depth) = match &content {
            Content::Plain(text) | Content::Quoted(text) => (text.len(), 0),
            Content::List(items) => items.iter().fold((0, 1), |sum, item| add(sum, "", item)),
            Content::Map(entries) => entries.iter().fold((0, 1), |sum, entry| add(sum, &entry.key, &entry.value)),
        };
        Self { line, content: Rc::new(content), weight: weight + OVERHEAD, depth }
    }

    pub fn text(&self) -> Option<&str> {
        match &*self.content {
            Content::Plain(text) | Content::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&*self.content, Content::Plain(text) if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let Content::Map(entries) = &*self.content else { return None };
        entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    /// Its JSON, with each unquoted scalar read as `shape` wants it.
    pub fn to_json(&self, shape: &Shape) -> Value {
        match &*self.content {
            _ if self.is_null() => Value::Null,
            Content::Plain(text) => plain(text, shape).unwrap_or_else(|| text.as_str().into()),
            Content::Quoted(text) => text.as_str().into(),
            Content::List(items) => items.iter().map(|item| item.to_json(shape.item())).collect(),
            Content::Map(entries) => entries.iter().map(|e| (&e.key, e.value.to_json(shape.field(&e.key)))).collect(),
        }
    }

    /// Its JSON, with each unquoted scalar of the type that YAML 1.2 gives it.
    pub fn to_untyped_json(&self) -> Value {
        match &*self.content {
            Content::Plain(text) => yaml_number(text).map_or_else(|| self.to_json(&Shape::Any), Value::Number),
            Content::Quoted(text) => text.as_str().into(),
            Content::List(items) => items.iter().map(Self::to_untyped_json).collect(),
            Content::Map(entries) => entries.iter().map(|it| (&it.key, it.value.to_untyped_json())).collect(),
        }
    }

    /// The line of the deepest part of a field path that is in the file.
    pub fn line_of(&self, path: &str) -> Option<usize> {
        let (line, node, rest) = match &*self.content {
            Content::List(items) => {
                let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
                let item = items.get(index.parse::<usize>().ok()?)?;
                (item.line, item, rest)
            }
            Content::Map(entries) => {
                let path = path.strip_prefix('.').unwrap_or(path);
                let is_escaped = path.contains('\\') || path.contains("...");
                let step = |entry: &Entry| {
                    let rest = if is_escaped {
                        path.strip_prefix(&printable(&entry.key))
                    } else {
                        path.strip_prefix(&entry.key)
                    };
                    rest.filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
                };
                // Keys may have dots, so the longest that fits is the one meant.
                let steps = entries.iter().filter_map(|entry| Some((entry.line, &entry.value, step(entry)?)));
                steps.min_by_key(|(_, _, rest)| rest.len())?
            }
            _ => return None,
        };
        Some(node.line_of(rest).unwrap_or(line))
    }
}

/// YAML has more ways to write a number than JSON: `0x1F`, `0o17`, `+1`, `.5`. Readers disagree about `010`, which stays text.
fn yaml_number(text: &str) -> Option<Number> {
    let in_base =
        |prefix, base| u64::from_str_radix(text.strip_prefix(prefix).filter(|it| !it.starts_with('+'))?, base).ok();
    if let Some(integer) = in_base("0x", 16).or_else(|| in_base("0o", 8)) {
        return Some(integer.into());
    }
    match text.strip_prefix('+').filter(|rest| !rest.starts_with('-')).unwrap_or(text).parse() {
        Ok(number) => Some(number),
        Err(_) => text.parse().ok().filter(|_| text.contains('.')).and_then(Number::from_f64),
    }
}

/// The boolean or number that unquoted text stands for, if it stands for one here.
fn plain(text: &str, shape: &Shape) -> Option<Value> {
    // JSON's grammar leaves out `010`, which is 8 to some YAML readers and 10 to others.
    let number = || text.parse::<Number>().ok();
    match (shape, text.to_ascii_lowercase().as_str()) {
        (Shape::Text | Shape::Choice(_), _) => None,
        (Shape::Formatted(_), _) => number().filter(|number| number.to_string() == text).map(Value::Number),
        (_, "true") | (Shape::Boolean, "yes" | "on") => Some(true.into()),
        (_, "false") | (Shape::Boolean, "no" | "off") => Some(false.into()),
        _ => number().map(Value::Number),
    }
}
