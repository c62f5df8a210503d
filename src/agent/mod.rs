//! The node agent: leases its node's name, runs the node's allocations and reports on them.

mod options;

use tokio_util::sync::CancellationToken;

pub(crate) use options::{AgentOptions, DriverName};

use crate::store::EtcdConfig;

/// What becomes of the tasks when the agent is asked to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnShutdown {
    /// They go on running, and the next agent on the data folder takes them over.
    LeaveTasks,
    /// They are stopped, and the next agent on the data folder starts them again.
    StopTasks,
}

/// Runs an agent until `shutdown` is cancelled.
pub(crate) async fn run(
    _etcd: EtcdConfig,
    _options: AgentOptions,
    _on_shutdown: OnShutdown,
    _shutdown: CancellationToken,
) -> anyhow::Result<()> {
    anyhow::bail!("the agent is not built yet")
}
