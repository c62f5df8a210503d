//! URLs, time limits, and turning answers into values or errors.

use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use reqwest::{RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::error::{root_cause, tls_trouble};
use super::{Client, Error};
use crate::model::{API_VERSION, ApplyOutcome, Resource, Status};

/// Longer than the server waits for etcd, so that an outage of etcd is reported as one.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(8);
/// How long a stream may be quiet before the server is asked whether it is still there.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);

impl Client {
    /// The server's URL.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub(super) fn api_url(&self) -> Result<Url, Error> {
        self.group_url(API_VERSION)
    }

    fn group_url(&self, api_version: &str) -> Result<Url, Error> {
        api_version.split('/').try_fold(child(self.base.clone(), "apis")?, child)
    }

    pub(super) fn collection_url<R: Resource>(&self, namespace: Option<&str>) -> Result<Url, Error> {
        let group = self.group_url(R::API_VERSION)?;
        match namespace.filter(|_| R::NAMESPACED) {
            Some(namespace) => ["namespaces", namespace, R::PLURAL].into_iter().try_fold(group, child),
            None => child(group, R::PLURAL),
        }
    }

    pub(super) fn object_url<R: Resource>(&self, namespace: &str, name: &str) -> Result<Url, Error> {
        child(self.collection_url::<R>(Some(namespace))?, name)
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let response = self.send(request).await?;
        self.decode(&self.body(response).await?)
    }

    /// Sends a request, and turns any answer but a success into an error.
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        self.accepted(self.promptly(request.send()).await?).await
    }

    /// Like [`send`](Self::send), for an answer that may rightly take long. The server must stay alive meanwhile.
    pub(super) async fn send_patiently(&self, request: RequestBuilder) -> Result<Response, Error> {
        let response = tokio::select! {
            response = request.send() => response.map_err(|error| self.failure(&error))?,
            error = self.first_failure_of("healthz") => return Err(error),
        };
        self.accepted(response).await
    }

    async fn accepted(&self, response: Response) -> Result<Response, Error> {
        let code = response.status();
        if code.is_success() || code == reqwest::StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response);
        }
        let body = self.body(response).await?;
        match serde_json::from_slice::<Status>(&body) {
            Ok(status) => Err(Error::Api(Box::new(status))),
            Err(_) => {
                let start: String = String::from_utf8_lossy(&body).trim().chars().take(200).collect();
                Err(self.bad_answer(format!("{code} {start}").trim_end()))
            }
        }
    }

    pub(super) async fn body(&self, mut response: Response) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = self.promptly(response.chunk()).await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// A body that may rightly be quiet for long. While it is, the `probe` route must keep answering.
    pub(super) fn endless_body(
        &self,
        response: Response,
        probe: &'static str,
    ) -> BoxStream<'static, Result<Bytes, Error>> {
        stream::try_unfold((self.clone(), response), move |(client, mut response)| async move {
            let chunk = tokio::select! {
                chunk = response.chunk() => chunk.map_err(|error| client.failure(&error))?,
                error = client.first_failure_of(probe) => return Err(error),
            };
            Ok(chunk.map(|chunk| (chunk, (client, response))))
        })
        .boxed()
    }

    pub(super) async fn first_failure_of(&self, probe: &str) -> Error {
        loop {
            sleep(PROBE_INTERVAL).await;
            let answer = async { self.send(self.http.get(child(self.base.clone(), probe)?)).await };
            if let Err(error) = answer.await {
                return error;
            }
        }
    }

    pub(super) fn decode<T: DeserializeOwned>(&self, json: &[u8]) -> Result<T, Error> {
        serde_json::from_slice(json).map_err(|error| self.bad_answer(error))
    }

    pub(super) fn outcome_of(&self, write: &Response) -> Result<ApplyOutcome, Error> {
        let outcome = write.headers().get("Orch-Outcome").and_then(|value| value.to_str().ok()).unwrap_or_default();
        serde_json::from_value(outcome.into()).map_err(|error| self.bad_answer(format!("Orch-Outcome header: {error}")))
    }

    pub(super) fn bad_answer(&self, cause: impl ToString) -> Error {
        Error::BadAnswer { address: self.address().to_owned(), cause: cause.to_string() }
    }

    pub(super) fn unreachable(&self, cause: String) -> Error {
        Error::Unreachable { address: self.address().to_owned(), cause }
    }

    fn failure(&self, error: &reqwest::Error) -> Error {
        match tls_trouble(error, self.base.scheme() == "https") {
            Some(cause) => Error::Tls { address: self.address().to_owned(), cause },
            None => self.unreachable(root_cause(error)),
        }
    }

    async fn promptly<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Error> {
        match timeout(SILENCE_TIMEOUT, step).await {
            Ok(result) => result.map_err(|error| self.failure(&error)),
            Err(_) => Err(self.unreachable(format!("no answer in {}s", SILENCE_TIMEOUT.as_secs()))),
        }
    }
}

/// Appends one percent-encoded segment.
pub(super) fn child(mut url: Url, segment: &str) -> Result<Url, Error> {
    // No encoding keeps these from being read as a step within the path, and URLs drop tabs and line breaks.
    if matches!(segment, "" | "." | "..") || segment.contains(char::is_control) {
        return Err(Error::BadArgument(format!("{segment:?} is not a valid name")));
    }
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().push(segment);
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Job, Node};

    #[test]
    fn a_name_stays_one_path_segment() {
        let client = Client::new("127.0.0.1:1").unwrap();
        let url = client.object_url::<Job>("a/b", "../x?y#z %2e").unwrap();
        assert_eq!(url.path(), "/apis/orch.io/v1/namespaces/a%2Fb/jobs/..%2Fx%3Fy%23z%20%252e");
        assert_eq!(client.object_url::<Node>("ignored", "n").unwrap().path(), "/apis/orch.io/v1/nodes/n");
        for name in ["", ".", "..", "w\teb"] {
            assert!(matches!(client.object_url::<Job>("default", name), Err(Error::BadArgument(_))), "{name:?}");
        }
    }

    #[test]
    fn an_address_that_cannot_work_is_refused() {
        for address in ["", "ftp://127.0.0.1:1", "127.0.0.1:port", "http://127.0.0.1:1?x"] {
            assert!(Client::new(address).unwrap_err().to_string().contains("not a server address"), "{address}");
        }
    }
}
