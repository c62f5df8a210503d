//! The soak's work. Every round does the same under new names, and waits until each step has had its effect.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{BufRead, BufReader};
use std::thread::{self, JoinHandle};

use orch::model::{Allocation, AllocationPhase, Health, List};
use serde_json::{Value, json};

use super::NODES;
use crate::harness::{Background, Cluster, job, wait_for, wait_some};

const JOBS: &str = "namespaces/default/jobs";
/// The one job that lasts the whole run. Each round replaces its instances.
const RESIDENT: &str = "resident";
const RESIDENT_COUNT: u32 = 2;
const BATCH_COUNT: u32 = 4;
const SERVE: &str = "echo serving; exec sleep 3600";

/// How often each thing was done.
pub type Tally = BTreeMap<String, u64>;

pub struct Churn<'a> {
    cluster: &'a Cluster,
    sets: u32,
    tally: Tally,
    lasting_watch: Background,
}

/// The names of one set's jobs. They are as long in every round, so that sizes can be compared.
struct Set {
    stopped: String,
    purged: String,
    batch: String,
    periodic: String,
}

impl<'a> Churn<'a> {
    pub fn begin(cluster: &'a Cluster, sets: u32) -> Self {
        Self { cluster, sets, tally: Tally::new(), lasting_watch: cluster.orchctl_background("get allocations -w") }
    }

    pub fn round(&mut self, round: u32) {
        let set = |number| {
            let [stopped, purged, batch, periodic] =
                ["stopped", "purged", "batch", "periodic"].map(|kind| format!("{kind}-{round:06}-{number}"));
            Set { stopped, purged, batch, periodic }
        };
        let sets: Vec<Set> = (0..self.sets).map(set).collect();
        let names = sets.iter().flat_map(|set| [&set.stopped, &set.purged, &set.batch, &set.periodic]);
        let deletions = self.watch_until_deleted(names.cloned().collect());

        let version = self.apply(self.service(RESIDENT, RESIDENT_COUNT, round));
        sets.iter().for_each(|set| self.create(set));
        sets.iter().for_each(|set| self.update(set));
        sets.iter().for_each(|set| self.scale_and_read(set));
        self.wait_healthy(RESIDENT, RESIDENT_COUNT, version);
        self.drain(NODES[round as usize % NODES.len()]);
        sets.iter().for_each(|set| self.finish(set));

        wait_for("the watch to see the round's jobs go", || deletions.is_finished());
        self.count("events of short watches", deletions.join().unwrap());
        self.wait_collected(RESIDENT_COUNT);
        self.count("rounds", 1);
    }

    /// Deletes the last job. Gives what was done, and where the tasks' own record falls short of that.
    pub fn end(mut self) -> (Tally, Vec<String>) {
        self.purge(RESIDENT);
        self.wait_collected(0);
        let starts = fs::read_to_string(self.cluster.dir().join("starts")).unwrap();
        starts.lines().for_each(|kind| self.count(&format!("starts of {kind} tasks"), 1));
        self.count("lines of the lasting watch", self.lasting_watch.stdout().lines().count() as u64);

        let done = |what: &str| self.tally.get(what).copied().unwrap_or_default();
        let (rounds, sets) = (done("rounds"), done("rounds") * u64::from(self.sets));
        let batch = sets * u64::from(BATCH_COUNT);
        let expected = [
            ("starts of batch tasks", batch..=batch),
            ("starts of periodic tasks", sets..=u64::MAX),
            ("starts of resident tasks", rounds * u64::from(RESIDENT_COUNT)..=u64::MAX),
            // Two, their two replacements, and one more from scaling.
            ("starts of stopped tasks", sets * 5..=u64::MAX),
            ("starts of purged tasks", sets..=u64::MAX),
            ("instances drained", rounds.div_ceil(2)..=u64::MAX),
            ("lines of the lasting watch", batch..=u64::MAX),
        ];
        let wrong = expected.into_iter().filter(|(what, range)| !range.contains(&done(what)));
        let mut problems: Vec<String> =
            wrong.map(|(what, range)| format!("{} {what}, for {} expected", done(what), range.start())).collect();
        if !self.lasting_watch.is_running() {
            problems.push(format!("the lasting watch ended: {}", self.lasting_watch.stderr()));
        }
        (self.tally, problems)
    }

    fn create(&mut self, set: &Set) {
        self.apply(self.service(&set.stopped, 2, 1));
        self.apply(self.service(&set.purged, 1, 1));
        self.apply(self.job(&set.batch, "batch", BATCH_COUNT, "seq 1000"));
        let mut periodic = self.job(&set.periodic, "batch", 1, "true");
        periodic["spec"]["periodic"] = json!({"schedules": ["* * * * * *"], "noOverlap": true});
        self.apply(periodic);
    }

    fn update(&mut self, set: &Set) {
        self.wait_healthy(&set.stopped, 2, 1);
        self.apply(self.service(&set.stopped, 2, 2));
    }

    fn scale_and_read(&mut self, set: &Set) {
        self.wait_healthy(&set.stopped, 2, 2);
        self.call("scalings", "POST", &format!("{}/resize", set.stopped), &json!({"group": "main", "count": 3}));
        let running = self.wait_healthy(&set.stopped, 3, 2);

        let log = format!("namespaces/default/allocations/{}/log", running[0].metadata.name);
        wait_for("a line in the log", || self.cluster.get(&log) == "serving\n");
        // The reader goes away while the task still runs, as one does who presses Ctrl-C.
        let followed = self.cluster.request("GET", &format!("{log}?follow=true")).send().unwrap();
        assert_eq!(BufReader::new(followed).lines().next().unwrap().unwrap(), "serving");
        self.count("logs read", 2);

        self.wait_healthy(&set.purged, 1, 1);
        let has_run = || self.cluster.job(&set.periodic)["status"]["runs"]["complete"].as_u64() > Some(0);
        wait_for("a periodic run", has_run);
        self.purge(&set.periodic);
    }

    fn drain(&mut self, node: &str) {
        let there = || self.live(&format!("spec.nodeName={node}")).len() as u64;
        let before = there();
        self.cluster.orchctl(&format!("drain {node}")).ok();
        assert_eq!(there(), 0, "{node} still has work after its drain");
        self.cluster.orchctl(&format!("uncordon {node}")).ok();
        self.count("drains", 1);
        self.count("instances drained", before);
    }

    /// The stopped job and the batch job are left to GC.
    fn finish(&mut self, set: &Set) {
        self.call("stops", "POST", &format!("{}/stop", set.stopped), &Value::Null);
        self.purge(&set.purged);
    }

    /// Its tasks note their start in a file, under the first word of its name.
    fn job(&self, name: &str, kind: &str, count: u32, script: &str) -> Value {
        let word = name.split('-').next().unwrap();
        job(name, kind, count, &format!("echo {word} >> '{}/starts'; {script}", self.cluster.dir().display()))
    }

    fn service(&self, name: &str, count: u32, edition: u32) -> Value {
        let mut service = self.job(name, "service", count, SERVE);
        let group = &mut service["spec"]["groups"][0];
        group["tasks"][0]["env"] = json!({"EDITION": format!("{edition:06}")});
        group["ports"] = json!([{"name": "http"}]);
        group["migrate"] = json!({"maxParallel": 2});
        service
    }

    /// Gives the job's version.
    fn apply(&mut self, job: Value) -> u64 {
        let path = format!("{}/apply", job["metadata"]["name"].as_str().unwrap());
        self.call("applies", "PUT", &path, &job)["status"]["version"].as_u64().unwrap()
    }

    fn purge(&mut self, name: &str) {
        self.call("purges", "DELETE", name, &Value::Null);
    }

    fn call(&mut self, what: &str, method: &str, path: &str, body: &Value) -> Value {
        let reply = self.cluster.api(method, &format!("{JOBS}/{path}"), body);
        assert!(reply.code < 300, "{method} {path}: {reply:?}");
        self.count(what, 1);
        reply.body
    }

    fn count(&mut self, what: &str, more: u64) {
        *self.tally.entry(what.into()).or_default() += more;
    }

    /// The allocations that a field selector picks and that have not ended.
    fn live(&self, selector: &str) -> Vec<Allocation> {
        let list = self.cluster.get(&format!("allocations?fieldSelector={selector}"));
        let mut all = serde_json::from_value::<List<Allocation>>(list).unwrap().items;
        all.retain(|one| one.status.as_ref().is_none_or(|status| !status.phase.is_terminal()));
        all
    }

    #[track_caller]
    fn wait_healthy(&self, job: &str, count: u32, version: u64) -> Vec<Allocation> {
        let serves = |one: &Allocation| {
            let state = one.status.as_ref().map(|status| (status.phase, status.health));
            one.spec.job_ref.version == version && state == Some((AllocationPhase::Running, Health::Healthy))
        };
        wait_some(&format!("{count} healthy instances of {job} at version {version}"), || {
            let live = self.live(&format!("spec.jobRef.name={job}"));
            (live.len() == count as usize && live.iter().all(serves)).then_some(live)
        })
    }

    /// Brings every round to the same point, however long it took.
    #[track_caller]
    fn wait_collected(&self, allocations: u32) {
        let held = |plural: &str| self.cluster.get(plural)["items"].as_array().unwrap().len();
        wait_for("GC", || held("events") == 0 && held("allocations") == allocations as usize);
    }

    /// The thread hangs up once it has seen those jobs deleted, and gives the number of events that it read.
    fn watch_until_deleted(&self, mut names: BTreeSet<String>) -> JoinHandle<u64> {
        let watch = self.cluster.request("GET", &format!("{JOBS}?watch=true")).send().unwrap();
        thread::spawn(move || {
            for (seen, line) in (1..).zip(BufReader::new(watch).lines()) {
                let event: Value = serde_json::from_str(&line.unwrap()).unwrap();
                if event["type"] == "DELETED" {
                    names.remove(event["object"]["metadata"]["name"].as_str().unwrap());
                }
                if names.is_empty() {
                    return seen;
                }
            }
            panic!("the watch ended before {names:?} were deleted");
        })
    }
}
