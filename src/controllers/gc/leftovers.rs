//! What a deleted job or allocation leaves under keys that the API cannot name, and so no replacement of GC can delete.

use std::collections::BTreeSet;

use super::{COALESCE, GcAges, Sweep, everything};
use crate::controllers::wake_soon;
use crate::model::Revision;
use crate::runtime::{Outcome, Reconciler, Wake};
use crate::state::{Change, Cluster, Context, JobState, NodeState, ObjectKey, Observed, Table};

/// Runs in the place of GC when that is disabled.
pub(crate) struct LeftoverLoop;

impl Reconciler for LeftoverLoop {
    fn name(&self) -> &'static str {
        "leftovers"
    }

    fn start(&self, cluster: &Cluster, wake: &mut Wake<'_>) {
        everything(cluster).for_each(|key| wake.within(&key, COALESCE));
    }

    fn route(&self, cluster: &Cluster, observed: &Observed, wake: &mut Wake<'_>) {
        observed.job().into_iter().for_each(|job| wake_soon(cluster, job, COALESCE, wake));
        let has_strays = |name: &&str| cluster.node(name).is_some_and(|node| !node.stray_reports.is_empty());
        observed.node().filter(has_strays).into_iter().for_each(|name| wake.within(&ObjectKey::node(name), COALESCE));
    }

    fn reconcile(&self, cluster: &Cluster, key: &ObjectKey, context: &Context) -> Outcome {
        let mut sweep = Sweep::new(cluster, GcAges::default(), context.now);
        let mut shared = Change::default();
        match (cluster.job(key), cluster.node(&key.name)) {
            (Some(job), _) if cluster.frozen_by(job).is_none() => {
                sweep.leftovers(job);
                shared = job.unchanged(key);
            }
            (None, Some(node)) if key.namespace.is_empty() && node.damaged.is_empty() => sweep.stray_reports(node),
            _ => {}
        }
        Ok(sweep.decide(&shared))
    }
}

impl Sweep<'_> {
    pub(super) fn leftovers(&mut self, job: &JobState) {
        let uids_in_use: BTreeSet<&str> =
            job.allocations.values().map(|alloc| alloc.spec().job_ref.uid.as_str()).collect();
        let unused = job.versions.iter().filter(|((_, uid), _)| !job.owns(uid) && !uids_in_use.contains(uid.as_str()));
        unused.for_each(|(_, version)| self.discard(version));
        job.status.iter().filter(|_| job.job.is_none()).for_each(|status| self.discard(status));
        let ledger = job.ledger.iter().filter(|ledger| !job.owns(&ledger.metadata.uid));
        self.changes.extend(ledger.map(|ledger| Change::default().remove(ledger)));
    }

    pub(super) fn stray_reports(&mut self, node: &NodeState) {
        for report in &node.stray_reports {
            let without_allocation = Change::default().guard(report.sibling(Table::Allocation), Revision::ABSENT);
            self.changes.push(without_allocation.delete(report.clone()));
        }
    }
}
