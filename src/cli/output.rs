//! Everything that `orchctl` prints goes through here, so that other people's text cannot steer the terminal.

use std::borrow::Cow;
use std::io::{self, ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};

use crate::client;

static READER_LEFT: AtomicBool = AtomicBool::new(false);

/// How a command ended, having said so itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exit {
    #[default]
    Success,
    Differences,
    Failure,
    /// That of a command in a task.
    Code(u8),
}

impl Exit {
    /// Reports the failure of one of several steps and lets the rest go on, unless they would only fail alike.
    pub fn tolerate<T>(&mut self, step: Result<T>) -> Result<Option<T>> {
        match step {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.downcast_ref().is_some_and(fails_every_call) => Err(error),
            Err(error) => {
                report(&error);
                *self = Self::Failure;
                Ok(None)
            }
        }
    }
}

fn fails_every_call(error: &client::Error) -> bool {
    error.is_outage() || error.code() == Some(401) || matches!(error, client::Error::Tls { .. })
}

/// Prints one formatted line on standard output.
macro_rules! say {
    ($($format:tt)*) => { $crate::cli::output::lines([format!($($format)*)]) };
}
pub(super) use say;

pub(super) fn lines(lines: impl IntoIterator<Item = String>) -> Result<()> {
    let mut text = String::new();
    for line in lines {
        text.push_str(&escape(&line));
        text.push('\n');
    }
    raw(text.as_bytes())
}

/// A closed pipe is no error: `apply | head -1` must still apply everything, and `diff | head` keep its exit code.
pub(super) fn raw(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {
            READER_LEFT.store(true, Ordering::Relaxed);
            Ok(())
        }
        result => result.context("cannot write to standard output"),
    }
}

/// Whether nobody reads standard output any more, so that a command that only prints can end.
pub(super) fn reader_left() -> bool {
    READER_LEFT.load(Ordering::Relaxed)
}

/// A command's own standard error.
pub(super) fn raw_error(bytes: &[u8]) {
    let _ = io::stderr().write_all(bytes);
}

/// Prints one line on standard error.
pub(super) fn note(line: &str) {
    // With standard error broken there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{}", escape(line));
}

pub(super) fn report(error: &anyhow::Error) {
    let message = format!("{error:#}");
    note(&format!("error: {message}"));
    let Some(error) = error.downcast_ref::<client::Error>() else { return };
    for cause in error.status().iter().flat_map(|status| &status.details.causes) {
        if !message.contains(&cause.message) {
            note(&format!("  {cause}"));
        }
    }
    if matches!(error, client::Error::Unreachable { .. }) {
        note("Is a controller running there? --server or ORCH_SERVER names another.");
    }
    if error.code() == Some(401) {
        note(
            "Credentials come from --token, --tls or a context. With --server or ORCH_SERVER, only --context uses one.",
        );
    }
}

/// Control characters, and those that reorder or break a line.
pub(super) fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(super) fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        if steers_terminal(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_become_visible_and_other_text_stays() {
        assert_eq!(super::escape("é \"x\"\x1b[2J\r\n\u{9b}\u{202e}"), r#"é "x"\u{1b}[2J\r\n\u{9b}\u{202e}"#);
    }
}
