//! The signals that can be sent to a task.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Signal {
    /// Terminate.
    #[default]
    Sigterm,
    /// Interrupt.
    Sigint,
    /// Hang up, which many servers take for "reload".
    Sighup,
    /// Quit.
    Sigquit,
    /// Kill.
    Sigkill,
    /// The first signal left to programs.
    Sigusr1,
    /// The second signal left to programs.
    Sigusr2,
    /// The window changed.
    Sigwinch,
    /// Alarm.
    Sigalrm,
    /// Abort.
    Sigabrt,
    /// Suspend.
    Sigstop,
    /// Continue.
    Sigcont,
    /// Terminal input.
    Sigttin,
    /// Terminal output.
    Sigttou,
}

impl std::fmt::Display for Signal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
