//! The controller: the HTTP API, beside the loops.

pub(crate) mod loopback;
mod options;

pub(crate) use options::ControllerOptions;

pub(crate) async fn run(
    _etcd: crate::store::EtcdConfig,
    _options: ControllerOptions,
    _listener: tokio::net::TcpListener,
    _shutdown: tokio_util::sync::CancellationToken,
) -> anyhow::Result<()> {
    anyhow::bail!("the controller is not built yet")
}
