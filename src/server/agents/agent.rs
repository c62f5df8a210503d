//! The way to one node's agent.

use std::fmt::Display;
use std::net::SocketAddr;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::model::identity;
use crate::net::tls::{Credentials, Trust};
use crate::server::error::{ApiError, ApiResult};
use crate::server::{Api, enrol};
use crate::state::Cluster;

/// How long an agent may ignore a probe while a request waits for its answer.
const ANSWER_PATIENCE: Duration = Duration::from_secs(5);
/// The same once a stream is under way. It is longer because a user's session is at stake.
const STREAM_PATIENCE: Duration = Duration::from_secs(20);

pub(super) struct Agent {
    node: String,
    address: SocketAddr,
    scheme: &'static str,
    http: reqwest::Client,
    shutdown: CancellationToken,
}

impl Agent {
    pub fn of(api: &Api, cluster: &Cluster, node: &str) -> ApiResult<Self> {
        // Without a lease the last known address may be another agent's by now.
        let Some(lease) = cluster.node(node).and_then(|node| node.lease.as_ref()) else {
            return Err(ApiError::new(410, "Gone", format!("node {node} is gone or down")));
        };
        let address = &lease.spec.address;
        let address = address
            .parse()
            .map_err(|_| ApiError::unavailable(format!("node {node} gives {address:?} as its agent's address")))?;
        let (scheme, http) = match &api.tls {
            Some(tls) => {
                ("https", client_of(tls, cluster, node).map_err(|error| ApiError::unavailable(format!("{error:#}")))?)
            }
            None => ("http", api.agents.clone()),
        };
        Ok(Self { node: node.into(), address, scheme, http, shutdown: api.shutdown.clone() })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}://{}{path}", self.scheme, self.address))
    }

    pub async fn send(&self, request: RequestBuilder) -> ApiResult<Response> {
        self.wait_for(request.send()).await
    }

    /// A step may take as long as it needs, as a restart does, while the agent shows that it is alive.
    pub async fn wait_for<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> ApiResult<T> {
        let result = tokio::select! {
            result = step => result.map_err(|error| self.complaint(anyhow::Error::from(error).root_cause())),
            why = self.silence(ANSWER_PATIENCE) => Err(why),
        };
        result.map_err(ApiError::unavailable)
    }

    /// Ends when a stream must be given up, and says why.
    pub async fn interruption(&self) -> String {
        let silence = self.shutdown.run_until_cancelled(self.silence(STREAM_PATIENCE));
        silence.await.unwrap_or_else(|| "the controller is shutting down".into())
    }

    pub fn complaint(&self, why: impl Display) -> String {
        format!("the agent of node {} at {} does not answer: {why}", self.node, self.address)
    }

    async fn silence(&self, patience: Duration) -> String {
        loop {
            sleep(patience / 4).await;
            match timeout(patience, self.request(Method::GET, "/healthz").send()).await {
                Ok(Ok(_)) => {}
                Ok(Err(error)) => return self.complaint(anyhow::Error::from(error).root_cause()),
                Err(_) => return self.complaint(format!("it has been silent for {}s", patience.as_secs())),
            }
        }
    }
}

/// Any agent can write any node's address, so only the certificate says who answers there.
fn client_of(tls: &Credentials, cluster: &Cluster, node: &str) -> anyhow::Result<reqwest::Client> {
    let trust = match enrol::enrolment(cluster, node) {
        Some(enrolment) => Trust::Key(identity::of_node(node), enrolment.key_hash.clone()),
        None => Trust::Name(identity::of_node(node)),
    };
    Ok(crate::net::tls_client(tls.client_config(trust)?).build()?)
}
