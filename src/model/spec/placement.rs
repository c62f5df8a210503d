//! Preferences among the nodes that qualify.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Operator;
use crate::model::is_default;

/// Draws work to the nodes that meet a condition, or pushes it away from them.
#[derive(Clone, PartialOrd, Ord, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Affinity {
    /// As in a constraint.
    pub attribute: String,
    /// As in a constraint, without `distinctHosts` and `distinctProperty`.
    #[serde(default)]
    pub operator: Operator,
    /// As in a constraint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// From -100 to 100, and not 0. Below 0 pushes away.
    #[serde(default = "default_affinity")]
    pub weight: i8,
}

fn default_affinity() -> i8 {
    50
}

/// Spreads a group's instances over the values of an attribute.
#[derive(Clone, PartialOrd, Ord, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Spread {
    /// As in a constraint.
    pub attribute: String,
    /// From 1 to 100.
    #[serde(default = "default_spread")]
    pub weight: u8,
    /// The share that each value should get. The others share what is left. Absent spreads evenly.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<SpreadTarget>,
}

fn default_spread() -> u8 {
    50
}

/// One value's share of a group.
#[derive(Clone, PartialOrd, Ord, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct SpreadTarget {
    /// A value of the attribute.
    pub value: String,
    /// From 0 to 100.
    pub percent: u8,
}
