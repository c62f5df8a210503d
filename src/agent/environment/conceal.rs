//! Keeps secrets out of texts that are bound for an allocation's status.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::agent::handle::Handle;
use crate::agent::templates;
use crate::model::{Inputs, SecretValue};

/// Anything shorter turns up in every message by chance.
const SHORTEST_HIDDEN: usize = 4;
/// Beside those of the current values.
const MOST_FORMER_VALUES: usize = 64;

/// Names and values, oldest first. A task can go on using a value that has since been changed.
#[derive(Default)]
pub(in crate::agent) struct SeenSecrets(Mutex<VecDeque<(String, String)>>);

impl SeenSecrets {
    pub fn note(&self, inputs: &Inputs) {
        let mut current = Vec::new();
        for (name, secret) in &inputs.secrets {
            let SecretValue::Present(values) = secret else { continue };
            current.extend(
                values.iter().map(|(key, it)| (format!("{name}/{key}"), String::from_utf8_lossy(it).into_owned())),
            );
        }
        let mut seen = self.0.lock();
        // Only the former values of these very keys age, so one task's changes push out nothing of another's.
        let is_former = |old: &(String, String)| current.iter().any(|(name, _)| *name == old.0);
        seen.retain(|old| !current.contains(old));
        let mut excess = seen.iter().filter(|old| is_former(old)).count().saturating_sub(MOST_FORMER_VALUES);
        seen.retain(|old| {
            let goes = excess > 0 && is_former(old);
            excess -= usize::from(goes);
            !goes
        });
        seen.extend(current);
    }
}

/// Puts `${NAME}` for each value that the allocation's templates gave or read.
pub(in crate::agent) fn conceal(handle: &Handle, text: &str) -> String {
    let assignment = handle.assignment();
    let rendered = assignment.group.tasks.iter().filter_map(|task| templates::variables(handle, task).ok());
    without_values(text, rendered.flatten().chain(handle.seen_secrets.0.lock().clone()))
}

impl Handle {
    /// Whether its tasks can hold secrets that this agent has not been told yet, as just after its start.
    pub fn has_unknown_secrets(&self) -> bool {
        let may_read = self.assignment().group.tasks.iter().any(|task| !task.secrets.is_empty());
        may_read && self.seen_secrets.0.lock().is_empty()
    }
}

pub(super) fn without_values(text: &str, variables: impl IntoIterator<Item = (String, String)>) -> String {
    let mut hidden = Vec::new();
    for (name, value) in variables {
        let forms = value.lines().flat_map(|line| {
            let quoted = format!("{line:?}");
            [line.to_owned(), quoted[1..quoted.len() - 1].to_owned()]
        });
        hidden.extend(forms.filter(|form| form.len() >= SHORTEST_HIDDEN).map(|form| (form, format!("${{{name}}}"))));
    }
    hidden.sort_by_key(|(form, _)| std::cmp::Reverse(form.len()));
    let (mut shown, mut rest) = (String::new(), text);
    while let Some(next) = rest.chars().next() {
        // The text may have been cut in the middle of a value.
        let begins =
            |form: &str| rest.starts_with(form) || (rest.len() >= 4 * SHORTEST_HIDDEN && form.starts_with(rest));
        let (length, piece) = match hidden.iter().find(|(form, _)| begins(form)) {
            Some((form, name)) => (form.len().min(rest.len()), name.as_str()),
            None => (next.len_utf8(), &rest[..next.len_utf8()]),
        };
        shown += piece;
        rest = &rest[length..];
    }
    shown
}
