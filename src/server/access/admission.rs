//! What a write needs beyond its verb, which only its body or its result shows.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Caller, Grant};
use crate::model::{AccessRole, Action, FieldChange, Preview, RoleBinding, Verb, diff_json, group_of};
use crate::server::Api;
use crate::server::error::ApiResult;
use crate::server::kinds::Kind;
use crate::server::target::Target;
use crate::server::write::Plan;
use crate::state::access::Deed;
use crate::state::{Cluster, Record, Table, View};

/// Before anything is read.
pub(in crate::server) fn check_attempt(grant: &Grant, target: &Target, is_patch: bool, is_dry: bool) -> ApiResult<()> {
    grant.notes.write(&target.name, is_dry);
    // A patch can copy a value to where it shows, and a dry run confirms a guess for nothing.
    if target.kind.table == Table::Secret && (is_patch || is_dry) {
        return grant.require(&target.deed(Verb::Get), "a patch, preview or dry run of a secret");
    }
    Ok(())
}

/// Before `new` is stored in the place of `old`.
pub(in crate::server) fn check_result(
    api: &Api,
    grant: &Grant,
    target: &Target,
    old: Option<&View>,
    new: &View,
) -> ApiResult<()> {
    if let Some(detail) = detail(new) {
        grant.notes.detail(&detail);
    }
    if matches!((old, new), (None, View::Whole(Record::Request(it))) if it.spec.action == Action::CollectGarbage) {
        grant.require(&Deed::new(Verb::Create, "requests", ""), "collecting garbage")?;
    }
    let (before, after) = (old.map(|old| &old.metadata().owner_references), &new.metadata().owner_references);
    // An object goes when its owners have, so naming one that is gone deletes it.
    if before.is_some_and(|before| before != after) {
        grant.require(&target.deed(Verb::Delete), "a change of owners")?;
    }
    let blocking = after.iter().filter(|owner| owner.block_owner_deletion == Some(true));
    for owner in blocking.filter(|owner| before.is_none_or(|before| !before.contains(owner))) {
        let (kinds, group) = (Kind::all(&api.mirror.cluster.read()), group_of(&owner.api_version));
        if let Some(kind) = kinds.iter().find(|kind| kind.group == group && kind.names.kind == owner.kind) {
            grant.require(&kind.deed(Verb::Update, &target.namespace), "blockOwnerDeletion")?;
        }
    }
    Ok(())
}

/// What the audit log says of an object whose name tells too little.
fn detail(view: &View) -> Option<String> {
    match view {
        View::Whole(Record::Request(request)) => Some(json!(request.spec).to_string()),
        View::Whole(Record::Token(token)) => Some(json!(token.spec).to_string()),
        View::Whole(Record::Role(role)) => Some(json!(role.spec).to_string()),
        View::Whole(Record::RoleBinding(binding)) => Some(json!(binding.spec).to_string()),
        _ => None,
    }
}

/// Counts together what a job would preempt where the caller may not look.
pub(in crate::server) fn hide_victims(caller: &Caller, cluster: &Cluster, preview: &mut Preview) {
    let mut shown = BTreeMap::new();
    for (job, count) in std::mem::take(&mut preview.preempted) {
        let namespace = job.split('/').next().unwrap_or_default();
        let is_visible = caller.may(cluster, &Deed::new(Verb::List, "jobs", namespace));
        *shown.entry(if is_visible { job } else { "(jobs that you may not list)".into() }).or_default() += count;
    }
    preview.preempted = shown;
}

pub(in crate::server) fn plan_role(found: Option<&View>, role: Record) -> Plan {
    let spec = |value: Value| value.get("spec").map(|spec| ("spec".to_owned(), spec.clone())).into_iter().collect();
    let changes: Vec<FieldChange> =
        found.map(|found| diff_json(&spec(json!(found)), &spec(json!(role)))).unwrap_or_default();
    Plan { changes, ..Plan::storing(found, role) }
}

pub(in crate::server) async fn plan_binding(api: &Api, found: Option<&View>, binding: &RoleBinding) -> ApiResult<Plan> {
    api.mirror.sync(&api.etcd).await?;
    let (role, mut plan) = (binding.spec.role.as_str(), plan_role(found, binding.clone().into()));
    if !AccessRole::BUILT_IN.contains(&role) && api.mirror.cluster.read().view(Table::Role, "", role).is_none() {
        plan.notes.push(format!("there is no role {role}, so this binding gives nothing until there is"));
    }
    Ok(plan)
}
