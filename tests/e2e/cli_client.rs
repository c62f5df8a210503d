//! The public API client, which orchctl is built on.

use futures::TryStreamExt;
use orch::client::{Client, Query, WatchEvent};
use orch::model::Job;

use crate::harness::{Cluster, DEADLINE, job};

#[test]
fn the_client_creates_updates_watches_and_deletes_and_errors_carry_the_status() {
    let cluster = Cluster::start(0);
    let client = Client::new(&cluster.url()).unwrap();
    let web: Job = serde_json::from_value(job("web", "service", 0, "exec sleep 600")).unwrap();
    let story = async {
        let query = Query::namespace("default").labels("tier=front");
        let start = client.list::<Job>(&query).await.unwrap().metadata.resource_version;
        let mut created = client.create(&web).await.unwrap();
        assert_eq!(client.create(&web).await.unwrap_err().status().unwrap().reason, "AlreadyExists");

        created.metadata.labels.insert("tier".into(), "front".into());
        client.update(&created).await.unwrap();
        created.metadata.labels.insert("tier".into(), "back".into());
        assert_eq!(client.update(&created).await.unwrap_err().code(), Some(409));

        let mut invalid = web.clone();
        invalid.spec["groups"][0]["count"] = (-1).into();
        let refusal = client.apply(&invalid, None).await.unwrap_err();
        assert_eq!(refusal.status().unwrap().details.causes[0].field, "spec.groups[0].count");

        assert_eq!(client.find::<Job>("default", "web/stop?x#").await.unwrap(), None);
        client.delete::<Job>("default", "web").await.unwrap();
        let mut events = client.watch::<Job>(&query, start).await.unwrap();
        assert!(matches!(events.try_next().await.unwrap(), Some(WatchEvent::Added(job)) if job.metadata.name == "web"));
        while !matches!(events.try_next().await.unwrap().unwrap(), WatchEvent::Deleted(_)) {}
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(DEADLINE, story).await.unwrap() });
}
