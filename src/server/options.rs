//! The controller's settings.

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::model::Duration;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct ControllerOptions {
    /// Where to serve the API; must be a loopback address
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7646")]
    pub listen: SocketAddr,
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
    /// The keys that encrypt secrets in etcd, one a line, each from `openssl rand -base64 32`; the first seals, all open
    #[arg(long, value_name = "FILE")]
    pub secrets_key: Option<PathBuf>,
    #[command(flatten)]
    pub dns: super::discovery::DnsOptions,
}
