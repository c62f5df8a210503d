//! `distinctHosts` and `distinctProperty`. They count slots, so the instances of one slot count once.

use std::collections::{BTreeSet, HashMap};

use crate::model::{Constraint, Group, JobSpec, Operator};
use crate::state::{Alloc, Cluster, Current, SlotId, Slots};

/// How many slots may have an instance on the nodes that share a value of an attribute.
#[derive(Clone, Copy)]
pub(in crate::scheduler) struct Limit<'a> {
    pub constraint: &'a Constraint,
    pub attribute: &'a str,
    pub most: u32,
    /// The group whose slots count; `None` for those of the whole job.
    pub group: Option<&'a str>,
}

impl<'a> Limit<'a> {
    pub fn all(job: &'a JobSpec, group: &'a Group) -> Vec<Self> {
        if job.job_type.runs_on_every_node() {
            return Vec::new();
        }
        let of_job = job.constraints.iter().map(|constraint| (constraint, None));
        let of_group = group.constraints.iter().map(|constraint| (constraint, Some(group.name.as_str())));
        let limit = |(constraint, group): (&'a Constraint, _)| {
            let (attribute, most) = match constraint.operator {
                Operator::DistinctHosts => ("node.name", 1),
                Operator::DistinctProperty => (constraint.attribute.as_str(), constraint.value.parse().unwrap_or(1)),
                _ => return None,
            };
            Some(Self { constraint, attribute, most, group })
        };
        of_job.chain(of_group).filter_map(limit).collect()
    }
}

/// The instances that must move for the current version's limits to hold: by ID, the position of the
/// limit in [`Limit::all`]. Those that were placed under the same constraints stay, and then the lowest slots.
pub(super) fn surplus<'a>(cluster: &'a Cluster, job: Current<'a>, slots: &Slots<'a>) -> HashMap<String, usize> {
    let limits: Vec<Vec<Limit<'a>>> = job.spec().groups.iter().map(|group| Limit::all(job.spec(), group)).collect();
    let mut instances: Vec<(bool, &[Limit<'a>], SlotId<'a>, &'a Alloc)> = Vec::new();
    for (group, limits) in job.spec().groups.iter().zip(&limits) {
        let mut by_version = HashMap::new();
        let constraints_differ = |version: u64| {
            let old = job.state.version(version).map(|version| &version.spec.job);
            old.is_none_or(|old| {
                old.constraints != job.spec().constraints
                    || old.group(&group.name).is_none_or(|old| old.constraints != group.constraints)
            })
        };
        for (id, slot) in slots.in_group(&group.name).filter(|(id, _)| *id < SlotId::Index(job.count(group))) {
            for alloc in slot.holders().filter(|alloc| alloc.should_run()) {
                let may_move = by_version.entry(alloc.version()).or_insert_with(|| constraints_differ(alloc.version()));
                instances.push((*may_move, limits, id, alloc));
            }
        }
    }
    instances.sort_by_key(|(may_move, ..)| *may_move);

    let mut staying: HashMap<_, BTreeSet<(&str, SlotId<'a>)>> = HashMap::new();
    let mut surplus = HashMap::new();
    for (may_move, limits, id, alloc) in instances {
        let Some(info) = cluster.node(alloc.node()).and_then(|node| node.info()) else { continue };
        let slot = (alloc.spec().group.as_str(), id);
        let place = |limit: &Limit<'a>| (limit.group, limit.attribute, info.attribute(alloc.node(), limit.attribute));
        let is_full = |limit: &Limit<'a>| {
            let there = staying.get(&place(limit));
            there.is_some_and(|there| there.len() - usize::from(there.contains(&slot)) >= limit.most as usize)
        };
        if let Some(position) = limits.iter().position(is_full).filter(|_| may_move) {
            surplus.insert(alloc.id().to_owned(), position);
            continue;
        }
        for limit in limits {
            staying.entry(place(limit)).or_default().insert(slot);
        }
    }
    surplus
}
