//! The invariants of the restarts that changed templates call for.

use std::collections::BTreeSet;

use super::always::slot_name;
use super::ensure;
use super::history::History;
use crate::model::{Group, Health, Role};
use crate::state::{Alloc, Cluster, Current, Presence};

#[derive(Default)]
pub(super) struct Turns {
    /// The allocations that were healthy when they were given the turn that they still have.
    paced: BTreeSet<String>,
}

impl Turns {
    /// One whose node has fallen silent, or that has a stand-in, may no longer hold up the others.
    pub fn forget_the_finished(&mut self, cluster: &Cluster) {
        self.paced.retain(|id| {
            cluster.allocation("default", id).is_some_and(|alloc| {
                let counts =
                    cluster.presence(alloc.node()) == Presence::Connected && alloc.spec().role != Role::Outgoing;
                counts && alloc.should_run() && alloc.has_restart_turn()
            })
        });
    }

    pub fn check_grant(&mut self, job: Current<'_>, alloc: &Alloc, history: &mut History) {
        ensure!(alloc.has_restart_turn(), "a turn answers a wish", "{} has none", alloc.label());
        if alloc.reported().is_some_and(|status| status.health == Health::Healthy) {
            self.paced.insert(alloc.id().to_owned());
            let group = job.spec().group(&alloc.spec().group).unwrap();
            let is_out = |other: &&Alloc| other.spec().group == group.name && self.paced.contains(other.id());
            let slots: BTreeSet<_> = job.state.own_allocations().filter(is_out).map(|it| slot_name(job, it)).collect();
            let (out, most) = (slots.len(), group.update.unwrap().max_parallel);
            ensure!(out <= most as usize, "restarts keep to `maxParallel`", "{} is {out} of {most}", alloc.label());
            history.count("restart turns");
        }
    }
}

/// Once settled, a wish waits only behind an instance that is not healthy, or not heard from.
pub(super) fn check_wishes(cluster: &Cluster, job: Current<'_>, group: &Group) {
    let instances = || job.state.own_allocations().filter(|alloc| alloc.spec().group == group.name);
    let is_out = |alloc: &Alloc| match alloc.holds_slot() {
        true => alloc.health() != Health::Healthy || cluster.presence(alloc.node()) != Presence::Connected,
        false => !alloc.has_ended(),
    };
    let wishes = |alloc: &&Alloc| alloc.should_run() && alloc.reported().is_some_and(|it| it.restart_wish.is_some());
    let waiting = instances().filter(|alloc| alloc.spec().role != Role::Outgoing).find(wishes).map(Alloc::label);
    ensure!(waiting.is_none() || instances().any(is_out), "every restart gets its turn", "{waiting:?} still waits");
}
