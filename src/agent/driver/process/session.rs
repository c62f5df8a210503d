//! Runs checks and users' commands inside a task's confinement, through `orch-shim --exec`.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::pty::OpenptFlags;
use rustix::termios::Winsize;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{SHIM, launch, running, search_path};
use crate::agent::driver::{CommandOutput, Input, Output, Session, TerminalSize, keep_output};
use crate::agent::environment::Invocation;
use crate::agent::handle::Handle;
use crate::agent::shim::protocol::{EXEC, Exec, line};
use crate::model::{CommandCheck, Task};

const CHUNK: usize = 16 << 10;
const QUEUED_CHUNKS: usize = 8;
/// More than a pipe or terminal holds, and an end to draining one that something else goes on writing to.
const LAST_READS: usize = 256;
const END_OF_FILE: u8 = 4;

/// When the check ends or is cancelled, so do its processes.
pub(in crate::agent::driver) async fn exec(
    handle: &Handle,
    task: &Task,
    check: &CommandCheck,
) -> Result<CommandOutput, String> {
    let argv = std::iter::once(&check.command).chain(&check.args);
    let invocation = Invocation::of(handle, task, Some(&search_path()), argv)?;
    let Session { output: mut outputs, input } = open(handle, task, invocation, None).await?;
    drop(input);
    let mut output = Vec::new();
    loop {
        match outputs.recv().await.ok_or_else(|| format!("its {SHIM} was killed"))? {
            Output::Stdout(more) | Output::Stderr(more) => keep_output(&mut output, &more),
            Output::Exit(code) => return Ok(CommandOutput { code: code.into(), output }),
        }
    }
}

pub(in crate::agent::driver) async fn open_session(
    handle: &Handle,
    task: &Task,
    argv: Vec<String>,
    terminal: Option<TerminalSize>,
) -> Result<Session, String> {
    let mut env = Invocation::of(handle, task, Some(&search_path()), [])?.env;
    if terminal.is_some() {
        env.entry("TERM".into()).or_insert_with(|| "xterm".into());
    }
    open(handle, task, Invocation { argv, env }, terminal).await
}

async fn open(
    handle: &Handle,
    task: &Task,
    invocation: Invocation,
    terminal: Option<TerminalSize>,
) -> Result<Session, String> {
    let shim = handle.node.shim.as_ref().map_err(|why| format!("the process driver is unavailable: {why}"))?;
    let running = running::find(handle, task)?;
    let program = launch::program(invocation, task, running.confinement.user.as_ref())?;
    let exec = Exec { program, confinement: running.confinement, main: running.main, terminal: terminal.is_some() };
    let mut command = Command::new(shim);
    command.args([EXEC, &handle.id, &task.name]).env_clear().current_dir(handle.dir.task(&task.name).work());
    let link = Link::start(command, &exec, terminal).await;
    let link = link.map_err(|error| format!("cannot run {}: {error}", shim.display()))??;
    let ((input, inputs), (outputs, output)) = (mpsc::channel(QUEUED_CHUNKS), mpsc::channel(QUEUED_CHUNKS));
    tokio::spawn(link.serve(inputs, outputs));
    Ok(Session { input, output })
}

/// The ways to a command. Dropping them ends it.
struct Link {
    shim: Child,
    socket: UnixStream,
    stdout: AsyncFd<OwnedFd>,
    /// `None` when `stdout` is a terminal.
    stderr: Option<AsyncFd<OwnedFd>>,
}

impl Link {
    /// The inner error is the shim's.
    async fn start(mut command: Command, exec: &Exec, size: Option<TerminalSize>) -> io::Result<Result<Self, String>> {
        let (stdout, stderr) = match size {
            Some(size) => {
                let (ours, theirs) = open_terminal(exec, size)?;
                command.stdout(theirs.try_clone()?).stderr(theirs);
                (watch(ours)?, None)
            }
            None => {
                let (stdout, stderr) = (io::pipe()?, io::pipe()?);
                command.stdout(stdout.1).stderr(stderr.1);
                (watch(stdout.0.into())?, Some(watch(stderr.0.into())?))
            }
        };
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let shim = command.stdin(Stdio::from(OwnedFd::from(theirs))).spawn()?;
        drop(command);
        ours.set_nonblocking(true)?;
        let (mut socket, mut answer) = (UnixStream::from_std(ours)?, String::new());
        socket.write_all(&line(exec)).await?;
        BufReader::new(&mut socket).read_line(&mut answer).await?;
        let started = serde_json::from_str(&answer).unwrap_or_else(|_| Err(format!("{SHIM} ended without a word")));
        Ok(started.map(|()| Self { shim, socket, stdout, stderr }))
    }

    async fn serve(self, mut inputs: mpsc::Receiver<Input>, outputs: mpsc::Sender<Output>) {
        let (Self { mut shim, mut socket, stdout, stderr }, ended) = (self, CancellationToken::new());
        let feed = async {
            match stderr {
                Some(_) => feed_pipe(&mut inputs, &mut socket).await,
                None => feed_terminal(&mut inputs, &stdout).await,
            }
            std::future::pending().await
        };
        let finish = async {
            let exit = async {
                let status = shim.wait().await;
                ended.cancel();
                status
            };
            let errors = stderr.as_ref().map(|stderr| forward(stderr, Output::Stderr, &outputs, &ended));
            let errors = futures::future::OptionFuture::from(errors);
            let (status, ..) = tokio::join!(exit, forward(&stdout, Output::Stdout, &outputs, &ended), errors);
            if let Some(code) = status.ok().and_then(|status| status.code()) {
                let _ = outputs.send(Output::Exit(code)).await;
            }
        };
        tokio::select! {
            () = outputs.closed() => {}
            () = finish => {}
            () = feed => {}
        }
    }
}

/// A sandbox has terminals of its own, and its programs could not name any other.
fn open_terminal(exec: &Exec, size: TerminalSize) -> io::Result<(OwnedFd, OwnedFd)> {
    let init = exec.confinement.init.as_ref();
    let multiplexer = init.map_or("/dev/ptmx".into(), |(init, _)| format!("/proc/{init}/root/dev/pts/ptmx"));
    let ours = rustix::fs::open(multiplexer, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::pty::unlockpt(&ours)?;
    resize(&ours, size);
    let theirs = rustix::pty::ioctl_tiocgptpeer(&ours, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    Ok((ours, theirs))
}

fn resize(terminal: &OwnedFd, size: TerminalSize) {
    let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
    let _ = rustix::termios::tcsetwinsize(terminal, size);
}

#[allow(deprecated, reason = "it is sound for an `OwnedFd`, and its successor is unsafe")]
fn watch(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    rustix::io::ioctl_fionbio(&fd, true)?;
    AsyncFd::new(fd)
}

/// Input that the command does not take any more is dropped.
async fn feed_pipe(inputs: &mut mpsc::Receiver<Input>, socket: &mut UnixStream) {
    while let Some(input) = inputs.recv().await {
        match input {
            Input::Data(data) => drop(socket.write_all(&data).await),
            Input::End => drop(socket.shutdown().await),
            Input::Resize(_) => {}
        }
    }
    let _ = socket.shutdown().await;
}

async fn feed_terminal(inputs: &mut mpsc::Receiver<Input>, terminal: &AsyncFd<OwnedFd>) {
    while let Some(input) = inputs.recv().await {
        match input {
            Input::Data(data) => drop(write_terminal(terminal, &data).await),
            Input::End => drop(write_terminal(terminal, &[END_OF_FILE]).await),
            Input::Resize(size) => resize(terminal.get_ref(), size),
        }
    }
}

async fn write_terminal(terminal: &AsyncFd<OwnedFd>, mut data: &[u8]) -> io::Result<()> {
    while !data.is_empty() {
        let mut ready = terminal.ready(Interest::WRITABLE).await?;
        // A terminal that was hung up counts as ready for ever.
        if ready.ready().is_write_closed() {
            break;
        }
        if let Ok(written) = ready.try_io(|fd| Ok(rustix::io::write(fd, data)?)) {
            data = &data[written?..];
        }
    }
    Ok(())
}

/// Returns at the stream's end, or once the command has ended and what it wrote has been read.
async fn forward(
    stream: &AsyncFd<OwnedFd>,
    wrap: fn(Vec<u8>) -> Output,
    outputs: &mpsc::Sender<Output>,
    ended: &CancellationToken,
) {
    let (mut buffer, mut reads_left) = (vec![0; CHUNK], LAST_READS);
    while reads_left > 0 {
        let had_ended = ended.is_cancelled();
        reads_left -= usize::from(had_ended);
        match rustix::io::read(stream, &mut buffer[..]) {
            Ok(length @ 1..) => drop(outputs.send(wrap(buffer[..length].to_vec())).await),
            Err(Errno::AGAIN) if !had_ended => match ended.run_until_cancelled(stream.readable()).await {
                Some(Ok(mut ready)) => ready.clear_ready(),
                Some(Err(_)) => return,
                None => {}
            },
            _ => return,
        }
    }
}
