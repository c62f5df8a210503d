//! Commands inside a running container: checks, and users' sessions.

use std::pin::Pin;
use std::time::Duration;

use bollard::Docker;
use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::exec::StartExecResults;
use bollard::models::ExecConfig;
use bollard::query_parameters::ResizeExecOptions;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use super::{current_container, explain, refusal};
use crate::agent::driver::{CommandOutput, Input, Output, Session, TerminalSize, keep_output};
use crate::agent::environment::Invocation;
use crate::agent::handle::Handle;
use crate::model::{CommandCheck, Task};

/// Runs a check's command. `None` when the engine does not answer.
pub(in crate::agent::driver) async fn exec(
    handle: &Handle,
    task: &Task,
    check: &CommandCheck,
) -> Option<Result<CommandOutput, String>> {
    let docker = handle.node.docker.client().ok()?;
    let argv = match Invocation::of(handle, task, None, std::iter::once(&check.command).chain(&check.args)) {
        Ok(invocation) => invocation.argv,
        Err(why) => return Some(Err(why)),
    };
    let run = async {
        let config = ExecConfig { cmd: Some(argv), ..Default::default() };
        let (command, _stdin, mut output) = Command::start(docker, &current_container(handle, task), config).await?;
        let mut kept = Vec::new();
        while let Some(chunk) = output.try_next().await? {
            keep_output(&mut kept, chunk.as_ref());
        }
        Ok(CommandOutput { code: command.exit_code().await?, output: kept })
    };
    match run.await {
        Ok(output) => Some(Ok(output)),
        Err(error) => refusal(error).ok().map(|refusal| Err(refusal.message)),
    }
}

pub(in crate::agent::driver) async fn open_session(
    handle: &Handle,
    task: &Task,
    argv: Vec<String>,
    terminal: Option<TerminalSize>,
) -> Result<Session, String> {
    let config = ExecConfig {
        cmd: Some(argv),
        attach_stdin: Some(true),
        tty: Some(terminal.is_some()),
        // The engine always has some sequence that detaches. This one is never typed, and next to never in a file.
        detach_keys: Some(["ctrl-^", "ctrl-_", "ctrl-]", "ctrl-^"].repeat(4).join(",")),
        ..Default::default()
    };
    let started = Command::start(handle.node.docker.client()?, &current_container(handle, task), config).await;
    let (command, stdin, mut chunks) = started.map_err(explain)?;
    let ((input, typed), (printed, output)) = (mpsc::channel(4), mpsc::channel(4));
    tokio::spawn(async move {
        let forward = async {
            while let Some(chunk) = chunks.try_next().await.ok()? {
                let item = match chunk {
                    LogOutput::StdErr { message } => Output::Stderr(message.into()),
                    other => Output::Stdout(other.into_bytes().into()),
                };
                printed.send(item).await.ok()?;
            }
            printed.send(Output::Exit(command.exit_code().await.ok()?.try_into().ok()?)).await.ok()
        };
        tokio::select! {
            _ = forward => {}
            () = printed.closed() => {}
            () = command.feed(stdin, typed, terminal) => {}
        }
    });
    Ok(Session { input, output })
}

type Stdin = Pin<Box<dyn AsyncWrite + Send>>;

/// Dropping one that has not been seen to exit ends it.
struct Command {
    docker: Docker,
    id: String,
    /// In the environment of the command and its children. The engine has no call that ends them.
    mark: String,
    has_exited: std::sync::atomic::AtomicBool,
}

impl Command {
    async fn start(
        docker: Docker,
        container: &str,
        config: ExecConfig,
    ) -> Result<(Self, Stdin, BoxStream<'static, Result<LogOutput, Error>>), Error> {
        let mark = format!("ORCH_EXEC_ID={}", uuid::Uuid::new_v4());
        let config = ExecConfig {
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            env: Some(vec![mark.clone()]),
            ..config
        };
        let id = docker.create_exec(container, config).await?.id;
        let command = Self { docker, id, mark, has_exited: false.into() };
        // Started without `tty`, even a terminal's output comes in frames, so no byte of it is taken for a header.
        match command.docker.start_exec(&command.id, None).await? {
            StartExecResults::Attached { input, output } => Ok((command, input, output.boxed())),
            StartExecResults::Detached => Err(Error::DockerStreamError { error: "it did not attach".into() }),
        }
    }

    /// The streams can close before the engine has the code.
    async fn exit_code(&self) -> Result<i64, Error> {
        loop {
            if let Some(code) = self.docker.inspect_exec(&self.id).await?.exit_code {
                self.has_exited.store(true, std::sync::atomic::Ordering::Relaxed);
                return Ok(code);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Never returns: a command that has stopped reading may have more to say.
    async fn feed(&self, mut stdin: Stdin, mut typed: mpsc::Receiver<Input>, terminal: Option<TerminalSize>) {
        const END_OF_FILE: u8 = 4;
        if let Some(size) = terminal {
            self.resize(size).await;
        }
        while let Some(input) = typed.recv().await {
            let _ = match input {
                Input::Data(data) => stdin.write_all(&data).await,
                // Closing a terminal's input would make the engine drop its output too.
                Input::End if terminal.is_some() => stdin.write_all(&[END_OF_FILE]).await,
                Input::End => stdin.shutdown().await,
                Input::Resize(size) => {
                    self.resize(size).await;
                    Ok(())
                }
            };
        }
        if terminal.is_none() {
            let _ = stdin.shutdown().await;
        }
        std::future::pending().await
    }

    async fn resize(&self, size: TerminalSize) {
        // It is refused once the command has exited.
        let _ =
            self.docker.resize_exec(&self.id, ResizeExecOptions { h: size.rows.into(), w: size.columns.into() }).await;
    }
}

impl Drop for Command {
    fn drop(&mut self) {
        if !*self.has_exited.get_mut() {
            let mark = std::mem::take(&mut self.mark);
            std::thread::spawn(move || kill_marked(mark.as_bytes()));
        }
    }
}

/// Finds nothing when the agent is not root, or the engine is on another machine.
fn kill_marked(mark: &[u8]) {
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?)) else { continue };
        let environment = std::fs::read(entry.path().join("environ")).unwrap_or_default();
        if environment.split(|byte| *byte == 0).any(|variable| variable == mark) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}
