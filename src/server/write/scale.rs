//! The scale subresource: a job's only group, or the fields that a definition names.

use serde_json::{Value, json};

use super::object::{check_fresh, check_path, plan_whole, read_metadata};
use super::{Plan, Written};
use crate::model::{FieldError, ObjectMeta, Resize, ScalePaths, Status};
use crate::server::error::{ApiError, ApiResult};
use crate::server::read::Shown;
use crate::server::target::Target;
use crate::server::{Api, jobs};
use crate::state::{Record, View};

fn paths(target: &Target) -> Option<&ScalePaths> {
    target.kind.definition()?.1.subresources.scale.as_ref()
}

/// An `autoscaling/v1` Scale.
pub(in crate::server) fn scale_of(target: &Target, view: &View) -> ApiResult<Value> {
    let ObjectMeta { name, namespace, uid, creation_timestamp, .. } = view.metadata().clone();
    let metadata = ObjectMeta {
        uid,
        resource_version: view.revision(),
        ..ObjectMeta::named(namespace, name).created_at(creation_timestamp)
    };
    let (spec, status) = match (view, paths(target)) {
        (View::Whole(Record::Custom(object)), Some(paths)) => {
            let count = |path: &str| object.at(path).and_then(Value::as_u64).unwrap_or(0);
            let mut status = json!({"replicas": count(&paths.status_replicas_path)});
            if let Some(selector) = paths.label_selector_path.as_ref().and_then(|path| object.at(path)) {
                status["selector"] = selector.clone();
            }
            (json!({"replicas": count(&paths.spec_replicas_path)}), status)
        }
        (View::Job(job, status), _) => {
            let (group, count) =
                job.only_count().map_err(|why| target.invalid(vec![FieldError::new("spec.groups", why)]))?;
            let summary = status.as_ref().and_then(|stored| stored.status.groups.get(&group));
            (json!({"replicas": count}), json!({"replicas": summary.map_or(0, |summary| summary.running)}))
        }
        _ => return Err(target.cannot("scaled")),
    };
    Ok(json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, "spec": spec, "status": status}))
}

pub(super) async fn plan(api: &Api, target: &Target, written: &Written, found: &View) -> ApiResult<Plan> {
    let current = scale_of(target, found)?;
    let scale = match written.patch_type {
        Some(patch_type) => patch_type.apply(&written.body, current)?,
        None => written.body.clone(),
    };
    let mut metadata = read_metadata(target, &scale)?;
    check_path(target, &mut metadata)?;
    check_fresh(target, &metadata, found.metadata(), found.revision())?;
    let invalid =
        |why: &str| ApiError::from(Status::invalid("Scale", &target.name, vec![FieldError::new("spec", why)]));
    // Kubernetes leaves a count of 0 out, so a misspelt one must not pass for that.
    let spec = scale["spec"].as_object().filter(|spec| spec.keys().all(|name| name == "replicas"));
    let count = match spec.ok_or_else(|| invalid("must have replicas and nothing else"))?.get("replicas") {
        None => 0,
        Some(count) => {
            count.as_u64().and_then(|it| u32::try_from(it).ok()).ok_or_else(|| invalid("replicas must be a count"))?
        }
    };
    let Some(paths) = paths(target) else {
        return jobs::operate(api, target, found, jobs::Operation::Resize(Resize { group: None, count: Some(count) }))
            .await;
    };
    let path = paths.spec_replicas_path.trim_start_matches('.').rsplit('.');
    let mut object = json!(Shown(&target.kind, found));
    json_patch::merge(&mut object, &path.fold(json!(count), |inner, name| json!({name: inner})));
    plan_whole(api, target, written, Some(found), object).await
}
