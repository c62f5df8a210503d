//! The scheduler's decisions on a cluster whose tasks start, and stop, at once.

mod constraints;
mod preemption;
mod preferences;
mod shortlist;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::model::{
    AllocationPhase, AllocationReport, AllocationStatus, Deployment, EvaluationPhase, Health, Job, JobSpec, Node,
    NodeInfo, NodeLease, NodeSpec, NodeStatus, ObjectMeta, Preview, Revision, SchedulerConfig, Timestamp,
};
use crate::scheduler::{plan, preview};
use crate::state::audit::audit;
use crate::state::edit::{self, Edit};
use crate::state::{Alloc, Change, Cluster, Context, JobState, ObjectKey, Record, Stored, Write};

struct Rig {
    cluster: Cluster,
    context: Context,
}

fn with(mut object: Value, fields: Value) -> Value {
    fields.as_object().unwrap().iter().for_each(|(name, value)| object[name] = value.clone());
    object
}

fn group(count: u32, cpu: &str, fields: Value) -> Value {
    let task = json!({"name": "t", "process": {"command": "run"}, "resources": {"cpu": cpu, "memory": "16Mi"}});
    with(json!({"name": "g", "count": count, "tasks": [task]}), fields)
}

fn service(count: u32, cpu: &str, fields: Value) -> Value {
    json!({"groups": [group(count, cpu, fields)]})
}

fn key(job: &str) -> ObjectKey {
    ObjectKey::new("default", job)
}

impl Rig {
    /// With nodes of one core, each in the rack that the first letter of its name gives.
    fn new(nodes: &[&str]) -> Self {
        let now = Timestamp::from_unix_millis(1000);
        let mut rig = Self { cluster: Cluster::default(), context: Context::new(now, now, 1) };
        nodes.iter().for_each(|name| rig.node(name, json!({})));
        rig
    }

    fn node(&mut self, name: &str, fields: Value) {
        let info = json!({
            "id": name, "datacenter": "dc1", "address": "", "capacity": {"cpu": "1", "memory": "4Gi"},
            "portRange": "9000-9009", "drivers": {"process": {"available": true}}, "meta": {"rack": name[..1]},
        });
        let (metadata, info) = (ObjectMeta::named("", name), serde_json::from_value::<NodeInfo>(with(info, fields)));
        let node = Node::new(metadata.clone(), NodeSpec::default(), NodeStatus::default());
        self.commit(Change::default().put(node).put(NodeLease::new(metadata, info.unwrap())));
    }

    fn configure(&mut self, settings: Value) {
        let metadata = ObjectMeta::named("", SchedulerConfig::NAME);
        self.commit(Change::default().put(SchedulerConfig::new(metadata, serde_json::from_value(settings).unwrap())));
    }

    fn commit(&mut self, change: Change) {
        assert!(change.operations() <= Change::MOST_OPERATIONS);
        for (key, revision) in &change.guards {
            assert_eq!(self.cluster.record(key).map_or(Revision::ABSENT, Record::revision), *revision, "{key}");
        }
        let revision = Revision(self.cluster.revision().0 + 1);
        for write in change.writes {
            match write {
                Write::Put(record) => self.cluster.apply(record.key(), Stored::Value(record.at(revision))),
                Write::Delete(key) => self.cluster.apply(key, Stored::Absent),
            };
        }
        self.cluster.advance_to(revision);
        assert_eq!(audit(&self.cluster).into_iter().find(|finding| !finding.once_settled), None);
    }

    fn edit(&self, job: &str, written: &Value) -> Edit {
        let head = self.cluster.job(&key(job)).and_then(JobState::head);
        let object = Job::new(ObjectMeta::named("default", job), written.clone(), None);
        edit::apply(head.as_ref(), &object, JobSpec::decode(written).unwrap(), &self.context).unwrap()
    }

    fn preview(&self, job: &str, written: &Value) -> Preview {
        let rehearsal =
            preview(&self.cluster, key(job)).with_victims(&self.cluster, &JobSpec::decode(written).unwrap());
        rehearsal.run(self.edit(job, written), &self.context)
    }

    fn apply(&mut self, job: &str, written: &Value) {
        self.commit(self.edit(job, written).change);
        self.settle();
    }

    /// Plans for the highest job that has anything to do, until none has.
    fn settle(&mut self) {
        for _ in 0..200 {
            let mut jobs: Vec<_> = self.cluster.jobs().iter().collect();
            jobs.sort_by_key(|(_, job)| std::cmp::Reverse(job.current().unwrap().spec().priority));
            let mut plans = jobs.iter().map(|(key, _)| plan(&self.cluster, key, &self.context).changes);
            let Some(changes) = plans.find(|changes| !changes.is_empty()) else { return };
            changes.into_iter().for_each(|change| self.commit(change));
            let all: Vec<Alloc> =
                self.cluster.jobs().values().flat_map(|job| job.allocations.values().cloned()).collect();
            for alloc in all.iter().filter(|alloc| !alloc.has_ended()) {
                self.report(
                    alloc,
                    if alloc.holds_slot() { AllocationPhase::Running } else { AllocationPhase::Complete },
                );
            }
        }
        panic!("it does not settle");
    }

    fn report(&mut self, alloc: &Alloc, phase: AllocationPhase) {
        let observed_version = alloc.version();
        let status = AllocationStatus { phase, observed_version, health: Health::Healthy, ..Default::default() };
        if alloc.reported() != Some(&status) {
            let metadata = ObjectMeta::named("default", alloc.id());
            self.commit(Change::default().put(AllocationReport::new(metadata, alloc.node().to_owned(), status)));
        }
    }

    /// Fails the job's first instance, and lets the time pass until it is replaced.
    fn fail(&mut self, job: &str) -> Alloc {
        let failed = self.running(job).remove(0);
        self.report(&failed, AllocationPhase::Failed);
        self.context.now = self.context.now + crate::model::Duration::from_secs(120);
        self.settle();
        failed
    }

    fn promote(&mut self, job: &str) {
        let stored = self.cluster.jobs()[&key(job)].current().unwrap().deployment().unwrap();
        let mut deployment = Deployment::clone(stored);
        deployment.status.groups.values_mut().for_each(|progress| progress.promoted = true);
        self.commit(Change::default().update(deployment));
        self.settle();
    }

    /// By group and slot.
    fn running(&self, job: &str) -> Vec<Alloc> {
        let all = self.cluster.jobs()[&key(job)].allocations.values();
        let mut running: Vec<Alloc> = all.filter(|alloc| alloc.should_run()).cloned().collect();
        running.sort_by_key(|alloc| (alloc.spec().group.clone(), alloc.spec().index, alloc.spec().role));
        running
    }

    /// The node of each instance, in order of name.
    fn hosts(&self, job: &str) -> Vec<String> {
        let mut hosts: Vec<String> = self.running(job).iter().map(|alloc| alloc.node().to_owned()).collect();
        hosts.sort();
        hosts
    }

    /// The rack of each instance, such as `aab`.
    fn racks(&self, job: &str) -> String {
        self.hosts(job).iter().map(|host| &host[..1]).collect()
    }

    /// What rules out how many nodes. Empty unless the job is blocked.
    fn obstacles(&self, job: &str) -> Value {
        let blocked = self.cluster.jobs()[&key(job)].own_evaluations(EvaluationPhase::Blocked);
        let all = blocked.flat_map(|it| it.status.unplaced.values()).flat_map(|unplaced| &unplaced.ruled_out);
        json!(all.collect::<BTreeMap<_, _>>())
    }
}
