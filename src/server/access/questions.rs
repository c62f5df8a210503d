//! What callers can ask about themselves.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::routing::get;
use axum::{Extension, Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Caller;
use crate::model::{OWN_GROUP, RoleBindingSpec, Verb, WhoAmI};
use crate::server::Api;
use crate::server::error::{ApiError, ApiResult};
use crate::server::kinds::Kind;
use crate::state::access::{Deed, Proof};

/// Under `/apis/orch.io/v1`.
pub(in crate::server) fn routes() -> Router<Arc<Api>> {
    Router::new().route("/whoami", get(who_am_i)).route("/can-i", get(can_i))
}

async fn who_am_i(State(api): State<Arc<Api>>, Extension(caller): Extension<Caller>) -> Json<WhoAmI> {
    let own = |binding: &RoleBindingSpec| RoleBindingSpec { users: Vec::new(), groups: Vec::new(), ..binding.clone() };
    let roles = caller.bindings(&api.mirror.cluster.read()).map(own).collect();
    let credential = match &caller.proof {
        Proof::NotAsked => "none".into(),
        Proof::Certificate => "certificate".into(),
        Proof::Token { name, .. } => format!("token {name}"),
    };
    Json(WhoAmI { user: caller.name, groups: caller.groups, credential, expires_at: caller.expires_at, roles })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Question {
    verb: Verb,
    kind: String,
    api_group: Option<String>,
    /// Absent asks about all at once. A kind without namespaces ignores it.
    #[serde(default)]
    namespace: String,
}

async fn can_i(
    State(api): State<Arc<Api>>,
    Extension(caller): Extension<Caller>,
    question: Result<Query<Question>, QueryRejection>,
) -> ApiResult<Json<Value>> {
    let Query(Question { verb, kind, api_group, namespace }) =
        question.map_err(|rejection| ApiError::bad_request(rejection.body_text()))?;
    api.mirror.sync(&api.etcd).await?;
    let (cluster, group) = (api.mirror.cluster.read(), api_group.unwrap_or_else(|| OWN_GROUP.into()));
    let deed = match Kind::all(&cluster).iter().find(|it| it.group == group && it.names.plural == kind) {
        Some(served) => served.deed(verb, &namespace),
        None if group == OWN_GROUP && kind == "endpoints" => Deed::new(verb, &kind, &namespace),
        None if group == OWN_GROUP && kind == "metrics" => Deed::new(verb, &kind, ""),
        None => return Err(ApiError::new(404, "NotFound", format!("there is no kind {kind:?} in {group:?}"))),
    };
    let allowed = match verb {
        Verb::Logs | Verb::Exec if !deed.is_on("allocations") => {
            return Err(ApiError::bad_request("logs and exec are verbs of allocations"));
        }
        Verb::Ordinary => return Err(ApiError::bad_request("ask about one verb")),
        Verb::Get if deed.is_on("namespaces") => caller.may_get_namespace(&cluster, &namespace),
        _ => caller.may(&cluster, &deed),
    };
    Ok(Json(json!({"allowed": allowed})))
}
