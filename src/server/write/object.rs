//! From a create, an update, a patch or an apply to the whole object that is wanted, and the rules for its metadata.

use serde::Deserialize;
use serde_json::{Value, json};

use super::stored::{self, Wanted};
use super::{Plan, Written};
use crate::controllers::by_hand;
use crate::model::{
    FieldError, Job, JobSpec, LAST_APPLIED, ObjectMeta, OwnerReference, Revision, Status, diff_metadata,
};
use crate::server::error::{ApiError, ApiResult};
use crate::server::kinds::Writer;
use crate::server::kubernetes::applied;
use crate::server::target::Target;
use crate::server::{Api, read};
use crate::state::{Table, View};

/// Gives the path of a collection the name of the object that is posted to it. Without one, decoding refuses it.
pub(super) fn name_new(target: &mut Target, body: &mut Value) -> ApiResult<()> {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    if !target.kind.can_be_created() {
        return Err(target.cannot("created"));
    }
    if target.kind.namespaced && target.namespace.is_empty() {
        return Err(target.cannot("created outside a namespace"));
    }
    let text = |field: &str| body["metadata"][field].as_str().filter(|text| !text.is_empty());
    let suffix = || (0..5).filter_map(|_| fastrand::choice(ALPHABET)).map(|byte| char::from(*byte)).collect::<String>();
    target.name = match (text("name"), text("generateName"), target.kind.table) {
        (_, _, Table::Request) | (None, None, Table::Event) => Api::context().new_id(),
        (Some(name), ..) => name.chars().take(254).collect(),
        (None, Some(prefix), _) => format!("{prefix:.58}{}", suffix()),
        (None, None, _) => return Ok(()),
    };
    if let Some(metadata) = body.as_object_mut().map(|body| body.entry("metadata").or_insert_with(|| json!({}))) {
        metadata.as_object_mut().map(|metadata| metadata.insert("name".into(), target.name.clone().into()));
    }
    Ok(())
}

pub(super) async fn plan(
    api: &Api,
    target: &Target,
    written: &Written,
    is_creation: bool,
    found: Option<&View>,
) -> ApiResult<Plan> {
    let is_apply = matches!(target.operation.as_str(), "apply" | "preview");
    let body = match (found, written.patch_type) {
        _ if is_apply && target.kind.writer != Writer::Users => return Err(target.cannot("applied")),
        (Some(_), _) if is_creation => {
            return Err(ApiError::new(409, "AlreadyExists", format!("{} already exists", target.label())));
        }
        (None, _) if !is_creation && !is_apply => return Err(target.not_found()),
        (Some(found), Some(patch_type)) => {
            let stored = read::in_full(api, &target.kind, found)?;
            let secret = (target.kind.table == Table::Secret).then(|| stored.clone());
            let mut patched = patch_type.apply(&written.body, stored)?;
            if let Some(secret) = secret {
                applied::reconcile_secret(&secret, &written.body, &mut patched);
            }
            patched
        }
        _ => written.body.clone(),
    };
    let mut plan = match found {
        Some(found) if target.operation == "status" => plan_status(target, written, found, body)?,
        _ => plan_whole(api, target, written, found, body).await?,
    };
    if let (Some(found), "preview") = (found, target.operation.as_str()) {
        plan.changes.splice(0..0, diff_metadata(found.metadata(), plan.view.metadata()));
    }
    Ok(plan)
}

pub(super) async fn plan_whole(
    api: &Api,
    target: &Target,
    written: &Written,
    found: Option<&View>,
    body: Value,
) -> ApiResult<Plan> {
    let mut wanted = Wanted::decode(target, found, body)?;
    let metadata = wanted.metadata_mut();
    check_path(target, metadata)?;
    let is_apply = matches!(target.operation.as_str(), "apply" | "preview");
    *metadata = match found {
        None => {
            let context = Api::context();
            let new = ObjectMeta::named(&target.namespace, &target.name).created_at(context.now);
            ObjectMeta {
                uid: context.new_id(),
                generate_name: metadata.generate_name.clone(),
                ..new.rewritten(metadata)
            }
        }
        Some(found) if is_apply => {
            next_metadata(target, found.metadata(), &keeping_others(found.metadata(), metadata))?
        }
        Some(found) => {
            check_fresh(target, metadata, found.metadata(), found.revision())?;
            next_metadata(target, found.metadata(), metadata)?
        }
    };
    let is_held_or_owned = !metadata.finalizers.is_empty() || !metadata.owner_references.is_empty();
    if is_held_or_owned && matches!(target.kind.writer, Writer::Loops | Writer::UsersOnce) {
        let why = format!("{} go with what they belong to, and take no finalizers or owners", target.kind.names.plural);
        return Err(target.invalid(vec![FieldError::new("metadata", why)]));
    }
    match found.filter(|_| metadata.is_finalized()) {
        Some(found) => {
            let mut record = found.record();
            record.metadata_mut().finalizers.clear();
            Ok(Plan::storing(Some(found), record))
        }
        None => stored::plan(api, target, written, found, wanted).await,
    }
}

/// Takes the status and nothing else, as Kubernetes does.
fn plan_status(target: &Target, written: &Written, found: &View, body: Value) -> ApiResult<Plan> {
    let mut metadata = read_metadata(target, &body)?;
    check_path(target, &mut metadata)?;
    // Here the status's own revision counts too.
    let current = ObjectMeta { resource_version: found.revision(), ..found.metadata().clone() };
    check_fresh(target, &metadata, &current, found.revision())?;
    match target.kind.table {
        Table::Custom => stored::plan_custom_status(target, written, found, &body["status"]),
        _ => Ok(Plan::storing(Some(found), by_hand::write_status(found, &body["status"], &Api::context())?)),
    }
}

pub(super) fn read_metadata(target: &Target, body: &Value) -> ApiResult<ObjectMeta> {
    let mut fields = body["metadata"].as_object().cloned().unwrap_or_default();
    let is_unused = |name: &str, value: &Value| {
        matches!(name, "managedFields" | "selfLink") && (*value == "" || *value == json!([]))
    };
    fields.retain(|name, value| !value.is_null() && !is_unused(name, value));
    let metadata = ObjectMeta::deserialize(Value::Object(fields));
    metadata.map_err(|error| target.invalid(vec![FieldError::new("metadata", error.to_string())]))
}

/// A job for a preview, with the metadata that an apply would give it.
pub(in crate::server) fn decode_job(
    target: &Target,
    written: Written,
    found: Option<&ObjectMeta>,
) -> ApiResult<(Job, JobSpec, Option<u64>)> {
    let (mut job, spec) = stored::decode_job(target, written.body)?;
    check_path(target, &mut job.metadata)?;
    if let Some(found) = found {
        job.metadata = next_metadata(target, found, &keeping_others(found, &job.metadata))?;
    }
    Ok((job, spec, written.options.if_version))
}

/// The object must be the one that the path names.
pub(super) fn check_path(target: &Target, metadata: &mut ObjectMeta) -> ApiResult<()> {
    if !target.kind.namespaced {
        metadata.namespace.clear();
    }
    for (field, in_body, in_path) in
        [("name", &mut metadata.name, &target.name), ("namespace", &mut metadata.namespace, &target.namespace)]
    {
        if in_body.is_empty() {
            in_body.clone_from(in_path);
        } else if in_body != in_path {
            return Err(ApiError::bad_request(format!(
                "metadata.{field} is {in_body:?}, but the path says {in_path:?}"
            )));
        }
    }
    Ok(())
}

/// A file knows nothing of what reconcilers and kubectl have added, so applying it takes none of that away.
fn keeping_others(stored: &ObjectMeta, written: &ObjectMeta) -> ObjectMeta {
    let mut metadata = written.clone();
    let added = written.finalizers.iter().filter(|name| !stored.finalizers.contains(name));
    metadata.finalizers = stored.finalizers.iter().chain(added).cloned().collect();
    let is_controller = |owner: &OwnerReference| owner.controller == Some(true);
    let replaces =
        |new: &OwnerReference, old: &OwnerReference| new.uid == old.uid || (is_controller(new) && is_controller(old));
    let successor = |old: &OwnerReference| written.owner_references.iter().find(|new| replaces(new, old));
    let kept = stored.owner_references.iter().map(|old| successor(old).unwrap_or(old));
    metadata.owner_references.clear();
    for owner in kept.chain(&written.owner_references) {
        if !metadata.owner_references.contains(owner) {
            metadata.owner_references.push(owner.clone());
        }
    }
    if let Some(copy) = stored.annotations.get(LAST_APPLIED) {
        metadata.annotations.entry(LAST_APPLIED.into()).or_insert_with(|| copy.clone());
    }
    metadata
}

fn next_metadata(target: &Target, stored: &ObjectMeta, written: &ObjectMeta) -> ApiResult<ObjectMeta> {
    let is_new = |name: &String| !stored.finalizers.contains(name);
    if stored.deletion_timestamp.is_some() && written.finalizers.iter().any(is_new) {
        let why = "none can be added to an object that is being deleted";
        return Err(target.invalid(vec![FieldError::new("metadata.finalizers", why)]));
    }
    Ok(stored.rewritten(written))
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
    Err(Status::conflict(format!(
        "{} has changed since it was read: read it again and repeat the change",
        target.label()
    ))
    .into())
}
