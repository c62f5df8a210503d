//! The built-in loops. Each is a pure decision that the runtime runs: no I/O and no clock.

pub(crate) mod by_hand;
mod damage;
mod dependents;
mod deployment;
mod gc;
mod job_status;
mod node;
mod ownership;
mod periodic;
pub(crate) mod requests;
pub(crate) mod restart_turns;
pub(crate) mod runs;
mod scheduler;
mod tokens;

pub(crate) use damage::DamageLoop;
pub(crate) use deployment::DeploymentLoop;
pub(crate) use gc::{GcAges, GcLoop, LeftoverLoop};
pub(crate) use job_status::JobStatusLoop;
pub(crate) use node::NodeLoop;
pub(crate) use ownership::OwnershipLoop;
pub(crate) use periodic::PeriodicLoop;
pub(crate) use restart_turns::RestartTurnLoop;
pub(crate) use scheduler::SchedulerLoop;
pub(crate) use tokens::TokenLoop;

use crate::model::Duration;
use crate::runtime::Wake;
use crate::state::{Cluster, ObjectKey, Observed, Table};

/// Wakes a job after a wait that grows with its size. Deciding on a job reads all its allocations,
/// so this keeps the cost of a stream of changes to a large job in proportion to the stream.
fn wake_soon(cluster: &Cluster, job: &ObjectKey, least: Duration, wake: &mut Wake<'_>) {
    const ALLOCATIONS_PER_MILLISECOND: u64 = 50;
    let size = cluster.job(job).map_or(0, |job| job.allocations.len() as u64);
    wake.within(job, Duration::from_millis(least.as_millis() + size / ALLOCATIONS_PER_MILLISECOND));
}

/// The jobs that a change to a node's record or lease concerns: those on it, and those for every node.
fn jobs_concerned_by_node(cluster: &Cluster, observed: &Observed) -> Vec<ObjectKey> {
    if !matches!(observed.table, Table::Node | Table::NodeLease) {
        return Vec::new();
    }
    let node = observed.node().and_then(|name| cluster.node(name));
    node.into_iter().flat_map(|node| node.jobs()).chain(cluster.system_jobs().iter().cloned()).collect()
}
