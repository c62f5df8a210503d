//! The kinds that the API serves, and which of them a path names.

use std::collections::HashMap;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;

use super::error::{ApiError, ApiResult};
use crate::model::{
    Allocation, Deployment, Evaluation, Event, Job, JobVersion, Namespace, Node, Request, Resource, SchedulerConfig,
    Secret, Status, nearest,
};
use crate::state::{Key, Table};

#[derive(Debug)]
pub(super) struct Kind {
    pub table: Table,
    pub name: &'static str,
    pub namespaced: bool,
    /// What a field selector may name, beside `metadata.name` and `metadata.namespace`.
    pub fields: &'static [&'static str],
}

const fn kind<R: Resource>(table: Table, fields: &'static [&'static str]) -> Kind {
    Kind { table, name: R::KIND, namespaced: R::NAMESPACED, fields }
}

const KINDS: &[Kind] = &[
    kind::<Job>(Table::Job, &["status.phase"]),
    kind::<JobVersion>(Table::JobVersion, &["spec.jobRef.name"]),
    kind::<Allocation>(Table::Allocation, &["status.phase", "spec.jobRef.name", "spec.nodeName"]),
    kind::<Deployment>(Table::Deployment, &["status.phase", "spec.jobRef.name"]),
    kind::<Evaluation>(Table::Evaluation, &["status.phase", "spec.jobRef.name"]),
    kind::<Event>(Table::Event, &["spec.regarding.kind", "spec.regarding.name"]),
    kind::<Request>(Table::Request, &["spec.jobRef.name"]),
    kind::<Node>(Table::Node, &["status.phase"]),
    kind::<Namespace>(Table::Namespace, &[]),
    kind::<Secret>(Table::Secret, &[]),
    kind::<SchedulerConfig>(Table::SchedulerConfig, &[]),
];

/// A collection or an object. Whatever the path leaves out is empty.
#[derive(Debug)]
pub(super) struct Target {
    pub kind: &'static Kind,
    pub namespace: String,
    pub name: String,
    pub operation: String,
}

impl Target {
    /// For the kinds whose key is their namespace and name.
    pub fn key(&self) -> Key {
        match self.kind.namespaced {
            true => Key::new(self.kind.table, &[&self.namespace, &self.name]),
            false => Key::new(self.kind.table, &[&self.name]),
        }
    }

    pub fn not_found(&self) -> ApiError {
        let mut status = Status::not_found(self.kind.name, &self.name);
        if self.kind.table == Table::Node {
            status.message.push_str(": `orchctl get nodes` lists those that have joined");
        }
        status.into()
    }

    pub fn cannot(&self, verb: &str) -> ApiError {
        ApiError::new(405, "MethodNotAllowed", format!("{} cannot be {verb} through the API", self.kind.table.name()))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Target {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let path = Path::<HashMap<String, String>>::from_request_parts(parts, state).await;
        let Path(mut segments) = path.map_err(|rejection| ApiError::bad_request(rejection.body_text()))?;
        // Names become parts of keys.
        if let Some(segment) = segments.values().find(|segment| segment.contains('/')) {
            return Err(ApiError::new(404, "NotFound", format!("{segment:?} not found: no name has a slash")));
        }
        let [plural, namespace, name, operation] =
            ["plural", "namespace", "name", "operation"].map(|key| segments.remove(key).unwrap_or_default());
        // An operation on a namespace has the shape of a collection in it.
        let [plural, namespace, name, operation] = match plural.as_str() {
            "apply" | "preview" if name.is_empty() && !namespace.is_empty() => {
                [Namespace::PLURAL.into(), String::new(), namespace, plural]
            }
            _ => [plural, namespace, name, operation],
        };

        let not_served = |why: String| Err(ApiError::new(404, "NotFound", why));
        let Some(kind) = KINDS.iter().find(|kind| kind.table.name() == plural) else {
            let hint = nearest(&plural, KINDS.iter().map(|kind| kind.table.name()))
                .map(|hint| format!("; did you mean {hint}?"));
            return not_served(format!("there is no resource {plural:?}{}", hint.unwrap_or_default()));
        };
        match (kind.namespaced, namespace.is_empty()) {
            (false, false) => not_served(format!("{plural} are not in namespaces")),
            (true, true) if !name.is_empty() => {
                not_served(format!("{plural} are under /namespaces/NAMESPACE/{plural}"))
            }
            _ => Ok(Self { kind, namespace, name, operation }),
        }
    }
}
