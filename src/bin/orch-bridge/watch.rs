//! Follows both sides. What it hears only says where to look.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::TryStreamExt;
use kube::runtime::watcher::{self, Event};
use orch::client::{Query, Update, WatchEvent};
use orch::model::Job;
use parking_lot::Mutex;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::kubernetes::key_of;
use crate::sync::Bridge;
use crate::{Key, mark};

const PAUSE: Duration = Duration::from_secs(2);

pub enum News {
    /// An object, or a job of the bridge's.
    Changed(Key),
    /// Somebody else's job, which matters only if an object has its name.
    Foreign(Key),
    /// A watch began or broke, so anything may have changed unseen.
    Anything,
}

/// Which watches are up, by name.
#[derive(Default)]
pub struct Readiness(Mutex<BTreeMap<String, bool>>);

impl Readiness {
    pub fn obstacle(&self) -> Option<String> {
        let watches = self.0.lock();
        let down = watches.iter().find(|(_, is_up)| !**is_up).map(|(name, _)| format!("not following {name}"));
        down.or_else(|| watches.is_empty().then(|| "waiting for Kubernetes".into()))
    }
}

#[derive(Clone, Copy)]
enum Side {
    Kubernetes,
    Orch,
}

struct Watch {
    bridge: Arc<Bridge>,
    namespace: Option<String>,
    name: String,
    readiness: Arc<Readiness>,
    news: Sender<News>,
}

/// A scope is a namespace, or `None` for all.
pub fn start(bridge: &Arc<Bridge>, scopes: &[Option<String>], readiness: &Arc<Readiness>) -> Receiver<News> {
    let (news, receiver) = channel(1024);
    for namespace in scopes {
        for (side, what) in [(Side::Kubernetes, "Kubernetes' jobs.orch.io"), (Side::Orch, "orch's jobs")] {
            let name = format!("{what} in {}", namespace.as_deref().unwrap_or("all namespaces"));
            let (bridge, readiness) = (Arc::clone(bridge), Arc::clone(readiness));
            readiness.0.lock().insert(name.clone(), false);
            tokio::spawn(
                Watch { bridge, namespace: namespace.clone(), name, readiness, news: news.clone() }.keep_up(side),
            );
        }
    }
    receiver
}

impl Watch {
    async fn keep_up(self, side: Side) {
        let mut reported = String::new();
        while !self.news.is_closed() {
            let ended = match side {
                Side::Kubernetes => self.follow_kubernetes().await,
                Side::Orch => self.follow_orch().await,
            };
            let error = ended.err().map_or("the watch ended".into(), |error| error.to_string());
            let was_up = self.readiness.0.lock().insert(self.name.clone(), false) == Some(true);
            if was_up || error != reported {
                tracing::warn!(error, "cannot follow {}", self.name);
                reported = error;
            }
            // The statuses must now say that they are out of date.
            if was_up && matches!(side, Side::Orch) {
                let _ = self.news.send(News::Anything).await;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn listed(&self) -> Result<()> {
        self.readiness.0.lock().insert(self.name.clone(), true);
        tracing::info!("following {}", self.name);
        self.tell(News::Anything).await
    }

    async fn tell(&self, news: News) -> Result<()> {
        self.news.send(news).await.map_err(|_| anyhow!("the bridge is stopping"))
    }

    /// It ends at the first error: kube would go on, but without a sign that it is back in touch.
    async fn follow_kubernetes(&self) -> Result<()> {
        let api = self.bridge.kubernetes.api(self.namespace.as_deref());
        let mut events = pin!(watcher::watcher(api, watcher::Config::default()));
        while let Some(event) = events.try_next().await? {
            match event {
                Event::Apply(object) | Event::InitApply(object) | Event::Delete(object) => {
                    self.tell(News::Changed(key_of(&object))).await?;
                }
                Event::InitDone => self.listed().await?,
                Event::Init => {}
            }
        }
        Ok(())
    }

    async fn follow_orch(&self) -> Result<()> {
        let query = self.namespace.as_deref().map_or_else(Query::all, Query::namespace);
        let mut updates = self.bridge.orch.follow::<Job>(&query);
        while let Some(update) = updates.try_next().await? {
            let jobs = match update {
                Update::Listed(jobs) => self.listed().await.map(|()| jobs)?,
                Update::Changed(WatchEvent::Added(job) | WatchEvent::Modified(job) | WatchEvent::Deleted(job)) => {
                    vec![job]
                }
            };
            for job in jobs {
                let is_own = mark::source(&self.bridge.cluster, &job).is_some();
                let key = Key { namespace: job.metadata.namespace, name: job.metadata.name };
                self.tell(if is_own { News::Changed(key) } else { News::Foreign(key) }).await?;
            }
        }
        Ok(())
    }
}
