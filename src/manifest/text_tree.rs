//! Files that hold names and paths, where `007` and `1e3` are text like any other.

use serde_json::Value;

use super::tree::{Content, Node};
use super::{Fault, ManifestError, syntax};

/// The one document in a YAML or JSON file, or null. Every scalar is text, but for null, `true` and `false`.
pub(crate) fn read_text_tree(file: &str, bytes: &[u8]) -> Result<Value, ManifestError> {
    let (mut roots, faults) = syntax::parse(file, bytes);
    roots.retain(|root| !root.is_null());
    let second = roots.get(1).map(|root| Fault::new(root.line, "a second document starts here; the file takes one"));
    match faults.into_iter().next().or(second) {
        Some(Fault { line, error }) => Err(ManifestError { file: file.to_owned(), line, error }),
        None => Ok(roots.first().map(value).unwrap_or_default()),
    }
}

fn value(node: &Node) -> Value {
    match &*node.content {
        _ if node.is_null() => Value::Null,
        Content::Plain(text) if matches!(text.as_str(), "true" | "false") => (text == "true").into(),
        Content::Plain(text) | Content::Quoted(text) => text.as_str().into(),
        Content::List(items) => items.iter().map(value).collect(),
        Content::Map(entries) => entries.iter().map(|entry| (&entry.key, value(&entry.value))).collect(),
    }
}
