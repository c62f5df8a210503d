//! Leave for one request. What stays open is judged again whenever a token, role or binding changes.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::Response;
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::audit::Notes;
use super::need::Need;
use super::{Caller, DISTRUSTED, forbidden};
use crate::model::Revision;
use crate::server::Api;
use crate::server::connection::Peer;
use crate::server::error::{ApiError, ApiResult};
use crate::state::access::{Deed, Proof};
use crate::store::{Mirror, clock};

/// How long a session may go on while this controller would not hear of a revocation.
const BLIND_TIME: Duration = Duration::from_secs(30);
/// Nothing tells a session that `ca.crt` has changed, or that the clock has stepped.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(in crate::server) struct Grant {
    pub caller: Caller,
    api: Arc<Api>,
    peer: Option<Peer>,
    need: Need,
    pub(super) notes: Notes,
}

impl Grant {
    pub(super) fn new(api: Arc<Api>, caller: Caller, peer: Option<Peer>, need: Need, notes: Notes) -> Self {
        Self { caller, api, peer, need, notes }
    }

    pub fn of(request: &Request) -> ApiResult<Self> {
        let grant = request.extensions().get::<Self>().cloned();
        grant.ok_or_else(|| ApiError::new(500, "InternalError", "the request has not passed the access check"))
    }

    /// For what only the body shows. It takes the mirror's lock.
    pub(super) fn require(&self, deed: &Deed, why: &str) -> ApiResult<()> {
        match self.caller.may(&self.api.mirror.cluster.read(), deed) {
            true => Ok(()),
            false => Err(forbidden(&self.caller, format!("{deed}, which {why} needs"))),
        }
    }

    /// Tells the audit log that nothing will be written.
    pub fn note_dry_run(&self, name: &str) {
        self.notes.write(name, true);
    }

    /// Ends when the request would no longer be let in, and says why.
    pub async fn ended(self) -> String {
        let Some(expires_at) = self.caller.expires_at else { return pending().await };
        let mut changes = self.api.access_changes.0.subscribe();
        let why = loop {
            let (is_blind, now) = (*changes.borrow_and_update(), clock::now());
            if is_blind && self.caller.depends_on_cluster() {
                break "this controller has lost etcd, and cannot tell whether you are still allowed".into();
            }
            if self.caller.proof == Proof::Certificate && !self.peer.as_ref().is_some_and(Peer::is_trusted) {
                break DISTRUSTED.into();
            }
            let refusal = {
                let cluster = self.api.mirror.cluster.read();
                let lapse = self.caller.lapse(&cluster, now).map(str::to_owned);
                lapse.or_else(|| self.need.check(&self.caller, &cluster).err().map(|error| error.0.message))
            };
            if let Some(why) = refusal {
                break why;
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep(Duration::from(expires_at.since(now)).min(LONGEST_SLEEP)) => {}
            }
        };
        self.notes.log_cut();
        why
    }

    /// Breaks a streamed answer off when the leave ends, so that the client does not take it for the whole.
    pub(super) fn cut_when_ended(self, response: Response) -> Response {
        if self.caller.proof == Proof::NotAsked || response.body().size_hint().exact().is_some() {
            return response;
        }
        response.map(|body| {
            let (mut chunks, mut ended) = (body.into_data_stream(), self.ended().fuse().boxed());
            Body::from_stream(stream::poll_fn(move |context| match ended.poll_unpin(context) {
                Poll::Ready(why) => Poll::Ready(Some(Err(axum::Error::new(io::Error::other(why))))),
                Poll::Pending => chunks.poll_next_unpin(context),
            }))
        })
    }
}

/// Wakes the open sessions, which so cost nothing while only other things change. Its value is whether the mirror has
/// been out of touch for too long.
pub(in crate::server) struct Changes(watch::Sender<bool>);

impl Changes {
    pub fn new() -> Self {
        Self(watch::Sender::new(false))
    }

    pub async fn follow(&self, mirror: &Mirror) {
        let (mut progress, mut seen) = (mirror.subscribe(), (0, Revision::ABSENT));
        loop {
            let reached = progress.borrow_and_update().as_ref().ok().copied();
            let Some(reached) = reached else {
                let is_back = async { progress.wait_for(Result::is_ok).await.is_ok() };
                if timeout_at(Instant::now() + BLIND_TIME, is_back).await.is_err() {
                    self.0.send_replace(true);
                }
                continue;
            };
            let is_touched = {
                let journal = mirror.journal.lock();
                let (era, position) = std::mem::replace(&mut seen, (journal.era, reached));
                let changes = journal.after(position).filter(|_| journal.era == era);
                changes.is_none_or(|mut changes| changes.any(|(_, observed)| observed.table.grants_access()))
            };
            if is_touched || *self.0.borrow() {
                self.0.send_replace(false);
            }
            if progress.changed().await.is_err() {
                return;
            }
        }
    }
}
