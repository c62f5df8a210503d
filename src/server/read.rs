//! Get and list, from the mirror once it has caught up with etcd.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde::Deserialize;

use super::error::{ApiError, ApiResult};
use super::kinds::Target;
use super::selector::Selection;
use super::{Api, jobs, watch};
use crate::model::{API_VERSION, Revision};
use crate::state::{Cluster, JobState, ObjectKey, Table, View};

/// How many objects are written out at a time, so that a long list is never in memory as text.
pub(super) const CHUNK: usize = 256;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ListOptions {
    label_selector: String,
    field_selector: String,
    name_prefix: String,
    watch: String,
    resource_version: String,
    pub timeout_seconds: Option<u32>,
}

impl ListOptions {
    pub fn resource_version(&self) -> ApiResult<Revision> {
        match self.resource_version.as_str() {
            "" => Ok(Revision::ABSENT),
            text => text.parse().map_err(ApiError::bad_request),
        }
    }
}

pub(super) async fn get(api: &Api, target: &Target) -> ApiResult<Json<View>> {
    let view = if target.kind.table == Table::Job {
        jobs::read(api, target).await?
    } else {
        api.mirror.sync(&api.etcd).await?;
        api.mirror.cluster.read().view(target.kind.table, &target.namespace, &target.name)
    };
    view.map(Json).ok_or_else(|| target.not_found())
}

pub(super) async fn list(
    State(api): State<Arc<Api>>,
    target: Target,
    options: Result<Query<ListOptions>, QueryRejection>,
) -> ApiResult<Response> {
    let Query(options) = options.map_err(|rejection| ApiError::bad_request(rejection.body_text()))?;
    let selection = Selection::new(&target, &options.label_selector, &options.field_selector, &options.name_prefix)?;
    api.mirror.sync(&api.etcd).await?;
    match options.watch.to_ascii_lowercase().as_str() {
        "true" | "1" => return watch::start(api, &target, selection, &options),
        "" | "false" | "0" => {}
        other => return Err(ApiError::bad_request(format!("watch must be true or false, not {other:?}"))),
    }

    let (revision, views) = {
        let cluster = api.mirror.cluster.read();
        (cluster.revision(), select(&cluster, &target, &selection))
    };
    let kind = target.kind.name;
    let head = format!(
        r#"{{"apiVersion":"{API_VERSION}","kind":"{kind}List","metadata":{{"resourceVersion":"{revision}"}},"items":["#
    );
    let items = stream::iter(in_order(views).into_iter().enumerate()).chunks(CHUNK).map(|chunk| {
        let mut text = Vec::new();
        for (position, view) in chunk {
            text.extend((position > 0).then_some(b','));
            append_json(&mut text, &view);
        }
        text
    });
    let body = stream::iter([head.into_bytes()]).chain(items).chain(stream::iter([b"]}\n".to_vec()]));
    Ok(json_stream(body))
}

pub(super) fn select(cluster: &Cluster, target: &Target, selection: &Selection) -> Vec<View> {
    let (table, namespace) = (target.kind.table, target.namespace.as_str());
    let scan = |prefix: &str| cluster.scan(table, prefix).filter_map(|(key, _)| cluster.view_at(key));
    let is_wanted = |view: &View| selection.matches(view);
    let under = |name: &str| if name.is_empty() { String::new() } else { format!("{name}/") };

    if let Some(job) = selection.required("spec.jobRef.name").filter(|_| !namespace.is_empty()) {
        let records = cluster.job(&ObjectKey::new(namespace, job)).into_iter().flat_map(JobState::records);
        records
            .filter(|record| record.table() == table)
            .filter_map(|record| cluster.view_at(&record.key()))
            .filter(is_wanted)
            .collect()
    } else if table == Table::Allocation {
        scan(&under(selection.required("spec.nodeName").unwrap_or_default())).filter(is_wanted).collect()
    } else {
        scan(&under(namespace)).filter(is_wanted).collect()
    }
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
