//! The agent's command-line flags.

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::model::{Bytes, Cpu, Duration, PortRange, check_node_name};

/// How an agent is set up, apart from where etcd is.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct AgentOptions {
    /// The node's name [default: the host name]
    #[arg(long, value_parser = node_name)]
    pub name: Option<String>,
    /// Where the node's identity and its tasks' files and logs are kept
    #[arg(long, value_name = "DIR", default_value = "/var/lib/orch")]
    pub data_dir: PathBuf,
    /// The loopback address on which logs are served; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7647")]
    pub listen: SocketAddr,
    /// How long the node stays ready after its agent goes silent
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = lease_ttl)]
    pub lease_ttl: Duration,
    /// The node's datacenter
    #[arg(long, value_name = "NAME", default_value = "dc1", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub datacenter: String,
    /// The ways in which tasks may run here
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "process,docker")]
    pub drivers: Vec<DriverName>,
    /// Where dynamic ports come from
    #[arg(long, value_name = "FIRST-LAST", default_value_t)]
    pub port_range: PortRange,
    /// A fact for constraints on meta.KEY; repeat it for several
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub meta: Vec<(String, String)>,
    /// The CPU to offer, such as 4 or 3500m [default: all cores]
    #[arg(long, value_name = "CORES")]
    pub cpu: Option<Cpu>,
    /// The memory to offer, such as 8Gi [default: all memory]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<Bytes>,
}

impl AgentOptions {
    /// What the flags give when only the data folder is named.
    pub fn new(data_dir: PathBuf) -> Self {
        Self {
            name: None,
            data_dir,
            listen: SocketAddr::from(([127, 0, 0, 1], 7647)),
            lease_ttl: Duration::from_secs(10),
            datacenter: "dc1".into(),
            drivers: vec![DriverName::Process, DriverName::Docker],
            port_range: PortRange::default(),
            meta: Vec::new(),
            cpu: None,
            memory: None,
        }
    }
}

/// A way to run tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum DriverName {
    Process,
    Docker,
}

pub(super) fn node_name(text: &str) -> Result<String, String> {
    check_node_name(text).map(|()| text.into())
}

fn lease_ttl(text: &str) -> Result<Duration, String> {
    let ttl: Duration = text.parse()?;
    if ttl < Duration::from_secs(2) { Err("etcd's shortest lease is 2s".into()) } else { Ok(ttl) }
}

fn key_and_value(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.into(), value.into())),
        _ => Err("write KEY=VALUE".into()),
    }
}
