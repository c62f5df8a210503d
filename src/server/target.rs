//! What a request's path names.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;

use super::Api;
use super::error::{ApiError, ApiResult};
use super::kinds::Kind;
use super::kubernetes::kinds_of;
use crate::model::{API_VERSION, FieldError, Namespace, Status, Verb, nearest};
use crate::state::access::Deed;
use crate::state::{Key, Table};

/// A collection, an object, or an operation on an object. Whatever the path leaves out is empty.
#[derive(Clone, Debug)]
pub(super) struct Target {
    pub kind: Arc<Kind>,
    pub namespace: String,
    pub name: String,
    pub operation: String,
    /// Set for an attempt that reads nothing: it takes the object to be new, and its namespace to be this.
    pub presumed_new_in: Option<Arc<Namespace>>,
}

impl Target {
    /// Not for allocations and versions, whose keys have more than their namespace and name.
    pub fn key(&self) -> Key {
        let Self { kind, namespace, name, .. } = self;
        match (kind.table, kind.namespaced) {
            (Table::Custom, _) => Key::custom(&kind.group, &kind.names.kind, namespace, name),
            (table, true) => Key::new(table, &[namespace, name]),
            (table, false) => Key::new(table, &[name]),
        }
    }

    pub fn deed(&self, verb: Verb) -> Deed {
        self.kind.deed(verb, &self.namespace)
    }

    pub fn not_found(&self) -> ApiError {
        let mut status = Status::not_found(&self.kind.names.kind, &self.name);
        if self.kind.table == Table::Node {
            status.message.push_str(": `orchctl get nodes` lists those that have joined");
        }
        status.into()
    }

    pub fn invalid(&self, mistakes: Vec<FieldError>) -> ApiError {
        Status::invalid(&self.kind.names.kind, &self.name, mistakes).into()
    }

    pub fn cannot(&self, verb: &str) -> ApiError {
        ApiError::new(405, "MethodNotAllowed", format!("{} cannot be {verb} through the API", self.kind.names.plural))
    }

    /// As a message names it: `job "web"`.
    pub fn label(&self) -> String {
        format!("{} {:?}", self.kind.names.singular, self.name)
    }
}

fn not_served(why: String) -> ApiError {
    ApiError::new(404, "NotFound", why)
}

/// For a route with `{*path}`, and with `{group}` and `{version}` unless they are orch's own.
impl FromRequestParts<Arc<Api>> for Target {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> ApiResult<Self> {
        if let Some(known) = parts.extensions.get::<Self>() {
            return Ok(known.clone());
        }
        let path = Path::<HashMap<String, String>>::from_request_parts(parts, api).await;
        let Path(segments) = path.map_err(|rejection| ApiError::bad_request(rejection.body_text()))?;
        // Names become parts of keys.
        if parts.uri.path().to_ascii_lowercase().contains("%2f") {
            return Err(not_served("not found: no name has a slash".into()));
        }
        let api_version = match (segments.get("group"), segments.get("version")) {
            (Some(group), Some(version)) => format!("{group}/{version}"),
            _ => API_VERSION.into(),
        };
        let path = segments.get("path").map_or("", String::as_str);
        let [namespace, plural, name, operation] = split(path, api_version == API_VERSION)?;
        let kind = find_kind(api, &api_version, plural).await?;
        let target = match (kind.namespaced, namespace.is_empty()) {
            (false, false) => return Err(not_served(format!("{plural} are not in namespaces"))),
            (true, true) if !name.is_empty() => {
                return Err(not_served(format!("{plural} are under /namespaces/NAMESPACE/{plural}")));
            }
            _ => Self {
                kind,
                namespace: namespace.into(),
                name: name.into(),
                operation: operation.into(),
                presumed_new_in: None,
            },
        };
        parts.extensions.insert(target.clone());
        Ok(target)
    }
}

/// The namespace, the plural, the name and the operation.
fn split(path: &str, is_built_in: bool) -> ApiResult<[&str; 4]> {
    let segments: Vec<&str> = path.strip_suffix('/').unwrap_or(path).split('/').collect();
    let (namespace, rest) = match segments.as_slice() {
        // An operation on a namespace has the shape of a collection in it.
        ["namespaces", _, "apply" | "preview"] if is_built_in => ("", segments.as_slice()),
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
        all => ("", all),
    };
    if rest.len() > 3 || segments.contains(&"") {
        return Err(not_served("there is no such route".into()));
    }
    let part = |position: usize| rest.get(position).copied().unwrap_or_default();
    Ok([namespace, part(0), part(1), part(2)])
}

async fn find_kind(api: &Api, api_version: &str, plural: &str) -> ApiResult<Arc<Kind>> {
    let kinds = kinds_of(api, api_version).await?;
    kinds.iter().find(|kind| kind.names.plural == plural).cloned().ok_or_else(|| {
        let hint = nearest(plural, kinds.iter().map(|kind| kind.names.plural.as_str()));
        let hint = hint.map(|hint| format!("; did you mean {hint}?")).unwrap_or_default();
        not_served(format!("there is no resource {plural:?} in {api_version:.300}{hint}"))
    })
}
