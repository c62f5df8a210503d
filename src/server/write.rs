//! What all writes share: reading the body, reading etcd, and committing under guards.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Query};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use etcd_client::Compare;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Api;
use super::error::{ApiError, ApiResult};
use super::kinds::Target;
use crate::controllers::requests;
use crate::model::{
    FieldError, MAX_DEPTH, MAX_JOB_BYTES, MAX_SECRET_BYTES, ObjectMeta, Request, Resource, Revision, Status,
    decode_body, decode_object,
};
use crate::state::{Change, Key, Record, Table, View, Write};
use crate::store::{Raw, codec};

/// Room for the largest job, indented.
pub(super) const LARGEST_BODY: usize = 4 << 20;
/// How often a write is decided again when another got there first.
const ATTEMPTS: usize = 32;

/// The body and the parameters of a write.
pub(super) struct Written {
    /// Null when there is none.
    body: Value,
    if_version: Option<u64>,
}

/// A parameter that is not understood, such as `dryRun`, must not be ignored by a write.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WriteOptions {
    if_version: Option<u64>,
}

impl<S: Send + Sync> FromRequest<S> for Written {
    type Rejection = ApiError;

    async fn from_request(request: axum::extract::Request, state: &S) -> ApiResult<Self> {
        let (mut parts, body) = request.into_parts();
        let Target { kind, operation, .. } = Target::from_request_parts(&mut parts, state).await?;
        let request = axum::extract::Request::from_parts(parts, body);
        let options = Query::<WriteOptions>::try_from_uri(request.uri())
            .map_err(|rejection| ApiError::bad_request(rejection.body_text()))?;
        if options.if_version.is_some()
            && !matches!((kind.table, operation.as_str()), (Table::Job, "apply" | "preview"))
        {
            return Err(ApiError::bad_request("only a job's apply and preview take ifVersion"));
        }
        let bytes = Bytes::from_request(request, state).await.map_err(|rejection| match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => ApiError::new(
                413,
                "RequestEntityTooLarge",
                format!(
                    "the body is too large: a job may have {} KiB, and a secret {} KiB",
                    MAX_JOB_BYTES >> 10,
                    MAX_SECRET_BYTES >> 10
                ),
            ),
            _ => ApiError::bad_request(rejection.body_text()),
        })?;
        let body = if bytes.is_empty() { Ok(Value::Null) } else { serde_json::from_slice(&bytes) };
        let body = body.map_err(|error| match error.to_string() {
            why if why.contains("recursion limit") => {
                ApiError::bad_request(format!("the body's nesting is deeper than the limit of {MAX_DEPTH}"))
            }
            why => ApiError::bad_request(format!("the body is not JSON: {why}")),
        })?;
        Ok(Self { body, if_version: options.if_version })
    }
}

impl Written {
    pub fn if_version(&self) -> Option<u64> {
        self.if_version
    }

    /// The object, which must be the one that the path names. A collection's path takes its name.
    pub fn object<R: Resource + JsonSchema>(self, target: &mut Target) -> ApiResult<R> {
        self.decoded(target, decode_object)
    }

    /// Like [`Written::object`], for a kind with a decoder of its own.
    pub fn decoded<R: Resource>(
        self,
        target: &mut Target,
        decode: fn(Value) -> Result<R, Vec<FieldError>>,
    ) -> ApiResult<R> {
        let written_name = self.body.pointer("/metadata/name").and_then(Value::as_str).unwrap_or(&target.name);
        let name: String = written_name.chars().take(253).collect();
        let mut object = decode(self.body).map_err(|mistakes| Status::invalid(R::KIND, &name, mistakes))?;
        let metadata = object.metadata_mut();
        for (field, in_body, in_path) in [
            ("name", &mut metadata.name, &mut target.name),
            ("namespace", &mut metadata.namespace, &mut target.namespace),
        ] {
            match (in_body.is_empty(), in_path.is_empty()) {
                (true, _) => in_body.clone_from(in_path),
                (false, true) => in_path.clone_from(in_body),
                _ if in_body == in_path => {}
                _ => {
                    return Err(ApiError::bad_request(format!(
                        "metadata.{field} is {in_body:?}, but the path says {in_path:?}"
                    )));
                }
            }
        }
        Ok(object)
    }

    /// The body of an operation. None at all is an empty one.
    pub fn arguments<T: DeserializeOwned + JsonSchema>(self, target: &Target) -> ApiResult<T> {
        let body = if self.body.is_null() { Value::Object(serde_json::Map::new()) } else { self.body };
        Ok(decode_body(body).map_err(|mistakes| Status::invalid(&target.operation, &target.name, mistakes))?)
    }

    pub fn no_arguments(&self, target: &Target) -> ApiResult<()> {
        if self.body.is_null() || self.body.as_object().is_some_and(serde_json::Map::is_empty) {
            return Ok(());
        }
        Err(ApiError::bad_request(format!("{} takes no body: it acts on the whole job, at once", target.operation)))
    }

    /// Of Kubernetes' `DeleteOptions`, allows only what describes the delete that orch does.
    pub fn no_delete_options(&self) -> ApiResult<()> {
        let is_harmless = |name: &str, value: &Value| {
            value.is_null()
                || matches!(name, "apiVersion" | "kind")
                || (name == "propagationPolicy" && value == "Background")
        };
        match self.body.as_object().into_iter().flatten().find(|(name, value)| !is_harmless(name, value)) {
            Some((option, _)) => Err(ApiError::bad_request(format!("delete does not take {option:.64}"))),
            None => Ok(()),
        }
    }
}

/// Runs `attempt` until it gives an answer; `None` means that a guard failed.
pub(super) async fn retrying<T, F: Future<Output = ApiResult<Option<T>>>>(attempt: impl Fn() -> F) -> ApiResult<T> {
    for _ in 0..ATTEMPTS {
        if let Some(answer) = attempt().await? {
            return Ok(answer);
        }
    }
    Err(Status::conflict("the object keeps being changed by others: try again").into())
}

/// Refuses an update that was made from an older state of the object, or from another object.
/// `shown` is the latest revision that the API can have shown it with.
pub(super) fn check_fresh(
    target: &Target,
    written: &ObjectMeta,
    stored: &ObjectMeta,
    shown: Revision,
) -> ApiResult<()> {
    let is_current = written.resource_version == Revision::ABSENT
        || (stored.resource_version..=shown).contains(&written.resource_version);
    if is_current && (written.uid.is_empty() || written.uid == stored.uid) {
        return Ok(());
    }
    let kind = target.kind.name.to_lowercase();
    Err(Status::conflict(format!(
        "{kind} {:?} has changed since it was read: read it again and repeat the change",
        target.name
    ))
    .into())
}

pub(super) fn already_exists(target: &Target) -> ApiError {
    ApiError::new(409, "AlreadyExists", format!("{} {:?} already exists", target.kind.name.to_lowercase(), target.name))
}

pub(super) fn decode<T>(key: &Key, raw: Option<Raw>) -> ApiResult<Option<Arc<T>>>
where
    Arc<T>: TryFrom<Record>,
{
    let record = raw
        .map(|raw| codec::decode(key, &raw.value, raw.revision))
        .transpose()
        .map_err(|why| ApiError::damaged(key, &why))?;
    Ok(record.and_then(|record| record.try_into().ok()))
}

impl Api {
    /// Gives the revision, or `None` if a guard failed.
    pub async fn commit(&self, change: &Change, mut guards: Vec<Compare>) -> ApiResult<Option<Revision>> {
        guards.extend(change.guards.iter().map(|(key, revision)| self.etcd.unchanged(key, *revision)));
        let operation = |write: &Write| match write {
            Write::Put(record) => self.etcd.put(record.key(), codec::encode(record)),
            Write::Delete(key) => self.etcd.delete(key),
        };
        Ok(self.etcd.write(guards, change.writes.iter().map(operation).collect()).await?)
    }
}

pub(super) fn created(view: View) -> Response {
    (StatusCode::CREATED, Json(view)).into_response()
}

pub(super) fn deleted() -> Response {
    Json(Status { status: "Success".into(), ..Status::failure(200, "", "") }).into_response()
}

/// Needs no readable value, so it is also the way to be rid of a damaged one.
pub(super) async fn delete(api: &Api, target: &Target, also: Option<Key>) -> ApiResult<Response> {
    let change = also.into_iter().fold(Change::default().delete(target.key()), Change::delete);
    api.commit(&change, vec![api.etcd.exists(target.key())]).await?.map(|_| deleted()).ok_or_else(|| target.not_found())
}

pub(super) async fn create_request(api: &Api, mut target: Target, written: Written) -> ApiResult<Response> {
    let Request { metadata, spec, .. } = written.object(&mut target)?;
    api.mirror.sync(&api.etcd).await?;
    let wish = requests::admit(&api.mirror.cluster.read(), &target.namespace, spec)?;
    let metadata = ObjectMeta {
        labels: metadata.labels,
        annotations: metadata.annotations,
        ..Api::context().new_metadata(&target.namespace)
    };
    let record = Record::from(Request::new(metadata, wish));
    let namespace = api.etcd.exists(Key::new(Table::Namespace, &[&target.namespace]));
    let revision = api.commit(&Change::default().put(record.clone()), vec![namespace]).await?;
    Ok(created(View::Whole(record.at(revision.ok_or_else(|| Status::not_found("Namespace", &target.namespace))?))))
}
