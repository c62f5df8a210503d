//! A namespace: what it allows, its quota, and the work that either holds back.

use anyhow::Result;

use super::{MOST_ROWS, Page};
use crate::cli::session::Session;
use crate::cli::table::row;
use crate::cli::text::or_none;
use crate::client::Query;
use crate::model::{Evaluation, Namespace};

pub(super) async fn describe(session: &Session, name: &str) -> Result<Page> {
    let namespace: Namespace = session.client.get("", name).await?;
    let state = if namespace.metadata.deletion_timestamp.is_some() { "Terminating" } else { "Active" };
    let mut page = Page::new(&namespace.metadata, state, []);
    let allowed = namespace.spec.allow.names();
    page.field("Allows", or_none((!allowed.is_empty()).then(|| allowed.join(", "))));
    if namespace.spec.quota.is_set() {
        page.section("Quota (used/limit)", "CPU MEMORY ALLOCATIONS", [namespace.quota_cells().into()]);
    } else {
        page.field("Quota", or_none(None::<&str>));
    }

    let blocked = Query::namespace(name).field("status.phase", "Blocked");
    let mut held = Vec::new();
    for Evaluation { spec, status, .. } in session.client.list::<Evaluation>(&blocked).await?.items {
        let refused = status.unplaced.iter().filter(|(_, why)| !why.refusal.is_empty());
        held.extend(refused.map(|(group, why)| row![spec.job_ref.name, group, why.count, why.refusal]));
    }
    held.sort();
    let more = held.len().saturating_sub(MOST_ROWS);
    page.section("Held back", "JOB GROUP INSTANCES WHY", held.into_iter().take(MOST_ROWS));
    page.0.extend((more > 0).then(|| format!("  ... and {more} more: orchctl get evaluations -n {name} -o wide")));
    Ok(page)
}
