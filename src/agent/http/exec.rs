//! Joins a WebSocket to a command in a task.

use std::time::Duration;

use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::Response;
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::target::Target;
use super::{Parameters, Refusal};
use crate::agent::driver::{self, Input, Output, Session, TerminalSize};
use crate::model::{EXEC_PROTOCOL, ExecInput, ExecOutput, LARGEST_EXEC_MESSAGE};

/// While the command takes no input the socket is not read, and only a write finds out that the client has gone.
const HEARTBEAT: Duration = Duration::from_secs(1);
const CLOSING_TIME: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Options {
    task: String,
    command: Vec<String>,
    terminal: Option<TerminalSize>,
}

impl Options {
    fn parse(pairs: Vec<(String, String)>) -> Result<Self, String> {
        let size = |text: &str| {
            let (columns, rows) = text.split_once('x')?;
            Some(TerminalSize { columns: columns.parse().ok()?, rows: rows.parse().ok()? })
        };
        let mut options = Self::default();
        for (name, value) in pairs {
            match name.as_str() {
                "task" => options.task = value,
                "command" if value.contains('\0') => return Err("a command cannot hold a NUL byte".into()),
                "command" => options.command.push(value),
                "terminal" => options.terminal = Some(size(&value).ok_or("terminal must be a size such as 80x24")?),
                _ => return Err(format!("unknown parameter {name:?}; there are task, command and terminal")),
            }
        }
        if options.command.first().is_none_or(String::is_empty) {
            return Err("name the command to run".into());
        }
        Ok(options)
    }
}

pub(super) async fn open(
    target: Target,
    Parameters(pairs): Parameters<Vec<(String, String)>>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Refusal> {
    let upgrade =
        upgrade.map_err(|why| Refusal::bad_request(format!("exec needs a WebSocket: {}", why.body_text())))?;
    let Options { task, command, terminal } = Options::parse(pairs).map_err(Refusal::bad_request)?;
    let task = target.running_task(&task)?;
    let session = driver::open_session(&target.0, &task, command, terminal).await.map_err(|why| {
        Refusal(StatusCode::UNPROCESSABLE_ENTITY, format!("cannot run the command in task {}: {why}", task.name))
    })?;
    let halted = target.0.node.halted.clone();
    let upgrade = upgrade.protocols([EXEC_PROTOCOL]).max_message_size(LARGEST_EXEC_MESSAGE);
    Ok(upgrade.on_upgrade(|socket| serve(socket, session, halted)))
}

async fn serve(socket: WebSocket, Session { input, output }: Session, halted: CancellationToken) {
    let (mut outgoing, mut incoming) = socket.split();
    // Whichever ends first, `output` is dropped, and that ends the command.
    let last = tokio::select! {
        last = send_output(output, &mut outgoing) => last,
        mistake = take_input(&mut incoming, input) => mistake.map(|why| ExecOutput::encode_failure(&why)),
        () = halted.cancelled() => Some(ExecOutput::encode_failure("the agent is shutting down")),
    };
    let Some(last) = last else { return };
    let say_goodbye = async {
        if outgoing.send(Message::binary(last)).await.is_ok() && outgoing.send(Message::Close(None)).await.is_ok() {
            tokio::time::sleep(CLOSING_TIME).await;
        }
    };
    // Closing a socket with input unread would reset it, and lose the output that is still on its way.
    let discard_input = async { while let Some(Ok(_)) = incoming.next().await {} };
    tokio::select! {
        () = say_goodbye => {}
        () = discard_input => {}
    }
}

/// Gives the last message, or `None` when the client has gone.
async fn send_output(
    mut output: mpsc::Receiver<Output>,
    client: &mut SplitSink<WebSocket, Message>,
) -> Option<Vec<u8>> {
    loop {
        let message = match timeout(HEARTBEAT, output.recv()).await {
            Ok(Some(Output::Stdout(bytes))) => Message::binary(ExecOutput::Stdout(bytes).encode()),
            Ok(Some(Output::Stderr(bytes))) => Message::binary(ExecOutput::Stderr(bytes).encode()),
            Ok(Some(Output::Exit(code))) => return Some(ExecOutput::Exit(code).encode()),
            Ok(None) => return Some(ExecOutput::encode_failure("the agent lost touch with the command")),
            // A pong that nobody asked for needs no answer.
            Err(_) => Message::Pong(Default::default()),
        };
        client.send(message).await.ok()?;
    }
}

/// Gives the client's mistake, or `None` when it has gone.
async fn take_input(client: &mut SplitStream<WebSocket>, command: mpsc::Sender<Input>) -> Option<String> {
    loop {
        let input = match client.next().await?.ok()? {
            Message::Close(_) => return None,
            Message::Ping(_) | Message::Pong(_) => continue,
            message => match ExecInput::decode(&message.into_data()) {
                Ok(ExecInput::Stdin(bytes)) => Input::Data(bytes),
                Ok(ExecInput::EndOfStdin) => Input::End,
                Ok(ExecInput::Resize(size)) => Input::Resize(TerminalSize { columns: size.columns, rows: size.rows }),
                Err(why) => return Some(why),
            },
        };
        // A command that has closed its input may still have much to say.
        let _ = command.send(input).await;
    }
}
