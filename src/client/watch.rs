//! Watches, and following a query across broken watches.

use std::time::Duration;

use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{Client, Error, Query};
use crate::model::{Resource, Revision, Status};
use crate::store::Backoff;

/// How long [`Client::follow`] tries to get back in touch. A controller restarts well within it.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(10);

/// One change that a watch reports.
#[derive(Clone, Debug, PartialEq)]
pub enum WatchEvent<R> {
    /// The object was created, or began to match.
    Added(R),
    /// The object changed.
    Modified(R),
    /// The object was deleted, or no longer matches.
    Deleted(R),
}

/// One step in following a query.
#[derive(Clone, Debug, PartialEq)]
pub enum Update<R> {
    /// Everything that matches now. Forget whatever is not among it.
    Listed(Vec<R>),
    /// A change since then.
    Changed(WatchEvent<R>),
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
enum Line<R> {
    Added(R),
    Modified(R),
    Deleted(R),
    Error(Box<Status>),
}

impl Client {
    /// Reports the changes after revision `from`. An error ends the stream; one with code 410 means "list again".
    pub async fn watch<R: Resource>(
        &self,
        query: &Query,
        from: Revision,
    ) -> Result<impl Stream<Item = Result<WatchEvent<R>, Error>> + Send + Unpin + use<R>, Error> {
        self.watch_list::<R>(self.select::<R>(query)?.query(&[("resourceVersion", from.to_string())])).await
    }

    /// Turns a request for a list into a watch.
    pub(super) async fn watch_list<R: DeserializeOwned + Send + 'static>(
        &self,
        list: reqwest::RequestBuilder,
    ) -> Result<impl Stream<Item = Result<WatchEvent<R>, Error>> + Send + Unpin + use<R>, Error> {
        let chunks = self.endless_body(self.send(list.query(&[("watch", "true")])).await?, "readyz");
        let client = self.clone();
        Ok(lines(chunks).map(move |line| match client.decode(&line?)? {
            Line::Added(object) => Ok(WatchEvent::Added(object)),
            Line::Modified(object) => Ok(WatchEvent::Modified(object)),
            Line::Deleted(object) => Ok(WatchEvent::Deleted(object)),
            Line::Error(status) => Err(Error::Api(status)),
        }))
    }

    /// Lists, then watches, and lists again whenever the watch breaks.
    ///
    /// It ends only after an error: that of the first list, a refusal, or an outage that has lasted ten seconds.
    pub fn follow<R: Resource>(
        &self,
        query: &Query,
    ) -> impl Stream<Item = Result<Update<R>, Error>> + Send + Unpin + use<R> {
        let follower = Follower { client: self.clone(), query: query.clone(), watch: None };
        stream::try_unfold(follower, |mut follower| async { Ok(Some((follower.next().await?, follower))) }).boxed()
    }
}

struct Follower<R> {
    client: Client,
    query: Query,
    watch: Option<BoxStream<'static, Result<WatchEvent<R>, Error>>>,
}

impl<R: Resource> Follower<R> {
    async fn next(&mut self) -> Result<Update<R>, Error> {
        let Some(watch) = &mut self.watch else { return self.list().await };
        match watch.next().await {
            Some(Ok(event)) => return Ok(Update::Changed(event)),
            Some(Err(error)) if !error.is_outage() && error.code() != Some(410) => return Err(error),
            _ => {}
        }
        let (mut backoff, give_up) = (Backoff::reconnect(), Instant::now() + OUTAGE_PATIENCE);
        loop {
            backoff.wait().await;
            match self.list().await {
                Err(error) if error.is_outage() && Instant::now() < give_up => {}
                other => return other,
            }
        }
    }

    async fn list(&mut self) -> Result<Update<R>, Error> {
        let list = self.client.list::<R>(&self.query).await?;
        let (client, query, from) = (self.client.clone(), self.query.clone(), list.metadata.resource_version);
        self.watch = Some(stream::once(async move { client.watch(&query, from).await }).try_flatten().boxed());
        Ok(Update::Listed(list.items))
    }
}

/// Cuts a body into its lines. A line that the end of the body cuts short is dropped.
fn lines(chunks: BoxStream<'static, Result<bytes::Bytes, Error>>) -> BoxStream<'static, Result<Vec<u8>, Error>> {
    let mut partial = Vec::new();
    chunks
        .map_ok(move |chunk| {
            let mut complete = Vec::new();
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                partial.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    complete.push(Ok(std::mem::take(&mut partial)));
                }
            }
            stream::iter(complete)
        })
        .try_flatten()
        .boxed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn lines_are_whole_wherever_the_chunks_end() {
        let chunks = stream::iter(["a", "b\nc\nd", "\n", "cut"]).map(|chunk| Ok(chunk.into())).boxed();
        let lines: Vec<_> = lines(chunks).try_collect().await.unwrap();
        assert_eq!(lines, [&b"ab\n"[..], b"c\n", b"d\n"]);
    }
}
