//! The agent's HTTP routes, which serve tasks' output.

mod container;
mod copy;
mod files;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use tokio::sync::mpsc;

pub(super) use container::archive;

use super::Node;
use super::shim::rotation::{Limits, LogFiles};
use crate::model::{LogPolicy, Status, TaskState};
use crate::server::loopback;

pub(super) fn limits(policy: &LogPolicy) -> Limits {
    Limits { files: policy.max_files.into(), file_size: policy.max_file_size.get() }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stream {
    #[default]
    Stdout,
    Stderr,
}

impl Stream {
    fn files(self, folder: &std::path::Path) -> LogFiles {
        LogFiles { folder: folder.into(), stream: if self == Self::Stdout { "stdout" } else { "stderr" } }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    task: String,
    stream: Stream,
    tail: Option<usize>,
    follow: bool,
}

pub(super) fn router(node: Arc<Node>) -> Router {
    Router::new()
        .route("/v1/allocations/{id}/log", get(log))
        .fallback(async || failure(StatusCode::NOT_FOUND, "an agent serves only /v1/allocations/ID/log".into()))
        .layer(axum::middleware::from_fn(loopback::refuse_foreign))
        .with_state(node)
}

async fn log(
    State(node): State<Arc<Node>>,
    Path(id): Path<String>,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Response {
    let Parameters { task, stream, tail, follow } = match parameters {
        Ok(Query(parameters)) => parameters,
        Err(rejection) => return failure(StatusCode::BAD_REQUEST, rejection.body_text()),
    };
    let Some(handle) = node.handles.lock().get(&id).cloned() else {
        return failure(
            StatusCode::NOT_FOUND,
            format!("allocation {id:?} has not run on node {}, so it has no logs", node.name),
        );
    };
    let assignment = handle.assignment();
    let names = || assignment.group.tasks.iter().map(|task| task.name.as_str()).collect::<Vec<_>>().join(", ");
    let task = match (assignment.group.tasks.as_slice(), assignment.group.task(&task)) {
        (_, Some(task)) => task,
        ([only], None) if task.is_empty() => only,
        _ if task.is_empty() => return failure(StatusCode::BAD_REQUEST, format!("name one of its tasks: {}", names())),
        _ => return failure(StatusCode::NOT_FOUND, format!("it has no task {task:?}, only: {}", names())),
    };
    let in_container = task.docker.is_some();
    if in_container
        && handle.task(&task.name).is(TaskState::Running)
        && let Err(why) = node.docker.client()
    {
        return failure(StatusCode::SERVICE_UNAVAILABLE, why);
    }

    let (client, mut chunks) = mpsc::channel(4);
    let copier = copy::Copier { handle, task: task.name.clone(), in_container, stream, client };
    tokio::spawn(async move {
        let result = tokio::select! {
            result = copier.run(tail, follow) => result,
            () = copier.client.closed() => Ok(()),
            () = node.halted.cancelled() => Err(std::io::Error::other("the agent is shutting down")),
        };
        // An error breaks the response off, so that the client does not take it for the whole log.
        if let Err(error) = result {
            let _ = copier.client.send(Err(error)).await;
        }
    });
    let body = Body::from_stream(futures::stream::poll_fn(move |context| chunks.poll_recv(context)));
    ([(header::CONTENT_TYPE, "application/octet-stream"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], body)
        .into_response()
}

fn failure(code: StatusCode, message: String) -> Response {
    let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
    (code, Json(Status::failure(code.as_u16(), &reason, message))).into_response()
}
