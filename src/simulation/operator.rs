//! The generated steps: what people ask of the API, and what goes wrong.

use serde_json::Value;

use super::ensure;
use super::world::{Author, World, pick};
use crate::controllers::requests::admit;
use crate::model::{
    Action, AllocationPhase, ApplyOutcome, DEFAULT_NAMESPACE, Drain, Duration, Job, JobSpec, Node, NodeSpec,
    ObjectMeta, RequestSpec, SchedulerConfig, VersionCause,
};
use crate::state::edit::{self, EditResult, Head};
use crate::state::{Change, Context, Key, ObjectKey, Table};

impl World {
    pub(super) fn take_step(&mut self) {
        let (job, node) = (self.rng.usize(..self.blueprints.len()), self.rng.usize(..self.agents.len()));
        match self.rng.u8(..100) {
            0..7 => {
                self.blueprints[job].edit(&mut self.rng);
                self.apply(job);
            }
            7..9 => self.apply_again(job),
            9..17 => self.operate(job),
            17..19 => self.stop_allocation(node),
            19..29 => {
                use Action::*;
                let action = pick(&mut self.rng, &[Promote, Promote, Promote, Promote, Resume, Resume, Pause, Fail]);
                let group = (action == Promote && self.one_in(3)).then(|| pick(&mut self.rng, &["g", "h"]).into());
                self.request(RequestSpec {
                    job: Some(self.blueprints[job].name.into()),
                    group,
                    ..RequestSpec::new(action)
                });
            }
            29..31 => self.request(RequestSpec::new(Action::CollectGarbage)),
            31..39 => self.edit_node(node),
            39..49 => self.change_reach(node),
            49..59 => self.end_task(node),
            59..66 => self.upset_controllers(),
            66..78 => self.now = self.now + Duration::from_secs(pick(&mut self.rng, &[1, 3, 6, 11, 11, 25])),
            78..80 => {
                let name = self.blueprints[job].name;
                self.note(|| format!("A TEMPLATE OF {name} CHANGES"));
                let tasks = self.agents.iter_mut().flat_map(|agent| agent.tasks.values_mut());
                tasks.for_each(|task| task.change_template(name));
            }
            80 => self.configure(),
            81..87 if self.blueprints[job].is_parent() => self.launch(job),
            87..91 if self.themes.quota => self.set_quota(),
            _ => self.tick(),
        }
    }

    pub(super) fn configure(&mut self) {
        if self.themes.placement {
            let [service, batch, sysbatch] = [(); 3].map(|()| !self.one_in(4));
            let settings = serde_json::json!({
                "algorithm": pick(&mut self.rng, &["binpack", "spread"]),
                "preemption": {"service": service, "batch": batch, "sysbatch": sysbatch},
            });
            self.note(|| format!("CONFIGURE {settings}"));
            let metadata = ObjectMeta::named("", SchedulerConfig::NAME);
            self.send(Change::default().put(SchedulerConfig::new(metadata, serde_json::from_value(settings).unwrap())));
        }
    }

    pub(super) fn job_key(&self, job: usize) -> ObjectKey {
        ObjectKey::new(DEFAULT_NAMESPACE, self.blueprints[job].name)
    }

    fn head(&self, job: usize) -> Option<Head> {
        self.etcd.cluster.job(&self.job_key(job))?.head()
    }

    /// The API decides on the truth, and its write may then take a while.
    pub(super) fn send(&mut self, change: Change) {
        if !self.is_calm && self.one_in(5) { self.api_writes.push(change) } else { self.write(Author::Api, change) }
    }

    pub(super) fn edit_for(&mut self, job: usize, written: Value) -> edit::Edit {
        let spec = JobSpec::decode(&written).unwrap_or_else(|mistakes| panic!("{written}: {mistakes:?}"));
        let object = Job::new(ObjectMeta::named(DEFAULT_NAMESPACE, self.blueprints[job].name), written, None);
        edit::apply(self.head(job).as_ref(), &object, spec, &self.context()).unwrap()
    }

    pub(super) fn apply(&mut self, job: usize) {
        let (name, written) = (self.blueprints[job].name, self.blueprints[job].spec());
        self.note(|| format!("APPLY {name} {written}"));
        let edit = self.edit_for(job, written);
        self.send(edit.change);
    }

    /// Applies what `get` shows, or the same with every default spelt out.
    fn apply_again(&mut self, job: usize) {
        let Some(head) = self.head(job) else { return self.apply(job) };
        let written = if self.rng.bool() { head.job.spec.clone() } else { serde_json::json!(head.spec()) };
        let edit = self.edit_for(job, written);
        let is_idle = edit.outcome == ApplyOutcome::Unchanged && edit.change.is_empty();
        ensure!(is_idle, "an equal apply writes nothing", "job {} was {}", head.job.metadata.name, edit.outcome);
    }

    fn operate(&mut self, job: usize) {
        let Some(head) = self.head(job) else { return self.apply(job) };
        let (name, context) = (self.blueprints[job].name, self.context());
        let (what, edit) = match self.rng.u8(..10) {
            0 => return self.purge(job),
            1 => ("STOP", head.stop(&context)),
            2..4 => ("RESTART", head.restart(&context)),
            4..6 => ("UNDO", self.undo(job, &head, &context)),
            _ => {
                let count = self.blueprints[job].count(&mut self.rng);
                ("SCALE", head.resize(Some(pick(&mut self.rng, &["g", "g", "h"])), count, &context))
            }
        };
        if let Ok(edit) = edit {
            self.note(|| format!("{what} {name}"));
            self.send(edit.change);
        }
    }

    fn undo(&mut self, job: usize, head: &Head, context: &Context) -> EditResult {
        let state = self.etcd.cluster.job(&self.job_key(job)).unwrap();
        let earlier = state.version(head.job.version.saturating_sub(self.rng.u64(1..3)));
        Ok(head.restore(earlier.or(head.version.as_ref()).unwrap(), VersionCause::Undo, context))
    }

    pub(super) fn purge(&mut self, job: usize) {
        let name = self.blueprints[job].name;
        self.note(|| format!("PURGE {name}"));
        self.send(Change::default().delete(Key::new(Table::Job, &[DEFAULT_NAMESPACE, name])));
    }

    pub(super) fn request(&mut self, wish: RequestSpec) {
        if let Ok(wish) = admit(&self.etcd.cluster, DEFAULT_NAMESPACE, wish) {
            let change = self.context().request(DEFAULT_NAMESPACE, wish);
            self.send(change);
        }
    }

    fn stop_allocation(&mut self, node: usize) {
        let node = self.etcd.cluster.node(&self.agents[node].name);
        let ids: Vec<&String> = node.into_iter().flat_map(|node| node.allocations.keys()).collect();
        if let Some(id) = self.rng.choice(ids) {
            self.request(RequestSpec { allocation: Some(id.clone()), ..RequestSpec::new(Action::StopAllocation) });
        }
    }

    fn edit_node(&mut self, index: usize) {
        let Some(stored) = self.etcd.cluster.node(&self.agents[index].name).and_then(|node| node.record.clone()) else {
            return;
        };
        let deadline = self.now + Duration::from_secs(pick(&mut self.rng, &[0, 15, 90, 90]));
        let spec = match self.rng.u8(..12) {
            0 => return self.delete_node(index),
            1 => NodeSpec { unschedulable: true, ..stored.spec.clone() },
            2..5 => NodeSpec { unschedulable: true, drain: Some(Drain { deadline }) },
            _ => NodeSpec::default(),
        };
        if spec != stored.spec {
            let mut node = Node::clone(&stored);
            node.status.drain = node.status.drain.filter(|_| spec.drain == stored.spec.drain);
            node.spec = spec;
            self.send(Change::default().update(node));
        }
    }

    pub(super) fn delete_node(&mut self, index: usize) {
        let key = Key::new(Table::Node, &[&self.agents[index].name]);
        self.send(Change::default().delete(key.sibling(Table::NodeLease)).delete(key));
    }

    /// The lease follows when the agent next runs.
    fn change_reach(&mut self, index: usize) {
        let is_reachable = !self.one_in(3);
        if std::mem::replace(&mut self.agents[index].is_reachable, is_reachable) != is_reachable {
            self.note(|| format!("n{index} IS {}", if is_reachable { "REACHABLE" } else { "CUT OFF" }));
            if self.rng.bool() {
                self.run_agent(index, false);
            }
        }
    }

    fn end_task(&mut self, node: usize) {
        let running: Vec<_> = self.agents[node].tasks.iter_mut().filter(|(_, task)| task.is_running()).collect();
        let Some((id, task)) = self.rng.choice(running) else { return };
        let phase = match self.rng.u8(..4) {
            0 => AllocationPhase::Failed,
            _ if task.is_batch() => AllocationPhase::Complete,
            _ => return,
        };
        task.end(phase, self.now);
        self.history.note(self.now, || format!("TASK {} ENDS {phase:?}", &id[..8]));
    }

    fn upset_controllers(&mut self) {
        let Some(index) = self.etcd.leader.map(|key| key.holder) else { return };
        // Faults matter most while a transaction is on its way.
        self.decide(index, 100);
        match self.rng.u8(..8) {
            0..2 => self.step_down(index),
            2 => {
                self.note(|| "THE LEADER'S LEASE RUNS OUT".into());
                self.history.count("leader changes");
                if self.rng.bool() {
                    self.arrive(index);
                    self.answer(index);
                }
                self.commit(Author::Loops(index), Vec::new(), None);
                self.replicas[index].stalled = self.rng.u32(..8);
                self.claim(1 - index);
            }
            _ => self.replicas[index].stalled = self.rng.u32(1..6),
        }
    }
}
