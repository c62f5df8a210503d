//! Calls on kinds that are known only at run time.

use futures::stream::{BoxStream, StreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use super::http::child;
use super::{Client, Error, WatchEvent};

pub(super) const MERGE_PATCH: &str = "application/merge-patch+json";

impl Client {
    /// One call in JSON. `path` starts at the server's root, and the body of a `PATCH` is a merge patch.
    pub(crate) async fn raw(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, String)],
        accept: Option<&str>,
        body: Option<&Value>,
    ) -> Result<(Value, HeaderMap), Error> {
        let is_patch = method == Method::PATCH;
        let mut request = self.raw_request(method, path, query, accept)?;
        if is_patch {
            request = request.header(CONTENT_TYPE, MERGE_PATCH);
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        let response = self.send(request).await?;
        let headers = response.headers().clone();
        Ok((self.decode(&self.body(response).await?)?, headers))
    }

    /// Like [`watch`](Self::watch), for the collection at `path`. `query` says which `resourceVersion` to start at.
    pub(crate) async fn raw_watch(
        &self,
        path: &[&str],
        query: &[(&str, String)],
        accept: Option<&str>,
    ) -> Result<BoxStream<'static, Result<WatchEvent<Value>, Error>>, Error> {
        Ok(self.watch_list::<Value>(self.raw_request(Method::GET, path, query, accept)?).await?.boxed())
    }

    fn raw_request(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, String)],
        accept: Option<&str>,
    ) -> Result<RequestBuilder, Error> {
        let url = path.iter().copied().try_fold(self.base.clone(), child)?;
        Ok(self.http.request(method, url).query(query).header(ACCEPT, accept.unwrap_or("application/json")))
    }
}
