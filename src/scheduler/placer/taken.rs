//! What a plan has done to the nodes so far.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::{Exclusive, Resources};
use crate::state::{Alloc, SlotId};

/// What the plan frees is not there to be taken, because the step that frees it may not land. It is
/// remembered only so that nothing is preempted for room that the next plan will have anyway.
#[derive(Default)]
pub(in crate::scheduler) struct Taken<'a> {
    nodes: HashMap<&'a str, Planned<'a>>,
    /// In order, so that each placer can catch up with the others.
    pub(super) moves: Vec<Move<'a>>,
    pub has_preempted: bool,
}

pub(super) struct Planned<'a> {
    /// Each placement's resources, less what the same step frees there.
    pub claimed: Resources,
    /// The same with nothing deducted, and with the placements that must wait for the next plan.
    pub added: Resources,
    pub exclusives: BTreeSet<Exclusive>,
    /// By ID.
    pub leaving: BTreeMap<&'a str, &'a Alloc>,
}

#[derive(Clone, Copy)]
pub(super) struct Move<'a> {
    pub node: &'a str,
    /// The group and slot of what comes; `None` when something leaves.
    pub arrival: Option<(&'a str, SlotId<'a>)>,
}

impl<'a> Taken<'a> {
    pub(super) fn on(&self, node: &str) -> Option<&Planned<'a>> {
        self.nodes.get(node)
    }

    pub(super) fn is_being_vacated(&self, node: &str) -> bool {
        self.on(node).is_some_and(|planned| !planned.leaving.is_empty())
    }

    pub(super) fn arrive(&mut self, node: &'a str, group: &'a str, slot: SlotId<'a>) -> &mut Planned<'a> {
        self.record(Move { node, arrival: Some((group, slot)) })
    }

    pub fn leave(&mut self, alloc: &'a Alloc) {
        self.record(Move { node: alloc.node(), arrival: None }).leaving.insert(alloc.id(), alloc);
    }

    fn record(&mut self, step: Move<'a>) -> &mut Planned<'a> {
        self.moves.push(step);
        self.nodes.entry(step.node).or_insert_with(|| Planned {
            claimed: Resources::NONE,
            added: Resources::NONE,
            exclusives: BTreeSet::new(),
            leaving: BTreeMap::new(),
        })
    }
}
