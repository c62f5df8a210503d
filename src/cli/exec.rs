//! `exec`.

use std::io::{self, ErrorKind, Read};

use anyhow::{Context, Result, bail};
use futures::future::pending;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use rustix::process::Signal;
use tokio::sync::mpsc;

use super::instance::{Choice, Instance};
use super::output::{self, Exit};
use super::session::Session;
use super::terminal::{self, RawMode};
use crate::client::{self, ExecOptions};
use crate::model::{ExecInput, ExecOutput};

#[derive(clap::Args)]
pub(super) struct Exec {
    #[command(flatten)]
    instance: Instance,
    /// Pass standard input to the command
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Give the command a terminal
    #[arg(short, long)]
    tty: bool,
    /// The program and its arguments, which no shell reads
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl Exec {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let id = self.instance.id(session, "exec", Choice::AnyRunning).await?;
        let resizes = stream::iter(self.tty.then(terminal::resizes).transpose()?).flatten().map(ExecInput::Resize);
        let options = ExecOptions { task: self.instance.task, terminal: self.tty.then(terminal::size) };
        let (feed, mut fed) = mpsc::channel(2);
        let input = stream::select(stream::poll_fn(move |context| fed.poll_recv(context)), resizes);
        let output = session.client.exec(session.namespace(), &id, &self.command, &options, input).await?;

        let mut raw_mode = if self.tty && self.stdin { RawMode::enter()? } else { None };
        let told_to_end = async {
            match &mut raw_mode {
                Some(raw_mode) => raw_mode.told_to_end().await,
                None => pending().await,
            }
        };
        let feeding = async {
            if self.stdin {
                pass_stdin(feed.clone()).await?;
            }
            // A command that has ended takes no more, and its output says how it ended.
            let _ = feed.send(ExecInput::EndOfStdin).await;
            pending().await
        };
        let code = tokio::select! {
            code = print(output) => code?,
            signal = told_to_end => 128 + signal,
            failure = feeding => return failure,
        };
        Ok(Exit::Code(u8::try_from(code).unwrap_or(u8::MAX)))
    }
}

/// Gives the exit code.
async fn print(mut output: impl Stream<Item = Result<ExecOutput, client::Error>> + Unpin) -> Result<i32> {
    while !output::reader_left() {
        match output.try_next().await? {
            Some(ExecOutput::Stdout(bytes)) => output::raw(&bytes)?,
            Some(ExecOutput::Stderr(bytes)) => output::raw_error(&bytes),
            Some(ExecOutput::Exit(code)) => return Ok(code),
            None => bail!("the command's output ended without an exit code"),
        }
    }
    // What a command on this machine would have died of.
    Ok(128 + Signal::PIPE.as_raw())
}

/// Reads on a thread of its own: a read cannot be cancelled, and the runtime would wait for it before exiting.
async fn pass_stdin(feed: mpsc::Sender<ExecInput>) -> Result<()> {
    let (done, outcome) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        let outcome = loop {
            match io::stdin().read(&mut buffer) {
                Ok(0) => break Ok(()),
                Ok(length) if feed.blocking_send(ExecInput::Stdin(buffer[..length].into())).is_ok() => {}
                Ok(_) => break Ok(()),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => break Err(error),
            }
        };
        let _ = done.send(outcome);
    });
    outcome.await?.context("cannot read standard input")
}
