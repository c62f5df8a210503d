//! What a controller tells an agent, for one task's templates and registry login.

use std::collections::{BTreeMap, BTreeSet};

use super::ServiceInstance;

/// Names in the allocation's namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Wanted {
    pub secrets: BTreeSet<String>,
    pub services: BTreeSet<String>,
}

/// An answer for every name that is wanted, all at one revision.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Inputs {
    pub secrets: BTreeMap<String, SecretValue>,
    /// Ready instances only, in a stable order.
    pub services: BTreeMap<String, Vec<ServiceInstance>>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum SecretValue {
    Present(BTreeMap<String, Vec<u8>>),
    Missing,
    /// It may exist and cannot be given, and why.
    Unavailable(String),
}
