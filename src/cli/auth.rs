//! `auth whoami` and `auth can-i`, and applying what grants access.

use anyhow::{Context, Result, bail};
use reqwest::Method;
use reqwest::header::WARNING;
use serde_json::json;

use super::custom::{AnyKind, any_targets};
use super::output::{self, Exit, say};
use super::session::Session;
use super::table::{row, table};
use super::text::{joined, moment, or_none, reference, yes_or_no};
use crate::client::Client;
use crate::model::{OWN_GROUP, Resource, WhoAmI};

#[derive(clap::Subcommand)]
pub(super) enum Auth {
    /// Show who the server takes you for, and your roles
    Whoami,
    /// Ask whether you may do something; exits with 0 for yes and 1 for no
    CanI(CanI),
}

#[derive(clap::Args)]
pub(super) struct CanI {
    /// What you would do
    #[arg(value_parser = ["get", "list", "watch", "create", "update", "delete", "logs", "exec"])]
    verb: String,
    /// A kind, or endpoints or metrics; logs and exec need none
    kind: Option<String>,
    /// Ask about every namespace at once
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

impl Auth {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        match self {
            Self::Whoami => who_am_i(&session.client).await,
            Self::CanI(question) => question.ask(session).await,
        }
    }
}

async fn who_am_i(client: &Client) -> Result<Exit> {
    let (answer, _) = client.raw(Method::GET, &["apis", OWN_GROUP, "v1", "whoami"], &[], None, None).await?;
    let WhoAmI { user, groups, credential, expires_at, roles } = serde_json::from_value(answer)?;
    let credential = if credential == "none" { "none: this server lets everybody do everything" } else { &credential };
    output::lines([
        format!("User:         {user}"),
        format!("Groups:       {}", or_none((!groups.is_empty()).then(|| joined(&groups, ",")))),
        format!("Credential:   {credential}"),
    ])?;
    output::lines(expires_at.map(|time| format!("Expires:      {}", moment(time))))?;
    if !roles.is_empty() {
        let rows = roles.iter().map(|binding| row![binding.role, joined(&binding.namespaces, ",")]);
        output::lines([String::new()].into_iter().chain(table("ROLE NAMESPACES", rows)))?;
    }
    Ok(Exit::Success)
}

impl CanI {
    async fn ask(self, session: &Session) -> Result<Exit> {
        let (group, kind) = match (self.verb.as_str(), self.kind.as_deref()) {
            ("logs" | "exec", None) => (OWN_GROUP.to_owned(), "allocations".to_owned()),
            (verb, None) => bail!("name a kind: orchctl auth can-i {verb} jobs"),
            (_, Some(kind @ ("endpoints" | "metrics"))) => (OWN_GROUP.into(), kind.into()),
            (_, Some(word)) => match any_targets(&session.client, &[word.to_owned()]).await?.as_slice() {
                [one] if one.name.is_none() => match &one.kind {
                    AnyKind::BuiltIn(kind) => (OWN_GROUP.into(), kind.plural().into()),
                    AnyKind::Custom(kind) => {
                        let name = kind.full_name();
                        let (plural, group) = name.split_once('.').unwrap_or_default();
                        (group.into(), plural.into())
                    }
                },
                _ => bail!("name one kind, and no object: roles are given by kind"),
            },
        };
        let namespace = if self.all_namespaces { "" } else { session.namespace() };
        let query = [("verb", self.verb), ("apiGroup", group), ("kind", kind), ("namespace", namespace.into())];
        let path = ["apis", OWN_GROUP, "v1", "can-i"];
        let is_allowed = session.client.raw(Method::GET, &path, &query, None, None).await?.0["allowed"] == true;
        say!("{}", yes_or_no(is_allowed))?;
        Ok(if is_allowed { Exit::Success } else { Exit::Code(1) })
    }
}

/// Applies a binding or a token, and prints what only that answer has: warnings, and a new token's value.
pub(super) async fn apply<R: Resource>(client: &Client, object: &R) -> Result<()> {
    let (path, name) = (["apis", OWN_GROUP, "v1", R::PLURAL, &object.metadata().name, "apply"], reference(object));
    let answer = client.raw(Method::PUT, &path, &[], None, Some(&json!(object))).await;
    let (stored, headers) = answer.with_context(|| name.clone())?;
    for warning in headers.get_all(WARNING).iter().filter_map(|it| it.to_str().ok()?.strip_prefix("299 - ")) {
        output::note(&format!("warning: {name}: {}", warning.trim_matches('"')));
    }
    let outcome = headers.get("Orch-Outcome").and_then(|it| it.to_str().ok()).unwrap_or_default();
    match stored["status"]["value"].as_str() {
        Some(value) => say!("{name} {outcome}; its value, shown this once, is {value}"),
        None => say!("{name} {outcome}"),
    }
}
