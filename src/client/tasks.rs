//! What agents serve: commands, files, signals, restarts and usage.
//!
//! Where no task is named, the group's leader is meant, or else its only main task.

use std::pin::pin;

use futures::stream::{self, BoxStream, SplitStream};
use futures::{SinkExt, Stream, StreamExt, TryStreamExt};
use reqwest::header::CONTENT_TYPE;
use reqwest::{RequestBuilder, Upgraded, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_util::task::AbortOnDropHandle;

use super::http::child;
use super::{Client, Error, Query};
use crate::model::{
    Allocation, AllocationUsage, EXEC_PROTOCOL, ExecInput, ExecOutput, Folder, NodeUsage, Signal, TerminalSize,
    UsageList,
};
use crate::net;

/// How to run a command in a task.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExecOptions {
    /// The task. The default is the group's leader, or else its only main task.
    pub task: Option<String>,
    /// Give the command a terminal of this size.
    pub terminal: Option<TerminalSize>,
}

/// What is at a path in a task's folders.
pub enum Contents {
    /// A folder's entries.
    Folder(Folder),
    /// A file's bytes.
    File(BoxStream<'static, Result<Vec<u8>, Error>>),
}

#[derive(Deserialize)]
struct Done {
    task: String,
}

impl Client {
    /// Starts a command in a running task, without a shell. Its standard input ends with `input` at the latest.
    ///
    /// The output ends with [`ExecOutput::Exit`] or with an error. Dropping it ends the command.
    pub async fn exec<I: Stream<Item = ExecInput> + Send + 'static>(
        &self,
        namespace: &str,
        allocation: &str,
        command: &[String],
        options: &ExecOptions,
        input: I,
    ) -> Result<impl Stream<Item = Result<ExecOutput, Error>> + Send + Unpin + use<I>, Error> {
        let terminal = options.terminal.map(|size| format!("{}x{}", size.columns, size.rows));
        let request = self.http.get(self.allocation_url(namespace, allocation, "exec")?);
        let request = request.query(&[("task", &options.task), ("terminal", &terminal)]);
        let request = command.iter().fold(request, |request, word| request.query(&[("command", word)]));
        let response = self.send_patiently(net::ask_for_websocket(request, EXEC_PROTOCOL)).await?;
        let (mut outgoing, incoming) = net::websocket(response).await.map_err(|error| self.bad_answer(error))?.split();

        let feeder = AbortOnDropHandle::new(tokio::spawn(async move {
            let input = input.chain(stream::iter([ExecInput::EndOfStdin]));
            let mut messages = pin!(input.flat_map(|input| stream::iter(input.encode())));
            // If the connection breaks, the output says so.
            while let Some(message) = messages.next().await
                && outgoing.send(Message::binary(message)).await.is_ok()
            {}
        }));
        let output = stream::try_unfold(Some((self.clone(), incoming, feeder)), |session| async move {
            let Some((client, mut incoming, feeder)) = session else { return Ok(None) };
            let output = tokio::select! {
                output = client.next_output(&mut incoming) => output?,
                error = client.first_failure_of("healthz") => return Err(error),
            };
            let goes_on = !matches!(output, ExecOutput::Exit(_));
            Ok(Some((output, goes_on.then_some((client, incoming, feeder)))))
        });
        Ok(output.boxed())
    }

    /// Reads a file or folder. `path` starts at the task's working folder, and `alloc/` is what its group shares.
    pub async fn files(
        &self,
        namespace: &str,
        allocation: &str,
        task: Option<&str>,
        path: &str,
    ) -> Result<Contents, Error> {
        let request = self.http.get(self.allocation_url(namespace, allocation, "files")?);
        let response = self.send_patiently(request.query(&[("task", task), ("path", Some(path))])).await?;
        if response.headers().get(CONTENT_TYPE).is_some_and(|it| it == "application/json") {
            return Ok(Contents::Folder(self.decode(&self.body(response).await?)?));
        }
        Ok(Contents::File(self.endless_body(response, "healthz").map_ok(Vec::from).boxed()))
    }

    /// Sends a signal to the main process of a running task, and returns the task's name.
    pub async fn signal(
        &self,
        namespace: &str,
        allocation: &str,
        task: Option<&str>,
        signal: Signal,
    ) -> Result<String, Error> {
        let request = self.http.post(self.allocation_url(namespace, allocation, "signal")?);
        let request = request.query(&[("task", task), ("signal", Some(&signal.to_string()))]);
        self.call_patiently(request).await.map(|Done { task }| task)
    }

    /// Restarts a running task in place, and returns its name once it runs again. This counts as no failure.
    pub async fn restart_task(&self, namespace: &str, allocation: &str, task: Option<&str>) -> Result<String, Error> {
        let request = self.http.post(self.allocation_url(namespace, allocation, "restart")?);
        self.call_patiently(request.query(&[("task", task)])).await.map(|Done { task }| task)
    }

    /// Measures the allocations that match and have not ended. One that cannot be measured says why.
    pub async fn allocation_usage(&self, query: &Query) -> Result<Vec<AllocationUsage>, Error> {
        match &query.namespace {
            Some(namespace) => self.usage(&["namespaces", namespace, "allocations"], query).await,
            None => self.usage(&["allocations"], query).await,
        }
    }

    /// Measures the machines of the nodes that match. One that cannot be measured says why.
    pub async fn node_usage(&self, query: &Query) -> Result<Vec<NodeUsage>, Error> {
        self.usage(&["nodes"], query).await
    }

    async fn usage<T: DeserializeOwned>(&self, path: &[&str], query: &Query) -> Result<Vec<T>, Error> {
        let url = path.iter().copied().try_fold(child(self.api_url()?, "usage")?, child)?;
        self.call_patiently(self.http.get(url).query(&query.parameters())).await.map(|UsageList { items }| items)
    }

    async fn call_patiently<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        self.decode(&self.body(self.send_patiently(request).await?).await?)
    }

    async fn next_output(&self, incoming: &mut SplitStream<WebSocketStream<Upgraded>>) -> Result<ExecOutput, Error> {
        loop {
            match incoming.next().await {
                Some(Ok(Message::Binary(bytes))) => return ExecOutput::decode(&bytes).map_err(Error::CutOff),
                Some(Ok(Message::Close(_)) | Err(_)) | None => {
                    return Err(self.unreachable("the connection broke before the command ended".into()));
                }
                Some(Ok(_)) => {}
            }
        }
    }

    fn allocation_url(&self, namespace: &str, allocation: &str, operation: &str) -> Result<Url, Error> {
        child(self.object_url::<Allocation>(namespace, allocation)?, operation)
    }
}
