//! The ranges of the `version` and `semver` operators.

use std::cmp::Ordering;

use semver::Prerelease;

use super::Operator;

/// Why a constraint's value is no range.
pub(crate) fn check_version_range(operator: Operator, range: &str) -> Result<(), String> {
    VersionRange::parse(operator, range).map(drop)
}

/// Bounds that must all hold, such as `>= 1.2, < 2`.
///
/// `semver::VersionReq` will not do: it keeps `6.1.0-18-amd64` out of `>= 4.0.0`, and has no `!=` or `~>`.
#[derive(Debug)]
pub(crate) struct VersionRange {
    allows_suffix: bool,
    bounds: Vec<(&'static str, Version)>,
}

/// Longer ones first, as they begin with the shorter.
const SIGNS: [&str; 7] = ["~>", ">=", "<=", "!=", "=", ">", "<"];

impl VersionRange {
    pub fn parse(operator: Operator, range: &str) -> Result<Self, String> {
        let allows_suffix = operator == Operator::Semver;
        let bound = |text: &str| {
            let text = text.trim();
            let signed = SIGNS.into_iter().find_map(|sign| Some((sign, text.strip_prefix(sign)?)));
            let (sign, version) = signed.unwrap_or(("=", text));
            match Version::parse(version) {
                Some(version) if version.has_suffix && !allows_suffix => {
                    Err(format!("{text:?} has a suffix, which only the semver operator compares"))
                }
                Some(version) => Ok((sign, version)),
                None => Err(format!("{text:?} is not part of a version range such as \">= 1.2, < 2\" or \"~> 1.2\"")),
            }
        };
        Ok(Self { allows_suffix, bounds: range.split(',').map(bound).collect::<Result<_, _>>()? })
    }

    /// Text that is no version is in no range.
    pub fn contains(&self, text: &str) -> bool {
        let Some(version) = Version::parse(text).filter(|version| self.allows_suffix || !version.has_suffix) else {
            return false;
        };
        self.bounds.iter().all(|(sign, bound)| {
            let order = version.compare(bound);
            match *sign {
                // Only the last number that is written may grow.
                "~>" => {
                    let fixed = (bound.numbers.len() - 1).max(1);
                    order.is_ge() && (0..fixed).all(|place| version.number(place) == bound.number(place))
                }
                ">=" => order.is_ge(),
                "<=" => order.is_le(),
                "!=" => order.is_ne(),
                ">" => order.is_gt(),
                "<" => order.is_lt(),
                _ => order.is_eq(),
            }
        })
    }
}

#[derive(Debug)]
struct Version {
    /// At least one.
    numbers: Vec<u64>,
    prerelease: Prerelease,
    has_suffix: bool,
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix('v').unwrap_or(text);
        let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
        let prerelease = suffix.strip_prefix('-').and_then(|rest| rest.split('+').next()).unwrap_or_default();
        Some(Self {
            numbers: numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?,
            // Kernels have suffixes such as `427.el9.x86_64`.
            prerelease: Prerelease::new(&prerelease.replace('_', "-")).ok()?,
            has_suffix: !suffix.is_empty(),
        })
    }

    fn number(&self, place: usize) -> u64 {
        self.numbers.get(place).copied().unwrap_or(0)
    }

    fn compare(&self, other: &Self) -> Ordering {
        let places = 0..self.numbers.len().max(other.numbers.len());
        let numbers = places.clone().map(|place| self.number(place)).cmp(places.map(|place| other.number(place)));
        numbers.then_with(|| self.prerelease.cmp(&other.prerelease))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_in_a_range_when_it_meets_every_bound() {
        for (version, range, as_version, as_semver) in [
            ("1.10", ">= 1.9, < 2", true, true),
            ("v2.0.0", ">= 1.9, < 2", false, false),
            ("22.04", "22.4.0", true, true),
            ("1.2.3", "!= 1.2.3", false, false),
            ("1.9", "~> 1.2", true, true),
            ("2.0", "~> 1.2", false, false),
            ("1.3.0", "~> 1.2.3", false, false),
            ("1.2.2", "~> 1.2.3", false, false),
            ("2", "~> 1", false, false),
            ("6.18.44-fc", ">= 4.0.0", false, true),
            ("5.14.0-427.el9.x86_64", "> 5.13", false, true),
            ("1.0.0-rc.1", ">= 1.0.0", false, false),
            ("1.0.0+build", "= 1.0.0", false, true),
            ("bookworm", "!= 1", false, false),
        ] {
            let contains = |operator| VersionRange::parse(operator, range).unwrap().contains(version);
            let found = (contains(Operator::Version), contains(Operator::Semver));
            assert_eq!(found, (as_version, as_semver), "{version} in {range}");
        }
        assert!(VersionRange::parse(Operator::Semver, "> 1.0.0-rc.9").unwrap().contains("1.0.0-rc.10"));
    }

    #[test]
    fn a_broken_range_is_refused_with_the_part_at_fault() {
        for range in ["", ">=", "1,", "=> 1", "1..2", "^1.2", "1.x", "99999999999999999999", "1-é"] {
            assert!(check_version_range(Operator::Semver, range).is_err(), "{range}");
        }
        let why = check_version_range(Operator::Version, "> 1, < 2-rc").unwrap_err();
        assert!(why.starts_with("\"< 2-rc\" has a suffix"), "{why}");
    }
}
