//! Watches, served from the mirror's journal. A watcher holds only its position, so one that stops
//! reading costs nothing, and is told to list again if it ever goes on.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use futures::{StreamExt, stream};
use serde::Serialize;

use super::Api;
use super::error::ApiResult;
use super::kinds::Target;
use super::read::{CHUNK, ListOptions, append_json, in_order, json_stream, select};
use super::selector::Selection;
use crate::model::{Revision, Status};
use crate::state::{Table, View};

#[derive(Serialize)]
struct WatchEvent<T> {
    r#type: &'static str,
    object: T,
}

struct Watcher {
    api: Arc<Api>,
    table: Table,
    selection: Selection,
    /// It has had every change up to here.
    position: Revision,
    era: u64,
}

pub(super) fn start(
    api: Arc<Api>,
    target: &Target,
    selection: Selection,
    options: &ListOptions,
) -> ApiResult<Response> {
    let asked = options.resource_version()?;
    let (present, position, era) = {
        let cluster = api.mirror.cluster.read();
        let era = api.mirror.journal.lock().era;
        match asked {
            Revision::ABSENT => (select(&cluster, target, &selection), cluster.revision(), era),
            // The mirror has just caught up, so a later revision is from before a restore.
            _ if asked > cluster.revision() => {
                return Ok(json_stream(stream::iter([expired(format!(
                    "revision {asked} is not one of this cluster's"
                ))])));
            }
            _ => (Vec::new(), asked, era),
        }
    };
    let present =
        stream::iter(in_order(present)).chunks(CHUNK).map(|views| lines(views.into_iter().map(|view| ("ADDED", view))));

    let (shutdown, timeout) = (api.shutdown.clone(), options.timeout_seconds.filter(|seconds| *seconds > 0));
    let end = async move {
        match timeout {
            Some(seconds) => {
                drop(tokio::time::timeout(Duration::from_secs(seconds.into()), shutdown.cancelled()).await)
            }
            None => shutdown.cancelled().await,
        }
    };
    let watcher = Watcher { api, table: target.kind.table, selection, position, era };
    let changes = stream::unfold(Some(watcher), async |watcher| {
        let mut watcher = watcher?;
        Some(match watcher.next().await {
            Ok(text) => (text, Some(watcher)),
            Err(why) => (expired(why), None),
        })
    });
    Ok(json_stream(present.chain(changes.take_until(end))))
}

impl Watcher {
    async fn next(&mut self) -> Result<Vec<u8>, String> {
        let mut progress = self.api.mirror.subscribe();
        loop {
            progress.borrow_and_update().as_ref().map_err(ToString::to_string)?;
            let events = self
                .take_events()
                .ok_or_else(|| format!("the changes after revision {} are no longer kept", self.position))?;
            if !events.is_empty() {
                return Ok(lines(events));
            }
            progress.changed().await.map_err(|_| "the controller is stopping")?;
        }
    }

    /// Takes whole revisions, so that a watch which ends between two chunks can be resumed.
    fn take_events(&mut self) -> Option<Vec<(&'static str, View)>> {
        let journal = self.api.mirror.journal.lock();
        let mut events = Vec::new();
        for (revision, observed) in journal.after(self.position).filter(|_| journal.era == self.era)? {
            if events.len() >= CHUNK && revision > self.position {
                break;
            }
            self.position = revision;
            if observed.table == self.table || observed.table.other_half() == Some(self.table) {
                let [old, new] = observed.views().map(|view| view.filter(|view| self.selection.matches(view)));
                events.extend(match (old, new) {
                    (None, Some(new)) => Some(("ADDED", new.at(revision))),
                    (Some(_), Some(new)) => Some(("MODIFIED", new.at(revision))),
                    (Some(old), None) => Some(("DELETED", old.at(revision))),
                    (None, None) => None,
                });
            }
        }
        Some(events)
    }
}

fn lines<T: Serialize>(events: impl IntoIterator<Item = (&'static str, T)>) -> Vec<u8> {
    let mut text = Vec::new();
    for (r#type, object) in events {
        append_json(&mut text, &WatchEvent { r#type, object });
        text.push(b'\n');
    }
    text
}

fn expired(why: String) -> Vec<u8> {
    lines([("ERROR", Status::failure(410, "Expired", format!("{why}: list again")))])
}
