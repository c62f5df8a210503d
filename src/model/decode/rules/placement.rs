//! Rules for where a job may run, and where it would rather.

use super::{Rules, has_blanks};
use crate::model::decode::report::{Path, quoted};
use crate::model::decode::spelling::set_items;
use crate::model::decode::{SPEC, names};
use crate::model::{Affinity, Constraint, JobType, Operator, Spread, check_version_range, compile_pattern};

/// Compiling is a costly step of decoding.
const MAX_PATTERNS: usize = 64;

impl<'a> Rules<'a> {
    pub(super) fn job_placement(&mut self) {
        let spec = self.spec;
        for (index, datacenter) in spec.datacenters.iter().enumerate() {
            if datacenter.is_empty() || has_blanks(datacenter) || datacenter.contains(',') {
                let message = format!("{} is not one datacenter's name, or a pattern such as eu-*", quoted(datacenter));
                self.report.error(&SPEC.item("datacenters", index), message);
            }
        }
        self.require(&SPEC.field("nodePool"), names::NODE.check(&spec.node_pool));
        self.refuse_if(!(1..=100).contains(&spec.priority), &SPEC.field("priority"), "must be from 1 to 100");
        self.placement(&spec.constraints, &spec.affinities, &spec.spreads, &SPEC);
        let shares_nodes = spec.groups.len() > 1 && self.job_type.is_some_and(JobType::runs_on_every_node);
        for (index, constraint) in spec.constraints.iter().enumerate() {
            let impossible = shares_nodes && constraint.operator == Operator::DistinctHosts;
            let message = "cannot keep this job's groups apart: each of them runs on every matching node";
            self.refuse_if(impossible, &SPEC.item("constraints", index).field("operator"), message);
        }
    }

    pub(super) fn placement(
        &mut self,
        constraints: &'a [Constraint],
        affinities: &'a [Affinity],
        spreads: &[Spread],
        parent: &Path,
    ) {
        for (index, Constraint { attribute, operator, value }) in constraints.iter().enumerate() {
            self.condition(attribute, *operator, value, &parent.item("constraints", index));
        }
        if let Some(job_type) = self.job_type.filter(|job_type| job_type.runs_on_every_node()) {
            let message = format_args!("a {job_type} job runs on every matching node, so it has no choice among them");
            self.refuse_if(!affinities.is_empty(), &parent.field("affinities"), message);
            self.refuse_if(!spreads.is_empty(), &parent.field("spreads"), message);
            for (index, constraint) in constraints.iter().enumerate() {
                let limits = constraint.operator == Operator::DistinctProperty;
                self.refuse_if(limits, &parent.item("constraints", index).field("operator"), message);
            }
            return;
        }
        for (index, Affinity { attribute, operator, value, weight }) in affinities.iter().enumerate() {
            let path = parent.item("affinities", index);
            if matches!(operator, Operator::DistinctHosts | Operator::DistinctProperty) {
                self.report.error(&path.field("operator"), "is only for constraints; a spread keeps instances apart");
            } else {
                self.condition(attribute, *operator, value, &path);
            }
            let in_range = (1..=100).contains(&weight.unsigned_abs());
            self.refuse_if(!in_range, &path.field("weight"), "must be from -100 to 100, and not 0");
        }
        self.distinct(parent, "spreads", "attribute", spreads.iter().map(|spread| &spread.attribute));
        for (index, spread) in spreads.iter().enumerate() {
            self.spread(spread, &parent.item("spreads", index));
        }
    }

    fn spread(&mut self, spread: &Spread, path: &Path) {
        self.require(&path.field("attribute"), check_attribute(&spread.attribute));
        self.refuse_if(!(1..=100).contains(&spread.weight), &path.field("weight"), "must be from 1 to 100");
        self.distinct(path, "targets", "value", spread.targets.iter().map(|target| &target.value));
        let sum: u64 = spread.targets.iter().map(|target| u64::from(target.percent)).sum();
        self.refuse_if(sum > 100, &path.field("targets"), format_args!("they add up to {sum}%, which is over 100%"));
    }

    fn condition(&mut self, attribute: &str, operator: Operator, value: &'a str, path: &Path) {
        if self.report.is_full() {
            return;
        }
        let knows_operator = self.knows(path, &["operator"]);
        match (operator, attribute) {
            (Operator::DistinctHosts, "") => {}
            (Operator::DistinctHosts, _) => {
                self.report.error(&path.field("attribute"), "distinctHosts takes none; distinctProperty takes one");
            }
            (_, "") => self.refuse_if(knows_operator, &path.field("attribute"), "is required"),
            _ => self.require(&path.field("attribute"), check_attribute(attribute)),
        }
        let fault = match (operator, value) {
            _ if !knows_operator => None,
            (Operator::IsSet | Operator::IsNotSet | Operator::DistinctHosts | Operator::DistinctProperty, "") => None,
            (Operator::IsSet | Operator::IsNotSet, _) => Some("isSet and isNotSet take no value".into()),
            (Operator::DistinctHosts, _) => Some("distinctHosts takes no value".into()),
            (_, "") => Some("is required, unless the operator is isSet or isNotSet".into()),
            (Operator::DistinctProperty, _) if !matches!(value.parse::<u32>(), Ok(1..)) => {
                Some(format!("{} is not how many instances may share a value: 1 or more", quoted(value)))
            }
            (Operator::SetContains | Operator::SetContainsAny, _) if set_items(value).is_empty() => {
                Some("needs at least one item, with commas between several".into())
            }
            (Operator::Version | Operator::Semver, range) => check_version_range(operator, range).err(),
            (Operator::Regexp, pattern) => self.pattern_fault(pattern),
            _ => None,
        };
        self.require(&path.field("value"), fault.map_or(Ok(()), Err));
    }

    fn pattern_fault(&mut self, pattern: &'a str) -> Option<String> {
        if self.patterns.len() == MAX_PATTERNS && !self.patterns.contains_key(pattern) {
            return Some(format!("a job may have at most {MAX_PATTERNS} different regular expressions"));
        }
        let compile = || {
            if pattern.len() > 1024 {
                return Some("a regular expression may be at most 1024 bytes long".into());
            }
            let error = compile_pattern(pattern).err()?.to_string();
            // The lines before the last draw the pattern.
            let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Some(format!("{} is not a usable regular expression: {reason}", quoted(pattern)))
        };
        self.patterns.entry(pattern).or_insert_with(compile).clone()
    }
}

fn check_attribute(attribute: &str) -> Result<(), String> {
    const OF_NODE: [&str; 5] = ["node.name", "node.id", "node.datacenter", "node.class", "node.pool"];
    let is_valid = |attribute: &str| match attribute.split_once('.') {
        Some(("attr" | "meta", name)) => !name.is_empty() && !name.contains(|c: char| c.is_control() || c == ' '),
        _ => OF_NODE.contains(&attribute),
    };
    if is_valid(attribute) {
        return Ok(());
    }
    let bare = attribute.trim_start_matches("${").trim_end_matches('}').replace("node.unique.", "node.");
    let respelt = bare.split_once('.').and_then(|(prefix, name)| {
        Some(format!("{}.{name}", names::nearest(prefix, ["attr", "meta"])?)).filter(|respelt| is_valid(respelt))
    });
    let hint = match respelt.as_deref().or_else(|| names::nearest(&bare, OF_NODE)) {
        Some(meant) => format!("did you mean {}?", quoted(meant)),
        None => format!("write {}, attr.<name> or meta.<name>", OF_NODE.join(", ")),
    };
    Err(format!("unknown attribute {}; {hint}", quoted(attribute)))
}
