//! A job's allocations, sorted into the slots that they fill.

use std::collections::BTreeMap;

use super::{Alloc, Current};
use crate::model::{LedgerEntry, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SlotId<'a> {
    Index(u32),
    /// System jobs have one slot on each node.
    Node(&'a str),
}

impl<'a> SlotId<'a> {
    pub fn of(job: Current<'_>, alloc: &'a Alloc) -> Self {
        if job.spec().job_type.runs_on_every_node() {
            Self::Node(alloc.node())
        } else {
            Self::Index(alloc.spec().index)
        }
    }

    pub fn is_in(self, entry: &LedgerEntry) -> bool {
        match self {
            Self::Index(index) => entry.indexes.contains(index),
            Self::Node(node) => entry.nodes.contains(node),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Slot<'a> {
    pub primary: Option<&'a Alloc>,
    pub canary: Option<&'a Alloc>,
    pub outgoing: Option<&'a Alloc>,
    /// The primary that was stopped last, until it is collected.
    pub predecessor: Option<&'a Alloc>,
    /// Whether one that was asked to stop has not ended yet.
    pub is_vacating: bool,
}

impl<'a> Slot<'a> {
    pub fn holders(&self) -> impl Iterator<Item = &'a Alloc> + use<'a> {
        [self.primary, self.canary, self.outgoing].into_iter().flatten()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Slots<'a> {
    pub groups: BTreeMap<&'a str, BTreeMap<SlotId<'a>, Slot<'a>>>,
    /// Holders of a role that another has too. The scheduler makes none, but stops any it finds.
    pub duplicates: Vec<&'a Alloc>,
}

impl<'a> Slots<'a> {
    pub fn of(job: Current<'a>) -> Self {
        let mut slots = Self::default();
        for alloc in job.state.own_allocations() {
            let spec = alloc.spec();
            let slot = slots.groups.entry(&spec.group).or_default().entry(SlotId::of(job, alloc)).or_default();
            if alloc.holds_slot() {
                let seat = match spec.role {
                    Role::Primary => &mut slot.primary,
                    Role::Canary => &mut slot.canary,
                    Role::Outgoing => &mut slot.outgoing,
                };
                match seat {
                    Some(_) => slots.duplicates.push(alloc),
                    None => *seat = Some(alloc),
                }
            } else {
                slot.is_vacating |= !alloc.has_ended();
                let order = |alloc: &Alloc| (alloc.spec().stop.as_ref().map(|stop| stop.at), alloc.version());
                if spec.role == Role::Primary && slot.predecessor.is_none_or(|other| order(other) < order(alloc)) {
                    slot.predecessor = Some(alloc);
                }
            }
        }
        slots
    }

    pub fn get(&self, group: &str, id: SlotId<'a>) -> Slot<'a> {
        self.groups.get(group).and_then(|slots| slots.get(&id)).copied().unwrap_or_default()
    }

    pub fn in_group(&self, group: &str) -> impl Iterator<Item = (SlotId<'a>, Slot<'a>)> {
        self.groups.get(group).into_iter().flatten().map(|(id, slot)| (*id, *slot))
    }
}
