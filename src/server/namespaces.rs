//! Writing and deleting namespaces.

use axum::response::Response;
use etcd_client::{Compare, CompareOp};
use serde_json::Value;

use super::Api;
use super::error::{ApiError, ApiResult};
use super::kinds::Target;
use super::plain::{Plain, Settled};
use super::write::deleted;
use crate::model::{DEFAULT_NAMESPACE, FieldError, Namespace, ObjectMeta, Status, decode_object};
use crate::state::{Change, Key, Table};

/// What users put in a namespace. The rest goes with its jobs.
const CONTENTS: [Table; 2] = [Table::Job, Table::Secret];

impl Plain for Namespace {
    type Stored = Self;

    fn decode(body: Value) -> Result<Self, Vec<FieldError>> {
        decode_object(body)
    }

    fn settle(&self, _: &Api, metadata: ObjectMeta, _: Option<&Self>) -> ApiResult<Settled<Self>> {
        Ok(Self::new(metadata).into())
    }
}

pub(super) async fn delete(api: &Api, target: Target) -> ApiResult<Response> {
    if target.name == DEFAULT_NAMESPACE {
        return Err(ApiError::new(403, "Forbidden", "the default namespace cannot be deleted"));
    }
    let has_none = |table| {
        let prefix = api.etcd.full_key(Key::new(table, &[&target.name, ""]));
        Compare::create_revision(prefix, CompareOp::Equal, 0).with_prefix()
    };
    let guards = CONTENTS.map(has_none).into_iter().chain([api.etcd.exists(target.key())]).collect();
    if api.commit(&Change::default().delete(target.key()), guards).await?.is_some() {
        return Ok(deleted());
    }
    if let (_, [None]) = api.etcd.read([&target.key().to_string()]).await? {
        return Err(target.not_found());
    }
    let mut held = Vec::new();
    for table in CONTENTS {
        if api.etcd.write(vec![has_none(table)], Vec::new()).await?.is_none() {
            held.push(table.name());
        }
    }
    let why = match held.join(" and ") {
        held if held.is_empty() => "was emptied only just now: try again".into(),
        held => format!("still holds {held}: delete them first"),
    };
    Err(Status::conflict(format!("namespace {} {why}", target.name)).into())
}
