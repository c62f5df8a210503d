//! Gets secrets and services from a controller, and moves on to another when it fails.

mod connection;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::controllers::Controllers;
use super::handle::Handle;
use crate::model::{API_VERSION, Inputs, InputsRequest, SecretValue, Wanted, identity};
use crate::net;
use crate::net::tls::{Credentials, Trust};
use crate::store::Backoff;
use connection::Connection;

/// How long to stay with a controller that cannot open a secret, before asking the others again.
const MAKE_DO_FOR: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Source {
    controllers: Arc<Controllers>,
    http: reqwest::Client,
}

impl Source {
    pub fn new(controllers: Arc<Controllers>, tls: Option<&Credentials>) -> anyhow::Result<Self> {
        let tls = tls.map(|tls| tls.client_config(Trust::Name(identity::CONTROLLER.into()))).transpose()?;
        Ok(Self { controllers, http: tls.map_or_else(net::direct_client, net::tls_client).build()? })
    }
}

/// The current values, and then each change. It never ends and never goes back in time: while no controller
/// answers it gives an `Err` that says why, and tries again. When nothing is wanted it needs no controller.
/// A slow reader skips to the latest values.
pub(super) fn follow(handle: &Handle, wanted: Wanted) -> BoxStream<'static, Result<Inputs, String>> {
    if wanted == Wanted::default() {
        return stream::iter([Ok(Inputs::default())]).chain(stream::pending()).boxed();
    }
    let (node, assignment) = (&handle.node, handle.assignment());
    let namespace = &assignment.allocation.metadata.namespace;
    let (latest, receiver) = watch::channel(Latest::default());
    let follower = Follower {
        source: node.inputs.clone(),
        path: format!("/apis/{API_VERSION}/namespaces/{namespace}/allocations/{}/inputs", handle.id),
        request: InputsRequest { node: node.name.clone(), node_id: node.data.node_id.clone(), wanted },
        latest,
    };
    let task = AbortOnDropHandle::new(tokio::spawn(follower.run()));
    let news = stream::unfold((receiver, None, task), async |(mut receiver, told, task)| {
        receiver.changed().await.ok()?;
        let Latest { inputs, trouble } = receiver.borrow_and_update().clone();
        let is_news = trouble.is_none() || inputs != told;
        let items = inputs.clone().filter(|_| is_news).map(Ok).into_iter().chain(trouble.map(Err));
        Some((stream::iter(items), (receiver, inputs, task)))
    });
    news.flatten().chain(stream::pending()).boxed()
}

#[derive(Clone, Default, PartialEq)]
struct Latest {
    inputs: Option<Inputs>,
    /// Why they may be out of date.
    trouble: Option<String>,
}

struct Follower {
    source: Source,
    path: String,
    request: InputsRequest,
    latest: watch::Sender<Latest>,
}

impl Follower {
    /// A controller catches up with etcd before its first answer, so no answer is older than the one before.
    async fn run(self) -> Infallible {
        let mut backoff = Backoff::reconnect();
        loop {
            match self.connect().await {
                Ok((mut connection, first)) => {
                    backoff.reset();
                    let is_whole = has_every_secret(&first);
                    self.update(|latest| *latest = Latest { inputs: Some(first), trouble: None });
                    let why = tokio::select! {
                        why = self.relay(&mut connection, is_whole) => why,
                        () = tokio::time::sleep(MAKE_DO_FOR), if !is_whole => "another may have the key".into(),
                    };
                    tracing::debug!("leaving the controller at {} for {}: {why}", connection.address, self.path);
                    self.source.controllers.try_last(&connection.address);
                }
                Err(why) => self.update(|latest| latest.trouble = Some(why)),
            }
            backoff.wait().await;
        }
    }

    /// The first controller that gives every secret or, failing that, one that answers at all.
    async fn connect(&self) -> Result<(Connection, Inputs), String> {
        let (mut second_best, mut failures) = (None, Vec::new());
        for address in self.source.controllers.addresses().await? {
            match Connection::open(&self.source.http, &address, &self.path, &self.request).await {
                Ok(opened) if has_every_secret(&opened.1) => return Ok(opened),
                Ok(opened) => {
                    second_best = second_best.into_iter().chain([opened]).min_by_key(|it| it.0.address.clone())
                }
                Err(why) => failures.push(format!("the controller at {address} {why}")),
            }
            self.source.controllers.try_last(&address);
        }
        // The same trouble must read the same each time, or the task's status would be written again and again.
        failures.sort();
        second_best.ok_or_else(|| failures.join("; "))
    }

    /// Passes changes on, and gives the reason to leave this controller.
    async fn relay(&self, connection: &mut Connection, was_whole: bool) -> String {
        loop {
            match connection.next().await {
                Ok(inputs) if was_whole && !has_every_secret(&inputs) => return "it cannot open a secret".into(),
                Ok(inputs) => self.update(|latest| latest.inputs = Some(inputs)),
                Err(why) => return format!("it {why}"),
            }
        }
    }

    fn update(&self, change: impl FnOnce(&mut Latest)) {
        self.latest.send_if_modified(|latest| {
            let before = latest.clone();
            change(latest);
            *latest != before
        });
    }
}

fn has_every_secret(inputs: &Inputs) -> bool {
    !inputs.secrets.values().any(|value| matches!(value, SecretValue::Unavailable(_)))
}
