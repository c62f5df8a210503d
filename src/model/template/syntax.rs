//! From text to a tree. The engine's parser lets an `end` too few or too many pass, and recurses without limit on
//! `else if`, so the blocks are checked here first.

use std::panic::catch_unwind;

use gotmpl::TemplateError;
use gotmpl::parse::{DefineNode, ListNode, Parser};

use super::on_line;
use crate::model::Template;

pub(super) const DEEPEST: usize = 64;
pub(super) const TOO_DEEP: &str = "blocks, `else if` and brackets nest more than 64 deep";
const MOST_CHAINED: usize = 256;

pub(super) fn parse(template: &Template) -> Result<(ListNode, Vec<DefineNode>), String> {
    let left = template.left_delimiter.as_deref().unwrap_or("{{");
    let right = template.right_delimiter.as_deref().unwrap_or("}}");
    if left.is_empty() || right.is_empty() {
        return Err("a delimiter must not be empty".into());
    }
    check_blocks(&template.data, left, right)?;
    if chained_branches(&template.data, left) > MOST_CHAINED {
        return Err(format!("it has more than {MOST_CHAINED} of `else if` and `else with`"));
    }
    let parsed = catch_unwind(|| Parser::new(&template.data, left, right)?.parse());
    parsed.map_err(|_| "it cannot be parsed")?.map_err(|error| match error {
        TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
            let message: String = message.chars().filter(|c| !c.is_control()).take(200).collect();
            if line == 0 { message } else { on_line(line, message) }
        }
        _ => "it cannot be parsed".into(),
    })
}

fn check_blocks(text: &str, left: &str, right: &str) -> Result<(), String> {
    let fault = |from: &str, why| Err(on_line(text[..text.len() - from.len()].matches('\n').count() + 1, why));
    // For each block that is open: the text from its start, and the depth around it.
    let (mut open, mut depth, mut rest) = (Vec::new(), 0, text);
    while let Some((_, action)) = rest.split_once(left) {
        let inside = action.strip_prefix('-').filter(|it| it.starts_with(char::is_whitespace)).unwrap_or(action);
        // The parser has the words for an action that never ends.
        let Some(after) = after_action(inside.trim_start(), right) else { return Ok(()) };
        match first_word(inside) {
            ("if" | "range" | "with" | "define" | "block", _) => {
                open.push((action, depth));
                depth += 1;
            }
            ("else" | "end", _) if open.is_empty() => return fault(action, "this `end` or `else` belongs to no block"),
            ("else", more) => depth += usize::from(matches!(first_word(more).0, "if" | "with")),
            ("end", _) => depth = open.pop().map_or(0, |(_, around)| around),
            _ => {}
        }
        if depth > DEEPEST {
            return fault(action, TOO_DEEP);
        }
        rest = after;
    }
    open.pop().map_or(Ok(()), |(start, _)| fault(start, "this block has no `end`"))
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()))
}

/// What follows the closing delimiter, which does not count in a comment or between quotes.
fn after_action<'a>(inside: &'a str, right: &str) -> Option<&'a str> {
    let mut rest = match inside.strip_prefix("/*") {
        Some(comment) => comment.split_once("*/")?.1.chars(),
        None => inside.chars(),
    };
    let mut quote = None;
    loop {
        if let Some(after) = rest.as_str().strip_prefix(right).filter(|_| quote.is_none()) {
            return Some(after);
        }
        match (quote, rest.next()?) {
            (None, opening @ ('"' | '`' | '\'')) => quote = Some(opening),
            (Some('"' | '\''), '\\') => drop(rest.next()),
            (Some(opening), closing) if opening == closing => quote = None,
            _ => {}
        }
    }
}

/// Never too few, even where odd delimiters make the parser see other actions than [`check_blocks`] does.
fn chained_branches(text: &str, left: &str) -> usize {
    let is_padding = |c: char| c.is_whitespace() || c == '-';
    let is_chained = |(at, word): &(usize, &str)| {
        let after = text[at + word.len()..].trim_start();
        text[..*at].trim_end_matches(is_padding).ends_with(left.trim_end_matches(is_padding))
            && (after.starts_with("if") || after.starts_with("with"))
    };
    text.match_indices("else").filter(is_chained).count()
}
