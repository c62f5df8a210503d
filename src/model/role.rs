//! Roles, and the bindings that give them to users.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decode::names::{DNS_LABEL, JOB, SUBDOMAIN, suggest};
use super::meta::resource;
use super::{FieldError, ObjectMeta, decode_object};

/// In a rule or a binding: every group, kind or namespace.
pub(crate) const ANY: &str = "*";
/// The API group of orch's own kinds.
pub(crate) const OWN_GROUP: &str = "orch.io";
/// Only administrators write these, since whoever can is one.
pub(crate) const ACCESS_KINDS: [&str; 3] = ["tokens", "roles", "rolebindings"];
/// What a rule can name in orch's own group.
const OWN_KINDS: [&str; 16] = [
    "jobs",
    "jobversions",
    "allocations",
    "deployments",
    "evaluations",
    "events",
    "requests",
    "endpoints",
    "secrets",
    "nodes",
    "namespaces",
    "schedulerconfigs",
    "metrics",
    "tokens",
    "roles",
    "rolebindings",
];

resource! {
    /// What may be done. A role binding says by whom, and where.
    pub struct AccessRole("roles", namespaced: false, kind: "Role") {
        /// Its rules.
        spec: RoleSpec,
    }
}

/// The rules of a role.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct RoleSpec {
    /// What any of them allows is allowed.
    pub rules: Vec<AccessRule>,
}

/// Allows each of the verbs on each of the kinds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct AccessRule {
    /// The kinds' API groups, or `*`. Absent means `orch.io`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    /// Plurals, such as `jobs`. `*` leaves out secrets, tokens, roles and role bindings, and allows no write outside
    /// namespaces.
    pub kinds: Vec<String>,
    /// What may be done with them.
    pub verbs: Vec<Verb>,
}

/// Something that can be done with a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Verb {
    /// Read one object. For a secret, that shows its values.
    Get,
    /// Read many.
    List,
    /// Follow their changes.
    Watch,
    /// Make one, or start a run of a job.
    Create,
    /// Replace, patch, scale, stop, restart or signal one, or write its status.
    Update,
    /// Delete one.
    Delete,
    /// Read the output of an allocation's tasks.
    Logs,
    /// Run commands in an allocation's tasks, and read their files.
    Exec,
    /// All but `logs`, `exec`, and `get` of a secret.
    #[serde(rename = "*")]
    Ordinary,
}

impl Verb {
    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::Create | Self::Update | Self::Delete | Self::Ordinary)
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ordinary => f.write_str(ANY),
            named => f.write_str(&format!("{named:?}").to_lowercase()),
        }
    }
}

resource! {
    /// Gives a role to users and groups, in some namespaces or in the whole cluster.
    pub struct RoleBinding("rolebindings", namespaced: false) {
        /// What is given, where and to whom.
        spec: RoleBindingSpec,
    }
}

/// What is given, where and to whom.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct RoleBindingSpec {
    /// The name of a Role, or one of `view`, `edit`, `logs`, `exec`, `read-secrets`, `write-secrets` and `admin`.
    pub role: String,
    /// Where it holds. `*` is every namespace, and also the kinds that have none.
    pub namespaces: Vec<String>,
    /// The users that get it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<String>,
    /// The groups whose members get it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
}

/// Who the server takes a caller for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WhoAmI {
    pub user: String,
    pub groups: Vec<String>,
    /// `certificate`, `token NAME` or `none`.
    pub credential: String,
    pub expires_at: Option<super::Timestamp>,
    /// The bindings that name the user or one of the groups, without their other subjects.
    pub roles: Vec<RoleBindingSpec>,
}

impl AccessRole {
    /// They always exist, and are not stored.
    pub(crate) const BUILT_IN: [&str; 7] = ["view", "edit", "logs", "exec", "read-secrets", "write-secrets", "admin"];

    /// Checks one that a user wrote.
    pub(crate) fn decode(written: Value) -> Result<Self, Vec<FieldError>> {
        let role: Self = decode_object(written)?;
        let mut mistakes = refuse_holds(&role.metadata);
        if Self::BUILT_IN.contains(&role.metadata.name.as_str()) {
            mistakes.push(FieldError::new("metadata.name", "is that of a built-in role, which cannot be changed"));
        }
        for (position, rule) in role.spec.rules.iter().enumerate() {
            let path = format!("spec.rules[{position}]");
            check_each(&format!("{path}.apiGroups"), &rule.api_groups, &mut mistakes, |it| SUBDOMAIN.check(it));
            check_each(&format!("{path}.kinds"), &rule.kinds, &mut mistakes, |kind| rule.check_kind(kind));
            let reaches_tasks =
                rule.has_group(OWN_GROUP) && rule.kinds.iter().any(|it| it == "allocations" || it == ANY);
            if !reaches_tasks && rule.verbs.iter().any(|verb| matches!(verb, Verb::Logs | Verb::Exec)) {
                mistakes.push(FieldError::new(format!("{path}.verbs"), "logs and exec are verbs of allocations"));
            }
        }
        if mistakes.is_empty() { Ok(role) } else { Err(mistakes) }
    }
}

impl AccessRule {
    pub(crate) fn has_group(&self, group: &str) -> bool {
        (self.api_groups.is_empty() && group == OWN_GROUP) || self.api_groups.iter().any(|it| it == group || it == ANY)
    }

    fn check_kind(&self, kind: &str) -> Result<(), String> {
        if self.api_groups.iter().all(|group| group == OWN_GROUP) && !OWN_KINDS.contains(&kind) {
            return Err(format!(
                "is not a kind of {OWN_GROUP}, and others need apiGroups; {}",
                suggest(kind, &OWN_KINDS, "kinds")
            ));
        }
        if self.has_group(OWN_GROUP) && ACCESS_KINDS.contains(&kind) && self.verbs.iter().any(|verb| verb.writes()) {
            return Err(format!("only administrators write {kind}, so a role can give only get, list and watch"));
        }
        DNS_LABEL.check(kind)
    }
}

impl RoleBinding {
    /// Checks one that a user wrote.
    pub(crate) fn decode(written: Value) -> Result<Self, Vec<FieldError>> {
        let binding: Self = decode_object(written)?;
        let RoleBindingSpec { role, namespaces, users, groups } = &binding.spec;
        let mut mistakes = refuse_holds(&binding.metadata);
        mistakes.extend(JOB.check(role).err().map(|why| FieldError::new("spec.role", why)));
        check_each("spec.namespaces", namespaces, &mut mistakes, |it| DNS_LABEL.check(it));
        for (field, names) in [("users", users), ("groups", groups)] {
            let wrong = names.iter().enumerate().filter_map(|(at, name)| Some((at, check_subject(name).err()?)));
            mistakes.extend(wrong.take(20).map(|(at, why)| FieldError::new(format!("spec.{field}[{at}]"), why)));
        }
        if users.is_empty() && groups.is_empty() {
            mistakes.push(FieldError::new("spec", "needs users or groups"));
        }
        if mistakes.is_empty() { Ok(binding) } else { Err(mistakes) }
    }
}

fn check_each(
    path: &str,
    items: &[String],
    mistakes: &mut Vec<FieldError>,
    check: impl Fn(&str) -> Result<(), String>,
) {
    let named = items.iter().enumerate().filter(|(_, item)| *item != ANY);
    let wrong = named.filter_map(|(at, item)| Some(FieldError::new(format!("{path}[{at}]"), check(item).err()?)));
    mistakes.extend(wrong.take(20));
}

/// The name of a user or a group.
pub(super) fn check_subject(name: &str) -> Result<(), String> {
    if name.starts_with("orch:") {
        Err("names that start with orch: are orch's own, and what they may do is fixed".into())
    } else if name == ANY || name == "anonymous" {
        Err(format!("{name} is not a name that somebody can have"))
    } else if !(1..=253).contains(&name.len()) || name.trim() != name || name.contains(char::is_control) {
        Err("must have 1 to 253 bytes, no control character, and no space at either end".into())
    } else {
        Ok(())
    }
}

/// Nothing may put off a revocation, or bring one about unasked.
pub(super) fn refuse_holds(metadata: &ObjectMeta) -> Vec<FieldError> {
    let is_held = !metadata.finalizers.is_empty() || !metadata.owner_references.is_empty();
    let why = "tokens, roles and role bindings take no finalizers or owners";
    is_held.then(|| FieldError::new("metadata", why)).into_iter().collect()
}
