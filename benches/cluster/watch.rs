//! Sees allocations as etcd commits them.

use std::time::{Duration, Instant};

use etcd_client::{Client, EventType, WatchOptions, WatchResponse, WatchStream};

use crate::rig::{PREFIX, Store};

const PROGRESS_EVERY: Duration = Duration::from_secs(10);

pub struct Allocations(WatchStream);

impl Allocations {
    /// From now on, over a connection of its own.
    pub fn watch(store: &Store) -> Self {
        store.finish("a watch", async {
            let etcd = Client::connect([store.cluster.etcd.url()], None).await.unwrap();
            let mut client = etcd.watch_client().max_decoding_message_size(usize::MAX);
            let options = WatchOptions::new().with_prefix();
            let mut watch = Self(client.watch(format!("{PREFIX}allocations/"), Some(options)).await.unwrap());
            assert!(watch.next().await.created());
            watch
        })
    }

    pub async fn next(&mut self) -> WatchResponse {
        self.0.message().await.unwrap().filter(|message| !message.canceled()).expect("etcd ended the watch")
    }

    /// Counts new keys until there are `wanted` or the time is up.
    pub async fn count_created(&mut self, wanted: usize, limit: Duration) -> usize {
        let (start, mut created, mut progress_at) = (Instant::now(), 0, PROGRESS_EVERY);
        while created < wanted {
            let Ok(message) = tokio::time::timeout_at((start + limit).into(), self.next()).await else { break };
            let puts = message.events().iter().filter(|event| event.event_type() == EventType::Put);
            created += puts.filter(|event| event.kv().is_some_and(|pair| pair.version() == 1)).count();
            if start.elapsed() >= progress_at {
                eprintln!("  {created} of {wanted} after {:.0?}", start.elapsed());
                progress_at = start.elapsed() + PROGRESS_EVERY;
            }
        }
        created
    }
}
