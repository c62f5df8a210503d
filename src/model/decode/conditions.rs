//! The conditions that others write into the status of a built-in kind.

use serde_json::{Value, json};

use super::names::check_label_key;
use super::report::{Path, Report};
use super::{Shape, structure, typed};
use crate::model::{Condition, FieldError, Timestamp};

const CONDITIONS: Path<'static> = Path::Field(&Path::Root, "status.conditions");
const MOST_CONDITIONS: usize = 32;
const LONGEST_TEXT: usize = 4096;

/// The list to store: orch's `own` types as they are in `stored`, and then the others as they were written.
pub(crate) fn decode_conditions(
    written: &Value,
    stored: &[Condition],
    own: &[&str],
    now: Timestamp,
) -> Result<Vec<Condition>, Vec<FieldError>> {
    let mut report = Report::default();
    let items = written.as_array().map_or(&[][..], Vec::as_slice);
    if !(written.is_null() || written.is_array()) || items.len() > MOST_CONDITIONS {
        report.error(&CONDITIONS, format!("expected a list of at most {MOST_CONDITIONS} conditions"));
    }
    let is_own = |condition: &Condition| own.contains(&condition.condition_type.as_str());
    let mut conditions: Vec<Condition> = stored.iter().filter(|condition| is_own(condition)).cloned().collect();
    for (index, item) in items.iter().take(MOST_CONDITIONS).enumerate() {
        let path = &CONDITIONS.item("", index);
        let same = stored.iter().find(|old| item["type"] == old.condition_type && item["status"] == old.status);
        let mut item = item.clone();
        if item.is_object() && item["lastTransitionTime"].is_null() {
            item["lastTransitionTime"] = json!(same.map_or(now, |old| old.last_transition_time));
        }
        let checked = structure::check(&item, Shape::of::<Condition>(), path, &mut report);
        let Some(condition) = typed::<Condition>(&checked, path, &mut report) else { continue };
        if !is_own(&condition) {
            check(&condition, &conditions, path, &mut report);
            conditions.push(condition);
        } else if same.is_none_or(|old| (&old.reason, &old.message) != (&condition.reason, &condition.message)) {
            let why = "is set by orch alone: leave it out or as it is, and use a type of your own";
            report.error(path, format!("{} {why}", condition.condition_type));
        }
    }
    report.finish(Some(conditions))
}

fn check(condition: &Condition, earlier: &[Condition], path: &Path, report: &mut Report) {
    if let Err(why) = check_label_key(&condition.condition_type) {
        report.error(&path.field("type"), why);
    }
    if earlier.iter().any(|other| other.condition_type == condition.condition_type) {
        report.error(&path.field("type"), "is already in the list");
    }
    if !["True", "False", "Unknown"].contains(&condition.status.as_str()) {
        report.error(&path.field("status"), "must be True, False or Unknown");
    }
    if condition.reason.len() + condition.message.len() > LONGEST_TEXT {
        report.error(path, format!("its reason and message may have {LONGEST_TEXT} bytes together"));
    }
}
