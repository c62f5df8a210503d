//! What each sort of name may be, and which valid name a wrong one is closest to.

use super::report::quoted;

/// The valid name that `name` is most likely a slip for, if any is close.
pub(crate) fn nearest<'a>(name: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |text: &str| text.chars().take(64).filter(|c| !"-_ ".contains(*c)).collect::<String>().to_lowercase();
    let name = fold(name);
    let distance = |candidate: &str| {
        let candidate = fold(candidate);
        let edits = strsim::osa_distance(&name, &candidate);
        let (shorter, longer) = (name.len().min(candidate.len()), name.len().max(candidate.len()));
        let abbreviates = shorter >= 3 && (name.starts_with(&candidate) || candidate.starts_with(&name));
        ((edits <= (longer / 3).max(1) && edits < longer) || abbreviates).then_some(edits)
    };
    valid.into_iter().filter_map(|c| Some((distance(c)?, c))).min_by_key(|(edits, _)| *edits).map(|(_, c)| c)
}

/// Names the nearest of `valid`, or else lists them as the `plural`.
pub(in crate::model) fn suggest(name: &str, valid: &[&str], plural: &str) -> String {
    // A job may have thousands of ports, and as many references to missing ones.
    let valid = &valid[..valid.len().min(32)];
    match nearest(name, valid.iter().copied()) {
        Some(nearest) => format!("did you mean {}?", quoted(nearest)),
        None if valid.is_empty() => format!("there are no {plural} here"),
        None => format!("the {plural} here are {}", valid.join(", ")),
    }
}

/// The alphabet and length of one sort of name.
pub(in crate::model) struct NameRule {
    longest: usize,
    capitals: bool,
    /// What it may have beside letters and digits, though not at either end.
    marks: &'static str,
}

pub(in crate::model) const JOB: NameRule = NameRule { longest: 63, capitals: false, marks: "-._" };
/// Namespaces and services.
pub(in crate::model) const DNS_LABEL: NameRule = NameRule { longest: 63, capitals: false, marks: "-" };
/// Groups, tasks and volumes, which may become folder names; also label names and values.
pub(super) const PART: NameRule = NameRule { longest: 63, capitals: true, marks: "-._" };
/// A shell must be able to say `$ORCH_PORT_<name>`.
pub(super) const PORT: NameRule = NameRule { longest: 63, capitals: true, marks: "_" };
pub(in crate::model) const NODE: NameRule = NameRule { longest: 253, capitals: true, marks: "-._" };
pub(in crate::model) const SUBDOMAIN: NameRule = NameRule { longest: 253, capitals: false, marks: "-." };

impl NameRule {
    pub fn check(&self, name: &str) -> Result<(), String> {
        let plain = |c: char| c.is_ascii_alphanumeric() && (self.capitals || !c.is_ascii_uppercase());
        let fault = if name.is_empty() {
            return Err("must not be empty".into());
        } else if !name.chars().all(|c| plain(c) || self.marks.contains(c)) {
            let letters = if self.capitals { "ASCII letters" } else { "lower-case ASCII letters" };
            let marks: Vec<_> = self.marks.chars().map(|mark| format!("'{mark}'")).collect();
            format!("may have only {letters}, digits and {}", marks.join(", "))
        } else if !name.starts_with(plain) || !name.ends_with(plain) {
            "must start and end with a letter or digit".into()
        } else if name.len() > self.longest {
            format!("is longer than {} characters", self.longest)
        } else {
            return Ok(());
        };
        Err(format!("{} {fault}", quoted(name)))
    }
}

/// Accepts ordinary host names, and nothing that could break a key or a path.
pub(crate) fn check_node_name(name: &str) -> Result<(), String> {
    NODE.check(name)
}

/// The key of a label or annotation, as in Kubernetes: a name, perhaps after `some.domain/`.
pub(super) fn check_label_key(key: &str) -> Result<(), String> {
    let checked = match key.split_once('/') {
        Some((prefix, name)) => SUBDOMAIN.check(prefix).and(PART.check(name)),
        None => PART.check(key),
    };
    checked.map_err(|fault| format!("the key {fault}"))
}

pub(super) fn check_env_name(name: &str) -> Result<(), String> {
    let allowed = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if allowed && name.starts_with(|c: char| !c.is_ascii_digit()) {
        return Ok(());
    }
    Err("a variable's name has only ASCII letters, digits, '_', '-' and '.', and does not start with a digit".into())
}

/// It becomes part of a variable's name.
pub(super) fn check_meta_key(key: &str) -> Result<(), String> {
    if (1..=128).contains(&key.len()) && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
        return Ok(());
    }
    Err("a meta key has 1 to 128 ASCII letters, digits, '_', '-' and '.'".into())
}
