//! Readiness, and the audit behind `orchctl doctor`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;

use super::Api;
use super::error::{ApiError, ApiResult};
use crate::model::{Controller, Diagnosis, Finding, Leader};
use crate::runtime::CONTROLLERS_PREFIX;
use crate::state::audit::audit;
use crate::store::election;

pub(super) async fn ready(State(api): State<Arc<Api>>) -> ApiResult<&'static str> {
    api.mirror.subscribe().borrow().clone()?;
    api.etcd.read([election::KEY]).await?;
    Ok("ok\n")
}

pub(super) async fn diagnosis(State(api): State<Arc<Api>>) -> ApiResult<Json<Diagnosis>> {
    api.mirror.sync(&api.etcd).await?;
    let (revision, [leader]) = api.etcd.read([election::KEY]).await?;
    let listed = api.etcd.list(CONTROLLERS_PREFIX, revision).await?;
    let controllers: Vec<Controller> =
        listed.iter().filter_map(|raw| serde_json::from_slice(&raw.value).ok()).collect();
    let holder = leader.and_then(|raw| serde_json::from_slice::<Leader>(&raw.value).ok());
    let leader = controllers
        .iter()
        .find(|controller| holder.as_ref().is_some_and(|holder| holder.metadata.name == controller.metadata.name));

    let audit = tokio::task::spawn_blocking(move || audit(&api.mirror.cluster.read())).await;
    let mut findings = audit.map_err(|error| ApiError::new(500, "InternalError", error.to_string()))?;
    if leader.is_none() {
        findings.push(Finding {
            invariant: "one leader".into(),
            message: "no controller leads, so nothing is scheduled".into(),
            once_settled: true,
        });
    }
    let leader = leader.map(|controller| controller.address.clone());
    Ok(Json(Diagnosis {
        leader,
        controllers: controllers.into_iter().map(|controller| controller.address).collect(),
        findings,
    }))
}
