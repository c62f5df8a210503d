//! Fills in what is inherited or left out, so that policies and `meta` are complete and in their place.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Result, Value};

use super::limits::MAX_JOB_BYTES;
use crate::model::{Duration, JobSpec, JobType, ReschedulePolicy, RestartPolicy, UpdatePolicy};

/// Builds each policy from its defaults and from what `written`, the spec's checked JSON, says.
pub(super) fn resolve_policies(spec: &mut JobSpec, written: &Value) -> Result<()> {
    let job_type = spec.job_type;
    spec.update = None;
    for (index, group) in spec.groups.iter_mut().enumerate() {
        let written_group = &written["groups"][index];
        let layers = [&written["update"], &written_group["update"]];
        group.update = (!job_type.runs_to_completion()).then(|| update(layers)).transpose()?;
        group.reschedule = reschedule(job_type, &written_group["reschedule"])?;
        group.restart = None;
        for (index, task) in group.tasks.iter_mut().enumerate() {
            let layers = [&written_group["restart"], &written_group["tasks"][index]["restart"]];
            task.restart = overlay(RestartPolicy::default_for(job_type), &layers)?;
        }
    }
    Ok(())
}

/// Defaults give way to what is written, so that a default never makes a written value invalid.
fn update(layers: [&Value; 2]) -> Result<UpdatePolicy> {
    let mut policy = overlay(UpdatePolicy::default(), &layers)?;
    let is_default = |field: &str| layers.iter().all(|layer| layer[field].is_null());
    let outlast = |deadline: &mut Duration, wait: Duration| {
        if *deadline <= wait {
            *deadline = Duration::from_millis(wait.as_millis() * 2).min(Duration::LONGEST);
        }
    };
    let deadline = policy.healthy_deadline.min(policy.progress_deadline);
    if is_default("minHealthyTime") && policy.min_healthy_time >= deadline {
        policy.min_healthy_time = Duration::from_millis(deadline.as_millis() / 2);
    }
    if is_default("healthyDeadline") {
        outlast(&mut policy.healthy_deadline, policy.min_healthy_time);
    }
    if is_default("progressDeadline") {
        outlast(&mut policy.progress_deadline, policy.healthy_deadline.max(policy.stagger));
    }
    // A group without canaries has no use for the job's `autoPromote`.
    policy.auto_promote &= policy.canary > 0;
    Ok(policy)
}

fn reschedule(job_type: JobType, written: &Value) -> Result<ReschedulePolicy> {
    let mut policy = overlay(ReschedulePolicy::default_for(job_type), &[written])?;
    let is_default = |field: &str| written[field].is_null();
    if is_default("unlimited") && !is_default("attempts") {
        policy.unlimited = false;
    }
    if policy.unlimited && is_default("attempts") {
        policy.attempts = 0;
    }
    if is_default("maxDelay") {
        policy.max_delay = policy.max_delay.max(policy.delay);
    } else if is_default("delay") {
        policy.delay = policy.delay.min(policy.max_delay);
    }
    Ok(policy)
}

/// `base` with the fields of each layer put over it in turn.
fn overlay<T: Serialize + DeserializeOwned>(base: T, layers: &[&Value]) -> Result<T> {
    let mut fields = layers.iter().filter_map(|layer| layer.as_object()).flatten().peekable();
    if fields.peek().is_none() {
        return Ok(base);
    }
    let mut merged = serde_json::to_value(base)?;
    for (name, value) in fields {
        merged[name] = value.clone();
    }
    serde_json::from_value(merged)
}

/// Moves the job's and the groups' `meta` into the tasks. It stops once the spec is too large to be accepted,
/// since a small spec with many tasks could otherwise take gigabytes.
pub(super) fn resolve_meta(spec: &mut JobSpec) {
    let of_job = std::mem::take(&mut spec.meta);
    let mut bytes = 0;
    for group in &mut spec.groups {
        let of_group = std::mem::take(&mut group.meta);
        for task in &mut group.tasks {
            for (key, value) in of_group.iter().chain(&of_job) {
                task.meta.entry(key.clone()).or_insert_with(|| value.clone());
            }
            bytes += task.meta.iter().map(|(key, value)| key.len() + value.len() + r#""":"","#.len()).sum::<usize>();
            if bytes > MAX_JOB_BYTES {
                return;
            }
        }
    }
}
