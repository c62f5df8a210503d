//! Streams a task's output.

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use tokio::sync::mpsc;

use super::target::Target;
use super::{Parameters, Refusal, raw_bytes};
use crate::agent::logs::{self, Copier, Stream};
use crate::model::TaskState;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Options {
    task: String,
    stream: Stream,
    tail: Option<usize>,
    follow: bool,
}

pub(super) async fn read(target: Target, Parameters(options): Parameters<Options>) -> Result<Response, Refusal> {
    let Options { task, stream, tail, follow } = options;
    let (task, handle) = (target.task(&task)?, target.0.clone());
    let (record, in_container) = (handle.task(&task.name), task.docker.is_some());
    let may_yet_start = follow && !record.is(TaskState::Dead);
    if record.status.started_at.is_none() && !may_yet_start && !logs::exist(&handle.dir.task(&task.name).logs()) {
        return Err(target.not_running(&task.name));
    }
    if in_container && record.is(TaskState::Running) {
        handle.node.docker.client().map_err(|why| Refusal(StatusCode::SERVICE_UNAVAILABLE, why))?;
    }

    let (client, mut chunks) = mpsc::channel(4);
    let copier = Copier { handle, task: task.name, in_container, stream, client };
    tokio::spawn(async move {
        let result = tokio::select! {
            result = copier.run(tail, follow) => result,
            () = copier.client.closed() => Ok(()),
            () = copier.handle.node.halted.cancelled() => Err(std::io::Error::other("the agent is shutting down")),
        };
        // An error breaks the response off, so that the client does not take it for the whole log.
        if let Err(error) = result {
            let _ = copier.client.send(Err(error)).await;
        }
    });
    Ok(raw_bytes(Body::from_stream(futures::stream::poll_fn(move |context| chunks.poll_recv(context)))))
}
