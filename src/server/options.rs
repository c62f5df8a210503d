//! The controller's settings.

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::model::{Action, Duration, Request};

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct ControllerOptions {
    /// Where to serve the API; beyond loopback it needs --tls
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7646")]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub exposure: super::ListenOptions,
    /// The URL at which agents reach this controller [default: from --listen, or the host name if that is 0.0.0.0]
    #[arg(long, value_name = "URL")]
    pub advertise_url: Option<reqwest::Url>,
    /// How long a node may be without its lease before its work is replaced
    #[arg(long, value_name = "DURATION", default_value = "10s")]
    pub node_grace: Duration,
    /// How long after the leader dies another controller takes over (etcd allows no less than 2s)
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    pub lease_ttl: Duration,
    /// Collect everything that has finished after this long, instead of after each kind's own age
    #[arg(long, value_name = "DURATION")]
    pub gc_age: Option<Duration>,
    /// How much of etcd's history to keep, and how often to discard the rest; 0 leaves compaction to others
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    pub compact_every: Duration,
    /// etcd's --quota-backend-bytes, for the metrics; etcd tells it by itself only from 3.6 on
    #[arg(long, value_name = "SIZE")]
    pub etcd_quota: Option<crate::model::Bytes>,
    /// How long to go on serving after SIGTERM while /readyz fails, so that load balancers can move on
    #[arg(long, value_name = "DURATION", default_value = "0s")]
    pub shutdown_delay: Duration,
    /// The keys that encrypt secrets in etcd, one a line, each from `openssl rand -base64 32`; the first seals, all open
    #[arg(long, value_name = "FILE")]
    pub secrets_key: Option<PathBuf>,
    /// Leave a built-in loop's work to a reconciler of your own; repeat it for several, and give it to every controller
    #[arg(long = "disable-loop", value_name = "NAME")]
    pub disabled_loops: Vec<OptionalLoop>,
    #[command(flatten)]
    pub enrol: super::enrol::EnrolOptions,
    #[command(flatten)]
    pub dns: super::discovery::DnsOptions,
}

impl ControllerOptions {
    pub(super) fn advertised(&self, bound: SocketAddr) -> anyhow::Result<String> {
        let scheme = if self.exposure.tls.is_some() { "https" } else { "http" };
        if let Some(url) = &self.advertise_url {
            let origin = url.origin().ascii_serialization();
            let is_plain = url.scheme() == scheme && url.as_str().trim_end_matches('/') == origin;
            anyhow::ensure!(is_plain, "--advertise-url must be {scheme}://HOST:PORT");
            return Ok(origin);
        }
        if bound.ip().is_unspecified() {
            return Ok(format!("{scheme}://{}:{}", rustix::system::uname().nodename().to_string_lossy(), bound.port()));
        }
        Ok(format!("{scheme}://{bound}"))
    }
}

/// A loop whose work can be done through the API.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum OptionalLoop {
    Gc,
    Periodic,
    Deployment,
}

impl super::Api {
    /// The name of the loop that serves such requests, if it is disabled.
    pub(super) fn disabled_loop_for(&self, action: Action) -> Option<&'static str> {
        let (server, name) = match action {
            Action::StopAllocation => return None,
            Action::CollectGarbage => (OptionalLoop::Gc, "gc"),
            Action::Promote | Action::Pause | Action::Resume | Action::Fail => (OptionalLoop::Deployment, "deployment"),
        };
        self.disabled_loops.contains(&server).then_some(name)
    }

    /// Lets whoever waits for a request know when no built-in loop will serve it.
    pub(super) fn addressed(&self, mut request: Request) -> Request {
        let name = self.disabled_loop_for(request.spec.action);
        request.metadata.annotations.extend(name.map(|name| (Request::DISABLED_LOOP.into(), name.into())));
        request
    }
}
