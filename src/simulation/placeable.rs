//! Whether something could be placed, worked out without the scheduler's filter or running totals.

use crate::model::{Group, Resources};
use crate::state::NodeState;

/// Whether the node takes new work and meets the group's constraints.
pub(super) fn qualifies(node: &NodeState, group: &Group) -> bool {
    let is_open = node.record.as_ref().is_some_and(|record| !record.spec.unschedulable && record.spec.drain.is_none());
    is_open && node.lease.is_some() && meets_constraints(node, group)
}

pub(super) fn meets_constraints(node: &NodeState, group: &Group) -> bool {
    node.info().is_some_and(|info| group.constraints.iter().all(|constraint| info.meta["rack"] == constraint.value))
}

pub(super) fn fits(node: &NodeState, group: &Group) -> bool {
    let Some(info) = node.info().filter(|_| qualifies(node, group)) else { return false };
    let live = || node.allocations.values().filter(|alloc| alloc.should_run()).map(|alloc| alloc.spec());
    let load = live().fold(Resources::NONE, |sum, spec| sum + spec.resources) + group.resources();
    let is_free = |port: &u16| !live().any(|spec| spec.ports.values().any(|held| held == port));
    let dynamic_ports = group.ports.iter().filter(|port| port.fixed.is_none()).count();
    load.fits_in(info.capacity)
        && group.ports.iter().filter_map(|port| port.fixed).all(|port| is_free(&port))
        && info.port_range.ports().filter(is_free).count() >= dynamic_ports
}
