//! Which runs of a periodic or parameterized job can go.

use std::cmp::Reverse;

use super::Sweep;
use super::job::is_free;
use crate::model::Duration;
use crate::state::{Current, Ending};

/// So many that succeeded, and so many that did not.
const PERIODIC_RUNS_KEPT: usize = 25;
const DISPATCHED_RUNS_KEPT: usize = 250;
/// However many follow it, whoever asked for a run has this long to see how it ended.
const TIME_TO_LOOK: Duration = Duration::from_secs(60);

impl Sweep<'_> {
    pub(super) fn runs(&mut self, parent: Current<'_>) {
        let (cluster, age) = (self.cluster, self.ages.dead_jobs);
        let is_periodic = parent.spec().periodic.is_some();
        let most = if is_periodic { PERIODIC_RUNS_KEPT } else { DISPATCHED_RUNS_KEPT };
        let mut newest_first: Vec<_> = cluster.runs_of(parent).filter_map(|run| Some((run, run.ending()?))).collect();
        newest_first.sort_by_key(|(run, (_, at))| Reverse((*at, run.job.metadata.creation_timestamp)));

        let (mut successes, mut others) = (0, 0);
        for (position, (run, (ending, at))) in newest_first.into_iter().enumerate() {
            let rank = if ending == Ending::Complete { &mut successes } else { &mut others };
            *rank += 1;
            let age = match &run.spec().launch {
                // Last night's outcome is still there in the morning, unless `orchctl gc` says otherwise.
                _ if is_periodic && position == 0 && age > Duration::ZERO => continue,
                Some(launch) if *rank <= most || !launch.idempotency_key.is_empty() => age,
                Some(launch) if launch.scheduled_at.is_some() => Duration::ZERO,
                _ => age.min(TIME_TO_LOOK),
            };
            if is_free(run)
                && self.has_expired(at, age)
                && cluster.frozen_by(run.state).is_none()
                && self.is_disposable(run)
            {
                self.delete(run.job);
            }
        }
    }

    /// Whether it is a run whose parent has been purged. A damaged parent may still be there.
    pub(super) fn is_orphaned_run(&self, job: Current<'_>) -> bool {
        job.spec().launch.as_ref().is_some_and(|launch| {
            self.cluster
                .parent_of(job)
                .is_none_or(|parent| !parent.owns(&launch.parent_uid) && parent.damaged.is_empty())
        })
    }
}
