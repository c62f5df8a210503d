//! Whole objects as users write them: the kind, the metadata and the spec.

use schemars::JsonSchema;
use serde_json::{Map, Value};

use super::names::{self, check_label_key};
use super::report::{Path, Report, quoted};
use super::{Shape, decode_spec, limits, structure, typed};
use crate::model::{
    API_VERSION, CustomObject, Event, FieldError, Job, Namespace, Node, ObjectMeta, Request, Resource, SchedulerConfig,
    Secret, finalizer, group_of,
};

const METADATA: Path<'static> = Path::Field(&Path::Root, "metadata");

/// Checks an object that a user wrote, and drops its `status`. A job keeps its `spec` as written.
///
/// Errors quote values, so a secret goes through `Secret::decode`, which takes its values out first.
pub(crate) fn decode_object<R: Resource + JsonSchema>(value: Value) -> Result<R, Vec<FieldError>> {
    let mut report = Report::default();
    let object = decode(value, &mut report);
    report.finish(object)
}

fn decode<R: Resource + JsonSchema>(mut value: Value, report: &mut Report) -> Option<R> {
    if let Some(written) = value.as_object_mut() {
        written.shift_remove("status");
    }
    if !limits::check_written(&value, &Path::Root, report) {
        return None;
    }
    let (Value::Object(mut written), Shape::Object(fields)) = (value, Shape::of::<R>()) else {
        report.error(&Path::Root, format!("expected a {}: an object with apiVersion, kind and metadata", R::KIND));
        return None;
    };
    if let Some(error) = another_kind::<R>(&written) {
        report.error(&Path::Root.field(&error.field), error.message);
        return None;
    }
    let metadata = written.entry("metadata").or_insert(Value::Null);
    if metadata.is_null() {
        *metadata = Value::Object(Map::new());
    }
    drop_unused(metadata);

    // A job's spec has a decoder of its own.
    let job_spec = written.get("spec").filter(|spec| R::KIND == Job::KIND && spec.is_object());
    let is_plain = |name: &str| job_spec.is_none() || name != "spec";
    let plain = written.iter().filter(|(name, _)| is_plain(name));
    let mut checked = structure::object(plain, fields.iter().filter(|f| is_plain(&f.name)), &Path::Root, report);
    check_metadata::<R>(&typed(&checked["metadata"], &METADATA, report)?, report);
    if let Some(spec) = job_spec {
        decode_spec(spec, report);
        checked["spec"] = written.swap_remove("spec")?;
    }
    serde_json::from_value(checked).map_err(|error| report.error(&Path::Root, error)).ok()
}

/// Checks the metadata, size and nesting of an object outside `orch.io`.
pub(crate) fn decode_custom(mut value: Value) -> Result<CustomObject, Vec<FieldError>> {
    let mut report = Report::default();
    let object = (|| {
        limits::check_written(&value, &Path::Root, &mut report).then_some(())?;
        let Some(written) = value.as_object_mut() else {
            report.error(&Path::Root, "expected an object with apiVersion, kind and metadata");
            return None;
        };
        let metadata = written.entry("metadata").or_insert_with(|| Map::new().into());
        drop_unused(metadata);
        *metadata = structure::check(metadata, Shape::of::<ObjectMeta>(), &METADATA, &mut report);
        check_metadata::<CustomObject>(&typed(metadata, &METADATA, &mut report)?, &mut report);
        typed(&value, &Path::Root, &mut report)
    })();
    report.finish(object)
}

/// Kubernetes' clients send these empty, and orch keeps none of them.
fn drop_unused(metadata: &mut Value) {
    let is_unused = |name: &str| matches!(name, "managedFields" | "selfLink" | "deletionGracePeriodSeconds");
    let is_empty = |value: &Value| value.is_null() || *value == "" || value.as_array().is_some_and(Vec::is_empty);
    if let Some(fields) = metadata.as_object_mut() {
        fields.retain(|name, value| !(is_unused(name) && is_empty(value)));
    }
}

/// An object of another system or kind gets one message, not one for each of its fields.
fn another_kind<R: Resource>(written: &Map<String, Value>) -> Option<FieldError> {
    let text = |key: &str| written.get(key).and_then(Value::as_str).unwrap_or_default();
    let (version, kind) = (text("apiVersion"), text("kind"));
    if version.starts_with("batch/") {
        let message = format!(
            "this is a Kubernetes Job ({}); an orch job has `apiVersion: {API_VERSION}` and lists its tasks under \
             spec.groups, with `type: batch` to run them to completion",
            quoted(version)
        );
        return Some(FieldError::new("apiVersion", message));
    }
    let is_other = !kind.is_empty() && names::nearest(kind, [R::KIND]).is_none();
    is_other.then(|| FieldError::new("kind", format!("expected {}, found {}", R::KIND, quoted(kind))))
}

fn check_metadata<R: Resource>(metadata: &ObjectMeta, report: &mut Report) {
    let mut check = |path: Path, checked: Result<(), String>| {
        if let Err(message) = checked {
            report.error(&path, message);
        }
    };
    let name = match (R::KIND, metadata.name.as_str()) {
        (Request::KIND, "") => Ok(()),
        (_, "") => Err("is required".into()),
        (Namespace::KIND, name) => names::DNS_LABEL.check(name),
        (SchedulerConfig::KIND, name) if name != SchedulerConfig::NAME => {
            Err(format!("must be \"{}\": a cluster has one {}", SchedulerConfig::NAME, R::KIND))
        }
        (Node::KIND, name) => names::check_node_name(name),
        (CustomObject::KIND | Event::KIND, name) => names::SUBDOMAIN.check(name),
        (_, name) => names::JOB.check(name),
    };
    check(METADATA.field("name"), name);
    let namespace = match metadata.namespace.as_str() {
        "" => Ok(()),
        namespace if R::NAMESPACED => names::DNS_LABEL.check(namespace),
        _ => Err(format!("a {} is not in a namespace", R::KIND)),
    };
    check(METADATA.field("namespace"), namespace);
    for (key, value) in &metadata.labels {
        let value = if value.is_empty() { Ok(()) } else { names::PART.check(value) };
        check(METADATA.field("labels").field(key), check_label_key(key).and(value));
    }
    for key in metadata.annotations.keys() {
        check(METADATA.field("annotations").field(key), check_label_key(key));
    }
    for (index, name) in metadata.finalizers.iter().enumerate() {
        check(METADATA.item("finalizers", index), check_label_key(name));
    }
    if [finalizer::ORPHAN, finalizer::FOREGROUND].iter().all(|name| metadata.finalizers.iter().any(|it| it == name)) {
        check(METADATA.field("finalizers"), Err("orphan and foregroundDeletion rule each other out".into()));
    }
    check_owners::<R>(metadata, report);
}

fn check_owners<R: Resource>(metadata: &ObjectMeta, report: &mut Report) {
    /// The change that deletes an object has a guard for each.
    const MOST_OWNERS: usize = 32;
    const HAVE_UIDS: [&str; 5] = [Job::KIND, Node::KIND, Namespace::KIND, Secret::KIND, SchedulerConfig::KIND];

    let (owners, path) = (&metadata.owner_references, METADATA.field("ownerReferences"));
    if R::KIND == Namespace::KIND && !owners.is_empty() {
        report.error(&path, "a namespace takes no owners: it is deleted only once it is empty");
    }
    if owners.len() > MOST_OWNERS {
        return report.error(&path, format!("may have {MOST_OWNERS} items"));
    }
    if owners.iter().filter(|owner| owner.controller == Some(true)).count() > 1 {
        report.error(&path, "only one may have controller: true");
    }
    for (index, owner) in owners.iter().enumerate() {
        let path = path.item("", index);
        let version = owner.api_version.splitn(2, '/').try_for_each(|part| names::SUBDOMAIN.check(part));
        let kind = match group_of(&owner.api_version) == group_of(API_VERSION) {
            true if !HAVE_UIDS.contains(&owner.kind.as_str()) => {
                Err(format!("of orch's kinds, only these can be owners: {}", HAVE_UIDS.join(", ")))
            }
            _ => names::PART.check(&owner.kind),
        };
        for (field, checked) in [("apiVersion", version), ("kind", kind), ("name", names::NODE.check(&owner.name))] {
            if let Err(why) = checked {
                report.error(&path.field(field), why);
            }
        }
    }
}
