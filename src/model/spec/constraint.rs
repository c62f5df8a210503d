//! Conditions on nodes.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A condition that a node must meet.
#[derive(PartialOrd, Ord, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Constraint {
    /// `node.name`, `node.id`, `node.datacenter`, `node.class`, `node.pool`, `attr.<name>` or `meta.<name>`.
    /// `distinctHosts` takes none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub attribute: String,
    /// How the attribute is compared with `value`.
    #[serde(default)]
    pub operator: Operator,
    /// What to compare with. `isSet` and `isNotSet` take none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.attribute.is_empty() {
            write!(f, "{} ", self.attribute)?;
        }
        self.operator.serialize(&mut *f)?;
        match self.value.as_str() {
            "" => Ok(()),
            value => write!(f, " {value}"),
        }
    }
}

/// A comparison. A missing attribute passes only `!=` and `isNotSet`. Order is that of integers if
/// both sides are integers, else of decimals, else of text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
#[serde(rename_all = "camelCase")]
pub enum Operator {
    /// Equal text.
    #[default]
    #[serde(rename = "=")]
    Equal,
    /// Different text.
    #[serde(rename = "!=")]
    NotEqual,
    /// Less than.
    #[serde(rename = "<")]
    Less,
    /// At most.
    #[serde(rename = "<=")]
    LessOrEqual,
    /// More than.
    #[serde(rename = ">")]
    Greater,
    /// At least.
    #[serde(rename = ">=")]
    GreaterOrEqual,
    /// A regular expression matches some part of it.
    Regexp,
    /// The attribute exists.
    IsSet,
    /// The attribute does not exist.
    IsNotSet,
    /// A version, such as `1.2`, in a range such as `>= 1.2, < 2` or `~> 1.2`. One with a suffix is in none.
    Version,
    /// A semantic version in such a range, ordered by that standard with its suffix.
    Semver,
    /// A comma-separated set that has every item of `value`.
    SetContains,
    /// A comma-separated set that has some item of `value`.
    SetContainsAny,
    /// No two instances share a node.
    DistinctHosts,
    /// At most `value` instances, or 1, share a value of the attribute.
    DistinctProperty,
}

/// Compiles the value of a `regexp` constraint, with a bound on what it may cost.
pub(crate) fn compile_pattern(pattern: &str) -> Result<regex::Regex, regex::Error> {
    regex::RegexBuilder::new(pattern).size_limit(1 << 18).build()
}
