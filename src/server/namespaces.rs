//! Creating and deleting namespaces.

use axum::response::Response;
use etcd_client::{Compare, CompareOp};

use super::Api;
use super::error::{ApiError, ApiResult};
use super::kinds::Target;
use super::write::{Written, already_exists, created, deleted};
use crate::model::{DEFAULT_NAMESPACE, Namespace, ObjectMeta, Status};
use crate::state::{Change, Key, Record, Table, View};

pub(super) async fn create(api: &Api, mut target: Target, written: Written) -> ApiResult<Response> {
    let Namespace { metadata: ObjectMeta { labels, annotations, .. }, .. } = written.object(&mut target)?;
    let context = Api::context();
    let named = ObjectMeta::named("", &target.name).created_at(context.now);
    let record = Record::from(Namespace::new(ObjectMeta { uid: context.new_id(), labels, annotations, ..named }));
    let revision = api.commit(&Change::default().update(record.clone()), Vec::new()).await?;
    Ok(created(View::Whole(record.at(revision.ok_or_else(|| already_exists(&target))?))))
}

pub(super) async fn update(api: &Api, mut target: Target, written: Written) -> ApiResult<Response> {
    let written: Namespace = written.object(&mut target)?;
    api.update_whole(&target, &written.metadata, |_: &mut Namespace| {}).await
}

pub(super) async fn delete(api: &Api, target: Target) -> ApiResult<Response> {
    if target.name == DEFAULT_NAMESPACE {
        return Err(ApiError::new(403, "Forbidden", "the default namespace cannot be deleted"));
    }
    let jobs = api.etcd.full_key(Key::new(Table::Job, &[&target.name, ""]));
    let has_no_job = Compare::create_revision(jobs, CompareOp::Equal, 0).with_prefix();
    if api
        .commit(&Change::default().delete(target.key()), vec![api.etcd.exists(target.key()), has_no_job])
        .await?
        .is_some()
    {
        return Ok(deleted());
    }
    match api.etcd.read([&target.key().to_string()]).await? {
        (_, [Some(_)]) => {
            Err(Status::conflict(format!("namespace {} still holds jobs: delete them first", target.name)).into())
        }
        (_, [None]) => Err(target.not_found()),
    }
}
