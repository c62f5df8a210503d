//! Where an instance could go, worked out without the scheduler's code, and the invariants of placement.

use std::collections::BTreeSet;

use super::ensure;
use super::history::History;
use crate::model::{Constraint, Exclusive, Group, JobSpec, NodeInfo, Operator, Resources};
use crate::state::{Alloc, Cluster, Current, NodeState, ObjectKey, Observed, Table};

/// A group, at the version that it is a part of.
#[derive(Clone, Copy)]
pub(super) struct Shape<'a> {
    pub job: &'a JobSpec,
    pub group: &'a Group,
}

impl<'a> Shape<'a> {
    pub fn of(job: Current<'a>, alloc: &Alloc) -> Self {
        let spec = &job.state.version(alloc.version()).unwrap().spec.job;
        Self { job: spec, group: spec.group(&alloc.spec().group).unwrap() }
    }

    fn cores(self) -> usize {
        self.group.tasks[0].resources.cores.into()
    }

    fn gpus(self) -> usize {
        self.group.tasks[0].resources.devices.get("gpu").map_or(0, |count| (*count).into())
    }

    /// Whether the node is open, suits the group, and has its cores and devices.
    pub fn qualifies(self, node: &NodeState) -> bool {
        let is_open = node.record.as_ref().is_some_and(|it| !it.spec.unschedulable && it.spec.drain.is_none());
        let is_equipped =
            |info: &NodeInfo| info.cores.len() >= self.cores() && info.devices["gpu"].len() >= self.gpus();
        is_open && node.lease.is_some() && self.suits(node) && node.info().is_some_and(is_equipped)
    }

    /// Whether the node is in the job's pool and the group's rack.
    pub fn suits(self, node: &NodeState) -> bool {
        let mut racks = self.group.constraints.iter().filter(|it| it.operator == Operator::Equal);
        node.info().is_some_and(|info| {
            ["all", info.pool()].contains(&self.job.node_pool.as_str()) && racks.all(|it| info.meta["rack"] == it.value)
        })
    }

    /// Whether an instance fits there once all that `job` may preempt is gone.
    pub fn fits(self, cluster: &Cluster, job: Current<'_>, node: &NodeState) -> bool {
        let Some(info) = node.info().filter(|_| self.qualifies(node)) else { return false };
        let may_preempt = cluster.scheduler_settings().preemption.allows(job.spec().job_type);
        let stays = |alloc: &&Alloc| {
            let priority = cluster.jobs()[&alloc.job()].current().map(|other| other.spec().priority);
            alloc.should_run() && !(may_preempt && priority.is_some_and(|other| other + 10 <= job.spec().priority))
        };
        let live = || node.allocations.values().filter(stays).map(|alloc| alloc.spec());
        let load = live().fold(Resources::NONE, |sum, spec| sum + spec.resources) + self.group.resources();
        let is_free = |one: &Exclusive| !live().any(|spec| spec.exclusives().any(|held| held == *one));
        let ports = &self.group.ports;
        load.fits_in(info.capacity)
            && ports.iter().filter_map(|port| port.fixed).all(|port| is_free(&Exclusive::Port(port)))
            && info.port_range.ports().map(Exclusive::Port).filter(is_free).count()
                >= ports.iter().filter(|port| port.fixed.is_none()).count()
            && info.cores.iter().copied().map(Exclusive::Core).filter(is_free).count() >= self.cores()
            && info.devices["gpu"].iter().map(|id| Exclusive::device("gpu", id)).filter(is_free).count() >= self.gpus()
    }

    /// Whether the `distinct*` constraints let slot `index` have an instance on that node, beside `others` of its job.
    pub fn keeps_limits(self, cluster: &Cluster, others: &[&Alloc], index: u32, node: &str) -> bool {
        let keeps = |constraint: &Constraint, spans_job: bool| {
            let place = |node: &str| match constraint.operator {
                Operator::DistinctHosts => Some(node.to_owned()),
                _ => Some(cluster.node(node)?.info()?.meta["rack"].clone()),
            };
            let beside = others.iter().filter(|other| other.should_run() && place(other.node()) == place(node));
            let slots: BTreeSet<_> = (beside.map(|other| (&other.spec().group, other.spec().index)))
                .filter(|slot| *slot != (&self.group.name, index) && (spans_job || *slot.0 == self.group.name))
                .collect();
            constraint.operator == Operator::Equal || slots.len() < constraint.value.parse().unwrap_or(1)
        };
        self.job.constraints.iter().all(|it| keeps(it, true))
            && self.group.constraints.iter().all(|it| keeps(it, false))
    }

    pub fn has_constraints_of(self, other: Self) -> bool {
        self.job.constraints == other.job.constraints && self.group.constraints == other.group.constraints
    }
}

pub(super) fn check_placement(cluster: &Cluster, job: Current<'_>, new: &Alloc) {
    let (shape, node, label) = (Shape::of(job, new), &cluster.nodes()[new.node()], new.label());
    ensure!(shape.qualifies(node), "work goes only where it may", "{label} was placed");

    // One at another version may have come after it in the same plan.
    let revision = |alloc: &Alloc| alloc.object.metadata.resource_version;
    let came_before = |other: &&Alloc| other.version() == new.version() || revision(other) < revision(new);
    let others: Vec<&Alloc> = job.state.own_allocations().filter(came_before).collect();
    let is_within = shape.keeps_limits(cluster, &others, new.spec().index, new.node());
    ensure!(is_within, "distinct constraints hold", "{label} is one too many");

    let (pinned, info) = (new.spec().pinned.get("t").cloned().unwrap_or_default(), node.info().unwrap());
    let cores = pinned.cores.iter().filter(|core| info.cores.contains(core)).count();
    let gpus = pinned.devices.values().flatten().filter(|id| info.devices["gpu"].contains(id)).count();
    ensure!((cores, gpus) == (shape.cores(), shape.gpus()), "tasks get their cores and devices", "{label}: {pinned:?}");
}

/// For one that `commit` has stopped as preempted.
pub(super) fn check_preemption(cluster: &Cluster, victim: &Alloc, commit: &[Observed], history: &mut History) {
    let (label, message) = (victim.label(), &victim.spec().stop.as_ref().unwrap().cause.message);
    let (name, priority) =
        message.strip_prefix("preempted by job default/").unwrap().split_once(" of priority ").unwrap();
    ensure!(!victim.has_ended(), "only what runs is preempted", "{label} had ended");

    let was_reverted = commit.iter().any(|it| it.table == Table::Job && it.job() == Some(&victim.job()));
    let own = cluster.jobs()[&victim.job()].current().map(|job| job.spec().priority);
    let is_lower = own.is_some_and(|own| own + 10 <= priority.parse().unwrap());
    ensure!(is_lower || was_reverted, "victims are at least 10 lower", "{label} of priority {own:?} was {message}");

    let took_its_room = |it: &Observed| {
        let is_new = it.table == Table::Allocation && it.old.is_none();
        is_new && it.node() == Some(victim.node()) && it.job() == Some(&ObjectKey::new("default", name))
    };
    let is_one_of_many = cluster.nodes()[victim.node()].allocations.len() > 24;
    let is_used = commit.iter().any(took_its_room) || is_one_of_many;
    ensure!(is_used, "a victim's stop commits with the placement", "{label} was {message}");
    history.count("allocations preempted");
}

/// For a job all of whose instances were just placed, with nothing else going on.
pub(super) fn check_even_spread(cluster: &Cluster, job: Current<'_>, history: &mut History) {
    let [group] = job.spec().groups.as_slice() else { return };
    if group.spreads.len() != 1 || group.ephemeral_disk.sticky {
        return;
    }
    let (shape, all) = (Shape { job: job.spec(), group }, job.state.own_allocations().collect::<Vec<_>>());
    let is_in = |rack: &str, node: &NodeState| node.info().is_some_and(|info| info.meta["rack"] == rack);
    let count = |rack| all.iter().filter(|it| it.should_run() && is_in(rack, &cluster.nodes()[it.node()])).count();
    let has_room = |rack| {
        cluster.nodes().iter().any(|(name, node)| {
            let is_free = node.allocations.values().all(|alloc| !alloc.should_run() || alloc.job() == job.key());
            let fits = shape.fits(cluster, job, node) && shape.keeps_limits(cluster, &all, u32::MAX, name);
            is_in(rack, node) && is_free && fits
        })
    };
    for (more, fewer) in [("x", "y"), ("y", "x")] {
        let is_even = count(more) <= count(fewer) + 1 || !has_room(fewer);
        ensure!(
            is_even,
            "a spread is even where there is room",
            "{} in {more}, {} in {fewer}",
            count(more),
            count(fewer)
        );
    }
    history.count("spreads checked");
}
