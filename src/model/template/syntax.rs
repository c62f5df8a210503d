//! From text to a tree. The engine's parser lets an `end` too few or too many pass, and recurses without limit on
//! `else if`, so both are checked here.

use std::panic::catch_unwind;

use gotmpl::TemplateError;
use gotmpl::parse::{DefineNode, ListNode, Node, Parser};

use super::on_line;
use crate::model::Template;

const MOST_CHAINED: usize = 200;
/// Put after a text, it comes out as the last thing at the top level only if the blocks are balanced.
const PROBE: &str = "\0the end\0";

type Tree = (ListNode, Vec<DefineNode>);

pub(super) fn parse(template: &Template) -> Result<Tree, String> {
    let left = template.left_delimiter.as_deref().unwrap_or("{{");
    let right = template.right_delimiter.as_deref().unwrap_or("}}");
    if left.is_empty() || right.is_empty() {
        return Err("a delimiter must not be empty".into());
    }
    let (syntax, text) = (Syntax { left, right }, template.data.as_str());
    if syntax.chained_branches(text) > MOST_CHAINED {
        return Err(format!("it has more than {MOST_CHAINED} of `else if` and `else with`"));
    }
    let tree = syntax.tree(text)?;
    match syntax.balance(text)? {
        Balance::Even => Ok(tree),
        Balance::Open(line) => Err(on_line(line, "this block has no `end`")),
        Balance::Overclosed => {
            let ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
            let sound = ends.partition_point(|end| !matches!(syntax.balance(&text[..*end]), Ok(Balance::Overclosed)));
            Err(on_line(sound + 1, "this `end` or `else` belongs to no block"))
        }
    }
}

enum Balance {
    Even,
    /// The block that begins on this line never ends.
    Open(usize),
    Overclosed,
}

struct Syntax<'a> {
    left: &'a str,
    right: &'a str,
}

impl Syntax<'_> {
    fn tree(&self, text: &str) -> Result<Tree, String> {
        let parsed = catch_unwind(|| Parser::new(text, self.left, self.right)?.parse());
        parsed.map_err(|_| "it cannot be parsed")?.map_err(|error| match error {
            TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
                let message: String = message.chars().filter(|c| !c.is_control()).take(200).collect();
                if line == 0 { message } else { on_line(line, message) }
            }
            _ => "it cannot be parsed".into(),
        })
    }

    fn balance(&self, text: &str) -> Result<Balance, String> {
        let (top, defines) = self.tree(&format!("{text}{PROBE}"))?;
        Ok(match top.nodes.last() {
            Some(Node::Text(last)) if last.text.ends_with(PROBE) => Balance::Even,
            Some(Node::If(it) | Node::Range(it) | Node::With(it)) if reaches_probe(&top) => Balance::Open(it.pos.line),
            _ => match defines.iter().find(|define| reaches_probe(&define.body)) {
                Some(define) => Balance::Open(define.pos.line),
                None => Balance::Overclosed,
            },
        })
    }

    /// Never too few.
    fn chained_branches(&self, text: &str) -> usize {
        let is_padding = |c: char| c.is_whitespace() || c == '-';
        let left = self.left.trim_end_matches(is_padding);
        let is_chained = |(at, word): &(usize, &str)| {
            let after = text[at + word.len()..].trim_start();
            text[..*at].trim_end_matches(is_padding).ends_with(left)
                && (after.starts_with("if") || after.starts_with("with"))
        };
        text.match_indices("else").filter(is_chained).count()
    }
}

fn reaches_probe(mut list: &ListNode) -> bool {
    loop {
        match list.nodes.last() {
            Some(Node::Text(last)) => return last.text.ends_with(PROBE),
            Some(Node::If(it) | Node::Range(it) | Node::With(it)) => list = it.else_body.as_ref().unwrap_or(&it.body),
            _ => return false,
        }
    }
}
