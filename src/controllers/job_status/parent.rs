//! The status of a periodic or parameterized job, computed from its runs. No clock enters it.

use crate::model::{JobPhase, JobStatus, RunSummary, Schedule};
use crate::state::{Cluster, Current, Ending};

/// Only what a parent has of its own: the phase, the message and the runs.
pub(super) fn status_of_parent(cluster: &Cluster, parent: Current<'_>) -> JobStatus {
    let mut runs = RunSummary::default();
    for run in cluster.runs_of(parent) {
        *match run.ending() {
            None => &mut runs.active,
            Some((Ending::Complete, _)) => &mut runs.complete,
            Some((Ending::Failed, _)) => &mut runs.failed,
            Some((Ending::Stopped, _)) => &mut runs.stopped,
        } += 1;
    }
    let launched_at = |run: &Current<'_>| run.job.metadata.creation_timestamp;
    let last = cluster.runs_of(parent).max_by_key(launched_at);
    (runs.last, runs.last_at) = last.map(|run| (run.job.metadata.name.clone(), launched_at(&run))).unzip();

    let spec = parent.spec();
    let last_ended = cluster.runs_of(parent).filter(|run| run.ending().is_some()).max_by_key(launched_at);
    let last_failed = last_ended.filter(|run| !spec.stopped && matches!(run.ending(), Some((Ending::Failed, _))));
    let mut message = last_failed.map(|run| format!("its run {} failed", run.job.metadata.name)).unwrap_or_default();
    let waits = |run: &Current<'_>| run.status().is_some_and(|status| !status.waiting_for.is_empty());
    if let Some(held) = cluster.runs_of(parent).find(waits).filter(|_| spec.periodic.is_some()) {
        message = format!("scheduled times are skipped while its run {} waits", held.job.metadata.name);
    }
    match spec.periodic.as_ref().filter(|periodic| !periodic.suspended && !spec.stopped).map(Schedule::of) {
        Some(Ok(schedule)) => match schedule.next_after(parent.scheduled_through()) {
            None => message = "it will never run: daylight saving skips every time in its schedule".into(),
            next => runs.next_at = next,
        },
        Some(Err(why)) => message = why,
        None => {}
    }
    let phase = if spec.stopped && runs.active == 0 { JobPhase::Dead } else { JobPhase::Running };
    JobStatus { phase, message, runs: Some(runs), ..JobStatus::default() }
}
