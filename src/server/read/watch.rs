//! Watches, served from the mirror's journal. A watcher holds only its position, and one that stops reading is cut off.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ConnectInfo;
use axum::http::request::Parts;
use axum::response::Response;
use futures::stream;
use serde::Serialize;
use serde_json::json;
use tokio::sync::mpsc::{self, error::SendTimeoutError};
use tokio::time::{Instant, sleep_until};

use super::{CHUNK, ListOptions, Selection, Shown, append_json, in_order, json_stream, select};
use crate::model::{Revision, Status};
use crate::server::Api;
use crate::server::connection::Peer;
use crate::server::error::ApiResult;
use crate::server::kubernetes::table::TableOptions;
use crate::server::target::Target;
use crate::state::View;

/// How long a client may leave events unread, once the network's buffers are full.
const PATIENCE: Duration = Duration::from_secs(15);
/// How much text is made before it is sent. With the one piece that waits, it bounds what a watcher costs.
const PIECE_BYTES: usize = 128 << 10;
const BOOKMARK_EVERY: Duration = Duration::from_secs(10);
/// Far enough for a timer, and near enough not to overflow one.
const NEVER: Duration = Duration::from_secs(86_400 * 365);

#[derive(Serialize)]
struct WatchEvent<T> {
    r#type: &'static str,
    object: T,
}

type Event = (&'static str, View);

struct Watcher {
    api: Arc<Api>,
    target: Target,
    selection: Selection,
    table: Option<TableOptions>,
    wants_bookmarks: bool,
    /// It has had every change up to here.
    position: Revision,
    era: u64,
    client: mpsc::Sender<Vec<u8>>,
    peer: Option<Peer>,
}

pub(super) fn start(
    api: Arc<Api>,
    target: Target,
    selection: Selection,
    table: Option<TableOptions>,
    options: &ListOptions,
    request: &Parts,
) -> ApiResult<Response> {
    let (asked, marks_end) = (options.resource_version()?, options.send_initial_events.is_some_and(|flag| flag.0));
    let (present, position, era) = {
        let cluster = api.mirror.cluster.read();
        let era = api.mirror.journal.lock().era;
        match (asked, options.send_initial_events.map(|flag| flag.0)) {
            // The mirror has just caught up, so a later revision is from before a restore.
            _ if asked > cluster.revision() => {
                return Ok(json_stream(stream::iter([expired(&format!(
                    "revision {asked} is not one of this cluster's"
                ))])));
            }
            (Revision::ABSENT, None) | (_, Some(true)) => {
                (select(&cluster, &target, &selection), cluster.revision(), era)
            }
            (Revision::ABSENT, Some(false)) => (Vec::new(), cluster.revision(), era),
            _ => (Vec::new(), asked, era),
        }
    };
    let timeout = options.timeout_seconds.filter(|seconds| *seconds > 0).map(|it| Duration::from_secs(it.into()));
    let end = Instant::now() + timeout.unwrap_or(NEVER);
    let (client, mut lines) = mpsc::channel(1);
    let peer = request.extensions.get::<ConnectInfo<Peer>>().map(|info| info.0.clone());
    let (shutdown, wants_bookmarks) = (api.shutdown.clone(), options.allow_watch_bookmarks.0);
    let watcher = Watcher { api, target, selection, table, wants_bookmarks, position, era, client, peer };
    tokio::spawn(shutdown.run_until_cancelled_owned(watcher.run(present, marks_end, end)));
    Ok(json_stream(stream::poll_fn(move |context| lines.poll_recv(context))))
}

impl Watcher {
    /// `None` when the client has gone.
    async fn run(mut self, present: Vec<View>, marks_end: bool, end: Instant) -> Option<()> {
        self.send_events(in_order(present).into_iter().map(|view| ("ADDED", view)).collect()).await?;
        if marks_end {
            self.send(self.bookmark(true)).await?;
        }
        let (mut progress, mut told, mut mark_at) =
            (self.api.mirror.subscribe(), self.position, Instant::now() + BOOKMARK_EVERY);
        loop {
            let following = progress.borrow_and_update().as_ref().map(drop).map_err(ToString::to_string);
            let events = match following.and_then(|()| self.take_events()) {
                Ok(events) => events,
                Err(why) => return self.send(expired(&why)).await,
            };
            let (is_idle, now) = (events.is_empty(), Instant::now());
            if let Some((_, last)) = events.last() {
                told = last.revision();
                self.send_events(events).await?;
            }
            if now >= mark_at.min(end) {
                if self.wants_bookmarks && (told < self.position || now >= end) {
                    self.send(self.bookmark(false)).await?;
                }
                (told, mark_at) = (self.position, now + BOOKMARK_EVERY);
            }
            if now >= end || (is_idle && self.has_outlived_its_kind()) {
                return Some(());
            }
            if is_idle {
                tokio::select! {
                    changed = progress.changed() => changed.ok()?,
                    () = sleep_until(mark_at.min(end)) => {}
                    () = self.client.closed() => return None,
                }
            }
        }
    }

    /// Whether the kind's definition is gone, and the client has had every change before that.
    fn has_outlived_its_kind(&self) -> bool {
        let Some(key) = self.target.kind.definition_key() else { return false };
        let cluster = self.api.mirror.cluster.read();
        let is_behind = || self.api.mirror.journal.lock().after(self.position).is_none_or(|mut it| it.next().is_some());
        cluster.record(&key).is_none() && !is_behind()
    }

    async fn send(&self, text: Vec<u8>) -> Option<()> {
        let sent = self.client.send_timeout(text, PATIENCE).await;
        if let (Err(SendTimeoutError::Timeout(_)), Some(peer)) = (&sent, &self.peer) {
            tracing::warn!(
                "cutting off {}, which has stopped reading its watch of {}",
                peer.address,
                self.target.kind.names.plural
            );
            peer.cut_off();
        }
        sent.ok()
    }

    /// Takes whole revisions, so that a watch which ends between two chunks can be resumed.
    fn take_events(&mut self) -> Result<Vec<Event>, String> {
        let (journal, mut events) = (self.api.mirror.journal.lock(), Vec::new());
        let changes = journal.after(self.position).filter(|_| journal.era == self.era);
        let changes =
            changes.ok_or_else(|| format!("the changes after revision {} are no longer kept", self.position))?;
        for (revision, observed) in changes {
            if events.len() >= CHUNK && revision > self.position {
                break;
            }
            self.position = revision;
            if observed.concerns(self.target.kind.table) {
                let [old, new] = observed.views().map(|view| view.filter(|view| self.selection.matches(view)));
                events.extend(match (old, new) {
                    (None, Some(new)) => Some(("ADDED", new.at(revision))),
                    (Some(_), Some(new)) => Some(("MODIFIED", new.at(revision))),
                    (Some(old), None) => Some(("DELETED", old.at(revision))),
                    (None, None) => None,
                });
            }
        }
        Ok(events)
    }

    /// A piece ends only where a revision does.
    async fn send_events(&self, events: Vec<Event>) -> Option<()> {
        let (kind, mut text, mut revision) = (&self.target.kind, Vec::new(), Revision::ABSENT);
        for (r#type, view) in events {
            if std::mem::replace(&mut revision, view.revision()) != view.revision() && text.len() >= PIECE_BYTES {
                self.send(std::mem::take(&mut text)).await?;
            }
            match self.table {
                Some(table) => {
                    let metadata = json!({"resourceVersion": view.revision()});
                    append_line(&mut text, r#type, table.render(kind, &[view], metadata));
                }
                None => append_line(&mut text, r#type, Shown(kind, &view)),
            }
        }
        if text.is_empty() { Some(()) } else { self.send(text).await }
    }

    fn bookmark(&self, ends_initial_events: bool) -> Vec<u8> {
        let (kind, mut metadata, mut text) = (&self.target.kind, json!({"resourceVersion": self.position}), Vec::new());
        if ends_initial_events {
            metadata["annotations"] = json!({"k8s.io/initial-events-end": "true"});
        }
        let object = match self.table {
            Some(table) => table.render(kind, &[], metadata),
            None => json!({"apiVersion": kind.api_version(), "kind": kind.names.kind, "metadata": metadata}),
        };
        append_line(&mut text, "BOOKMARK", object);
        text
    }
}

fn append_line(text: &mut Vec<u8>, r#type: &'static str, object: impl Serialize) {
    append_json(text, &WatchEvent { r#type, object });
    text.push(b'\n');
}

fn expired(why: &str) -> Vec<u8> {
    let mut text = Vec::new();
    append_line(&mut text, "ERROR", Status::failure(410, "Expired", format!("{why}: list again")));
    text
}
