use serde_json::{Value, json};

use super::*;
use crate::model::{
    AllocationReport, AllocationSpec, AllocationStatus, Desired, JobRef, JobSpec, JobVersion, Node, NodeInfo,
    NodeLease, NodePhase, NodeSpec, NodeStatus, ObjectMeta, StoredJob, TaskStatus,
};
use crate::state::{Key, Stored, Table, Write};

const NOW: Timestamp = Timestamp::from_unix_millis(1_000_000);

/// A job whose instance `i` runs on node `i`, is healthy, and wishes to restart.
struct Rig {
    cluster: Cluster,
    key: ObjectKey,
    events: usize,
}

impl Rig {
    fn new(kind: &str, count: u32, update: Value) -> Self {
        let mut rig = Self { cluster: Cluster::default(), key: ObjectKey::new("default", "web"), events: 0 };
        let group = json!({"name": "g", "count": (kind != "system").then_some(count),
            "tasks": [{"name": "t", "process": {"command": "true"}}]});
        let spec = json!({"type": kind, "update": update, "groups": [group]});
        let metadata = ObjectMeta { uid: "uid".into(), ..ObjectMeta::named("default", "web") };
        let job_ref = JobRef { name: "web".into(), uid: "uid".into(), version: 1 };
        let version = json!({"jobRef": job_ref, "cause": crate::model::VersionCause::Apply, "job": JobSpec::decode(&spec).unwrap()});
        rig.put(JobVersion::new(ObjectMeta::named("default", "web.v1"), serde_json::from_value(version).unwrap()));
        let job = json!({"apiVersion": "orch.io/v1", "kind": "Job", "metadata": metadata, "spec": spec, "version": 1});
        rig.put(serde_json::from_value::<StoredJob>(job).unwrap());
        for index in 0..count {
            let name = index.to_string();
            rig.put(Node::new(ObjectMeta::named("", &name), NodeSpec::default(), NodeStatus::default()));
            rig.put(NodeLease::new(ObjectMeta::named("", &name), NodeInfo::default()));
            let (job_ref, group) = (job_ref.clone(), "g".into());
            let spec = AllocationSpec { job_ref, group, index, node_name: name.clone(), ..AllocationSpec::default() };
            rig.put(Allocation::new(ObjectMeta::named("default", &name), spec, None));
            rig.report(index, Health::Healthy, Some(1), |_| {});
        }
        rig
    }

    fn put(&mut self, record: impl Into<Record>) {
        let record = record.into();
        self.cluster.apply(record.key(), Stored::Value(record));
    }

    fn report(&mut self, index: u32, health: Health, wish: Option<u64>, edit: impl FnOnce(&mut AllocationStatus)) {
        let restart_wish = wish.map(|number| RestartWish { number, message: "it changed".into() });
        let (phase, name) = (AllocationPhase::Running, index.to_string());
        let mut status = AllocationStatus { phase, health, restart_wish, observed_version: 1, ..Default::default() };
        edit(&mut status);
        self.put(AllocationReport::new(ObjectMeta::named("default", &name), name, status));
    }

    fn lose_node(&mut self, name: &str, phase: NodePhase) {
        self.cluster.apply(Key::new(Table::NodeLease, &[name]), Stored::Absent);
        let status = NodeStatus { phase, ..NodeStatus::default() };
        self.put(Node::new(ObjectMeta::named("", name), NodeSpec::default(), status));
    }

    /// Decides, commits, and says who got a turn.
    fn turns_at(&mut self, now: Timestamp) -> Vec<u32> {
        let decision = RestartTurnLoop.reconcile(&self.cluster, &self.key, &Context::new(now, now, 0)).unwrap();
        let mut turns = Vec::new();
        for write in decision.changes.into_iter().flat_map(|change| change.writes) {
            match write {
                Write::Put(Record::Allocation(it)) => {
                    turns.push(it.spec.index);
                    self.put(&it);
                }
                _ => self.events += 1,
            }
        }
        turns
    }

    fn turns(&mut self) -> Vec<u32> {
        self.turns_at(NOW)
    }

    #[track_caller]
    fn assert_waits(&mut self, why: &str) {
        assert_eq!(self.turns(), [0; 0]);
        let job = self.cluster.job(&self.key).unwrap().current().unwrap();
        let message = why_waiting(&self.cluster, job, NOW).unwrap();
        assert!(message.contains(why), "{message}");
    }
}

#[test]
fn turns_come_max_parallel_at_a_time_and_then_the_loop_rests() {
    for kind in ["service", "system"] {
        let mut rig = Rig::new(kind, 3, json!({"maxParallel": 2}));
        assert_eq!(rig.turns(), [0, 1]);
        rig.assert_waits("1 instance waits to restart");
        rig.report(1, Health::Healthy, None, |_| {});
        assert_eq!(rig.turns(), [2]);
        let decision = RestartTurnLoop.reconcile(&rig.cluster, &rig.key, &Context::new(NOW, NOW, 0)).unwrap();
        assert!(decision.changes.is_empty() && decision.again_at.is_none());
        assert_eq!(rig.events, 3);
    }
}

#[test]
fn a_restart_that_goes_wrong_stops_the_roll_until_it_is_mended() {
    let mut rig = Rig::new("service", 3, json!({}));
    assert_eq!(rig.turns(), [0]);
    rig.report(0, Health::Unhealthy, Some(1), |status| status.message = "check fails".into());
    rig.assert_waits("g[0] (0 on 0) is unhealthy: check fails");
    rig.report(0, Health::Unhealthy, Some(2), |_| {});
    assert_eq!(rig.turns(), [0]);
    rig.report(0, Health::Unhealthy, None, |status| status.phase = AllocationPhase::Failed);
    rig.assert_waits("failed");
    rig.report(0, Health::Healthy, None, |_| {});
    assert_eq!(rig.turns(), [1]);
}

#[test]
fn what_others_have_taken_out_counts() {
    let mut rig = Rig::new("service", 2, json!({}));
    rig.report(1, Health::Pending, Some(1), |_| {});
    rig.assert_waits("is not healthy yet");
    let mut stopped = Allocation::clone(&rig.cluster.allocation("default", "1").unwrap().object);
    stopped.spec.desired = Desired::Stop;
    rig.put(stopped);
    rig.assert_waits("is being replaced");
}

#[test]
fn a_silent_node_holds_the_roll_only_until_it_is_down() {
    let mut rig = Rig::new("service", 2, json!({}));
    assert_eq!(rig.turns(), [0]);
    rig.lose_node("0", NodePhase::Unreachable);
    rig.assert_waits("does not answer");
    rig.lose_node("0", NodePhase::Down);
    assert_eq!(rig.turns(), [1]);

    let mut rig = Rig::new("system", 2, json!({}));
    rig.lose_node("0", NodePhase::Unreachable);
    assert_eq!(rig.turns(), [1]);
}

#[test]
fn stagger_or_min_healthy_time_parts_the_waves() {
    for field in ["stagger", "minHealthyTime"] {
        let mut rig = Rig::new("service", 2, json!({field: "30s"}));
        assert_eq!(rig.turns(), [0]);
        let task = TaskStatus { started_at: Some(NOW), ..TaskStatus::default() };
        rig.report(0, Health::Healthy, None, |status| status.tasks = [("t".into(), task)].into());
        rig.assert_waits(&format!("update.{field}"));
        assert_eq!(rig.turns_at(NOW + Duration::from_secs(30)), [1]);
    }
}

#[test]
fn a_large_wave_makes_few_events() {
    let mut rig = Rig::new("service", 200, json!({"maxParallel": 200}));
    assert_eq!((rig.turns().len(), rig.events), (200, MOST_EVENTS));
}

#[test]
fn a_version_that_waits_for_its_dependencies_does_not_set_the_pace() {
    for name in ["g", "renamed"] {
        let mut rig = Rig::new("service", 3, json!({"maxParallel": 1}));
        let group = json!({"name": name, "count": 3, "tasks": [{"name": "t", "process": {"command": "true"}}]});
        let needs = json!([{"job": "db", "condition": "healthy"}]);
        let spec = json!({"update": {"maxParallel": 3}, "dependsOn": needs, "groups": [group]});
        let first = rig.cluster.job(&rig.key).unwrap().current().unwrap();
        let (mut job, mut version) = (StoredJob::clone(first.job), JobVersion::clone(first.version));
        (job.version, version.spec.job_ref.version, version.metadata.name) = (2, 2, "web.v2".into());
        version.spec.job = JobSpec::decode(&spec).unwrap();
        rig.put(version);
        rig.put(job);
        assert_eq!(rig.turns(), [0]);
        rig.assert_waits("group g: 2 instances wait to restart");
    }
}
