//! Deletion through the API of what GC would otherwise delete.

use super::job::removal;
use super::{ledger, needs};
use crate::controllers::damage;
use crate::model::{EvaluationPhase, Status};
use crate::state::{Change, Cluster, ObjectKey, Record, View};

/// Deletes an allocation, a version, a deployment, an evaluation, an event or a request as GC would, whatever its
/// age, or says why it is still needed.
pub(crate) fn collect(cluster: &Cluster, found: &View) -> Result<Change, Box<Status>> {
    let record = found.record();
    let refuse = |why: &str| {
        let (kind, name) = (record.table().kind().to_lowercase(), &record.metadata().name);
        Box::new(Status::conflict(format!("{kind} {name} cannot be deleted: {why}")))
    };
    let plainly = Change::default().remove(record.clone());
    let job_ref = match &record {
        Record::Allocation(allocation) => &allocation.spec.job_ref,
        Record::JobVersion(version) => &version.spec.job_ref,
        Record::Deployment(deployment) => &deployment.spec.job_ref,
        Record::Evaluation(evaluation) => &evaluation.spec.job_ref,
        Record::Event(event) if damage::is_current(cluster, event) => {
            return Err(refuse("it goes when the key that it names is mended or deleted"));
        }
        _ => return Ok(plainly),
    };
    let key = ObjectKey::new(&record.metadata().namespace, &job_ref.name);
    // The mirror is at least as new as `found`, which has therefore gone already: the guard will say so.
    let Some(job) = cluster.job(&key) else { return Ok(plainly) };
    if let Some(damaged) = cluster.frozen_by(job) {
        return Err(refuse(&format!("{damaged} is damaged in etcd, so its job is left as it is")));
    }
    let is_own = job.owns(&job_ref.uid);
    let (why, change) = match (found, &record) {
        (View::Allocation(alloc), _) => {
            let judge = needs::Allocations::of(cluster, job);
            let change = judge.holder_of(alloc).map_or_else(|| removal(alloc), |job| ledger::fold(job, &[alloc]));
            (judge.why_needed(alloc), change)
        }
        (_, Record::JobVersion(_)) => (needs::versions(job).get(&job_ref.version).copied(), plainly),
        (_, Record::Deployment(deployment)) => (needs::why_deployment_is_needed(job, deployment), plainly),
        (_, Record::Evaluation(evaluation)) if is_own && evaluation.status.phase != EvaluationPhase::Complete => {
            (Some("it is not complete"), plainly)
        }
        _ => (None, plainly),
    };
    why.map_or_else(|| Ok(change.and(job.unchanged(&key))), |why| Err(refuse(why)))
}
