//! Collects mistakes, and leaves out those that only follow from another.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use crate::model::FieldError;

/// Keeps the answer to a file of nonsense readable, and quick.
const MAX_ERRORS: usize = 200;

/// Where a value is. It lives on the stack and becomes text only for an error.
#[derive(Clone, Copy)]
pub(in crate::model) enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, &'a str, usize),
}

impl<'a> Path<'a> {
    pub fn field(&'a self, name: &'a str) -> Self {
        Self::Field(self, name)
    }

    /// An item of the list in the field `name`, or of this list if `name` is empty.
    pub fn item(&'a self, name: &'a str, index: usize) -> Self {
        Self::Item(self, name, index)
    }
}

impl Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Field(Self::Root, name) => f.write_str(&printable(name)),
            Self::Field(parent, name) => write!(f, "{parent}.{}", printable(name)),
            Self::Item(parent, "", index) => write!(f, "{parent}[{index}]"),
            Self::Item(parent, name, index) => write!(f, "{}[{index}]", parent.field(name)),
        }
    }
}

/// Text from outside, made safe for a terminal and cut to a length that can be read.
pub(crate) fn printable(text: &str) -> String {
    escape(text, 80)
}

/// A user's value, for a message.
pub(in crate::model) fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text))
}

fn escape(text: &str, longest: usize) -> String {
    let mut escaped = String::new();
    for (count, character) in text.chars().enumerate() {
        match character {
            _ if count == longest => return escaped + "...",
            '"' | '\'' | '\\' => escaped.push(character),
            _ => escaped.extend(character.escape_debug()),
        }
    }
    escaped
}

#[derive(Default)]
pub(in crate::model) struct Report {
    errors: Vec<FieldError>,
    /// Paths that hold a stand-in or a default because what was meant is not known.
    unknown: BTreeSet<String>,
}

impl Report {
    /// Notes a mistake, unless it is about a value that could not be read.
    pub fn error(&mut self, path: &Path, message: impl Display) {
        if self.is_full() {
            return;
        }
        let field = path.to_string();
        if self.lies_in_unknown(&field) {
            return;
        }
        let error = FieldError::new(field, escape(&message.to_string(), 500));
        // A mistake that several groups inherit is still one mistake.
        if self.errors.contains(&error) {
            return;
        }
        self.errors.push(match self.errors.len() {
            MAX_ERRORS => FieldError::new(error.field, format!("only the first {MAX_ERRORS} mistakes are shown")),
            _ => error,
        });
    }

    /// Whether further mistakes are dropped, so that describing them is wasted work.
    pub fn is_full(&self) -> bool {
        self.errors.len() > MAX_ERRORS
    }

    /// Notes a mistake that leaves the value unknown, so that nothing more is said about it.
    pub fn unreadable(&mut self, path: &Path, message: impl Display) {
        self.error(path, message);
        self.mark_unknown(path);
    }

    pub fn mark_unknown(&mut self, path: &Path) {
        if !self.is_full() {
            self.unknown.insert(path.to_string());
        }
    }

    /// Whether the value at `path` is what its author meant, so that a rule may rely on it.
    pub fn knows(&self, path: &Path) -> bool {
        !self.is_full() && (self.unknown.is_empty() || !self.lies_in_unknown(&path.to_string()))
    }

    fn lies_in_unknown(&self, field: &str) -> bool {
        let ends = field.match_indices(['.', '[']).map(|(end, _)| end).chain([0, field.len()]);
        ends.into_iter().any(|end| self.unknown.contains(&field[..end]))
    }

    pub fn into_errors(self) -> Vec<FieldError> {
        self.errors
    }

    pub fn finish<T>(self, value: Option<T>) -> Result<T, Vec<FieldError>> {
        value.filter(|_| self.errors.is_empty()).ok_or(self.errors)
    }
}
