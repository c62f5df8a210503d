//! Get, list and watch. One object is read from etcd, and many from the mirror once it has caught up.

mod page;
mod selector;
mod watch;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::Uri;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

pub(super) use self::page::select;
use self::page::{Cursor, Page};
pub(super) use self::selector::Selection;
use super::error::{ApiError, ApiResult};
use super::kinds::Kind;
use super::kubernetes::table::TableOptions;
use super::kubernetes::{applied, core_events, kubectl_command};
use super::target::Target;
use super::{Api, secrets, write};
use crate::model::{CustomObject, Revision};
use crate::state::{Key, Record, Table, View};
use crate::store::{Raw, StoreError, codec};

/// How many objects are written out at a time, so that a long list is never in memory as text.
const CHUNK: usize = 256;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListOptions {
    label_selector: String,
    field_selector: String,
    name_prefix: String,
    limit: usize,
    r#continue: String,
    resource_version: String,
    resource_version_match: String,
    watch: Flag,
    allow_watch_bookmarks: Flag,
    send_initial_events: Option<Flag>,
    timeout_seconds: Option<u32>,
}

/// Clients spell these in several ways.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
struct Flag(bool);

impl TryFrom<String> for Flag {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "1" => Ok(Self(true)),
            "" | "false" | "0" => Ok(Self(false)),
            other => Err(format!("must be true or false, not {other:?}")),
        }
    }
}

impl ListOptions {
    fn resource_version(&self) -> ApiResult<Revision> {
        match self.resource_version.as_str() {
            "" => Ok(Revision::ABSENT),
            text => text.parse().map_err(ApiError::bad_request),
        }
    }

    /// Where the list begins, unless it is a fresh one.
    fn cursor(&self) -> ApiResult<Option<Cursor>> {
        match (self.r#continue.as_str(), self.resource_version_match.as_str(), self.resource_version()?) {
            ("", "Exact", revision) if revision != Revision::ABSENT => Ok(Some(Cursor { revision, last: None })),
            ("", "" | "NotOlderThan", _) => Ok(None),
            ("", ..) => {
                Err(ApiError::bad_request("resourceVersionMatch is NotOlderThan, or Exact with a resourceVersion"))
            }
            (token, ..) => Cursor::decode(token).map(Some),
        }
    }
}

/// An object at the version of its kind that was asked for.
pub(super) struct Shown<'a>(pub &'a Kind, pub &'a View);

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.1 {
            View::Whole(Record::Custom(object)) if object.api_version != self.0.api_version() => {
                CustomObject { api_version: self.0.api_version(), ..CustomObject::clone(object) }.serialize(serializer)
            }
            View::Whole(Record::Event(event)) if self.0.is_core() => core_events::from_own(event).serialize(serializer),
            view => view.serialize(serializer),
        }
    }
}

/// What a read of one object gives, which for a secret has its values.
pub(super) fn in_full(api: &Api, kind: &Kind, view: &View) -> ApiResult<Value> {
    match view {
        View::Whole(Record::Secret(sealed)) => Ok(json!(secrets::opened(api, sealed)?)),
        _ => Ok(json!(Shown(kind, view))),
    }
}

/// The object as it is now, by a linearizable read.
pub(super) async fn find(api: &Api, target: &Target) -> ApiResult<Option<View>> {
    let table = target.kind.table;
    // What is not restored yet must not pass for deleted.
    if matches!(*api.mirror.subscribe().borrow(), Err(StoreError::Restoring)) {
        return Err(StoreError::Restoring.into());
    }
    if matches!(table, Table::Allocation | Table::JobVersion) {
        api.mirror.sync(&api.etcd).await?;
        return Ok(api.mirror.cluster.read().view(table, &target.namespace, &target.name));
    }
    let key = target.key();
    let other_key = key.sibling(table.other_half().unwrap_or(table));
    let (one, other) = if table == Table::Job {
        let (_, [job, status]) = api.etcd.read([&key.to_string(), &other_key.to_string()]).await?;
        // A damaged status is about to be written afresh.
        (job, decode(&other_key, status).unwrap_or_default())
    } else {
        let (_, [whole]) = api.etcd.read([&key.to_string()]).await?;
        (whole, None)
    };
    Ok(View::from_halves(table, decode(&key, one)?.as_ref(), other.as_ref()))
}

pub(super) fn decode(key: &Key, raw: Option<Raw>) -> ApiResult<Option<Record>> {
    raw.map(|raw| codec::decode(key, &raw.value, raw.revision)).transpose().map_err(|why| ApiError::damaged(key, &why))
}

pub(super) fn is_watch(uri: &Uri) -> bool {
    Query::<ListOptions>::try_from_uri(uri).is_ok_and(|options| options.watch.0)
}

pub(super) async fn get(State(api): State<Arc<Api>>, target: Target, request: Parts) -> ApiResult<Response> {
    if is_watch(&request.uri) {
        return Err(ApiError::bad_request(
            "to watch one object, watch its collection with fieldSelector=metadata.name",
        ));
    }
    let mut view = find(&api, &target).await?.ok_or_else(|| target.not_found())?;
    if matches!(&view, View::Whole(Record::Namespace(namespace)) if namespace.spec.quota.is_set()) {
        api.mirror.sync(&api.etcd).await?;
        view = api.mirror.cluster.read().with_quota_use(view);
    }
    let body = match (TableOptions::of(&request)?, kubectl_command(&request)) {
        (Some(table), _) if target.operation == "scale" => table.render_scale(write::scale_of(&target, &view)?),
        (None, _) if target.operation == "scale" => write::scale_of(&target, &view)?,
        (Some(table), _) => {
            table.render(&target.kind, std::slice::from_ref(&view), json!({"resourceVersion": view.revision()}))
        }
        (None, Some("apply")) => applied::in_the_files_spelling(&view, in_full(&api, &target.kind, &view)?),
        // It prints all that it is given, and nobody expects it to print a secret's values.
        (None, Some("describe")) => json!(Shown(&target.kind, &view)),
        (None, _) => in_full(&api, &target.kind, &view)?,
    };
    Ok(([(CACHE_CONTROL, "no-store")], Json(body)).into_response())
}

pub(super) async fn list(State(api): State<Arc<Api>>, target: Target, request: Parts) -> ApiResult<Response> {
    let options = Query::<ListOptions>::try_from_uri(&request.uri);
    let Query(options) = options.map_err(|rejection| ApiError::bad_request(rejection.body_text()))?;
    let selection = Selection::new(&target, &options.label_selector, &options.field_selector, &options.name_prefix)?;
    let table = TableOptions::of(&request)?;
    api.mirror.sync(&api.etcd).await?;
    if options.watch.0 {
        return watch::start(api, target, selection, table, &options, &request);
    }

    let Page { revision, mut views, next } =
        page::read(&api.mirror, &target, &selection, options.cursor()?, options.limit)?;
    if target.kind.table == Table::Namespace {
        let cluster = api.mirror.cluster.read();
        views = views.into_iter().map(|view| cluster.with_quota_use(view)).collect();
    }
    let mut metadata = json!({"resourceVersion": revision});
    if let Some(next) = next {
        metadata["continue"] = next.encode().into();
    }
    let kind = target.kind;
    if let Some(table) = table {
        return Ok(Json(table.render(&kind, &views, metadata)).into_response());
    }
    let (api_version, list_kind) = (json!(kind.api_version()), json!(format!("{}List", kind.names.kind)));
    let head = format!(r#"{{"apiVersion":{api_version},"kind":{list_kind},"metadata":{metadata},"items":["#);
    let items = stream::iter(views.into_iter().enumerate()).chunks(CHUNK).map(move |chunk| {
        let mut text = Vec::new();
        for (position, view) in chunk {
            text.extend((position > 0).then_some(b','));
            append_json(&mut text, &Shown(&kind, &view));
        }
        text
    });
    Ok(json_stream(stream::iter([head.into_bytes()]).chain(items).chain(stream::iter([b"]}\n".to_vec()]))))
}

pub(super) fn in_order(mut views: Vec<View>) -> Vec<View> {
    views.sort_by(|a, b| {
        (&a.metadata().namespace, &a.metadata().name).cmp(&(&b.metadata().namespace, &b.metadata().name))
    });
    views
}

pub(super) fn append_json(text: &mut Vec<u8>, value: &impl serde::Serialize) {
    // Writing to memory cannot fail, and these values have nothing that serde_json refuses.
    let _ = serde_json::to_writer(text, value);
}

pub(super) fn json_stream(chunks: impl futures::Stream<Item = Vec<u8>> + Send + 'static) -> Response {
    ([(CONTENT_TYPE, "application/json")], Body::from_stream(chunks.map(Ok::<_, Infallible>))).into_response()
}
