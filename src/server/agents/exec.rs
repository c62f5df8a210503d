//! Relays the WebSocket of an `exec` between the client and the agent.

use std::time::Duration;

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{FromRequestParts, Request};
use axum::http::StatusCode;
use axum::response::Response;
use futures::{SinkExt, StreamExt};
use reqwest::{RequestBuilder, Upgraded};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message as AgentMessage;

use super::agent::Agent;
use crate::model::{EXEC_PROTOCOL, ExecOutput, LARGEST_EXEC_MESSAGE};
use crate::net;
use crate::server::access::Grant;
use crate::server::error::{ApiError, ApiResult};

const CLOSING_TIME: Duration = Duration::from_secs(60);

/// The agent is asked first, so that its refusal reaches the client as an ordinary answer.
pub(super) async fn open(agent: Agent, onward: RequestBuilder, request: Request) -> ApiResult<Response> {
    let grant = Grant::of(&request)?;
    let upgrade = WebSocketUpgrade::from_request_parts(&mut request.into_parts().0, &()).await;
    let upgrade =
        upgrade.map_err(|why| ApiError::bad_request(format!("exec needs a WebSocket: {}", why.body_text())))?;
    let answer = agent.send(net::ask_for_websocket(onward, EXEC_PROTOCOL)).await?;
    if answer.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Ok(super::pass_on(agent, answer, "text/plain; charset=utf-8"));
    }
    let socket = agent.wait_for(net::websocket(answer)).await?;
    let upgrade = upgrade.protocols([EXEC_PROTOCOL]).max_message_size(LARGEST_EXEC_MESSAGE);
    Ok(upgrade.on_upgrade(|client| relay(client, socket, agent, grant)))
}

/// Each direction waits only for its own reader, so back-pressure in one does not stop the other.
async fn relay(client: WebSocket, socket: WebSocketStream<Upgraded>, agent: Agent, grant: Grant) {
    let (mut to_client, mut from_client) = client.split();
    let (mut to_agent, mut from_agent) = socket.split();
    let input = async {
        while let Some(Ok(message)) = from_client.next().await {
            match message {
                Message::Close(_) => break,
                Message::Ping(_) | Message::Pong(_) => {}
                // When the agent takes no more, its last output may still be on the way.
                data => drop(to_agent.send(AgentMessage::Binary(data.into_data())).await),
            }
        }
    };
    // Gives why it broke off, or `None` when the agent has said its last or the client has gone.
    let output = async {
        loop {
            let message = match from_agent.next().await {
                Some(Ok(AgentMessage::Binary(bytes))) => Message::Binary(bytes),
                Some(Ok(AgentMessage::Close(_))) => return None,
                // The agent's heartbeat, by which this side too finds out that the client has gone.
                Some(Ok(_)) => Message::Pong(Default::default()),
                Some(Err(_)) | None => return Some(agent.complaint("the connection broke")),
            };
            to_client.send(message).await.ok()?;
        }
    };
    let failure = tokio::select! {
        () = input => return,
        failure = output => failure,
        why = agent.interruption() => Some(why),
        why = grant.ended() => Some(why),
    };
    drop((to_agent, from_agent));

    let say_goodbye = async {
        let failure = failure.map(|why| Message::binary(ExecOutput::encode_failure(&why)));
        for message in failure.into_iter().chain([Message::Close(None)]) {
            to_client.send(message).await.ok()?;
        }
        tokio::time::sleep(CLOSING_TIME).await;
        Some(())
    };
    // Closing a socket with input unread would reset it, and lose the output that is still on its way.
    let discard_input = async { while let Some(Ok(_)) = from_client.next().await {} };
    tokio::select! {
        _ = say_goodbye => {}
        () = discard_input => {}
    }
}
