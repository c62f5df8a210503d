//! Which nodes a group may run on, leaving capacity aside.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;

use regex::Regex;

use crate::model::{Constraint, Group, JobSpec, NodeInfo, Operator, compile_pattern};
use crate::state::NodeState;

/// The first thing that rules a node out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle<'a> {
    Closed(&'static str),
    Datacenter,
    Constraint(&'a Constraint),
    Driver(&'static str),
    Cpu,
    Memory,
    Port(u16),
    DynamicPorts,
}

impl Obstacle<'_> {
    /// Whether an obstacle with this text comes and goes with the node's load.
    pub fn describes_load(text: &str) -> bool {
        text.starts_with("insufficient ") || text.starts_with("port ")
    }
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed(why) => f.write_str(why),
            Self::Datacenter => f.write_str("the datacenters"),
            Self::Constraint(constraint) => write!(f, "constraint {:.200}", constraint.to_string()),
            Self::Driver(driver) => write!(f, "a missing {driver} driver"),
            Self::Cpu => f.write_str("insufficient cpu"),
            Self::Memory => f.write_str("insufficient memory"),
            Self::Port(port) => write!(f, "port {port} in use"),
            Self::DynamicPorts => f.write_str("insufficient dynamic ports"),
        }
    }
}

pub(super) struct Filter<'a> {
    datacenters: &'a [String],
    constraints: Vec<(&'a Constraint, Option<Regex>)>,
    drivers: BTreeSet<&'static str>,
}

impl<'a> Filter<'a> {
    pub fn new(job: &'a JobSpec, group: &'a Group) -> Self {
        let compile = |constraint: &'a Constraint| match constraint.operator {
            Operator::Regexp => (constraint, compile_pattern(&constraint.value).ok()),
            _ => (constraint, None),
        };
        Self {
            datacenters: &job.datacenters,
            constraints: job.constraints.iter().chain(&group.constraints).map(compile).collect(),
            drivers: group.tasks.iter().map(|task| task.driver()).collect(),
        }
    }

    /// Whether what already runs on the node belongs there. A cordon or a failing driver does not evict.
    pub fn matches(&self, name: &str, info: &NodeInfo) -> Result<(), Obstacle<'a>> {
        if !self.datacenters.is_empty()
            && !self.datacenters.iter().any(|pattern| glob_matches(pattern, &info.datacenter))
        {
            return Err(Obstacle::Datacenter);
        }
        let failed = self.constraints.iter().find(|(constraint, pattern)| {
            !holds(constraint, pattern.as_ref(), attribute(&constraint.attribute, name, info))
        });
        failed.map_or(Ok(()), |(constraint, _)| Err(Obstacle::Constraint(constraint)))
    }

    /// Whether something new may be placed on the node, given room.
    pub fn admits<'n>(&self, name: &str, node: &'n NodeState) -> Result<&'n NodeInfo, Obstacle<'a>> {
        let info = node.info().ok_or(Obstacle::Closed("a missing lease"))?;
        self.matches(name, info)?;
        if let Some(why) = node.closed_by() {
            return Err(Obstacle::Closed(why));
        }
        match self.drivers.iter().find(|driver| !info.drivers.get(**driver).is_some_and(|status| status.available)) {
            Some(driver) => Err(Obstacle::Driver(driver)),
            None => Ok(info),
        }
    }
}

fn attribute<'n>(path: &str, name: &'n str, info: &'n NodeInfo) -> Option<&'n str> {
    match path.split_once('.')? {
        ("node", "name") => Some(name),
        ("node", "id") => Some(&info.id),
        ("node", "datacenter") => Some(&info.datacenter),
        ("attr", key) => info.attributes.get(key).map(String::as_str),
        ("meta", key) => info.meta.get(key).map(String::as_str),
        _ => None,
    }
}

fn holds(constraint: &Constraint, pattern: Option<&Regex>, actual: Option<&str>) -> bool {
    let Some(actual) = actual else {
        return matches!(constraint.operator, Operator::NotEqual | Operator::IsNotSet);
    };
    let wanted = constraint.value.as_str();
    match constraint.operator {
        Operator::Equal => actual == wanted,
        Operator::NotEqual => actual != wanted,
        Operator::Less => order(actual, wanted).is_lt(),
        Operator::LessOrEqual => order(actual, wanted).is_le(),
        Operator::Greater => order(actual, wanted).is_gt(),
        Operator::GreaterOrEqual => order(actual, wanted).is_ge(),
        Operator::Regexp => pattern.is_some_and(|pattern| pattern.is_match(actual)),
        Operator::IsSet => true,
        Operator::IsNotSet => false,
        _ => false, // SKELETON
    }
}

fn order(left: &str, right: &str) -> Ordering {
    let integers = || Some(left.parse::<i128>().ok()?.cmp(&right.parse().ok()?));
    let decimals = || left.parse::<f64>().ok()?.partial_cmp(&right.parse().ok()?);
    integers().or_else(decimals).unwrap_or_else(|| left.cmp(right))
}

/// `*` matches any text; nothing else is special.
fn glob_matches(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_compare_as_integers_then_decimals_then_text() {
        use Operator::*;
        for (actual, operator, value, expected) in [
            (Some("10"), Greater, "9", true),
            (Some("1.10"), Less, "1.9", true),
            (Some("b10"), Less, "b9", true),
            (Some("8"), GreaterOrEqual, "8", true),
            (Some("8"), LessOrEqual, "7", false),
            (Some("rack-12"), Regexp, "^rack-[0-9]+$", true),
            (Some("shelf"), Regexp, "^rack", false),
            (Some(""), IsSet, "", true),
            (Some("x"), IsNotSet, "", false),
            (None, Equal, "x", false),
            (None, Less, "x", false),
            (None, NotEqual, "x", true),
            (None, IsNotSet, "", true),
        ] {
            let constraint = Constraint { attribute: "meta.a".into(), operator, value: value.into() };
            let pattern = compile_pattern(value).ok();
            assert_eq!(holds(&constraint, pattern.as_ref(), actual), expected, "{actual:?} {constraint}");
        }
    }

    #[test]
    fn a_star_in_a_datacenter_matches_any_text() {
        for (pattern, expected) in
            [("eu-*", true), ("*-1", true), ("e*west*1", true), ("eu-west-1*1", false), ("eu", false)]
        {
            assert_eq!(glob_matches(pattern, "eu-west-1"), expected, "{pattern}");
        }
    }
}
