//! A typed client for the HTTP API.
//!
//! ```no_run
//! use orch::client::{Client, Query};
//! use orch::model::Allocation;
//!
//! # async fn example() -> Result<(), orch::client::Error> {
//! let client = Client::new("http://127.0.0.1:7646")?;
//! let query = Query::namespace("default").field("spec.jobRef.name", "web");
//! for allocation in client.list::<Allocation>(&query).await?.items {
//!     println!("{} is on {}", allocation.metadata.name, allocation.spec.node_name);
//! }
//! # Ok(())
//! # }
//! ```

mod builder;
mod discovery;
mod error;
mod http;
#[cfg(feature = "full")]
pub(crate) mod kubeconfig;
mod launch;
mod objects;
mod operations;
mod query;
mod raw;
mod tasks;
mod watch;

use std::sync::Arc;

use reqwest::Url;

pub use builder::ClientBuilder;
pub(crate) use builder::Identity;
pub use error::Error;
pub use operations::{JobWrite, LogOptions};
pub use query::Query;
pub use tasks::*;
pub use watch::{Update, WatchEvent};

use crate::model::{List, Preview, Resource};

/// A connection to one controller. Clones share their connections.
///
/// It uses no proxy, and a call to a server that is down or silent fails within seconds.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    /// Its host is the name that the server's certificate must have.
    base: Url,
    address: Arc<str>,
    settings: Arc<ClientBuilder>,
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").field("address", &self.address).finish_non_exhaustive()
    }
}

impl Client {
    /// Reads one object. Kinds that have no namespace ignore `namespace`.
    pub async fn get<R: Resource>(&self, namespace: &str, name: &str) -> Result<R, Error> {
        self.call(self.http.get(self.object_url::<R>(namespace, name)?)).await
    }

    /// Like [`get`](Self::get), with `None` for an object that does not exist.
    pub async fn find<R: Resource>(&self, namespace: &str, name: &str) -> Result<Option<R>, Error> {
        match self.get(namespace, name).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Reads every object that matches. Secrets come without their values.
    pub async fn list<R: Resource>(&self, query: &Query) -> Result<List<R>, Error> {
        self.call(self.select::<R>(query)?).await
    }

    /// Says what [`apply_object`](Self::apply_object) would do.
    pub(crate) async fn preview_plain<R: Resource>(&self, object: &R) -> Result<Preview, Error> {
        self.call(self.http.post(self.operation_url(object, "preview")?).json(object)).await
    }

    fn operation_url<R: Resource>(&self, object: &R, operation: &str) -> Result<Url, Error> {
        http::child(self.object_url::<R>(namespace_of(object), &object.metadata().name)?, operation)
    }

    fn select<R: Resource>(&self, query: &Query) -> Result<reqwest::RequestBuilder, Error> {
        Ok(self.http.get(self.collection_url::<R>(query.namespace.as_deref())?).query(&query.parameters()))
    }
}

fn namespace_of<R: Resource>(object: &R) -> &str {
    match object.metadata().namespace.as_str() {
        "" => crate::model::DEFAULT_NAMESPACE,
        namespace => namespace,
    }
}
