//! The job files that the operator keeps editing.

use fastrand::Rng;
use serde_json::{Value, json};

use super::world::pick;
use crate::model::JobType;

/// The variable that tells a task how to behave.
pub(super) const MODE: &str = "MODE";
/// It runs and never turns healthy.
pub(super) const SICK: &str = "sick";
pub(super) const CRASHES: &str = "crashes";
/// What the first group of every service and system job serves.
pub(super) const SERVICE: &str = "front";
const SOUND: [&str; 3] = ["red", "green", "blue"];

/// What a run has beyond plain jobs. Each makes the other events rarer, so most runs leave some out.
#[derive(Clone, Copy)]
pub(super) struct Themes {
    /// The namespace has a quota, which changes.
    pub quota: bool,
    /// Priorities, pools, limits, preferences, cores and devices.
    pub placement: bool,
    /// Schedules, dispatches and dependencies.
    pub launches: bool,
}

pub(super) struct Blueprint {
    pub name: &'static str,
    job_type: JobType,
    /// Whether its first group is too large for one change under etcd's real limit.
    pub is_large: bool,
    themes: Themes,
    /// The job's own fields.
    pub fields: Value,
    /// What it may depend on.
    dependency: Option<Value>,
    groups: [Value; 2],
    has_second_group: bool,
}

impl Blueprint {
    pub fn new(name: &'static str, is_large: bool, themes: Themes, earlier: Option<&Self>, rng: &mut Rng) -> Self {
        use JobType::*;
        let group = |name: &str| json!({"name": name, "tasks": [{"name": "t", "process": {"command": "run"}}]});
        let job_type = pick(rng, &[Service, Service, Service, Service, Batch, Batch, System, Sysbatch]);
        let fields = match rng.u8(..5) {
            0 | 1 if themes.launches && !is_large => json!({"type": Batch, "periodic": {}}),
            2 if themes.launches && !is_large && rng.bool() => json!({"type": Batch, "parameterized": {}}),
            _ => json!({"type": job_type}),
        };
        let job_type = if fields["type"] == "batch" { Batch } else { job_type };
        let dependency = earlier.filter(|earlier| !earlier.is_parent()).map(|earlier| {
            let condition = if earlier.job_type.runs_to_completion() { "complete" } else { "healthy" };
            json!([{"job": earlier.name, "condition": condition}])
        });
        let mut groups = [group("g"), group("h")];
        if !job_type.runs_to_completion() {
            groups[0]["services"] = json!([{"name": SERVICE}]);
        }
        let mut blueprint =
            Self { name, job_type, is_large, themes, fields, dependency, groups, has_second_group: rng.u8(..4) == 0 };
        for group in 0..2 {
            (0..13).for_each(|aspect| blueprint.choose(group, aspect, rng));
        }
        blueprint
    }

    pub fn edit(&mut self, rng: &mut Rng) {
        self.has_second_group ^= rng.u8(..12) == 0;
        for _ in 0..rng.u8(1..3) {
            let group = usize::from(self.has_second_group && rng.bool());
            self.choose(group, pick(rng, &[0, 0, 0, 0, 1, 1, 2, 3, 4, 5, 6, 7, 8]), rng);
            self.choose(group, rng.u8(9..18), rng);
        }
    }

    pub fn is_parent(&self) -> bool {
        ["periodic", "parameterized"].iter().any(|field| self.fields.get(field).is_some())
    }

    /// Leaves no task that would misbehave.
    pub fn cure(&mut self, rng: &mut Rng) {
        for mode in self.groups.iter_mut().map(|group| &mut group["tasks"][0]["env"][MODE]) {
            if !SOUND.iter().any(|sound| mode == sound) {
                *mode = pick(rng, &SOUND).into();
            }
        }
    }

    pub fn count(&self, rng: &mut Rng) -> u32 {
        if self.is_large && rng.u8(..3) == 0 { rng.u32(66..72) } else { pick(rng, &[0, 1, 1, 2, 2, 2, 3, 3, 4]) }
    }

    pub fn spec(&self) -> Value {
        let mut groups = self.groups[..=usize::from(self.has_second_group)].to_vec();
        // What must never run twice can have no canaries.
        for group in groups.iter_mut().filter(|group| group["disconnect"]["replace"] == false) {
            if self.job_type == JobType::Service {
                (group["update"]["canary"], group["update"]["autoPromote"]) = (0.into(), false.into());
            }
        }
        let mut spec = self.fields.clone();
        spec["groups"] = groups.into();
        spec
    }

    fn choose(&mut self, position: usize, aspect: u8, rng: &mut Rng) {
        let (job_type, is_large, count) = (self.job_type, self.is_large, self.count(rng));
        let widen = |pace: u32| if is_large { pace * 40 } else { pace };
        let (group, placement) = (&mut self.groups[position], self.themes.placement && !is_large);
        let has_choice = placement && !job_type.runs_on_every_node();
        match aspect {
            0 => {
                let mode = if rng.u8(..5) == 0 { pick(rng, &[SICK, CRASHES]) } else { pick(rng, &SOUND) };
                group["tasks"][0]["env"] = json!({MODE: mode});
            }
            1 => group["tasks"][0]["killTimeout"] = pick(rng, &["1s", "2s", "3s"]).into(),
            2 => {
                // Priorities matter only when room is short.
                let usual = if placement { "450m" } else { "100m" };
                let cpu = if is_large { "10m" } else { pick(rng, &[usual, usual, "250m", "400m", "900m"]) };
                group["tasks"][0]["resources"] = json!({"cpu": cpu, "memory": "16Mi"});
                match rng.u8(..8) {
                    0 if placement => group["tasks"][0]["resources"] = json!({"cores": 1, "memory": "16Mi"}),
                    1 if placement => group["tasks"][0]["resources"]["devices"] = json!({"gpu": 1}),
                    _ => {}
                }
            }
            3 if !job_type.runs_on_every_node() => group["count"] = json!((rng.u8(..5) > 0).then_some(count)),
            4 if !is_large => {
                group["ports"] = match rng.u8(..7) {
                    0 => json!([{"name": "p", "static": pick(rng, &[80, 9001])}]),
                    1 => json!([{"name": "p"}]),
                    2 => json!([{"name": "p"}, {"name": "q"}]),
                    _ => Value::Null,
                }
            }
            5 => {
                let constraint = json!([{"attribute": "meta.rack", "value": pick(rng, &["x", "y"])}]);
                let limit = if has_choice { limit(rng) } else { Value::Null };
                group["constraints"] = if rng.u8(..4) == 0 { constraint } else { limit };
            }
            6 if !job_type.runs_to_completion() => {
                let canary = pick(rng, &[0, 0, 1, 2]);
                group["update"] = json!({
                    "maxParallel": widen(rng.u32(1..3)), "stagger": pick(rng, &["0s", "0s", "5s"]),
                    "canary": canary, "autoPromote": canary > 0 && rng.bool(), "autoRevert": rng.bool(),
                    "minHealthyTime": pick(rng, &["0s", "0s", "2s"]), "healthyDeadline": "20s", "progressDeadline": "60s",
                });
            }
            7 => {
                group["disconnect"] = match rng.u8(..6) {
                    0 => json!({"replace": false}),
                    1 => json!({"lostAfter": "60s"}),
                    2 if !job_type.runs_on_every_node() => json!({"lostAfter": "60s", "keep": "replacement"}),
                    _ => Value::Null,
                }
            }
            8 => {
                group["reschedule"] = match rng.u8(..4) {
                    0 => json!({"attempts": 0}),
                    1 => json!({"attempts": 1, "delay": "2s", "interval": "10m"}),
                    _ => json!({"unlimited": true, "delay": "5s", "delayFunction": "exponential", "maxDelay": "20s"}),
                };
                if job_type == JobType::Service {
                    group["migrate"] = json!({"maxParallel": widen(rng.u32(1..3)), "stopFirst": rng.u8(..3) == 0});
                }
            }
            9 if placement => {
                self.fields["priority"] = pick(rng, &[10, 30, 50, 55, 90]).into();
                self.fields["nodePool"] =
                    pick(rng, &["default", "default", "default", "all", "all", "all", "edge"]).into();
            }
            10 if has_choice => self.fields["constraints"] = if rng.bool() { limit(rng) } else { Value::Null },
            11 if has_choice => {
                (group["spreads"], group["affinities"]) = match rng.u8(..5) {
                    0 | 1 => (json!([{"attribute": "meta.rack"}]), Value::Null),
                    2 => (
                        json!([{"attribute": "meta.rack", "targets": [{"value": "x", "percent": 70}]}, {"attribute": "node.name"}]),
                        json!([{"attribute": "node.name", "value": "n1", "weight": pick(rng, &[-80, 80])}]),
                    ),
                    _ => (Value::Null, Value::Null),
                };
                group["ephemeralDisk"] = json!({"sticky": rng.u8(..4) == 0});
            }
            12 if self.themes.launches => {
                self.fields["dependsOn"] = json!(self.dependency.as_ref().filter(|_| rng.u8(..3) > 0));
                if let Some(periodic) = self.fields.get_mut("periodic") {
                    let line = pick(rng, &["*/20 * * * * *", "*/30 * * * * *"]);
                    *periodic = json!({"schedules": [line], "noOverlap": rng.bool()});
                }
            }
            _ => {}
        }
    }
}

fn limit(rng: &mut Rng) -> Value {
    match rng.u8(..6) {
        0 | 1 => json!([{"operator": "distinctHosts"}]),
        2 => json!([{"attribute": "meta.rack", "operator": "distinctProperty", "value": pick(rng, &["1", "2"])}]),
        _ => Value::Null,
    }
}
