//! Gathers real usage from agents. A node that cannot be asked is a line in the answer, never a failure of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use reqwest::Method;
use serde::Deserialize;

use super::agent::Agent;
use crate::model::{AllocationUsage, NodeUsage, Resources, UsageList, UsageSample};
use crate::server::error::{ApiError, ApiResult};
use crate::server::read::Selection;
use crate::server::target::Target;
use crate::server::{Api, read};
use crate::state::{Table, View};

const NODES_AT_ONCE: usize = 128;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Options {
    label_selector: String,
    field_selector: String,
    name_prefix: String,
}

pub(super) async fn list(
    State(api): State<Arc<Api>>,
    target: Target,
    options: Result<Query<Options>, QueryRejection>,
) -> ApiResult<Response> {
    if !matches!(target.kind.table, Table::Node | Table::Allocation) || !target.name.is_empty() {
        return Err(ApiError::new(404, "NotFound", "only nodes and allocations have usage"));
    }
    let Query(options) = options.map_err(|rejection| ApiError::bad_request(rejection.body_text()))?;
    let selection = Selection::new(&target, &options.label_selector, &options.field_selector, &options.name_prefix)?;
    api.mirror.sync(&api.etcd).await?;
    let views = read::select(&api.mirror.cluster.read(), &target, &selection);
    let views = read::in_order(views);
    Ok(match target.kind.table {
        Table::Node => Json(UsageList { items: nodes(&api, &views).await }).into_response(),
        _ => Json(UsageList { items: allocations(&api, &views).await }).into_response(),
    })
}

async fn nodes(api: &Api, views: &[View]) -> Vec<NodeUsage> {
    let names = || views.iter().map(|view| view.metadata().name.clone());
    let samples = sample_all(api, names().map(|name| (name, Vec::new())).collect()).await;
    let cluster = api.mirror.cluster.read();
    let usage = |(name, sample): (String, Result<UsageSample, String>)| {
        let (node, machine) = (cluster.node(&name), sample.and_then(|sample| sample.machine));
        NodeUsage {
            reserved: node.map_or(Resources::NONE, |node| node.used()),
            capacity: node.and_then(|node| node.info()).map_or(Resources::NONE, |info| info.capacity),
            machine: machine.as_ref().ok().copied(),
            message: machine.err().unwrap_or_default(),
            name,
        }
    };
    samples.into_iter().map(usage).collect()
}

async fn allocations(api: &Api, views: &[View]) -> Vec<AllocationUsage> {
    let mut live = Vec::new();
    let mut ids = BTreeMap::<String, Vec<String>>::new();
    for view in views {
        if let View::Allocation(allocation) = view
            && !allocation.has_ended()
        {
            ids.entry(allocation.node().into()).or_default().push(allocation.id().into());
            live.push(allocation);
        }
    }
    let mut samples = sample_all(api, ids).await;
    let mut items = Vec::new();
    for allocation in live {
        let tasks = match samples.get_mut(allocation.node()) {
            Some(Ok(sample)) => sample.allocations.remove(allocation.id()),
            Some(Err(why)) => Some(Err(why.clone())),
            None => None,
        };
        let (tasks, spec) = (tasks.unwrap_or_else(|| Err("its agent left it out".into())), allocation.spec());
        items.push(AllocationUsage {
            namespace: allocation.object.metadata.namespace.clone(),
            name: allocation.id().into(),
            job: spec.job_ref.name.clone(),
            group: spec.group.clone(),
            index: spec.index,
            node_name: spec.node_name.clone(),
            reserved: spec.resources,
            message: tasks.as_ref().err().cloned().unwrap_or_default(),
            tasks: tasks.unwrap_or_default(),
        });
    }
    items
}

/// Asks each node once, about its machine and those allocations.
async fn sample_all(api: &Api, ids: BTreeMap<String, Vec<String>>) -> BTreeMap<String, Result<UsageSample, String>> {
    let ask = |(node, ids): (String, Vec<String>)| async move {
        let sample = sample(api, &node, &ids).await.map_err(|error| error.0.message);
        (node, sample)
    };
    stream::iter(ids).map(ask).buffer_unordered(NODES_AT_ONCE).collect().await
}

async fn sample(api: &Api, node: &str, ids: &[String]) -> ApiResult<UsageSample> {
    let agent = Agent::of(api, &api.mirror.cluster.read(), node)?;
    let request = agent.request(Method::POST, "/v1/usage").json(ids);
    agent.wait_for(async { request.send().await?.error_for_status()?.json().await }).await
}
