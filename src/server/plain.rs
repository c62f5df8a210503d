//! Writes to the kinds that are stored whole under one key. Each is decided on a linearizable read.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use super::Api;
use super::error::{ApiError, ApiResult};
use super::kinds::Target;
use super::write::{Written, already_exists, check_fresh, created, decode, retrying};
use crate::model::{
    ApplyOutcome, DEFAULT_NAMESPACE, FieldChange, FieldError, ObjectMeta, Preview, Resource, SchedulerConfig, Status,
    diff_metadata,
};
use crate::state::{Change, Key, Record, Table, View};

/// What a kind adds to the shared path.
pub(super) trait Plain: Resource {
    /// The object as etcd holds it.
    type Stored: Resource + PartialEq + Into<Record>;

    fn decode(body: Value) -> Result<Self, Vec<FieldError>>;

    /// What to store, under `metadata`. A result that equals `stored` is not written.
    fn settle(
        &self,
        api: &Api,
        metadata: ObjectMeta,
        stored: Option<&Self::Stored>,
    ) -> ApiResult<Settled<Self::Stored>>;
}

/// An object to store, and what a preview says of it beside its metadata.
pub(super) struct Settled<T> {
    pub object: T,
    pub changes: Vec<FieldChange>,
    pub notes: Vec<String>,
}

impl<T> From<T> for Settled<T> {
    fn from(object: T) -> Self {
        Self { object, changes: Vec::new(), notes: Vec::new() }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verb {
    Create,
    Update,
    /// Creates or updates, whatever version the body has.
    Apply,
    /// Says what `Apply` would do.
    Preview,
}

pub(super) async fn write<R: Plain>(api: &Api, verb: Verb, mut target: Target, written: Written) -> ApiResult<Response>
where
    Arc<R::Stored>: TryFrom<Record>,
{
    let written: R = written.decoded(&mut target, R::decode)?;
    let (key, namespace) = (target.key(), Key::new(Table::Namespace, &[&target.namespace]));
    let attempt = || async {
        let (_, [raw, found_namespace]) = api.etcd.read([&key.to_string(), &namespace.to_string()]).await?;
        let stored: Option<Arc<R::Stored>> = decode(&key, raw)?;
        let metadata = next_metadata(verb, &target, written.metadata(), stored.as_deref().map(Resource::metadata))?;
        let Settled { object, changes, notes } = written.settle(api, metadata, stored.as_deref())?;
        let outcome = match stored.as_deref() {
            None => ApplyOutcome::Created,
            Some(stored) if *stored == object => ApplyOutcome::Unchanged,
            Some(_) => ApplyOutcome::Configured,
        };
        if verb == Verb::Preview {
            let labels = stored.iter().flat_map(|stored| diff_metadata(stored.metadata(), object.metadata()));
            let preview = Preview { outcome, changes: labels.chain(changes).collect(), notes, ..Preview::default() };
            return Ok(Some(Json(preview).into_response()));
        }
        let record: Record = object.into();
        // `default` exists from the start, even in the moment before a new cluster has stored it.
        let needs_namespace = R::NAMESPACED && target.namespace != DEFAULT_NAMESPACE;
        let guards = match outcome {
            ApplyOutcome::Unchanged => return Ok(Some(answer(outcome, record))),
            ApplyOutcome::Created if needs_namespace && found_namespace.is_none() => return Err(no_namespace(&target)),
            ApplyOutcome::Created if needs_namespace => vec![api.etcd.exists(&namespace)],
            _ => Vec::new(),
        };
        let revision = api.commit(&Change::default().update(record.clone()), guards).await?;
        Ok(revision.map(|revision| answer(outcome, record.at(revision))))
    };
    retrying(attempt).await
}

/// Only labels and annotations are the writer's to set.
fn next_metadata(
    verb: Verb,
    target: &Target,
    written: &ObjectMeta,
    stored: Option<&ObjectMeta>,
) -> ApiResult<ObjectMeta> {
    let base = match (verb, stored) {
        (Verb::Create, Some(_)) => return Err(already_exists(target)),
        (Verb::Update, None) => return Err(target.not_found()),
        (Verb::Update, Some(stored)) => {
            check_fresh(target, written, stored, stored.resource_version)?;
            stored.clone()
        }
        (_, Some(stored)) => stored.clone(),
        (_, None) => {
            let context = Api::context();
            ObjectMeta {
                uid: context.new_id(),
                ..ObjectMeta::named(&target.namespace, &target.name).created_at(context.now)
            }
        }
    };
    Ok(ObjectMeta { labels: written.labels.clone(), annotations: written.annotations.clone(), ..base })
}

fn no_namespace(target: &Target) -> ApiError {
    let mut status = Status::not_found("Namespace", &target.namespace);
    status.message.push_str(": apply a Namespace of that name first");
    status.into()
}

fn answer(outcome: ApplyOutcome, record: Record) -> Response {
    let view = View::Whole(record);
    let response = if outcome == ApplyOutcome::Created { created(view) } else { Json(view).into_response() };
    ([("Orch-Outcome", outcome.to_string())], response).into_response()
}

impl Plain for SchedulerConfig {
    type Stored = Self;

    fn decode(body: Value) -> Result<Self, Vec<FieldError>> {
        Self::decode(body)
    }

    fn settle(&self, _: &Api, metadata: ObjectMeta, stored: Option<&Self>) -> ApiResult<Settled<Self>> {
        let changes = stored.map(|stored| stored.spec).unwrap_or_default().diff(self.spec);
        Ok(Settled { changes, ..Self::new(metadata, self.spec).into() })
    }
}
