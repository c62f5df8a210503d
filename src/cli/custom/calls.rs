//! Reading, following and writing the objects of an [`ApiKind`].

use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::ApiKind;
use crate::cli::output;
use crate::cli::text::NONE;
use crate::client::{self, Client, Query, Update, WatchEvent};
use crate::model::{ApplyOutcome, CustomObject, ObjectMeta, Preview};
use crate::store::Backoff;

/// As long as a watch of a built-in kind tries to get back in touch.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(10);

/// What to ask the server for.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cli) enum Form {
    Objects,
    Table { wide: bool },
}

/// One object, whole or as a row of a table.
#[derive(Clone, Default)]
pub(in crate::cli) struct Item {
    pub metadata: ObjectMeta,
    pub object: Value,
    pub headings: Vec<String>,
    pub cells: Vec<String>,
}

impl Form {
    fn accept(self) -> Option<&'static str> {
        (self != Self::Objects).then_some("application/json;as=Table;v=v1;g=meta.k8s.io")
    }

    /// The items in a table, or in one object.
    fn items(self, answer: &Value, columns: &Value) -> Result<Vec<Item>> {
        let metadata = |object: &Value| ObjectMeta::deserialize(&object["metadata"]).context("unexpected metadata");
        let Self::Table { wide } = self else {
            return Ok(vec![Item { metadata: metadata(answer)?, object: answer.clone(), ..Item::default() }]);
        };
        // A watch need not repeat the columns.
        let own = &answer["columnDefinitions"];
        let columns = elements(if elements(own).is_empty() { columns } else { own });
        let item = |row: &Value| {
            let shown = columns.iter().zip(elements(&row["cells"]));
            let shown = shown.filter(|(column, _)| wide || column["priority"].as_i64().unwrap_or(0) == 0);
            let (headings, cells) = shown.map(|(column, it)| (cell(&column["name"]).to_uppercase(), cell(it))).unzip();
            Ok(Item { metadata: metadata(&row["object"])?, object: Value::Null, headings, cells })
        };
        elements(&answer["rows"]).iter().map(item).collect()
    }

    fn listed(self, list: &Value) -> Result<Vec<Item>> {
        let parts = if self == Self::Objects { elements(&list["items"]) } else { std::slice::from_ref(list) };
        Ok(parts.iter().map(|part| self.items(part, &Value::Null)).collect::<Result<Vec<_>>>()?.concat())
    }
}

fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => NONE.into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl ApiKind {
    fn path<'a>(&'a self, namespace: Option<&'a str>, rest: &[&'a str]) -> Vec<&'a str> {
        let mut path: Vec<&str> = ["apis"].into_iter().chain(self.api_version.split('/')).collect();
        path.extend(namespace.filter(|_| self.namespaced).into_iter().flat_map(|name| ["namespaces", name]));
        path.push(&self.plural);
        path.extend(rest);
        path
    }

    pub async fn get(&self, client: &Client, namespace: &str, name: &str, form: Form) -> Result<Item> {
        let path = self.path(Some(namespace), &[name]);
        let (answer, _) = client.raw(Method::GET, &path, &[], form.accept(), None).await?;
        form.items(&answer, &Value::Null)?.pop().context("the server's table has no row")
    }

    pub async fn list(&self, client: &Client, query: &Query, form: Form) -> Result<Vec<Item>> {
        form.listed(&self.raw_list(client, query, form).await?)
    }

    async fn raw_list(&self, client: &Client, query: &Query, form: Form) -> Result<Value, client::Error> {
        let path = self.path(query.namespace.as_deref(), &[]);
        Ok(client.raw(Method::GET, &path, &query.parameters(), form.accept(), None).await?.0)
    }

    /// Lists, then watches, and lists again whenever the watch breaks, for as long as the output is read.
    pub async fn follow(
        &self,
        client: &Client,
        query: &Query,
        form: Form,
        mut take: impl FnMut(Update<Item>) -> Result<()>,
    ) -> Result<()> {
        let path = self.path(query.namespace.as_deref(), &[]);
        let mut list = self.raw_list(client, query, form).await?;
        loop {
            take(Update::Listed(form.listed(&list)?))?;
            let mut parameters = query.parameters();
            parameters.push(("resourceVersion", cell(&list["metadata"]["resourceVersion"])));
            let mut events = match client.raw_watch(&path, &parameters, form.accept()).await {
                Ok(events) => events,
                Err(error) => futures::stream::iter([Err(error)]).boxed(),
            };
            loop {
                if output::reader_left() {
                    return Ok(());
                }
                let (answer, event): (_, fn(Item) -> WatchEvent<Item>) = match events.next().await {
                    Some(Ok(WatchEvent::Added(it) | WatchEvent::Modified(it))) => (it, WatchEvent::Modified),
                    Some(Ok(WatchEvent::Deleted(it))) => (it, WatchEvent::Deleted),
                    Some(Err(error)) if !error.is_outage() && error.code() != Some(410) => return Err(error.into()),
                    _ => break,
                };
                for item in form.items(&answer, &list["columnDefinitions"])? {
                    take(Update::Changed(event(item)))?;
                }
            }
            let (mut backoff, give_up) = (Backoff::reconnect(), Instant::now() + OUTAGE_PATIENCE);
            list = loop {
                backoff.wait().await;
                match self.raw_list(client, query, form).await {
                    Err(error) if error.is_outage() && Instant::now() < give_up => {}
                    other => break other?,
                }
            };
        }
    }

    pub async fn apply(&self, client: &Client, object: &CustomObject) -> Result<ApplyOutcome> {
        let path = self.path(Some(&object.metadata.namespace), &[&object.metadata.name, "apply"]);
        let (_, headers) = client.raw(Method::PUT, &path, &[], None, Some(&json!(object))).await?;
        let outcome = headers.get("Orch-Outcome").and_then(|value| value.to_str().ok()).unwrap_or_default();
        serde_json::from_value(outcome.into()).context("unexpected Orch-Outcome header")
    }

    pub async fn preview(&self, client: &Client, object: &CustomObject) -> Result<Preview> {
        let path = self.path(Some(&object.metadata.namespace), &[&object.metadata.name, "preview"]);
        let (preview, _) = client.raw(Method::POST, &path, &[], None, Some(&json!(object))).await?;
        serde_json::from_value(preview).context("unexpected preview")
    }

    /// Gives the finalizers that hold the object, which are none once it is gone.
    pub async fn delete(
        &self,
        client: &Client,
        namespace: &str,
        name: &str,
        propagation: &str,
    ) -> Result<Vec<String>, client::Error> {
        let (path, options) = (self.path(Some(namespace), &[name]), json!({"propagationPolicy": propagation}));
        let (answer, _) = client.raw(Method::DELETE, &path, &[], None, Some(&options)).await?;
        Ok(elements(&answer["metadata"]["finalizers"]).iter().map(cell).collect())
    }
}
