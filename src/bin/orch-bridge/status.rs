//! The status that an object should show.

use kube::api::DynamicObject;
use orch::model::JobStatus;
use serde_json::{Value, json};

const SYNCED: &str = "Synced";
const READY: &str = "Ready";

/// Why orch does not run what the object says.
pub struct Obstacle {
    pub reason: String,
    pub message: String,
}

impl Obstacle {
    pub fn new(reason: &str, message: impl ToString) -> Self {
        Self { reason: reason.into(), message: message.to_string() }
    }
}

/// orch runs the object's present spec, and `job` describes that.
pub fn synced(object: &DynamicObject, job: &JobStatus) -> Value {
    let (mut status, generation) = (json!(job), object.metadata.generation);
    let mut conditions: Vec<Value> = conditions(&status).filter(|it| it["type"] != SYNCED).cloned().collect();
    conditions.push(condition(object, SYNCED, "True", &Obstacle::new("Applied", "orch has this spec")));
    conditions.iter_mut().for_each(|condition| condition["observedGeneration"] = json!(generation));
    (status["conditions"], status["observedGeneration"]) = (conditions.into(), json!(generation));
    status
}

/// The counts are those of what runs instead, if anything does. Its conditions would pass for the object's, and are left out.
pub fn refused(object: &DynamicObject, job: Option<&JobStatus>, obstacle: &Obstacle) -> Value {
    // That this very spec has run to its end must never be forgotten.
    let ended = ended(object);
    let kept = ended.into_iter().flat_map(others);
    let mut status = ended.cloned().unwrap_or_else(|| json!(job.unwrap_or(&JobStatus::default())));
    status["conditions"] = kept.chain([READY, SYNCED].map(|kind| condition(object, kind, "False", obstacle))).collect();
    (status["message"], status["observedGeneration"]) = (json!(obstacle.message), json!(object.metadata.generation));
    status
}

/// What was last known, marked as no more than that.
pub fn unknown(object: &DynamicObject, obstacle: &Obstacle) -> Value {
    let mut status =
        object.data.get("status").filter(|it| it.is_object()).cloned().unwrap_or(json!(JobStatus::default()));
    let kept = others(&status);
    let all = kept.chain([READY, SYNCED].map(|kind| condition(object, kind, "Unknown", obstacle))).collect();
    (status["conditions"], status["message"]) = (all, json!(obstacle.message));
    status
}

/// The status of an object whose present spec has run to its end, and whose job has since been deleted on orch.
pub fn finished(object: &DynamicObject) -> Option<Value> {
    let mut status = ended(object)?.clone();
    let note = Obstacle::new("Finished", "it finished, and was then deleted on orch; it does not run again");
    let kept = others(&status);
    let all = kept.chain([condition(object, SYNCED, "True", &note)]).collect();
    (status["conditions"], status["message"]) = (all, json!(note.message));
    Some(status)
}

/// The object's status, if it says that the present spec has run to its end.
fn ended(object: &DynamicObject) -> Option<&Value> {
    let status = object.data.get("status")?;
    let is_end = |it: &Value| (it["type"] == "Complete" || it["type"] == "Failed") && it["status"] == "True";
    let is_current = status["phase"] == "Dead" && status["observedGeneration"] == json!(object.metadata.generation);
    (is_current && conditions(status).any(is_end)).then_some(status)
}

fn others(status: &Value) -> impl Iterator<Item = Value> {
    conditions(status).filter(|it| it["type"] != SYNCED && it["type"] != READY).cloned()
}

fn conditions(status: &Value) -> impl Iterator<Item = &Value> {
    status["conditions"].as_array().into_iter().flatten()
}

fn condition(object: &DynamicObject, kind: &str, state: &str, why: &Obstacle) -> Value {
    let earlier = conditions(&object.data["status"]).find(|it| it["type"] == kind && it["status"] == state);
    let now = || json!(humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string());
    json!({
        "type": kind,
        "status": state,
        "reason": why.reason,
        "message": why.message,
        "lastTransitionTime": earlier.map_or_else(now, |it| it["lastTransitionTime"].clone()),
        "observedGeneration": object.metadata.generation,
    })
}
