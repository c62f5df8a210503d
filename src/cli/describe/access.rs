//! Describing tokens, roles and role bindings.

use anyhow::Result;

use super::Page;
use crate::cli::session::Session;
use crate::cli::table::row;
use crate::cli::text::{counted, joined, moment, or_none};
use crate::client::Query;
use crate::model::{AccessRole, OWN_GROUP, RoleBinding, Token};

pub(super) async fn token(session: &Session, name: &str) -> Result<Page> {
    let Token { metadata, spec, status, .. } = session.resolve(name).await?;
    let expiry = or_none(status.map(|status| moment(status.expires_at)));
    let mut page = Page::new(&metadata, format!("expires at {expiry}"), []);
    match &spec.enrol {
        Some(enrol) => page.field("Enrols", enrol.node.as_deref().unwrap_or("any node")),
        None => page.field("User", &spec.user),
    }
    page.optional("Groups", (!spec.groups.is_empty()).then(|| joined(&spec.groups, ", ")));
    let names_it = |it: &RoleBinding| {
        it.spec.users.contains(&spec.user) || it.spec.groups.iter().any(|group| spec.groups.contains(group))
    };
    page.bindings(session, names_it).await?;
    Ok(page)
}

pub(super) async fn role(session: &Session, name: &str) -> Result<Page> {
    let AccessRole { metadata, spec, .. } = session.resolve(name).await?;
    let mut page = Page::new(&metadata, counted(spec.rules.len(), "rule"), []);
    let rules = spec.rules.iter().map(|rule| {
        let groups = if rule.api_groups.is_empty() { OWN_GROUP.into() } else { joined(&rule.api_groups, ",") };
        row![groups, joined(&rule.kinds, ","), joined(&rule.verbs, ",")]
    });
    page.section("Rules", "API-GROUPS KINDS VERBS", rules);
    page.bindings(session, |binding| binding.spec.role == name).await?;
    Ok(page)
}

pub(super) async fn binding(session: &Session, name: &str) -> Result<Page> {
    let RoleBinding { metadata, spec, .. } = session.resolve(name).await?;
    let is_missing = !AccessRole::BUILT_IN.contains(&spec.role.as_str())
        && matches!(session.client.find::<AccessRole>("", &spec.role).await, Ok(None));
    let why = is_missing.then(|| format!("there is no role {}", spec.role));
    let mut page = Page::new(&metadata, format!("gives {}", if is_missing { "nothing" } else { &spec.role }), why);
    page.field("Namespaces", joined(&spec.namespaces, ", "));
    page.optional("Users", (!spec.users.is_empty()).then(|| joined(&spec.users, ", ")));
    page.optional("Groups", (!spec.groups.is_empty()).then(|| joined(&spec.groups, ", ")));
    Ok(page)
}

impl Page {
    async fn bindings(&mut self, session: &Session, is_wanted: impl Fn(&RoleBinding) -> bool) -> Result<()> {
        let mut bindings = match session.client.list::<RoleBinding>(&Query::namespace(session.namespace())).await {
            Err(error) if error.code() == Some(403) => return Ok(()),
            listed => listed?.items,
        };
        bindings.retain(is_wanted);
        self.objects("Bindings", &bindings, "orchctl get rolebindings");
        Ok(())
    }
}
