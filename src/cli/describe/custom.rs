//! Describing a definition, a lease or an object of a custom kind.

use anyhow::Result;
use serde_json::Value;

use super::Page;
use crate::cli::custom::{ApiKind, Form, Item};
use crate::cli::session::Session;
use crate::cli::table::row;
use crate::cli::text::{age, joined, or_none};
use crate::manifest;

pub(super) async fn describe(session: &Session, kind: &ApiKind, name: &str) -> Result<Page> {
    let Item { metadata, mut object, .. } = kind.get(&session.client, session.namespace(), name, Form::Objects).await?;
    let conditions = take_conditions(&mut object);
    let text = |condition: &Value, field: &str| condition[field].as_str().unwrap_or_default().to_owned();
    let holding = joined(conditions.iter().filter(|it| it["status"] == "True").map(|it| text(it, "type")), ",");
    let unready = conditions.iter().find(|it| it["type"] == "Ready" && it["status"] != "True");
    let state = match object["status"]["phase"].as_str() {
        _ if metadata.deletion_timestamp.is_some() => "Terminating".into(),
        Some(phase) => phase.into(),
        None if unready.is_some() => "NotReady".into(),
        None => or_none(Some(holding).filter(|types| !types.is_empty())),
    };
    let behind = object["status"]["observedGeneration"].as_u64().filter(|seen| *seen < metadata.generation);
    let behind = behind.map(|seen| format!("its status is of generation {seen}, and it is at {}", metadata.generation));
    let mut page = Page::new(&metadata, state, behind.into_iter().chain(unready.map(|it| text(it, "message"))));
    page.field("Kind", format!("{} ({})", kind.kind, kind.api_version));

    let is_header = |name: &str| matches!(name, "apiVersion" | "kind" | "metadata");
    let is_empty = |value: &Value| value.as_object().is_some_and(serde_json::Map::is_empty);
    for (name, value) in object.as_object().into_iter().flatten().filter(|it| !is_header(it.0) && !is_empty(it.1)) {
        page.0.extend([String::new(), format!("{name}:")]);
        page.0.extend(manifest::to_yaml(value).lines().map(|line| format!("  {line}")));
    }
    let rows = conditions.iter().map(|it| {
        let since = or_none(text(it, "lastTransitionTime").parse().ok().map(age));
        row![text(it, "type"), text(it, "status"), since, text(it, "reason"), text(it, "message")]
    });
    page.section("Conditions", "TYPE STATUS AGE REASON MESSAGE", rows);
    page.events_about(session, &kind.kind, &metadata).await?;
    Ok(page)
}

/// Those that have the usual shape. Anything else under that name stays with the status.
fn take_conditions(object: &mut Value) -> Vec<Value> {
    let is_usual = |all: &&Vec<Value>| all.iter().all(|it| it["type"].is_string() && it["status"].is_string());
    let Some(conditions) = object["status"]["conditions"].as_array().filter(is_usual).cloned() else {
        return Vec::new();
    };
    object["status"].as_object_mut().map(|status| status.shift_remove("conditions"));
    conditions
}
