use std::fs;

use mirrors::{Mirror, MirrorSpec, run};
use orch::client::Client;
use orch::model::{Job, ObjectMeta};
use orch::runtime::Failure;
use orch::testing::{DevCluster, eventually};

async fn wait_for_running(client: &Client, count: u32) {
    eventually("the status to count the instances", async || {
        client.get::<Mirror>("default", "demo").await.ok().filter(|mirror| mirror.status.running == count)
    })
    .await;
}

#[tokio::test]
async fn a_mirror_copies_scales_and_is_cleaned_up() -> Result<(), Failure> {
    tracing_subscriber::fmt().with_test_writer().try_init().ok();
    let dev = DevCluster::start()?;
    let (client, folder) = (dev.client(), dev.folder().join("mirrored"));
    let (source, target) = (folder.join("the source"), folder.join("the \"$target\""));
    fs::create_dir_all(&source)?;
    fs::write(source.join("note"), "hello")?;
    client.install::<MirrorSpec>().await?;
    tokio::spawn(run(dev.client(), dev.etcd(), std::future::pending()));

    let spec = MirrorSpec { source: source.clone(), target: target.clone(), copies: 1 };
    client.create(&Mirror::new(ObjectMeta::named("default", "demo"), spec)).await?;
    eventually("the copy", async || fs::read_to_string(target.join("note")).ok().filter(|text| text == "hello")).await;
    wait_for_running(&client, 1).await;

    eventually("an update without a conflict", async || {
        let mut mirror = client.get::<Mirror>("default", "demo").await.ok()?;
        mirror.spec.copies = 2;
        client.update(&mirror).await.ok()
    })
    .await;
    wait_for_running(&client, 2).await;

    client.delete::<Mirror>("default", "demo").await?;
    eventually("it to go", async || client.find::<Mirror>("default", "demo").await.ok()?.is_none().then_some(())).await;
    assert!(!target.exists(), "the finalizer removes the target before the mirror goes");
    eventually("its job to go", async || client.find::<Job>("default", "demo").await.ok()?.is_none().then_some(()))
        .await;
    assert_eq!(fs::read_dir(&folder)?.count(), 1, "only the source is left");
    assert_eq!(fs::read_to_string(source.join("note"))?, "hello");
    Ok(())
}
