//! Bearer tokens.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::meta::resource;
use super::role::{check_subject, refuse_holds};
use super::{Duration, FieldError, Timestamp, check_node_name, decode_object, identity};

resource! {
    /// A bearer token. Deleting it revokes it.
    pub struct Token("tokens", namespaced: false) {
        /// Whom it stands for, and for how long. It cannot be changed.
        spec: TokenSpec,
        /// Set by the server.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        status: Option<TokenStatus>,
    }
}

resource! {
    /// A token as etcd holds it.
    pub(crate) struct StoredToken("tokens", namespaced: false, kind: "Token") {
        spec: TokenSpec,
        /// SHA-256 of its value, in hexadecimal.
        hash: String,
    }
}

/// Whom a token stands for, and for how long. It has either `user` or `enrol`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct TokenSpec {
    /// The user, as role bindings and the audit log name it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub user: String,
    /// The user's groups.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Makes it a token that can enrol nodes and do nothing else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enrol: Option<TokenEnrolment>,
    /// How long after its creation it expires: 24 hours by default, and at most 366 days.
    pub ttl: Duration,
}

impl Default for TokenSpec {
    fn default() -> Self {
        Self { user: String::new(), groups: Vec::new(), enrol: None, ttl: Duration::from_secs(86_400) }
    }
}

/// Which nodes a token can enrol.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct TokenEnrolment {
    /// The only name that it can enrol. Absent means any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

/// What the server says of a token.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TokenStatus {
    /// When it stops working, and is deleted.
    pub expires_at: Timestamp,
    /// What its holder sends. Only the answer to its creation has it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// Beside an enrolment token's value, what `orchd join` takes as `--ca-hash`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub ca_hash: String,
}

impl std::fmt::Debug for TokenStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TokenStatus").field("expires_at", &self.expires_at).finish_non_exhaustive()
    }
}

impl Token {
    const LONGEST_TTL: Duration = Duration::from_secs(366 * 86_400);

    /// Checks one that a user wrote.
    pub(crate) fn decode(written: Value) -> Result<Self, Vec<FieldError>> {
        let token: Self = decode_object(written)?;
        let TokenSpec { user, groups, enrol, ttl } = &token.spec;
        let mut mistakes = refuse_holds(&token.metadata);
        let mut check = |field: &str, checked: Result<(), String>| {
            mistakes.extend(checked.err().map(|why| FieldError::new(field, why)));
        };
        let is_built_in = [identity::ADMIN, identity::MONITOR].contains(&user.as_str());
        match enrol {
            Some(_) if !user.is_empty() => check("spec.user", Err("a token that enrols stands for no user".into())),
            Some(enrol) => check("spec.enrol.node", enrol.node.as_deref().map_or(Ok(()), check_node_name)),
            None if user.is_empty() => check("spec.user", Err("is required, unless the token has spec.enrol".into())),
            None if is_built_in => {}
            None => check("spec.user", check_subject(user)),
        }
        if !groups.is_empty() && (is_built_in || enrol.is_some()) {
            check("spec.groups", Err("only an ordinary user has groups".into()));
        }
        for (position, group) in groups.iter().enumerate() {
            check(&format!("spec.groups[{position}]"), check_subject(group));
        }
        if *ttl < Duration::from_secs(1) || *ttl > Self::LONGEST_TTL {
            check("spec.ttl", Err("must be from 1s to 366d: every token expires".into()));
        }
        if mistakes.is_empty() { Ok(token) } else { Err(mistakes) }
    }
}

impl TokenSpec {
    /// Its holder, as tables show it.
    pub(crate) fn holder(&self) -> String {
        match &self.enrol {
            None => self.user.clone(),
            Some(TokenEnrolment { node }) => format!("enrol:{}", node.as_deref().unwrap_or("*")),
        }
    }
}

impl StoredToken {
    pub fn expires_at(&self) -> Timestamp {
        self.metadata.creation_timestamp + self.spec.ttl
    }

    pub fn without_hash(&self) -> Token {
        let status = TokenStatus { expires_at: self.expires_at(), ..TokenStatus::default() };
        Token::new(self.metadata.clone(), self.spec.clone(), Some(status))
    }
}
