//! The groups, versions and resources that are served.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::{all_kinds, kinds_of, not_served};
use crate::server::Api;
use crate::server::error::ApiResult;
use crate::server::kinds::Kind;

/// The release of Kubernetes whose conventions are followed. Clients compare it with their own.
const MINOR_VERSION: &str = "34";

pub(super) async fn version() -> Json<Value> {
    // Generated clients refuse an answer that lacks any of these.
    Json(json!({
        "major": "1",
        "minor": MINOR_VERSION,
        "gitVersion": format!("v1.{MINOR_VERSION}.0+orch-{}", env!("CARGO_PKG_VERSION")),
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "",
        "goVersion": "",
        "compiler": "rustc",
        "platform": format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH),
    }))
}

pub(super) async fn core_versions() -> Json<Value> {
    Json(json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}))
}

/// kubectl knows `kind: List` only if this has an entry, and would prefer any resource here to orch's of that name.
/// So the one entry has the form of a subresource.
pub(super) async fn core_resources() -> Json<Value> {
    let events = json!({
        "name": "namespaces/events",
        "singularName": "",
        "namespaced": false,
        "kind": "Event",
        "verbs": ["create", "get"],
    });
    Json(resource_list("v1", vec![events]))
}

/// orch's own group comes first, so that its names win over those of custom kinds.
pub(super) async fn groups(State(api): State<Arc<Api>>) -> ApiResult<Json<Value>> {
    let (kinds, mut names) = (all_kinds(&api).await?, Vec::new());
    for kind in &kinds {
        if !names.contains(&&kind.group) {
            names.push(&kind.group);
        }
    }
    let groups: Vec<Value> = names.into_iter().filter_map(|name| describe_group(name, &kinds)).collect();
    Ok(Json(json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups})))
}

pub(super) async fn group(State(api): State<Arc<Api>>, Path(name): Path<String>) -> ApiResult<Json<Value>> {
    let mut group = describe_group(&name, &all_kinds(&api).await?).ok_or_else(|| not_served(&name))?;
    (group["apiVersion"], group["kind"]) = ("v1".into(), "APIGroup".into());
    Ok(Json(group))
}

fn describe_group(name: &str, kinds: &[Arc<Kind>]) -> Option<Value> {
    let mut versions: Vec<&str> = kinds.iter().filter(|it| it.group == name).map(|it| it.version.as_str()).collect();
    versions.sort_by_key(|version| (Reverse(maturity(version)), *version));
    versions.dedup();
    let describe = |version: &&str| json!({"groupVersion": format!("{name}/{version}"), "version": version});
    let (preferred, all) = (describe(versions.first()?), versions.iter().map(describe).collect::<Vec<_>>());
    Some(json!({"name": name, "versions": all, "preferredVersion": preferred}))
}

/// Greater for a version that is preferred: stable over beta over alpha over any other name, and then the newer.
fn maturity(version: &str) -> Option<(u8, u32, u32)> {
    let rest = version.strip_prefix('v')?;
    let (stage, (major, minor)) = match (rest.split_once("alpha"), rest.split_once("beta")) {
        (Some(numbers), _) => (0, numbers),
        (_, Some(numbers)) => (1, numbers),
        _ => (2, (rest, "0")),
    };
    Some((stage, major.parse().ok()?, minor.parse().ok()?))
}

pub(super) async fn resources(
    State(api): State<Arc<Api>>,
    Path((group, version)): Path<(String, String)>,
) -> ApiResult<Json<Value>> {
    let api_version = format!("{group}/{version}");
    let kinds = kinds_of(&api, &api_version).await?;
    Ok(Json(resource_list(&api_version, kinds.iter().flat_map(|kind| resources_of(kind)).collect())))
}

fn resource_list(api_version: &str, resources: Vec<Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources})
}

fn resources_of(kind: &Kind) -> Vec<Value> {
    let (names, verbs) = (&kind.names, ["create", "delete", "get", "list", "patch", "update", "watch"]);
    let mut resources = vec![json!({
        "name": names.plural,
        "singularName": names.singular,
        "namespaced": kind.namespaced,
        "kind": names.kind,
        "verbs": verbs[usize::from(!kind.can_be_created())..],
        "shortNames": names.short_names,
        "categories": names.categories,
    })];
    for name in kind.subresources() {
        let mut resource = json!({
            "name": format!("{}/{name}", names.plural),
            "singularName": "",
            "namespaced": kind.namespaced,
            "kind": names.kind,
            "verbs": ["get", "patch", "update"],
        });
        if name == "scale" {
            (resource["group"], resource["version"], resource["kind"]) =
                ("autoscaling".into(), "v1".into(), "Scale".into());
        }
        resources.push(resource);
    }
    resources
}
