//! What happened in a run, for people.

use std::collections::BTreeMap;

use crate::model::Timestamp;
use crate::state::{Key, Record};

#[derive(Default)]
pub(super) struct History {
    lines: Option<Vec<String>>,
    /// How often the rarer things happened, which shows what a run has covered.
    pub counts: BTreeMap<&'static str, u64>,
}

impl History {
    pub fn new(is_kept: bool) -> Self {
        Self { lines: is_kept.then(Vec::new), ..Self::default() }
    }

    pub fn note(&mut self, now: Timestamp, line: impl FnOnce() -> String) {
        if let Some(lines) = &mut self.lines {
            lines.push(format!("{:9.3} {}", now.unix_millis() as f64 / 1000.0, line()));
        }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn text(&self) -> String {
        self.lines.as_deref().unwrap_or_default().join("\n")
    }
}

pub(super) fn describe(key: &Key, record: Option<&Record>) -> String {
    let Some(record) = record else { return format!("delete {key}") };
    let id = record.metadata().name.get(..8).unwrap_or_default();
    match record {
        Record::Allocation(allocation) => {
            let spec = &allocation.spec;
            let (job, cause) = (&spec.job_ref, spec.stop.as_ref().map_or(&spec.cause, |stop| &stop.cause));
            let silence = match (spec.lost, spec.disconnected_at) {
                (true, _) => " lost",
                (_, Some(_)) => " disconnected",
                _ => "",
            };
            format!(
                "allocation {id} {}.v{} {}[{}] on {} {:?}: {:?} {:?}{silence} ({:?})",
                job.name,
                job.version,
                spec.group,
                spec.index,
                spec.node_name,
                spec.ports,
                spec.role,
                spec.desired,
                cause.reason
            )
        }
        Record::Report(report) => {
            let status = &report.status;
            let wish = status.restart_wish.as_ref().map(|wish| format!(" wish {}", wish.number)).unwrap_or_default();
            format!("report {id} {:?} {:?} at v{}{wish}", status.phase, status.health, status.observed_version)
        }
        Record::Secret(_) | Record::SchedulerConfig(_) => format!("put {key}"),
        Record::Token(_) | Record::Role(_) | Record::RoleBinding(_) => format!("put {key}"),
        Record::Job(job) => format!("job {}.v{} {:?}", job.metadata.name, job.version, job.counts),
        Record::JobStatus(job) => format!("status {} {:?} {}", job.metadata.name, job.status.phase, job.status.message),
        Record::Deployment(rollout) => {
            let (job, status) = (&rollout.spec.job_ref, &rollout.status);
            format!("deployment {}.v{} {}", job.name, job.version, serde_json::json!(status))
        }
        Record::Evaluation(evaluation) => {
            format!("evaluation {id} {} {}", evaluation.spec.job_ref.name, serde_json::json!(evaluation.status))
        }
        Record::Node(node) => {
            format!(
                "node {} {:?} {:?} {}",
                node.metadata.name,
                node.status.phase,
                node.status.drain,
                serde_json::json!(node.spec)
            )
        }
        Record::Enrolment(_) => format!("put {key}"),
        Record::Ledger(ledger) => format!("ledger {} {}", ledger.metadata.name, serde_json::json!(ledger.entries)),
        Record::Request(request) => format!("request {id} {}", serde_json::json!(request.spec)),
        Record::Event(event) => {
            format!("event {} {}: {}", event.spec.regarding.name, event.spec.reason, event.spec.message)
        }
        Record::NodeLease(lease) => {
            let info = &lease.spec;
            format!(
                "lease {} {} CPU {:?} ports {} pool {} {:?}",
                lease.metadata.name,
                info.capacity.cpu,
                info.meta,
                info.port_range,
                info.pool(),
                info.devices
            )
        }
        Record::Namespace(_) | Record::JobVersion(_) | Record::Custom(_) => format!("put {key}"),
    }
}
