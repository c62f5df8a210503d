//! The columns of the built-in kinds, after the name.

use std::cmp::Ordering;
use std::fmt::{Debug, Display};

use serde_json::{Value, json};

use crate::model::{
    Allocation, Deployment, DrainPhase, Evaluation, GroupProgress, GroupSummary, Job, JobSpec, JobType, Node,
    PlanCounts, PrinterColumn, Role, Timestamp,
};
use crate::state::{Record, Table, View};
use crate::store::clock;

const NONE: &str = "<none>";
const KEYS_SHOWN: usize = 8;

/// `#` marks a column of numbers, and those after `|` are for `-o wide`.
pub(super) fn headings(table: Table) -> Vec<PrinterColumn> {
    let names = match table {
        Table::Job => "Type Status Ready #Version Stable Age | Groups Pool Parent Message",
        Table::JobVersion => "Job #Version Cause Age",
        Table::Allocation => {
            "Job Slot #Version Node Desired Status Health #Restarts Age | Ports CPU Memory Cause Message"
        }
        Table::Deployment => "Job #Version Status Updated #Healthy Age Message",
        Table::Evaluation => "Job #Version Trigger Status Age | Outcome",
        Table::Event => "Age Type Reason Object Message",
        Table::Request => "Action Target Age",
        Table::Node => "Status Datacenter Drivers CPU Memory Age | Pool Class Address Message",
        Table::Namespace => "Allows CPU Memory Allocations Age",
        Table::Secret => "Keys Age",
        Table::SchedulerConfig => "Algorithm Preemption Age",
        Table::Token => "For Groups Expires Age",
        Table::Role => "#Rules Age",
        Table::RoleBinding => "Role Namespaces Users Groups Age",
        _ => "Age",
    };
    let heading = |name: &str, priority| match name.strip_prefix('#') {
        Some(name) => PrinterColumn { priority, ..column(name, "integer") },
        None => PrinterColumn { priority, ..column(name, "string") },
    };
    let by_priority = names.split('|').zip(0..);
    by_priority.flat_map(|(names, priority)| names.split_whitespace().map(move |it| heading(it, priority))).collect()
}

pub(super) fn column(name: &str, column_type: &str) -> PrinterColumn {
    PrinterColumn { name: name.into(), column_type: column_type.into(), ..PrinterColumn::default() }
}

macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$(json!($cell)),*] };
}

pub(super) fn cells(view: &View) -> Vec<Value> {
    let age = age(view.metadata().creation_timestamp);
    match view {
        View::Job(..) => serde_json::from_value(json!(view)).map(|it| job(&it, &age)).unwrap_or_default(),
        View::Allocation(_) => serde_json::from_value(json!(view)).map(|it| allocation(&it, &age)).unwrap_or_default(),
        View::Whole(Record::JobVersion(version)) => {
            let spec = &version.spec;
            let restored = spec.restores.map(|number| format!(" to {number}")).unwrap_or_default();
            row![spec.job_ref.name, spec.job_ref.version, word(spec.cause) + &restored, age]
        }
        View::Whole(Record::Deployment(it)) => deployment(it, &age),
        View::Whole(Record::Evaluation(it)) => evaluation(it, &age),
        View::Whole(Record::Event(event)) => {
            let spec = &event.spec;
            let object = format!("{}/{}", spec.regarding.kind.to_lowercase(), spec.regarding.name);
            row![age, spec.event_type, spec.reason, object, spec.message]
        }
        View::Whole(Record::Request(request)) => {
            let spec = &request.spec;
            row![spec.action, listed(spec.allocation.as_ref().or(spec.job.as_ref())), age]
        }
        View::Whole(Record::Node(it)) => node(it, &age),
        View::Whole(Record::Namespace(namespace)) => {
            let [cpu, memory, allocations] = namespace.quota_cells();
            row![listed(namespace.spec.allow.names()), cpu, memory, allocations, age]
        }
        View::Whole(Record::Secret(secret)) => {
            let more = (secret.keys.len() > KEYS_SHOWN).then_some("...");
            row![listed(secret.keys.iter().map(String::as_str).take(KEYS_SHOWN).chain(more)), age]
        }
        View::Whole(Record::SchedulerConfig(config)) => {
            let types = [JobType::System, JobType::Sysbatch, JobType::Service, JobType::Batch];
            row![config.spec.algorithm, listed(types.into_iter().filter(|it| config.spec.preemption.allows(*it))), age]
        }
        View::Whole(Record::Token(token)) => {
            row![token.spec.holder(), listed(&token.spec.groups), token.expires_at(), age]
        }
        View::Whole(Record::Role(role)) => row![role.spec.rules.len(), age],
        View::Whole(Record::RoleBinding(binding)) => {
            let spec = &binding.spec;
            row![spec.role, listed(&spec.namespaces), listed(&spec.users), listed(&spec.groups), age]
        }
        View::Whole(_) => row![age],
    }
}

/// Names that are random say nothing, so those kinds go by slot or by time. Ties keep the list's order.
pub(super) fn order(one: &View, other: &View) -> Ordering {
    fn place(view: &View) -> Option<(&str, &str, &str, u64, Timestamp)> {
        let (namespace, time) = (view.metadata().namespace.as_str(), view.metadata().creation_timestamp);
        match view {
            View::Allocation(alloc) => {
                let spec = alloc.spec();
                Some((namespace, &spec.job_ref.name, &spec.group, spec.index.into(), time))
            }
            View::Whole(Record::JobVersion(version)) => {
                Some((namespace, &version.spec.job_ref.name, "", version.spec.job_ref.version, time))
            }
            View::Whole(Record::Event(_) | Record::Evaluation(_) | Record::Deployment(_)) => {
                Some((namespace, "", "", 0, time))
            }
            _ => None,
        }
    }
    place(one).cmp(&place(other))
}

fn job(job: &Job, age: &str) -> Vec<Value> {
    let (status, spec) = (job.status.clone().unwrap_or_default(), JobSpec::decode(&job.spec).ok());
    let spec = spec.as_ref();
    let is_batch = spec.is_some_and(|spec| spec.job_type.runs_to_completion());
    let sum = |count: fn(&GroupSummary) -> u32| status.groups.values().map(count).sum::<u32>();
    let ready = if is_batch { sum(|group| group.complete) } else { sum(|group| group.healthy) };
    let ready = if status.runs.is_some() { "-".into() } else { format!("{ready}/{}", sum(|group| group.desired)) };
    let stopped = spec.is_some_and(|spec| spec.stopped).then_some("Stopped");
    let ended = ["Complete", "Failed"].into_iter().find(|condition| status.is(condition));
    let waiting = (!status.waiting_for.is_empty() && status.runs.is_none()).then_some("Waiting");
    let stable = match (is_batch, status.stable) {
        (true, _) => "-",
        (_, true) => "yes",
        (_, false) => "no",
    };
    row![
        listed(spec.map(|spec| spec.job_type)),
        qualified(status.phase, stopped.or(ended).or(waiting)),
        ready,
        status.version,
        stable,
        age,
        listed(spec.iter().flat_map(|spec| &spec.groups).map(|group| &group.name)),
        listed(spec.map(|spec| &spec.node_pool)),
        listed(spec.and_then(|spec| spec.launch.as_ref()).map(|launch| &launch.parent)),
        status.message,
    ]
}

fn allocation(allocation: &Allocation, age: &str) -> Vec<Value> {
    let (spec, status) = (&allocation.spec, allocation.status.clone().unwrap_or_default());
    let health = if status.phase.is_terminal() { "-".into() } else { word(status.health) };
    row![
        spec.job_ref.name,
        format!("{}[{}]", spec.group, spec.index),
        spec.job_ref.version,
        spec.node_name,
        qualified(spec.desired, (spec.role != Role::Primary).then(|| word(spec.role)).as_deref()),
        status.phase,
        health,
        status.tasks.values().map(|task| u64::from(task.restarts)).sum::<u64>(),
        age,
        listed(spec.ports.iter().map(|(name, port)| format!("{name}={port}"))),
        spec.resources.cpu.to_string(),
        spec.resources.memory.to_string(),
        word(spec.cause.reason),
        status.message,
    ]
}

fn deployment(deployment: &Deployment, age: &str) -> Vec<Value> {
    let (job, status) = (&deployment.spec.job_ref, &deployment.status);
    let sum = |count: fn(&GroupProgress) -> u32| status.groups.values().map(count).sum::<u32>();
    let updated = format!("{}/{}", sum(|group| group.updated), sum(|group| group.desired));
    row![job.name, job.version, status.phase, updated, sum(|group| group.healthy), age, status.message]
}

fn evaluation(evaluation: &Evaluation, age: &str) -> Vec<Value> {
    let (spec, status) = (&evaluation.spec, &evaluation.status);
    let planned = status.plan.iter().map(|(group, &PlanCounts { place, canary, replace, in_place, stop })| {
        let steps = [("place", place), ("canary", canary), ("replace", replace), ("update", in_place), ("stop", stop)];
        let steps = steps.into_iter().filter(|(_, count)| *count > 0).map(|(step, count)| format!("{step}={count}"));
        format!("{group}: {}", listed(steps))
    });
    let unplaced = status.unplaced.iter().map(|(group, why)| format!("{group}: {why}"));
    let outcome = planned.chain(unplaced).collect::<Vec<_>>().join("; ");
    row![spec.job_ref.name, spec.job_ref.version, spec.triggered_by, status.phase, age, outcome]
}

fn node(node: &Node, age: &str) -> Vec<Value> {
    let info = &node.status.info;
    let restriction = match (node.spec.drain, node.status.drain) {
        (Some(_), Some(DrainPhase::Complete)) => Some("Drained"),
        (Some(_), _) => Some("Draining"),
        _ => node.spec.unschedulable.then_some("Cordoned"),
    };
    row![
        qualified(node.status.phase, restriction),
        info.datacenter,
        listed(info.drivers.iter().filter(|(_, driver)| driver.available).map(|(name, _)| name)),
        info.capacity.cpu.to_string(),
        format!("{}Mi", info.capacity.memory.get() >> 20),
        age,
        info.pool(),
        listed(Some(&info.class).filter(|class| !class.is_empty())),
        info.address.to_string(),
        node.status.message,
    ]
}

fn word(variant: impl Debug) -> String {
    format!("{variant:?}")
}

/// `Ready,Cordoned`.
fn qualified(phase: impl Debug, detail: Option<&str>) -> String {
    listed([word(phase).as_str()].into_iter().chain(detail))
}

fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { NONE.into() } else { items.join(",") }
}

pub(super) fn age(time: Timestamp) -> String {
    let seconds = clock::now().since(time).as_millis() / 1000;
    let unit = [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|(length, _)| seconds >= 2 * length);
    let (length, letter) = unit.unwrap_or((1, 's'));
    format!("{}{letter}", seconds / length)
}
