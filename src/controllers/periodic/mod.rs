//! Launches the runs of periodic jobs, and stops the runs that their parent no longer wants.

#[cfg(test)]
mod tests;

use super::runs::{has_work_left, is_taken, launching, unfinished_run};
use crate::model::{Duration, EventType, Launch, Periodic, Schedule, Timestamp};
use crate::runtime::{Decision, Outcome, Reconciler, Wake};
use crate::state::{Change, Cluster, Context, Current, JobState, ObjectKey, Observed, Relation, Table};

/// Runs that find no room, or never end, must not fill the cluster's memory.
const MOST_ACTIVE_RUNS: usize = 100;

pub(crate) struct PeriodicLoop;

impl Reconciler for PeriodicLoop {
    fn name(&self) -> &'static str {
        "periodic"
    }

    fn start(&self, cluster: &Cluster, wake: &mut Wake<'_>) {
        cluster.job_keys().for_each(|job| wake.now(job));
    }

    fn route(&self, cluster: &Cluster, observed: &Observed, wake: &mut Wake<'_>) {
        match (observed.job(), observed.table) {
            (Some(job), Table::Job | Table::JobVersion) => {
                wake.now(job);
                cluster.related(Relation::ChildOf, job).for_each(|run| wake.now(run));
            }
            // A request can give a finished run work again.
            (Some(job), Table::JobStatus) => wake.now(job),
            _ => {}
        }
    }

    fn reconcile(&self, cluster: &Cluster, key: &ObjectKey, context: &Context) -> Outcome {
        let job = cluster.job(key).filter(|state| cluster.frozen_by(state).is_none()).and_then(JobState::current);
        let Some(job) = job.filter(|job| !job.spec().stopped) else { return Ok(Decision::default()) };
        match &job.spec().periodic {
            Some(periodic) if !periodic.suspended => follow_schedule(cluster, job, periodic, context),
            _ => stop_if_unwanted(cluster, job, context),
        }
    }
}

fn follow_schedule(cluster: &Cluster, parent: Current<'_>, periodic: &Periodic, context: &Context) -> Outcome {
    let (schedule, through) = (Schedule::of(periodic)?, parent.scheduled_through());
    let Some(first) = schedule.next_after(through) else { return Ok(Decision::default()) };
    let Some(due) = schedule.latest_between(through, context.now) else {
        return Ok(Decision::default().again_at(first));
    };

    // It moves on in the change that launches, and never back, so no time is launched twice.
    let mut ledger = JobState::ledger_to_edit(Some(parent.state), parent.job);
    ledger.scheduled_through = Some(due);
    let mut change = Change::default().relying_on(parent.job).update(ledger);
    let event = |event_type, reason, message| context.event(&parent.job.metadata, event_type, reason, message);
    if first < due {
        let message = format!("the runs from {first} until before {due} were missed; only the latest is made up for");
        change = change.put(event(EventType::Warning, "RunsMissed", message));
    }
    let run = parent.run_key("periodic", due.unix_millis() / 1000);
    Ok(Decision::default().with(match reason_to_skip(cluster, parent, periodic, &run, due, context.now) {
        Some(why) => {
            change.put(event(EventType::Warning, "RunSkipped", format!("the run of {due} was skipped: {why}")))
        }
        None => {
            let spec = parent.run_spec(Launch { scheduled_at: Some(due), ..Launch::default() });
            let launch = launching(parent, &run, spec, String::new(), context).change;
            let launch = cluster.namespace(&run.namespace).ok().flatten().into_iter().fold(launch, Change::relying_on);
            change.and(launch).put(event(EventType::Normal, "Launched", format!("{} for {due}", run.name)))
        }
    }))
}

fn reason_to_skip(
    cluster: &Cluster,
    parent: Current<'_>,
    periodic: &Periodic,
    run: &ObjectKey,
    due: Timestamp,
    now: Timestamp,
) -> Option<String> {
    // In whole seconds, as the schedule is: no timer fires on the very millisecond.
    let late = Duration::from_secs(now.since(due).as_millis() / 1000);
    if let Some(deadline) = periodic.starting_deadline.filter(|deadline| late > *deadline) {
        return Some(format!("it is {late} late, and the startingDeadline is {deadline}"));
    }
    let namespace = match cluster.namespace(&run.namespace) {
        Ok(namespace) => namespace,
        Err(key) => return Some(format!("{key} is damaged in etcd")),
    };
    if let Some(objection) = parent.spec().groups.iter().find_map(|group| namespace?.objection(group)) {
        return Some(objection);
    }
    let active = || cluster.runs_of(parent).filter(|run| run.ending().is_none());
    if let Some(held) = active().find(|run| run.is_held()) {
        return Some(format!("{} still waits for its dependencies", held.job.metadata.name));
    }
    if let Some(earlier) = periodic.no_overlap.then(|| unfinished_run(cluster, parent, now)).flatten() {
        return Some(format!("{earlier} has not finished, and the job has noOverlap"));
    }
    if active().count() >= MOST_ACTIVE_RUNS {
        return Some(format!("{MOST_ACTIVE_RUNS} runs have not finished"));
    }
    is_taken(cluster, run).then(|| format!("another job has the name {}", run.name))
}

fn stop_if_unwanted(cluster: &Cluster, run: Current<'_>, context: &Context) -> Outcome {
    let parent = cluster.parent_of(run).and_then(JobState::current);
    let Some(parent) = parent.filter(|parent| parent.has_launched(run.spec())) else { return Ok(Decision::default()) };
    let name = &parent.job.metadata.name;
    // It holds up the schedule, and what it waits for may never come. One that somebody has edited is theirs.
    let waits_in_vain = parent.spec().periodic.is_some()
        && run.job.version == 1
        && run.is_held()
        && run.spec().depends_on != parent.spec().depends_on;
    let (reason, message) = if parent.spec().stopped {
        ("ParentStopped", format!("job {name} was stopped, and its runs with it"))
    } else if waits_in_vain {
        ("DependenciesChanged", format!("it had not started, and job {name} has another dependsOn now"))
    } else {
        return Ok(Decision::default());
    };
    let Some(head) = run.state.head().filter(|_| has_work_left(cluster, run, context.now)) else {
        return Ok(Decision::default());
    };
    let event = context.event(&run.job.metadata, EventType::Normal, reason, message);
    let stop = head.stop(context).map_err(|status| status.message)?;
    Ok(Decision::default().with(stop.change.relying_on(parent.job).put(event)))
}
