use orch::model::{Job, ObjectMeta};
use orch::runtime::Failure;
use orch::testing::{DevCluster, eventually};

use super::worker::{Worker, WorkerSpec, run};

#[tokio::test]
async fn a_worker_runs_and_is_cleaned_up() -> Result<(), Failure> {
    let dev = DevCluster::start_with(env!("CARGO_BIN_EXE_orchd"))?;
    let (client, entry) = (dev.client(), dev.folder().join("default.demo"));
    client.install::<WorkerSpec>().await?;
    tokio::spawn(run(dev.client(), dev.etcd(), dev.folder().into(), std::future::pending()));

    let spec = WorkerSpec { command: "exec sleep 600".into(), replicas: 2 };
    client.create(&Worker::new(ObjectMeta::named("default", "demo"), spec)).await?;
    let worker = eventually("two instances", async || {
        client.get::<Worker>("default", "demo").await.ok().filter(|worker| worker.status.running == 2)
    })
    .await;
    assert!(entry.exists());
    assert_eq!(client.events(&worker).await?[0].spec.reason, "Applied");

    client.delete::<Worker>("default", "demo").await?;
    eventually("its job to go", async || client.find::<Job>("default", "demo").await.ok()?.is_none().then_some(()))
        .await;
    assert!(!entry.exists());
    Ok(())
}
