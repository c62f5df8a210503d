//! Regular expressions in templates.

use std::collections::BTreeMap;
use std::sync::Arc;

use gotmpl::Value;
use regex::{Regex, RegexBuilder};

use super::functions::{Answer, Arguments};
use super::meter::fits;
use super::run::Run;

const MOST: usize = 256;
const LONGEST: usize = 4096;
const LARGEST_COMPILED: usize = 128 << 10;

/// Those that one template has used.
#[derive(Default)]
pub(super) struct Patterns(BTreeMap<String, Arc<Pattern>>);

pub(super) struct Pattern {
    regex: Regex,
    /// No fewer than a search can be in at once.
    states: usize,
}

pub(super) struct BadPattern {
    why: &'static str,
    /// May quote the pattern.
    detail: Option<String>,
}

impl BadPattern {
    pub fn in_full(&self) -> String {
        self.detail.as_ref().map_or_else(|| self.why.into(), |detail| format!("{}: {detail}", self.why))
    }
}

impl Patterns {
    pub fn get(&mut self, text: &str) -> Result<Arc<Pattern>, BadPattern> {
        const TOO_LARGE: BadPattern = BadPattern { why: "the regular expression is too large", detail: None };
        if let Some(known) = self.0.get(text) {
            return Ok(known.clone());
        } else if self.0.len() == MOST {
            return Err(BadPattern { why: "a template may use only 256 regular expressions", detail: None });
        } else if text.len() > LONGEST {
            return Err(TOO_LARGE);
        }
        let mut builder = RegexBuilder::new(&with_ascii_classes(text));
        let built = builder.size_limit(LARGEST_COMPILED).dfa_size_limit(LARGEST_COMPILED).nest_limit(32).build();
        let regex = built.map_err(|error| match error {
            regex::Error::Syntax(report) => {
                let detail = report.lines().last().map(|line| line.trim_start_matches("error: ").into());
                BadPattern { why: "it is not a regular expression", detail }
            }
            _ => TOO_LARGE,
        })?;
        // A search keeps a copy of every group for every state.
        if regex.captures_len() > 33 {
            return Err(TOO_LARGE);
        }
        let pattern = Arc::new(Pattern { regex, states: most_states(text) });
        self.0.insert(text.into(), pattern.clone());
        Ok(pattern)
    }
}

/// In Go, `\d`, `\s` and `\w` know only ASCII.
fn with_ascii_classes(pattern: &str) -> String {
    let (mut result, mut rest) = (String::new(), pattern.chars());
    while let Some(next) = rest.next() {
        match (next == '\\').then(|| rest.next()).flatten() {
            Some('d') => result += "[[:digit:]]",
            Some('D') => result += "[[:^digit:]]",
            Some('s') => result += "[[:space:]]",
            Some('S') => result += "[[:^space:]]",
            Some('w') => result += "[[:word:]]",
            Some('W') => result += "[[:^word:]]",
            escaped => result.extend([next].into_iter().chain(escaped)),
        }
    }
    result
}

fn most_states(pattern: &str) -> usize {
    let counts = pattern.split('{').skip(1).filter_map(|rest| {
        rest.split('}').next()?.split(',').filter_map(|count| count.trim().parse::<usize>().ok()).max()
    });
    counts.fold(pattern.len(), |states, count| states.saturating_mul(count.max(1))).clamp(16, LARGEST_COMPILED / 32)
}

impl Pattern {
    fn of(run: &mut Run, it: Arguments<'_>) -> Result<Arc<Self>, String> {
        run.patterns.get(it.text(0)?).map_err(|bad| it.fails(bad.why))
    }

    /// At worst, one search reads all the text that is left in every state.
    fn pay_for_search(&self, run: &mut Run, left: usize) -> Result<(), String> {
        run.meter.step(1)?;
        run.meter.spend(left * self.states / 32)
    }
}

pub(super) fn is_match(run: &mut Run, it: Arguments<'_>) -> Answer {
    let (pattern, text) = (Pattern::of(run, it)?, it.text(1)?);
    pattern.pay_for_search(run, text.len())?;
    Ok(Value::Bool(pattern.regex.is_match(text)))
}

pub(super) fn replace_all(run: &mut Run, it: Arguments<'_>) -> Answer {
    let (pattern, replacement, text) = (Pattern::of(run, it)?, it.text(1)?, it.text(2)?);
    let (mut result, mut done, references) = (String::new(), 0, replacement.matches('$').count());
    pattern.pay_for_search(run, text.len())?;
    for groups in pattern.regex.captures_iter(text) {
        let found = groups.get_match();
        fits(1, result.len() + replacement.len() + references * found.len())?;
        run.meter.spend(replacement.len())?;
        result += &text[done..found.start()];
        groups.expand(replacement, &mut result);
        done = found.end();
        pattern.pay_for_search(run, text.len() - done)?;
    }
    Ok((result + &text[done..]).into())
}
