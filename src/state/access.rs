//! Who may do what. Every answer follows from the caller and the cluster at one revision.

use std::fmt;
use std::sync::LazyLock;

use super::{Cluster, Key, Record, Table};
use crate::model::{ACCESS_KINDS, ANY, AccessRule, OWN_GROUP, RoleBindingSpec, StoredToken, Timestamp, Verb, identity};

const ADMIN_ROLE: &str = "admin";

/// Who makes a request.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Caller {
    pub name: String,
    pub groups: Vec<String>,
    pub proof: Proof,
    pub expires_at: Option<Timestamp>,
    /// The one name that an enrolment token is for, if it is bound to one.
    pub only_node: Option<String>,
}

/// How a caller has shown who it is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Proof {
    /// Authentication is off, and everything is allowed.
    NotAsked,
    Certificate,
    Token {
        name: String,
        uid: String,
    },
}

/// A verb on a kind in a namespace.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Deed {
    pub verb: Verb,
    pub group: String,
    /// The plural.
    pub kind: String,
    /// Empty for all at once, and for a kind that has none.
    pub namespace: String,
    /// Whether the kind has namespaces.
    pub namespaced: bool,
}

impl Deed {
    /// On one of orch's own kinds.
    pub fn new(verb: Verb, kind: &str, namespace: &str) -> Self {
        let namespaced =
            !matches!(kind, "nodes" | "namespaces" | "schedulerconfigs" | "metrics") && !ACCESS_KINDS.contains(&kind);
        Self { verb, group: OWN_GROUP.into(), kind: kind.into(), namespace: namespace.into(), namespaced }
    }

    pub fn is_on(&self, kind: &str) -> bool {
        self.group == OWN_GROUP && self.kind == kind
    }

    pub fn reads_a_secret(&self) -> bool {
        self.verb == Verb::Get && self.is_on("secrets")
    }

    fn is_on_access(&self) -> bool {
        ACCESS_KINDS.iter().any(|kind| self.is_on(kind))
    }

    /// `jobs`, or `sites.example.com`.
    pub fn full_kind(&self) -> String {
        if self.group == OWN_GROUP { self.kind.clone() } else { format!("{}.{}", self.kind, self.group) }
    }

    fn is_allowed_by(&self, rule: &AccessRule) -> bool {
        // Nodes, definitions and the namespaces themselves say what jobs may do, so only a rule that names them writes them.
        let is_ordinary_kind =
            !(self.is_on("secrets") || self.is_on_access() || (self.verb.writes() && !self.namespaced));
        let is_ordinary_verb = !matches!(self.verb, Verb::Logs | Verb::Exec) && !self.reads_a_secret();
        rule.has_group(&self.group)
            && rule.kinds.iter().any(|kind| if kind == ANY { is_ordinary_kind } else { *kind == self.kind })
            && rule.verbs.iter().any(|verb| if *verb == Verb::Ordinary { is_ordinary_verb } else { *verb == self.verb })
    }
}

impl fmt::Display for Deed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, kind) = (self.verb, self.full_kind());
        match verb {
            Verb::Logs => write!(f, "read the logs of {kind}")?,
            Verb::Exec => write!(f, "exec in {kind}")?,
            _ => write!(f, "{verb} {kind}")?,
        }
        match self.namespace.as_str() {
            "" => f.write_str(" across the cluster"),
            namespace => write!(f, " in namespace {namespace:?}"),
        }
    }
}

impl Caller {
    pub fn anonymous() -> Self {
        Self { name: "anonymous".into(), groups: Vec::new(), proof: Proof::NotAsked, expires_at: None, only_node: None }
    }

    pub fn with_certificate(name: &str, groups: &[String], expires_at: Timestamp) -> Self {
        let (name, groups) = (name.into(), groups.into());
        Self { name, groups, proof: Proof::Certificate, expires_at: Some(expires_at), only_node: None }
    }

    pub fn with_token(token: &StoredToken) -> Self {
        let StoredToken { metadata, spec, .. } = token;
        Self {
            name: if spec.enrol.is_some() { identity::ENROLLER.into() } else { spec.user.clone() },
            groups: spec.groups.clone(),
            proof: Proof::Token { name: metadata.name.clone(), uid: metadata.uid.clone() },
            expires_at: Some(token.expires_at()),
            only_node: spec.enrol.as_ref().and_then(|enrol| enrol.node.clone()),
        }
    }

    /// The node whose agent it is.
    pub fn node(&self) -> Option<&str> {
        identity::node_of(&self.name)
    }

    /// Whether anything in etcd bears on what it may do.
    pub fn depends_on_cluster(&self) -> bool {
        match self.proof {
            Proof::NotAsked => false,
            Proof::Certificate => !self.is_built_in(),
            Proof::Token { .. } => true,
        }
    }

    /// Why its credential no longer holds, if it does not.
    pub fn lapse(&self, cluster: &Cluster, now: Timestamp) -> Option<&'static str> {
        let has_expired = self.expires_at.is_some_and(|end| end <= now);
        match &self.proof {
            Proof::Token { .. } if has_expired => Some("the token has expired"),
            Proof::Token { name, uid } if cluster.token(name).is_none_or(|it| it.metadata.uid != *uid) => {
                Some("the token has been revoked")
            }
            _ => has_expired.then_some("the client certificate has expired"),
        }
    }

    pub fn is_admin(&self, cluster: &Cluster) -> bool {
        self.proof == Proof::NotAsked
            || self.name == identity::ADMIN
            || self.bindings_in(cluster, "").any(|binding| binding.role == ADMIN_ROLE)
    }

    pub fn may(&self, cluster: &Cluster, deed: &Deed) -> bool {
        if self.is_admin(cluster) {
            return true;
        }
        if deed.verb.writes() && deed.is_on_access() {
            return false;
        }
        let allows = |rules: &[AccessRule]| rules.iter().any(|rule| deed.is_allowed_by(rule));
        let gives = |binding: &RoleBindingSpec| match (binding.role.as_str(), built_in_rules(&binding.role)) {
            (ADMIN_ROLE, _) => true,
            (_, Some(rules)) if !binding.role.starts_with("orch:") => allows(rules),
            (name, _) => {
                matches!(cluster.intact(Table::Role, name), Some(Record::Role(role)) if allows(&role.spec.rules))
            }
        };
        match self.is_built_in() {
            true => built_in_rules(&self.name).is_some_and(allows),
            false => self.bindings_in(cluster, &deed.namespace).any(gives),
        }
    }

    /// Whoever has a role in a namespace may read the Namespace itself, which says what its jobs may do.
    pub fn may_get_namespace(&self, cluster: &Cluster, name: &str) -> bool {
        self.bindings_in(cluster, name).next().is_some() || self.may(cluster, &Deed::new(Verb::Get, "namespaces", ""))
    }

    pub fn may_enrol(&self, cluster: &Cluster, node: &str) -> bool {
        let enrols = self.name == identity::ENROLLER && self.only_node.as_ref().is_none_or(|only| only == node);
        enrols || self.node() == Some(node) || self.is_admin(cluster)
    }

    /// The bindings that name it or one of its groups. None counts for one of orch's own names.
    pub fn bindings<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a RoleBindingSpec> {
        cluster.scan(Table::RoleBinding, "").filter_map(move |(key, record)| {
            let Record::RoleBinding(binding) = record else { return None };
            let RoleBindingSpec { users, groups, .. } = &binding.spec;
            let is_named = users.contains(&self.name) || groups.iter().any(|group| self.groups.contains(group));
            (is_named && !self.is_built_in() && !cluster.damaged().contains_key(key)).then_some(&binding.spec)
        })
    }

    fn bindings_in<'a>(
        &'a self,
        cluster: &'a Cluster,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a RoleBindingSpec> {
        let is_here = move |name: &String| name == ANY || (name == namespace && !name.is_empty());
        self.bindings(cluster).filter(move |binding| binding.namespaces.iter().any(is_here))
    }

    fn is_built_in(&self) -> bool {
        self.name.starts_with("orch:")
    }
}

impl Cluster {
    pub(crate) fn token(&self, name: &str) -> Option<&StoredToken> {
        if let Some(Record::Token(token)) = self.intact(Table::Token, name) { Some(token) } else { None }
    }

    /// The last good value of a damaged key stays in view, and must grant nothing.
    fn intact(&self, table: Table, name: &str) -> Option<&Record> {
        let key = Key::new(table, &[name]);
        self.record(&key).filter(|_| !self.damaged().contains_key(&key))
    }
}

/// Those of a built-in role, or of one of orch's own names.
fn built_in_rules(name: &str) -> Option<&'static [AccessRule]> {
    static RULES: LazyLock<Vec<(&str, Vec<AccessRule>)>> = LazyLock::new(|| {
        use Verb::{Create, Delete, Exec, Get, List, Logs, Ordinary, Update, Watch};

        let own = |kinds: &[&str], verbs: &[Verb]| AccessRule {
            api_groups: Vec::new(),
            kinds: kinds.iter().map(|kind| (*kind).into()).collect(),
            verbs: verbs.into(),
        };
        let all = |verbs: &[Verb]| AccessRule { api_groups: vec![ANY.into()], ..own(&[ANY], verbs) };
        vec![
            ("view", vec![all(&[Get, List, Watch])]),
            ("edit", vec![all(&[Ordinary]), own(&["allocations"], &[Logs])]),
            ("logs", vec![own(&["allocations"], &[Logs]), own(&["allocations", "jobs"], &[Get, List, Watch])]),
            ("exec", vec![own(&["allocations"], &[Exec]), own(&["allocations", "jobs"], &[Get, List, Watch])]),
            ("read-secrets", vec![own(&["secrets"], &[Get, List, Watch])]),
            ("write-secrets", vec![own(&["secrets"], &[List, Watch, Create, Update, Delete])]),
            (identity::MONITOR, vec![own(&["metrics"], &[Get])]),
            (identity::BRIDGE, vec![own(&["jobs"], &[Ordinary]), own(&["jobversions"], &[Get])]),
        ]
    });
    RULES.iter().find(|(own, _)| *own == name).map(|(_, rules)| rules.as_slice())
}
