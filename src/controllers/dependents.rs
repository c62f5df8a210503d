//! Which jobs get another look because one that they depend on has changed.

use std::collections::BTreeSet;

use crate::runtime::Wake;
use crate::state::{Cluster, Current, JobState, ObjectKey, Observed, Relation, Table};

pub(super) fn wake_dependents(cluster: &Cluster, observed: &Observed, wake: &mut Wake<'_>) {
    let bears_on_others =
        matches!(observed.table, Table::Job | Table::JobVersion | Table::JobStatus | Table::Deployment | Table::Ledger);
    let mut changed: Vec<&ObjectKey> = observed.job().filter(|_| bears_on_others).into_iter().collect();
    let mut seen = BTreeSet::new();
    let waits = |job: Current<'_>| job.is_held() || job.spec().is_parent();
    while let Some(key) = changed.pop() {
        for dependent in cluster.related(Relation::DependsOn, key).filter(|dependent| seen.insert(*dependent)) {
            if cluster.job(dependent).and_then(JobState::current).is_some_and(waits) {
                wake.now(dependent);
            }
            // A changed spec can close or open a cycle that is many jobs long.
            changed.extend((observed.table == Table::Job).then_some(dependent));
        }
    }
}
