use super::*;
use crate::model::Reason;

fn ranked(priority: u8, count: u32, cpu: &str) -> Value {
    with(service(count, cpu, json!({})), json!({"priority": priority}))
}

fn preempting(nodes: &[&str]) -> Rig {
    let mut rig = Rig::new(nodes);
    rig.configure(json!({"preemption": {"service": true}}));
    rig
}

impl Rig {
    /// Applies a job, holds its preview against what it does, and gives the number of victims by job.
    fn preempt(&mut self, job: &str, written: &Value) -> Value {
        let (said, before) = (self.preview(job, written).preempted, self.victims());
        self.apply(job, written);
        let mut victims = BTreeMap::new();
        for alloc in self.victims().iter().filter(|alloc| before.iter().all(|old| old.id() != alloc.id())) {
            *victims.entry(alloc.job().to_string()).or_default() += 1;
        }
        assert_eq!(said, victims, "the preview");
        json!(victims.iter().map(|(job, count)| (&job["default/".len()..], count)).collect::<BTreeMap<_, _>>())
    }

    fn victims(&self) -> Vec<Alloc> {
        let all = self.cluster.jobs().values().flat_map(|job| job.allocations.values());
        all.filter(|it| it.spec().stop.as_ref().is_some_and(|stop| stop.cause.reason == Reason::Preempted))
            .cloned()
            .collect()
    }
}

#[test]
fn nothing_is_preempted_without_leave_a_gap_of_ten_need_and_use() {
    let mut rig = Rig::new(&["a"]);
    rig.apply("low", &ranked(41, 1, "500m"));
    assert_eq!(rig.preempt("high", &ranked(90, 1, "600m")), json!({}), "services may not");
    rig.apply("high", &ranked(50, 1, "600m"));
    rig.configure(json!({"preemption": {"service": true}}));
    assert_eq!(rig.preempt("high", &ranked(50, 2, "600m")), json!({}), "the gap is 9");
    assert_eq!(rig.preempt("high", &ranked(51, 1, "1100m")), json!({}), "it would not fit anyway");
    assert_eq!(rig.preempt("high", &ranked(51, 1, "500m")), json!({}), "it fits");
    assert_eq!(rig.preempt("high", &ranked(51, 1, "600m")), json!({"low": 1}));
    assert_eq!(rig.obstacles("low"), json!({"insufficient cpu": 1}));
}

#[test]
fn the_lowest_and_then_the_least_that_suffices_is_preempted() {
    let mut rig = preempting(&["a"]);
    for (job, priority, cpu) in [("big", 10, "400m"), ("apt", 10, "250m"), ("tiny", 10, "50m"), ("dear", 30, "200m")] {
        rig.apply(job, &ranked(priority, 1, cpu));
    }
    assert_eq!(rig.preempt("one", &ranked(90, 1, "300m")), json!({"apt": 1}));
    assert_eq!(rig.preempt("two", &ranked(90, 1, "500m")), json!({"big": 1, "tiny": 1}));

    let mut rig = preempting(&["a", "b"]);
    rig.apply("dear", &ranked(30, 1, "1"));
    rig.apply("cheap", &ranked(25, 4, "250m"));
    assert_eq!(rig.preempt("high", &ranked(90, 3, "250m")), json!({"cheap": 3}));
}

#[test]
fn room_that_one_victim_leaves_serves_the_instances_that_follow() {
    let mut rig = preempting(&["a", "b", "c"]);
    rig.apply("low", &ranked(10, 3, "1"));
    assert_eq!(rig.preempt("high", &ranked(90, 6, "200m")), json!({"low": 2}));
    assert_eq!(rig.running("high").len(), 6);
}

#[test]
fn a_job_uses_the_room_that_it_gives_up_before_it_takes_anothers() {
    let job = |first, second| json!({"priority": 90, "groups": [group(first, "500m", json!({})), group(second, "500m", json!({"name": "h"}))]});
    let mut rig = preempting(&["a"]);
    rig.apply("low", &ranked(10, 1, "500m"));
    for (first, second) in [(1, 0), (0, 1), (1, 0)] {
        assert_eq!(rig.preempt("high", &job(first, second)), json!({}));
        assert_eq!(rig.running("high").len(), 1);
    }
}

#[test]
fn the_holder_of_a_port_or_a_device_is_preempted_and_its_neighbours_are_not() {
    let mut rig = preempting(&[]);
    rig.node("a", json!({"devices": {"gpu": ["0"]}}));
    let (mut port, mut gpu) = (ranked(30, 1, "100m"), ranked(30, 1, "100m"));
    port["groups"][0]["ports"] = json!([{"name": "http", "static": 80}]);
    gpu["groups"][0]["tasks"][0]["resources"]["devices"] = json!({"gpu": 1});
    rig.apply("idle", &ranked(1, 2, "100m"));
    rig.apply("port", &port);
    rig.apply("gpu", &gpu);
    assert_eq!(rig.preempt("web", &with(port, json!({"priority": 90}))), json!({"port": 1}));
    assert_eq!(rig.preempt("model", &with(gpu, json!({"priority": 90}))), json!({"gpu": 1}));
    assert_eq!(rig.obstacles("gpu"), json!({"insufficient free gpu devices": 1}));
}

#[test]
fn more_victims_than_one_change_can_stop_go_first() {
    let mut rig = preempting(&["a"]);
    rig.apply("low", &ranked(10, 100, "10m"));
    assert_eq!(rig.preempt("high", &ranked(90, 1, "600m")), json!({"low": 60}));
    assert_eq!((rig.running("high").len(), rig.running("low").len()), (1, 40));
}

#[test]
fn preempted_batch_work_runs_again_with_the_attempts_that_it_had() {
    let mut rig = preempting(&["a"]);
    let mut batch = with(ranked(10, 1, "1"), json!({"type": "batch"}));
    batch["groups"][0]["reschedule"] = json!({"attempts": 1});
    rig.apply("batch", &batch);
    rig.fail("batch");
    let before = rig.running("batch").remove(0);
    assert_eq!(rig.preempt("high", &ranked(90, 1, "1")), json!({"batch": 1}));
    rig.apply("high", &ranked(90, 0, "1"));

    let after = rig.running("batch").remove(0);
    assert!(before.spec().retries.is_some() && after.spec().retries == before.spec().retries);
    assert_eq!(after.spec().cause.message, "preempted by job default/high of priority 90");
}
