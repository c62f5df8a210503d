//! The names of kinds, and the ways to name objects on the command line.

use anyhow::{Result, anyhow, bail};

use super::text::joined;
use crate::model::nearest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Job,
    JobVersion,
    Allocation,
    Deployment,
    Evaluation,
    Event,
    Request,
    Node,
    Namespace,
    Secret,
    SchedulerConfig,
    Token,
    AccessRole,
    RoleBinding,
}

/// Evaluates `$body` with `$type` standing for the kind's resource type.
macro_rules! with_type {
    ($kind:expr, $type:ident => $body:expr) => {
        with_type!($kind, $type, $body, Job JobVersion Allocation Deployment Evaluation Event Request Node Namespace Secret SchedulerConfig Token AccessRole RoleBinding)
    };
    ($kind:expr, $type:ident, $body:expr, $($name:ident)*) => {
        match $kind {
            $(Kind::$name => {
                type $type = crate::model::$name;
                $body
            })*
        }
    };
}
pub(super) use with_type;

impl Kind {
    const ALL: [Self; 14] = [
        Self::Job,
        Self::JobVersion,
        Self::Allocation,
        Self::Deployment,
        Self::Evaluation,
        Self::Event,
        Self::Request,
        Self::Node,
        Self::Namespace,
        Self::Secret,
        Self::SchedulerConfig,
        Self::Token,
        Self::AccessRole,
        Self::RoleBinding,
    ];

    /// The singular, the plural, then the short names.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Job => &["job", "jobs"],
            Self::JobVersion => &["jobversion", "jobversions", "jv"],
            Self::Allocation => &["allocation", "allocations", "alloc", "allocs"],
            Self::Deployment => &["deployment", "deployments", "deploy", "deploys"],
            Self::Evaluation => &["evaluation", "evaluations", "eval", "evals"],
            Self::Event => &["event", "events", "ev"],
            Self::Request => &["request", "requests", "req"],
            Self::Node => &["node", "nodes", "no"],
            Self::Namespace => &["namespace", "namespaces", "ns"],
            Self::Secret => &["secret", "secrets"],
            Self::SchedulerConfig => &["schedulerconfig", "schedulerconfigs"],
            Self::Token => &["token", "tokens"],
            Self::AccessRole => &["role", "roles"],
            Self::RoleBinding => &["rolebinding", "rolebindings"],
        }
    }

    pub fn singular(self) -> &'static str {
        self.names()[0]
    }

    pub fn plural(self) -> &'static str {
        self.names()[1]
    }

    /// Whether its names are made up by orch, so that a prefix may stand for one. `web` never stands for `web-2`.
    pub fn has_generated_names(self) -> bool {
        matches!(self, Self::Allocation | Self::Deployment | Self::Evaluation | Self::Event | Self::Request)
    }

    pub fn parse(word: &str) -> Result<Self> {
        let lower = word.to_lowercase();
        let name = lower.strip_suffix(".orch.io").unwrap_or(&lower);
        Self::ALL.into_iter().find(|kind| kind.names().contains(&name)).ok_or_else(|| Self::unknown(word, &[]))
    }

    /// `others` are the server's kinds, each as `PLURAL.GROUP`.
    pub fn unknown(word: &str, others: &[String]) -> anyhow::Error {
        let (lower, others) = (word.to_lowercase(), others.iter().map(String::as_str));
        let spellings = Self::ALL.iter().flat_map(|kind| kind.names()).copied().filter(|name| name.len() > 2);
        let plurals = others.clone().filter_map(|name| name.split('.').next());
        match nearest(
            lower.strip_suffix(".orch.io").unwrap_or(&lower),
            spellings.map(|name| -> &str { name }).chain(plurals).chain(others.clone()),
        ) {
            Some(meant) => anyhow!("unknown kind {word:?}; did you mean {meant:?}?"),
            None => {
                let all = Self::ALL.iter().map(|kind| -> &str { kind.plural() }).chain(others);
                anyhow!("unknown kind {word:?}; the kinds are {}", joined(all, ", "))
            }
        }
    }
}

/// One object, or without a name every object of a kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Target<K = Kind> {
    pub kind: K,
    pub name: Option<String>,
}

/// Reads `KIND[,KIND...] [NAME...]` or `KIND/NAME...`.
pub(super) fn split(words: &[String]) -> Result<Vec<Target<&str>>> {
    let Some((first, names)) = words.split_first() else { return Ok(Vec::new()) };
    let mut targets = Vec::new();
    if words.iter().any(|word| word.contains('/')) {
        for word in words {
            let Some((kind, name)) = word.split_once('/') else {
                bail!("write either KIND NAME... or KIND/NAME..., not both")
            };
            targets.push(Target { kind, name: Some(name.to_owned()) });
        }
        return Ok(targets);
    }
    for kind in first.split(',') {
        targets.extend(names.iter().map(|name| Target { kind, name: Some(name.clone()) }));
        targets.extend(names.is_empty().then_some(Target { kind, name: None }));
    }
    Ok(targets)
}

/// Like [`split`], for built-in kinds.
pub(super) fn targets(words: &[String]) -> Result<Vec<Target>> {
    split(words)?.into_iter().map(|Target { kind, name }| Ok(Target { kind: Kind::parse(kind)?, name })).collect()
}

/// Like [`targets`], for a command that needs names and takes only some kinds.
pub(super) fn named_targets(words: &[String], command: &str, kinds: &[Kind]) -> Result<Vec<(Kind, String)>> {
    let named = |Target { kind, name }| match name {
        _ if !kinds.contains(&kind) => {
            bail!("{command} takes {}, not {}", joined(kinds.iter().map(|kind| kind.plural()), ", "), kind.plural())
        }
        Some(name) => Ok((kind, name)),
        None => bail!("name the {0}: orchctl {command} {0} NAME", kind.singular()),
    };
    targets(words)?.into_iter().map(named).collect()
}

/// Reads `KIND/NAME`, `KIND NAME` or a bare `NAME`, which is of the first of `kinds`.
pub(super) fn one_target(words: &[String], command: &str, kinds: &[Kind]) -> Result<(Kind, String)> {
    if let ([name], [kind, ..]) = (words, kinds)
        && !name.contains('/')
    {
        return Ok((*kind, name.clone()));
    }
    let [target] = named_targets(words, command, kinds)?.try_into().map_err(|_| anyhow!("{command} takes one name"))?;
    Ok(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn objects_can_be_named_in_each_of_kubectls_ways() {
        let expected = targets(&words("job/a job/b")).unwrap();
        for line in ["job a b", "jobs a b", "Job a b", "job.orch.io/a jobs/b"] {
            assert_eq!(targets(&words(line)).unwrap(), expected, "{line}");
        }
        let kinds: Vec<_> = targets(&words("no,allocs")).unwrap().into_iter().map(|target| target.kind).collect();
        assert_eq!(kinds, [Kind::Node, Kind::Allocation]);
    }

    #[test]
    fn a_wrong_target_says_what_would_be_right() {
        for (line, advice) in [
            ("alocs x", "did you mean \"allocs\""),
            ("xyzzy x", "the kinds are jobs"),
            ("job job/a", "not both"),
            ("node a", "stop takes jobs, not nodes"),
            ("job", "orchctl stop job NAME"),
        ] {
            let error = named_targets(&words(line), "stop", &[Kind::Job]).unwrap_err().to_string();
            assert!(error.contains(advice), "{line}: {error}");
        }
    }
}
