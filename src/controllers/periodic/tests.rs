//! The real loops on a cluster in memory, with a clock that the test turns.

use serde_json::{Value, json};

use super::PeriodicLoop;
use crate::controllers::{GcAges, GcLoop, JobStatusLoop, SchedulerLoop, runs};
use crate::model::{Dispatch, Duration, Job, JobSpec, JobStatus, ObjectMeta, Revision, Timestamp, decode_object};
use crate::runtime::Reconciler;
use crate::state::{Change, Cluster, Context, Current, ObjectKey, Stored, Write, edit};

struct Bench {
    cluster: Cluster,
    key: ObjectKey,
    now: Timestamp,
    decisions: u128,
    /// The scheduled time of every run that was ever created, to the second.
    launched: Vec<String>,
}

/// With a count of 0 a run is complete at once. With more it stays pending, as there are no nodes.
fn batch(count: u32, field: &str, value: Value) -> Value {
    let tasks = json!([{"name": "main", "process": {"command": "true"}}]);
    json!({"type": "batch", field: value, "groups": [{"name": "main", "count": count, "tasks": tasks}]})
}

fn periodic(policy: Value) -> Value {
    batch(0, "periodic", policy)
}

impl Bench {
    fn new(name: &str, now: &str, spec: Value) -> Self {
        let (key, now) = (ObjectKey::new("default", name), now.parse().unwrap());
        let mut bench = Self { cluster: Cluster::default(), key, now, decisions: 0, launched: Vec::new() };
        bench.apply(spec);
        bench
    }

    fn context(&mut self) -> Context {
        self.decisions += 1;
        Context::new(self.now, self.now, self.decisions)
    }

    fn parent(&self) -> Current<'_> {
        self.cluster.job(&self.key).unwrap().current().unwrap()
    }

    fn status(&self) -> &JobStatus {
        self.parent().status().unwrap()
    }

    fn apply(&mut self, spec: Value) {
        let (job, context) = (Job::new(ObjectMeta::named("default", &self.key.name), spec, None), self.context());
        let head = self.cluster.job(&self.key).and_then(|state| state.head());
        let edit = edit::apply(head.as_ref(), &job, JobSpec::decode(&job.spec).unwrap(), &context).unwrap();
        assert!(self.commit(edit.change));
    }

    /// Says whether its guards held.
    fn commit(&mut self, change: Change) -> bool {
        let revision_of = |key| self.cluster.record(key).map(|record| record.revision()).unwrap_or_default();
        if change.guards.iter().any(|(key, revision)| revision_of(key) != *revision) {
            return false;
        }
        let revision = Revision(self.cluster.revision().0 + 1);
        for write in change.writes {
            match write {
                Write::Put(record) => {
                    let stored = serde_json::to_value(&record).unwrap();
                    let time = stored["spec"]["launch"]["scheduledAt"].as_str().filter(|_| stored["version"] == 1);
                    self.launched.extend(time.map(|time| time[..19].to_owned()));
                    self.cluster.apply(record.key(), Stored::Value(record.at(revision)))
                }
                Write::Delete(key) => self.cluster.apply(key, Stored::Absent),
            };
        }
        self.cluster.advance_to(revision);
        true
    }

    /// Runs the loops until they write nothing, and gives the time at which the periodic loop wants its next look.
    fn settle(&mut self) -> Option<Timestamp> {
        let loops: [&dyn Reconciler; 4] =
            [&PeriodicLoop, &SchedulerLoop, &JobStatusLoop, &GcLoop { ages: GcAges::default() }];
        for _ in 0..20 {
            let before = self.cluster.revision();
            for key in self.cluster.job_keys().cloned().collect::<Vec<_>>() {
                for each in loops {
                    let context = self.context();
                    let changes = each.reconcile(&self.cluster, &key, &context).unwrap().changes;
                    changes.into_iter().filter(|change| !change.is_empty()).for_each(|it| assert!(self.commit(it)));
                }
            }
            if self.cluster.revision() == before {
                let context = self.context();
                return PeriodicLoop.reconcile(&self.cluster, &self.key, &context).unwrap().again_at;
            }
        }
        panic!("the loops do not settle");
    }

    fn jump_to(&mut self, time: &str) {
        self.now = time.parse().unwrap();
        self.settle();
    }

    /// Follows the loop's own timer, a little late as timers are.
    fn live_until(&mut self, end: &str) {
        while let Some(next) = self.settle().filter(|next| *next <= end.parse().unwrap()) {
            assert!(next > self.now, "time must move forward");
            assert_eq!(self.status().runs.as_ref().unwrap().next_at, Some(next));
            self.now = next + Duration::from_millis(7);
        }
    }

    fn has_event(&self, reason: &str, text: &str) -> bool {
        self.parent().state.events.values().any(|it| it.spec.reason == reason && it.spec.message.contains(text))
    }

    fn runs(&self) -> usize {
        self.cluster.runs_of(self.parent()).count()
    }
}

fn launches_in_new_york(lines: &[&str], from: &str, until: &str) -> Vec<String> {
    let mut bench = Bench::new("report", from, periodic(json!({"schedules": lines, "timeZone": "America/New_York"})));
    bench.live_until(until);
    bench.launched
}

#[test]
fn a_time_that_daylight_saving_skips_runs_once_when_the_gap_ends() {
    // On 10 March the clocks go from 02:00 to 03:00, at 07:00 UTC.
    let launches = |lines| launches_in_new_york(lines, "2030-03-09T00:00:00Z", "2030-03-11T23:00:00Z");
    assert_eq!(launches(&["0 2 * * *"]), ["2030-03-09T07:00:00", "2030-03-10T07:00:00", "2030-03-11T06:00:00"]);
    assert_eq!(launches(&["30 2 * * *"]), ["2030-03-09T07:30:00", "2030-03-10T07:00:00", "2030-03-11T06:30:00"]);
    assert_eq!(launches(&["15,45 2 10 3 *", "0 3 10 3 *"]), ["2030-03-10T07:00:00"]);
}

#[test]
fn a_time_that_daylight_saving_repeats_runs_only_the_first_time() {
    // On 3 November the clocks go from 02:00 back to 01:00, at 06:00 UTC.
    let launches = launches_in_new_york(&["30 1 * * *"], "2030-11-02T00:00:00Z", "2030-11-04T23:00:00Z");
    assert_eq!(launches, ["2030-11-02T05:30:00", "2030-11-03T05:30:00", "2030-11-04T06:30:00"]);

    let policy = json!({"schedules": ["30 1 * * *"], "timeZone": "America/New_York"});
    let mut bench = Bench::new("report", "2030-11-03T05:00:00Z", periodic(policy));
    for time in ["05:31", "06:00", "06:29", "06:30", "06:31", "07:30"] {
        bench.jump_to(&format!("2030-11-03T{time}:00Z"));
    }
    assert_eq!(bench.launched, ["2030-11-03T05:30:00"]);
}

#[test]
fn an_interval_keeps_its_pace_through_both_daylight_saving_changes() {
    for day in ["2030-03-10", "2030-11-03"] {
        let launches = launches_in_new_york(&["30 * * * *"], &format!("{day}T04:00:00Z"), &format!("{day}T09:00:00Z"));
        assert_eq!(launches, [4, 5, 6, 7, 8].map(|hour| format!("{day}T0{hour}:30:00")));
    }
}

#[test]
fn a_schedule_that_lies_wholly_in_the_daylight_saving_gap_says_so() {
    let policy = json!({"schedules": ["* 2 * 3 SUN#2"], "timeZone": "America/New_York"});
    let mut bench = Bench::new("report", "2030-01-01T00:00:00Z", periodic(policy));
    assert_eq!(bench.settle(), None);
    assert!(bench.status().message.contains("will never run"));
}

#[test]
fn of_missed_runs_only_the_latest_starts_and_only_within_the_deadline() {
    let mut bench = Bench::new("report", "2030-01-01T00:00:00.5Z", periodic(json!({"schedules": ["* * * * * *"]})));
    bench.jump_to("2031-01-01T00:00:00.9Z");
    assert_eq!(bench.launched, ["2031-01-01T00:00:00"]);
    assert!(bench.has_event("RunsMissed", "from 2030-01-01T00:00:01"));

    let policy = json!({"schedules": ["@hourly"], "startingDeadline": "10m"});
    let mut bench = Bench::new("report", "2030-01-01T00:30:00Z", periodic(policy));
    bench.jump_to("2030-01-01T03:10:01Z");
    assert!(bench.has_event("RunSkipped", "10m1s late"));
    bench.jump_to("2030-01-01T05:10:00Z");
    assert_eq!(bench.launched, ["2030-01-01T05:00:00"]);
}

#[test]
fn nothing_runs_from_before_the_schedule_was_set_resumed_or_started() {
    let hourly = || periodic(json!({"schedules": ["@hourly"]}));
    let mut stopped = hourly();
    stopped["stopped"] = true.into();
    let (suspended, yearly) = (json!({"schedules": ["@hourly"], "suspended": true}), json!({"schedules": ["@yearly"]}));
    for before in [periodic(suspended), periodic(yearly), stopped] {
        let mut bench = Bench::new("report", "2030-01-01T00:30:00Z", before);
        bench.jump_to("2030-01-01T05:30:00Z");
        bench.apply(hourly());
        bench.settle();
        // Any other change loses no run that is due.
        bench.now = "2030-01-01T06:00:01Z".parse().unwrap();
        bench.apply(periodic(json!({"schedules": ["@hourly"], "noOverlap": true})));
        bench.settle();
        assert_eq!(bench.launched, ["2030-01-01T06:00:00"]);
    }
}

#[test]
fn no_time_is_launched_twice_when_its_run_is_gone_and_the_clock_steps_back() {
    let mut bench = Bench::new("report", "2030-01-01T00:30:00Z", periodic(json!({"schedules": ["@hourly"]})));
    bench.live_until("2030-01-01T02:00:00Z");
    let deletions = bench.cluster.runs_of(bench.parent()).fold(Change::default(), |all, run| all.remove(run.job));
    assert!(bench.commit(deletions));
    bench.jump_to("2030-01-01T00:45:00Z");
    bench.apply(periodic(json!({"schedules": ["0 * * * *"]})));
    bench.live_until("2030-01-01T03:00:00Z");
    assert_eq!(bench.launched, ["2030-01-01T01:00:00", "2030-01-01T02:00:00", "2030-01-01T03:00:00"]);
}

#[test]
fn a_run_on_request_and_one_on_schedule_never_overlap() {
    let spec = batch(1, "periodic", json!({"schedules": ["@hourly"], "noOverlap": true}));
    let mut bench = Bench::new("report", "2030-01-01T00:30:00Z", spec);
    bench.now = "2030-01-01T01:00:00Z".parse().unwrap();
    let context = bench.context();
    let asked = runs::run_now(&bench.cluster, &bench.key, &context).unwrap();
    bench.settle();
    assert!(!bench.commit(asked.change));
    bench.live_until("2030-01-01T02:00:00Z");
    assert_eq!(bench.runs(), 1);
    assert!(bench.has_event("RunSkipped", "report-periodic-1893459600 has not finished"));
}

#[test]
fn runs_do_not_pile_up_whether_they_finish_or_wait_for_room_or_for_a_dependency() {
    let every_second = |count| batch(count, "periodic", json!({"schedules": ["* * * * * *"]}));
    let mut waiting = every_second(0);
    waiting["dependsOn"] = json!([{"job": "db", "condition": "healthy"}]);
    for (spec, until, most) in [(every_second(0), "00:40", 25), (every_second(1), "01:45", 100), (waiting, "00:05", 1)]
    {
        let mut bench = Bench::new("report", "2030-01-01T00:00:00Z", spec);
        bench.live_until(&format!("2030-01-01T00:{until}Z"));
        assert_eq!(bench.cluster.job_keys().count(), 1 + most);
    }
}

#[test]
fn the_last_run_outlasts_the_age_of_dead_jobs() {
    let mut bench = Bench::new("report", "2030-01-01T00:30:00Z", periodic(json!({"schedules": ["0 1,2 * * *"]})));
    bench.live_until("2030-01-01T03:00:00Z");
    bench.jump_to("2030-01-01T23:00:00Z");
    let runs = bench.status().runs.as_ref().unwrap();
    assert_eq!((runs.complete, runs.last.as_deref()), (1, Some("report-periodic-1893463200")));
}

#[test]
fn a_key_is_remembered_for_the_age_of_dead_jobs_however_many_runs_follow() {
    let mut bench = Bench::new(&"x".repeat(63), "2030-01-01T00:00:00Z", batch(0, "parameterized", json!({})));
    let dispatch = |bench: &mut Bench, key: &str| {
        let (wish, context) = (Dispatch { idempotency_key: key.into(), ..Dispatch::default() }, bench.context());
        let edit = runs::dispatch(&bench.cluster, &bench.key, &wish, &context).unwrap();
        assert!(bench.commit(edit.change));
        edit.job
    };
    let first = dispatch(&mut bench, "order-1");
    let exported = serde_json::to_value(Job::new(first.metadata.clone(), first.spec.clone(), None)).unwrap();
    decode_object::<Job>(exported).expect("even the longest parent's run has a valid name");
    bench.settle();
    bench.jump_to("2030-01-01T00:00:01Z");
    (0..260).for_each(|_| drop(dispatch(&mut bench, "")));
    bench.settle();
    assert_eq!(bench.runs(), 261);
    bench.jump_to("2030-01-01T03:59:59Z");
    assert_eq!(bench.runs(), 251);
    assert_eq!(dispatch(&mut bench, "order-1").metadata.uid, first.metadata.uid);
    bench.jump_to("2030-01-01T04:00:00Z");
    assert_ne!(dispatch(&mut bench, "order-1").metadata.uid, first.metadata.uid);
}
