//! A schema's regular expressions, which are written for Go.

use std::sync::Arc;

use regex::{Regex, RegexBuilder};

const LARGEST_COMPILED: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    pub written: Arc<str>,
    pub regex: Arc<Regex>,
}

impl Pattern {
    pub fn new(written: &str) -> Result<Self, String> {
        let mut builder = RegexBuilder::new(&from_go(written));
        match builder.size_limit(LARGEST_COMPILED).dfa_size_limit(LARGEST_COMPILED / 4).build() {
            Ok(regex) => Ok(Self { written: written.into(), regex: regex.into() }),
            Err(error) => {
                let error = error.to_string();
                let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                Err(format!("is not a regular expression that can be used: {why}"))
            }
        }
    }
}

/// In Go, `\w`, `\d`, `\s` and `\b` know only ASCII, classes do not nest, and a stray brace is plain text.
fn from_go(pattern: &str) -> String {
    let (mut rest, mut out, mut in_class) = (pattern, String::new(), false);
    let up_to = |text: &str, end: &str| text.find(end).map_or(text.len(), |position| position + end.len());
    while let Some(first) = rest.chars().next() {
        let second = rest[first.len_utf8()..].chars().next();
        let (length, replacement) = match (first, second) {
            ('\\', Some('w')) => (2, "[[:word:]]"),
            ('\\', Some('W')) => (2, "[[:^word:]]"),
            ('\\', Some('d')) => (2, "[0-9]"),
            ('\\', Some('D')) => (2, "[^0-9]"),
            ('\\', Some('s')) => (2, r"[\t\n\f\r ]"),
            ('\\', Some('S')) => (2, r"[^\t\n\f\r ]"),
            ('\\', Some('b')) => (2, r"(?-u:\b)"),
            ('\\', Some('<')) => (2, "<"),
            ('\\', Some('>')) => (2, ">"),
            ('\\', Some('p' | 'P' | 'x')) if rest[2..].starts_with('{') => (up_to(rest, "}"), ""),
            ('\\', Some(escaped)) => (1 + escaped.len_utf8(), ""),
            ('[', Some(':')) if in_class => (up_to(rest, ":]"), ""),
            ('[', _) if in_class => (1, r"\["),
            ('&', _) => (1, r"\&"),
            ('~', _) => (1, r"\~"),
            ('{', _) if !second.is_some_and(|next| next.is_ascii_digit()) => (1, r"\{"),
            ('[', _) => {
                in_class = true;
                // A bracket that comes first does not close the class.
                (["[^]", "[]"].into_iter().find(|start| rest.starts_with(start)).map_or(1, str::len), "")
            }
            _ => {
                in_class &= first != ']';
                (first.len_utf8(), "")
            }
        };
        let (taken, after) = rest.split_at(length);
        out.push_str(if replacement.is_empty() { taken } else { replacement });
        rest = after;
    }
    out
}
