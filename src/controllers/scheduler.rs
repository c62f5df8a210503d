//! The loop around the scheduler: which changes give which jobs another look.

use super::{jobs_concerned_by_node, wake_soon};
use crate::model::{Duration, JobSpec};
use crate::runtime::{Decision, Outcome, Reconciler, Wake};
use crate::scheduler::{Plan, could_use, plan};
use crate::state::{Cluster, Context, ObjectKey, Observed, Record, Table};

/// That of most jobs, so that it neither waits for them nor holds them up.
const PRIORITY_OF_THE_DELETED: u8 = 50;
/// Lets a burst of placements cost each blocked job one look.
const NEW_REASON_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct SchedulerLoop;

impl Reconciler for SchedulerLoop {
    fn name(&self) -> &'static str {
        "scheduler"
    }

    fn start(&self, cluster: &Cluster, wake: &mut Wake<'_>) {
        cluster.job_keys().for_each(|job| wake.now(job));
    }

    fn route(&self, cluster: &Cluster, observed: &Observed, wake: &mut Wake<'_>) {
        match (observed.job(), observed.table) {
            (None, _) | (_, Table::Event) => {}
            (Some(job), Table::Report) if alters_a_verdict(observed) => wake_soon(cluster, job, Duration::ZERO, wake),
            (Some(_), Table::Report) => {}
            (Some(job), Table::Allocation | Table::JobStatus) => wake_soon(cluster, job, Duration::ZERO, wake),
            (Some(job), _) => wake.now(job),
        }
        super::dependents::wake_dependents(cluster, observed, wake);
        for job in jobs_concerned_by_node(cluster, observed) {
            wake_soon(cluster, &job, Duration::ZERO, wake);
        }

        // Any change to a node can change why a job is blocked; freed room matters only if it is enough.
        let node_changed = matches!(observed.table, Table::Node | Table::NodeLease);
        if node_changed || observed.freed {
            let node = observed.node().and_then(|name| cluster.node(name));
            let may_go_on = |key: &&ObjectKey| {
                node_changed || cluster.job(key).zip(node).is_some_and(|(job, node)| could_use(cluster, job, node))
            };
            cluster.blocked_jobs().iter().filter(may_go_on).for_each(|job| wake.now(job));
        }
        // Using quota up can change why a job is blocked, just as freeing it can let the job go on.
        if let Some(namespace) = &observed.quota_moved {
            let delay = if observed.freed { Duration::ZERO } else { NEW_REASON_DELAY };
            blocked_in(cluster, namespace).for_each(|job| wake.within(job, delay));
        }
        match observed.table {
            Table::Namespace => {
                let changed = observed.new.as_ref().or(observed.old.as_ref());
                changed.iter().flat_map(|it| blocked_in(cluster, &it.metadata().name)).for_each(|job| wake.now(job));
            }
            Table::SchedulerConfig => cluster.blocked_jobs().iter().for_each(|job| wake.now(job)),
            Table::Job | Table::JobVersion => wake_preemptors(cluster, observed, wake),
            _ => {}
        }
    }

    fn priority(&self, cluster: &Cluster, job: &ObjectKey) -> u8 {
        spec_of(cluster, job).map_or(PRIORITY_OF_THE_DELETED, |spec| spec.priority)
    }

    fn reconcile(&self, cluster: &Cluster, job: &ObjectKey, context: &Context) -> Outcome {
        let Plan { changes, again_at } = plan(cluster, job, context);
        Ok(Decision { changes, again_at, ..Decision::default() })
    }
}

fn blocked_in<'a>(cluster: &'a Cluster, namespace: &'a str) -> impl Iterator<Item = &'a ObjectKey> {
    cluster.blocked_jobs().range(ObjectKey::new(namespace, "")..).take_while(move |job| job.namespace == namespace)
}

fn spec_of<'a>(cluster: &'a Cluster, job: &ObjectKey) -> Option<&'a JobSpec> {
    Some(cluster.job(job)?.current()?.spec())
}

/// A job that has changed may have lowered its priority, and so put its room within others' reach.
fn wake_preemptors(cluster: &Cluster, observed: &Observed, wake: &mut Wake<'_>) {
    let has_room = |job: &&ObjectKey| cluster.job(job).is_some_and(|job| !job.allocations.is_empty());
    let Some(changed) = observed.job().filter(has_room).and_then(|job| spec_of(cluster, job)) else { return };
    let preemption = cluster.scheduler_settings().preemption;
    let outranks = |spec: &JobSpec| spec.priority > changed.priority && preemption.allows(spec.job_type);
    let preemptors = cluster.blocked_jobs().iter().filter(|job| spec_of(cluster, job).is_some_and(outranks));
    preemptors.for_each(|job| wake.now(job));
}

/// Most reports only add an event or a message, which no plan depends on.
fn alters_a_verdict(observed: &Observed) -> bool {
    let verdict = |record: &Option<Record>| match record {
        Some(Record::Report(report)) => {
            Some((report.status.phase, report.status.health, report.status.observed_version))
        }
        _ => None,
    };
    verdict(&observed.old) != verdict(&observed.new)
}
