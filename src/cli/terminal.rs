//! The user's own terminal, while a command in a task has it.

use std::io;

use futures::future::{FutureExt, select_all};
use futures::{Stream, stream};
use rustix::process::Signal;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};

use crate::model::TerminalSize;

/// 80 by 24 when there is no terminal, or it knows no size.
pub(super) fn size() -> TerminalSize {
    let mut sizes = [stdout(), stdin(), stderr()].into_iter().filter_map(|stream| tcgetwinsize(stream).ok());
    let size = sizes.find(|size| size.ws_col > 0 && size.ws_row > 0);
    size.map_or(TerminalSize { columns: 80, rows: 24 }, |size| TerminalSize { columns: size.ws_col, rows: size.ws_row })
}

pub(super) fn resizes() -> io::Result<impl Stream<Item = TerminalSize> + Send + use<>> {
    let mut changes = signal(SignalKind::window_change())?;
    Ok(stream::poll_fn(move |context| changes.poll_recv(context).map(|change| change.map(|()| size()))))
}

/// Every key goes to the command, Ctrl-C too, until this is dropped.
pub(super) struct RawMode {
    before: Termios,
    /// Caught, because dying of one would leave the terminal raw.
    endings: Vec<(Signal, tokio::signal::unix::Signal)>,
}

impl RawMode {
    /// `None` when standard input is no terminal.
    pub fn enter() -> io::Result<Option<Self>> {
        let Ok(before) = tcgetattr(stdin()) else { return Ok(None) };
        let catch = |which: Signal| Ok((which, signal(SignalKind::from_raw(which.as_raw()))?));
        let endings = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM].into_iter().map(catch);
        let endings = endings.collect::<io::Result<_>>()?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Some(Self { before, endings }))
    }

    /// Waits for a signal that asks this process to end, and gives its number.
    pub async fn told_to_end(&mut self) -> i32 {
        let arrivals = self.endings.iter_mut().map(|(which, caught)| caught.recv().map(|_| which.as_raw()).boxed());
        select_all(arrivals).await.0
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // It fails only when the terminal has gone.
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.before);
    }
}
