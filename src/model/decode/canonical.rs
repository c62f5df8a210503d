//! Gives specs that mean the same one form: policies complete and in their place, and lists in order.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Result, Value};

use crate::model::{Cpu, Duration, JobSpec, JobType, ReschedulePolicy, RestartPolicy, UpdatePolicy};

/// Builds each policy from its defaults and from what `written`, the spec's checked JSON, says.
pub(super) fn resolve_policies(spec: &mut JobSpec, written: &Value) -> Result<()> {
    let job_type = spec.job_type;
    spec.update = None;
    let job_meta = std::mem::take(&mut spec.meta);
    for (index, group) in spec.groups.iter_mut().enumerate() {
        let written_group = &written["groups"][index];
        let layers = [&written["update"], &written_group["update"]];
        group.update = (!job_type.runs_to_completion()).then(|| update(layers)).transpose()?;
        group.reschedule = reschedule(job_type, &written_group["reschedule"])?;
        group.restart = None;
        let group_meta = std::mem::take(&mut group.meta);
        for (index, task) in group.tasks.iter_mut().enumerate() {
            let layers = [&written_group["restart"], &written_group["tasks"][index]["restart"]];
            task.restart = overlay(RestartPolicy::default_for(job_type), &layers)?;
            task.meta =
                job_meta.clone().into_iter().chain(group_meta.clone()).chain(std::mem::take(&mut task.meta)).collect();
            if task.resources.cores > 0 {
                task.resources.cpu = Cpu::from_millis(u64::from(task.resources.cores) * 1000);
            }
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

/// Sorts the lists whose order has no meaning.
pub(super) fn sort(spec: &mut JobSpec) {
    if spec.datacenters.iter().any(|pattern| pattern.chars().all(|c| c == '*')) {
        spec.datacenters.clear();
    }
    make_set(&mut spec.datacenters);
    make_set(&mut spec.constraints);
    spec.groups.sort_by(|a, b| a.name.cmp(&b.name));
    for group in &mut spec.groups {
        make_set(&mut group.constraints);
        group.ports.sort_by(|a, b| a.name.cmp(&b.name));
        group.services.sort_by(|a, b| a.name.cmp(&b.name));
        group.tasks.sort_by(|a, b| a.name.cmp(&b.name));
        for docker in group.tasks.iter_mut().filter_map(|task| task.docker.as_mut()) {
            make_set(&mut docker.ports);
        }
    }
}

fn make_set<T: Ord>(items: &mut Vec<T>) {
    items.sort();
    items.dedup();
}
