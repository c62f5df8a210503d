//! Totals over the whole cluster, kept in step with it so that reading them costs nothing.

use std::collections::BTreeMap;

use super::{Cluster, Observed, Record, Table, View};
use crate::model::{AllocationPhase, JobPhase, NodePhase, Resources};

/// Only for showing. No decision rests on it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Census {
    pub nodes: BTreeMap<NodePhase, i64>,
    pub jobs: BTreeMap<JobPhase, i64>,
    pub allocations: BTreeMap<AllocationPhase, i64>,
    /// The slots of jobs that are not dead, by the names that a job's status has for their states.
    pub slots: BTreeMap<&'static str, i64>,
    /// By the nodes that hold their leases.
    pub offered: Amount,
    /// By the allocations that should run.
    pub reserved: Amount,
    pub blocked_jobs: usize,
    pub damaged_keys: usize,
}

/// Wide enough that no sum saturates, after which taking away again would leave it wrong.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Amount {
    pub millicores: i128,
    pub bytes: i128,
}

impl Amount {
    fn count(&mut self, resources: Resources, sign: i64) {
        self.millicores += i128::from(resources.cpu.as_millis()) * i128::from(sign);
        self.bytes += i128::from(resources.memory.get()) * i128::from(sign);
    }
}

const WHOLE_TABLES: [Table; 3] = [Table::Node, Table::NodeLease, Table::Job];

impl Census {
    pub const SLOT_STATES: [&str; 6] = ["queued", "starting", "running", "unknown", "complete", "failed"];

    pub fn of(cluster: &Cluster) -> Self {
        let mut census = Self::default();
        let keys = WHOLE_TABLES.into_iter().flat_map(|table| cluster.scan(table, ""));
        let allocations = cluster.nodes().values().flat_map(|node| node.allocations.values().cloned());
        for view in keys.filter_map(|(key, _)| cluster.view_at(key)).chain(allocations.map(View::Allocation)) {
            census.count(&view, 1);
        }
        census.take_sizes(cluster);
        census
    }

    /// `cluster` has just taken that change in.
    pub fn observe(&mut self, cluster: &Cluster, observed: &Observed) {
        if WHOLE_TABLES.into_iter().chain([Table::Allocation]).any(|table| observed.concerns(table)) {
            let [before, after] = observed.views();
            before.iter().for_each(|view| self.count(view, -1));
            after.iter().for_each(|view| self.count(view, 1));
        }
        self.take_sizes(cluster);
    }

    fn take_sizes(&mut self, cluster: &Cluster) {
        (self.blocked_jobs, self.damaged_keys) = (cluster.blocked_jobs().len(), cluster.damaged().len());
    }

    fn count(&mut self, view: &View, sign: i64) {
        match view {
            View::Allocation(alloc) => {
                *self.allocations.entry(alloc.phase()).or_default() += sign;
                if alloc.should_run() {
                    self.reserved.count(alloc.spec().resources, sign);
                }
            }
            View::Job(_, stored) => {
                let status = stored.as_ref().map(|stored| &stored.status);
                *self.jobs.entry(status.map(|status| status.phase).unwrap_or_default()).or_default() += sign;
                for it in status.iter().filter(|it| it.phase != JobPhase::Dead).flat_map(|it| it.groups.values()) {
                    let counts = [it.queued, it.starting, it.running, it.unknown, it.complete, it.failed];
                    for (state, count) in Self::SLOT_STATES.into_iter().zip(counts) {
                        *self.slots.entry(state).or_default() += i64::from(count) * sign;
                    }
                }
            }
            View::Whole(Record::Node(node)) => *self.nodes.entry(node.status.phase).or_default() += sign,
            View::Whole(Record::NodeLease(lease)) => self.offered.count(lease.spec.capacity, sign),
            View::Whole(_) => {}
        }
    }
}
