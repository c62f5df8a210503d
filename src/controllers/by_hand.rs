//! What the API lets others do in the place of a built-in loop.

use serde_json::{Value, json};

pub(crate) use super::gc::collect;
use crate::model::{
    Condition, DEFAULT_NAMESPACE, Deployment, DeploymentPhase, DeploymentStatus, Event, EventSpec, FieldError,
    JobStatus, Node, NodeStatus, ObjectMeta, Regarding, Status, StoredJobStatus, Timestamp, decode_body,
    decode_conditions, printable,
};
use crate::state::{Cluster, Context, Record, View};

type Checked<T> = Result<T, Vec<FieldError>>;

/// The half of a job, node or deployment that takes `status`, as written to its status subresource, with the
/// revision that it was read at. An equal one is not written.
pub(crate) fn write_status(found: &View, status: &Value, context: &Context) -> Result<Record, Box<Status>> {
    let conditions = |stored: &[Condition], own: &[&str]| only_conditions(found, status, stored, own, context.now);
    let record = match found {
        View::Job(job, stored) => {
            let ObjectMeta { namespace, name, uid, .. } = &job.metadata;
            let metadata = ObjectMeta { uid: uid.clone(), ..ObjectMeta::named(namespace, name) };
            let mut next =
                stored.as_deref().cloned().unwrap_or_else(|| StoredJobStatus::new(metadata, JobStatus::default()));
            conditions(&next.status.conditions, &JobStatus::OWN_CONDITIONS).map(|conditions| {
                next.status.conditions = conditions;
                next.into()
            })
        }
        View::Whole(Record::Node(node)) => {
            conditions(&node.status.conditions, &[NodeStatus::READY]).map(|conditions| {
                Node::new(node.metadata.clone(), node.spec.clone(), NodeStatus { conditions, ..node.status.clone() })
                    .into()
            })
        }
        View::Whole(Record::Deployment(stored)) => rollout_status(&stored.status, status, context.now)
            .map(|status| Deployment::new(stored.metadata.clone(), stored.spec.clone(), status).into()),
        _ => Err(vec![FieldError::new("status", "cannot be written")]),
    };
    record.map_err(|mistakes| Status::invalid(found.record().table().kind(), &found.metadata().name, mistakes).into())
}

/// Every other field must be left out, or as it is.
fn only_conditions(
    found: &View,
    written: &Value,
    stored: &[Condition],
    own: &[&str],
    now: Timestamp,
) -> Checked<Vec<Condition>> {
    if !written.is_object() {
        return Err(vec![FieldError::new("status", "expected an object with conditions")]);
    }
    let shown = json!(found);
    let is_changed = |(name, value): &(&String, &Value)| {
        *name != "conditions" && !value.is_null() && **value != shown["status"][name.as_str()]
    };
    let changed = written.as_object().into_iter().flatten().filter(is_changed).take(20);
    let why = "cannot be written: orch computes this status, and takes only conditions of other types";
    let mistakes: Vec<_> =
        changed.map(|(name, _)| FieldError::new(format!("status.{}", printable(name)), why)).collect();
    match decode_conditions(&written["conditions"], stored, own, now) {
        Ok(conditions) if mistakes.is_empty() => Ok(conditions),
        decoded => Err([mistakes, decoded.err().unwrap_or_default()].concat()),
    }
}

/// Whoever judges a rollout may write all but what the scheduler has decided, and can take nothing back.
fn rollout_status(old: &DeploymentStatus, written: &Value, now: Timestamp) -> Checked<DeploymentStatus> {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct WithStatus {
        status: DeploymentStatus,
    }

    let WithStatus { status: mut new } = decode_body(json!({"status": written}))?;
    if new.groups.is_empty() {
        new.groups.clone_from(&old.groups);
    }
    new.finished_at = new.finished_at.or(old.finished_at);
    if new == *old {
        return Ok(new);
    }
    let pairs = || old.groups.values().zip(new.groups.values());
    let rules = [
        (old.phase.is_terminal(), "status", "cannot be changed once the rollout is over"),
        (
            new.phase == DeploymentPhase::Cancelled && old.phase != new.phase,
            "status.phase",
            "only the scheduler cancels a rollout: write Failed to give it up",
        ),
        (
            new.phase == DeploymentPhase::Successful && new.groups.values().any(|group| group.needs_promotion()),
            "status.phase",
            "cannot be Successful while canaries wait for promotion",
        ),
        (
            !old.groups.keys().eq(new.groups.keys()) || pairs().any(|(old, new)| old.canaries != new.canaries),
            "status.groups",
            "the groups, and how many canaries each has, follow from the job",
        ),
        (pairs().any(|(old, new)| old.promoted && !new.promoted), "status.groups", "a promotion cannot be taken back"),
        (new.finished_at != old.finished_at, "status.finishedAt", "is set by the server"),
        (new.message.len() > EventSpec::LONGEST_MESSAGE && new.message != old.message, "status.message", "is too long"),
    ];
    let broken = rules.into_iter().filter(|(is_broken, ..)| *is_broken);
    let mistakes: Vec<FieldError> = broken.map(|(_, field, why)| FieldError::new(field, why)).collect();
    if !mistakes.is_empty() {
        return Err(mistakes);
    }
    if new.phase != DeploymentPhase::Running {
        new.groups.values_mut().for_each(|progress| progress.waiting_since = None);
    }
    Ok(DeploymentStatus { finished_at: new.phase.is_terminal().then_some(now), ..new })
}

/// A new event as it is to be stored, with the UID of what it is about.
pub(crate) fn admit_event(cluster: &Cluster, event: &Event) -> Result<Event, Box<Status>> {
    const LONGEST_WORD: usize = 253;
    let EventSpec { regarding: Regarding { api_version, kind, name, uid }, reason, message, .. } = &event.spec;
    let namespace = &event.metadata.namespace;
    let lengths = [
        ("spec.regarding.apiVersion", api_version, 2 * LONGEST_WORD),
        ("spec.regarding.name", name, LONGEST_WORD),
        ("spec.regarding.uid", uid, LONGEST_WORD),
        ("spec.reason", reason, LONGEST_WORD),
        ("spec.message", message, EventSpec::LONGEST_MESSAGE),
    ];
    let too_long = lengths.into_iter().filter(|(_, text, longest)| text.len() > *longest);
    let mut mistakes: Vec<FieldError> =
        too_long.map(|(field, _, longest)| FieldError::new(field, format!("is longer than {longest} bytes"))).collect();
    mistakes.extend(match cluster.is_namespaced(api_version, kind) {
        None => Some(FieldError::new("spec.regarding.kind", "is not known; a custom kind needs its apiVersion too")),
        Some(false) if namespace != DEFAULT_NAMESPACE => {
            Some(FieldError::new("metadata.namespace", "must be default, for a kind that has no namespaces"))
        }
        Some(_) => None,
    });
    if !mistakes.is_empty() {
        return Err(Status::invalid("Event", &event.metadata.name, mistakes).into());
    }
    let found = cluster.find(api_version, kind, namespace, name).and_then(|key| cluster.record(&key));
    let uid = found.filter(|_| uid.is_empty()).map_or(uid, |record| &record.metadata().uid).clone();
    let mut event = event.clone();
    event.spec.regarding = Regarding::new(api_version, kind, &ObjectMeta { uid, ..ObjectMeta::named("", name) });
    Ok(event)
}
