//! The comparison in a constraint or an affinity.

use std::cmp::Ordering;

use regex::Regex;

use crate::model::{NodeInfo, Operator, VersionRange, compile_pattern};

pub(in crate::scheduler) struct Condition<'a> {
    attribute: &'a str,
    operator: Operator,
    value: &'a str,
    pattern: Option<Regex>,
    range: Option<VersionRange>,
}

impl<'a> Condition<'a> {
    pub fn new(attribute: &'a str, operator: Operator, value: &'a str) -> Self {
        let is_range = matches!(operator, Operator::Version | Operator::Semver);
        let pattern = (operator == Operator::Regexp).then(|| compile_pattern(value).ok()).flatten();
        let range = is_range.then(|| VersionRange::parse(operator, value).ok()).flatten();
        Self { attribute, operator, value, pattern, range }
    }

    pub fn is_met_by(&self, name: &str, info: &NodeInfo) -> bool {
        self.holds(info.attribute(name, self.attribute))
    }

    fn holds(&self, actual: Option<&str>) -> bool {
        let Some(actual) = actual else {
            return matches!(self.operator, Operator::NotEqual | Operator::IsNotSet | Operator::DistinctHosts);
        };
        let wanted = self.value;
        let has = |item: &str| items(actual).any(|own| own == item);
        match self.operator {
            Operator::Equal => actual == wanted,
            Operator::NotEqual => actual != wanted,
            Operator::Less => order(actual, wanted).is_lt(),
            Operator::LessOrEqual => order(actual, wanted).is_le(),
            Operator::Greater => order(actual, wanted).is_gt(),
            Operator::GreaterOrEqual => order(actual, wanted).is_ge(),
            Operator::Regexp => self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(actual)),
            Operator::Version | Operator::Semver => self.range.as_ref().is_some_and(|range| range.contains(actual)),
            Operator::SetContains => items(wanted).all(has),
            Operator::SetContainsAny => items(wanted).any(has),
            Operator::IsSet => true,
            Operator::IsNotSet => false,
            // The rest of these depends on where the other instances are: see `Limit`.
            Operator::DistinctHosts | Operator::DistinctProperty => true,
        }
    }
}

fn items(set: &str) -> impl Iterator<Item = &str> {
    set.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn order(left: &str, right: &str) -> Ordering {
    let integers = || Some(left.parse::<i128>().ok()?.cmp(&right.parse().ok()?));
    let decimals = || left.parse::<f64>().ok()?.partial_cmp(&right.parse().ok()?);
    integers().or_else(decimals).unwrap_or_else(|| left.cmp(right))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_compares_as_it_is_documented() {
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
            (Some("1.10"), Version, "> 1.9", true),
            (Some("6.1.0-18"), Version, ">= 4.0", false),
            (Some("6.1.0-18"), Semver, ">= 4.0.0", true),
            (Some("ssd, nvme,hdd"), SetContains, "nvme, ssd", true),
            (Some("ssd,hdd"), SetContains, "nvme,ssd", false),
            (Some("ssd,hdd"), SetContainsAny, "nvme,ssd", true),
            (Some("ssds,"), SetContainsAny, "nvme,ssd,", false),
            (None, SetContains, "ssd", false),
            (None, DistinctHosts, "", true),
            (None, DistinctProperty, "2", false),
        ] {
            let holds = Condition::new("meta.a", operator, value).holds(actual);
            assert_eq!(holds, expected, "{actual:?} {operator:?} {value}");
        }
    }
}
