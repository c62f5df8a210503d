//! One node: its record, its lease and what is reserved on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Alloc, Change, Claim, Key, Load, ObjectKey, Table};
use crate::model::{Desired, Drain, Event, Exclusive, Node, NodeInfo, NodeLease, NodePhase, Resources, Revision};

#[derive(Clone, Debug)]
pub(crate) struct NodeState {
    pub record: Option<Arc<Node>>,
    pub lease: Option<Arc<NodeLease>>,
    pub allocations: BTreeMap<String, Alloc>,
    /// Reports whose allocation does not exist.
    pub stray_reports: BTreeSet<Key>,
    pub events: BTreeMap<String, Arc<Event>>,
    /// Undecodable values that leave this node's state or usage in doubt.
    pub damaged: BTreeSet<Key>,
    /// By allocations that should run, and by changes that are on their way to etcd.
    used: Resources,
    exclusives: BTreeMap<Exclusive, Users>,
    /// Where the cluster's [`Loads`](super::Loads) has it.
    pub(super) listed_at: Option<Load>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Users {
    holding: u32,
    stopping: u32,
}

/// Whether a node's agent can be counted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Connected,
    /// Without its lease, and still within the grace period.
    Silent,
    Down,
    /// Deleted.
    Gone,
}

impl Default for NodeState {
    fn default() -> Self {
        Self {
            record: None,
            lease: None,
            allocations: BTreeMap::new(),
            stray_reports: BTreeSet::new(),
            events: BTreeMap::new(),
            damaged: BTreeSet::new(),
            used: Resources::NONE,
            exclusives: BTreeMap::new(),
            listed_at: None,
        }
    }
}

impl NodeState {
    pub fn presence(&self) -> Presence {
        match (&self.lease, &self.record) {
            (Some(_), _) => Presence::Connected,
            _ if self.is_in_doubt() => Presence::Silent,
            (None, None) => Presence::Gone,
            (None, Some(record)) if record.status.phase == NodePhase::Down => Presence::Down,
            (None, Some(_)) => Presence::Silent,
        }
    }

    /// Whether its record or its lease is there and cannot be read.
    pub fn is_in_doubt(&self) -> bool {
        self.damaged.iter().any(|key| matches!(key.table, Table::Node | Table::NodeLease))
    }

    /// What its agent offers, or last offered.
    pub fn info(&self) -> Option<&NodeInfo> {
        self.lease.as_ref().map(|lease| &lease.spec).or(self.record.as_ref().map(|record| &record.status.info))
    }

    pub fn drain(&self) -> Option<Drain> {
        self.record.as_ref()?.spec.drain
    }

    /// Why nothing may be placed here, if so.
    pub fn closed_by(&self) -> Option<&'static str> {
        match (&self.record, &self.lease) {
            _ if !self.damaged.is_empty() => Some("a damaged value in etcd"),
            (Some(record), Some(_)) if record.spec.drain.is_some() => Some("a drain"),
            (Some(record), Some(_)) if record.spec.unschedulable => Some("a cordon"),
            (Some(_), Some(_)) => None,
            _ => Some("a missing lease"),
        }
    }

    /// A change that lands only while the record and the lease are as they are now.
    pub fn unchanged(&self, name: &str) -> Change {
        let record = self.record.as_ref().map_or(Revision::ABSENT, |record| record.metadata.resource_version);
        let lease = self.lease.as_ref().map_or(Revision::ABSENT, |lease| lease.metadata.resource_version);
        Change::default()
            .guard(Key::new(Table::Node, &[name]), record)
            .guard(Key::new(Table::NodeLease, &[name]), lease)
    }

    pub fn used(&self) -> Resources {
        self.used
    }

    /// `None` without a lease.
    pub(super) fn load(&self) -> Option<Load> {
        self.lease.as_ref().map(|lease| Load { capacity: lease.spec.capacity, used: self.used })
    }

    /// How many allocations that should run, or are about to be placed, have it.
    pub fn holders(&self, exclusive: &Exclusive) -> u32 {
        self.exclusives.get(exclusive).map_or(0, |users| users.holding)
    }

    /// Whether nothing has it, not even an allocation that is still stopping.
    pub fn is_idle(&self, exclusive: &Exclusive) -> bool {
        !self.exclusives.contains_key(exclusive)
    }

    pub fn jobs(&self) -> impl Iterator<Item = ObjectKey> {
        self.allocations.values().map(Alloc::job)
    }

    pub(super) fn add(&mut self, alloc: &Alloc) {
        self.count(alloc, true);
        self.allocations.insert(alloc.id().to_owned(), alloc.clone());
    }

    pub(super) fn remove(&mut self, alloc: &Alloc) {
        self.count(alloc, false);
        self.allocations.remove(alloc.id());
    }

    fn count(&mut self, alloc: &Alloc, add: bool) {
        if alloc.may_be_running() {
            let spec = alloc.spec();
            let holding = spec.desired == Desired::Run && !spec.lost;
            let resources = if holding { spec.resources } else { Resources::NONE };
            self.adjust(resources, spec.exclusives(), holding, add);
        }
    }

    pub(super) fn count_claim(&mut self, claim: &Claim, add: bool) {
        self.adjust(claim.resources, claim.exclusives.iter().cloned(), true, add);
    }

    fn adjust(&mut self, resources: Resources, exclusives: impl Iterator<Item = Exclusive>, holding: bool, add: bool) {
        self.used = if add { self.used + resources } else { self.used - resources };
        for exclusive in exclusives {
            let users = self.exclusives.entry(exclusive.clone()).or_default();
            let count = if holding { &mut users.holding } else { &mut users.stopping };
            *count = if add { *count + 1 } else { count.saturating_sub(1) };
            if *users == Users::default() {
                self.exclusives.remove(&exclusive);
            }
        }
    }

    /// Takes everything but the list of allocations from the real node.
    pub(super) fn imitate(&mut self, real: &Self) {
        self.record.clone_from(&real.record);
        self.lease.clone_from(&real.lease);
        self.damaged.clone_from(&real.damaged);
        self.used = real.used;
        self.exclusives.clone_from(&real.exclusives);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.record.is_none()
            && self.lease.is_none()
            && self.allocations.is_empty()
            && self.stray_reports.is_empty()
            && self.events.is_empty()
            && self.damaged.is_empty()
            && self.used == Resources::NONE
            && self.exclusives.is_empty()
    }
}
