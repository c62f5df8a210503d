//! A file of settings: one map from names to text, which only its reader can make sense of.

use super::tree::{Content, Node};
use super::{Fault, syntax};

#[derive(Debug)]
pub(crate) struct Setting {
    pub name: String,
    pub line: usize,
    pub value: SettingValue,
}

/// Text is as it was typed. Each item has its line.
#[derive(Debug)]
pub(crate) enum SettingValue {
    Null,
    One(String),
    List(Vec<(usize, String)>),
    /// Each entry as `KEY=VALUE`.
    Map(Vec<(usize, String)>),
    /// A list or map with something other than text in it.
    Nested,
}

/// The error has a line and what is wrong there.
pub(crate) fn read_settings(file_name: &str, bytes: &[u8]) -> Result<Vec<Setting>, (usize, String)> {
    let Some(root) = one_document(file_name, bytes)? else { return Ok(Vec::new()) };
    let Content::Map(entries) = &*root.content else {
        return Err((root.line, "write one setting to a line, as NAME: VALUE".into()));
    };
    Ok(entries.iter().map(|it| Setting { name: it.key.clone(), line: it.line, value: value_of(&it.value) }).collect())
}

/// One value by itself, such as `[a, "b,c"]`.
pub(crate) fn read_setting_value(text: &str) -> Result<SettingValue, String> {
    let root = one_document("", text.as_bytes()).map_err(|(_, why)| why)?;
    Ok(root.as_ref().map_or(SettingValue::Null, value_of))
}

fn one_document(file_name: &str, bytes: &[u8]) -> Result<Option<Node>, (usize, String)> {
    let (roots, faults) = syntax::parse(file_name, bytes);
    if let Some(Fault { line, error }) = faults.into_iter().min_by_key(|fault| fault.line) {
        return Err((line, error.to_string()));
    }
    let mut documents = roots.into_iter().filter(|root| !root.is_null());
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err((second.line, "a second document begins here, and there may be only one".into())),
        (first, None) => Ok(first),
    }
}

fn value_of(node: &Node) -> SettingValue {
    let text = |node: &Node| node.text().filter(|_| !node.is_null()).map(str::to_owned);
    let value = match &*node.content {
        _ if node.is_null() => Some(SettingValue::Null),
        Content::Plain(text) | Content::Quoted(text) => Some(SettingValue::One(text.clone())),
        Content::List(items) => {
            items.iter().map(|item| Some((item.line, text(item)?))).collect::<Option<_>>().map(SettingValue::List)
        }
        Content::Map(entries) => {
            let pairs = entries.iter().map(|it| Some((it.line, format!("{}={}", it.key, text(&it.value)?))));
            pairs.collect::<Option<_>>().map(SettingValue::Map)
        }
    };
    value.unwrap_or(SettingValue::Nested)
}
