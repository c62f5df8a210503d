use mirrors::{MirrorSpec, run};
use orch::client::Client;
use orch::runtime::Failure;
use orch::store::EtcdConfig;

#[tokio::main]
async fn main() -> Result<(), Failure> {
    tracing_subscriber::fmt().init();
    let [_, api, etcd] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: mirrors API_URL ETCD_URLS".into());
    };
    let client = Client::new(api)?;
    client.install::<MirrorSpec>().await?;
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    run(client, EtcdConfig::new(etcd.split(',')), interrupted).await
}
