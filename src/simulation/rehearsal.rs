//! Holds a preview against what its apply then really does, when nothing disturbs it.

use std::collections::BTreeMap;

use super::ensure;
use super::placeable::check_even_spread;
use super::world::{Author, World};
use crate::model::{
    AllocationPhase, DeploymentPhase, Desired, EvaluationPhase, Health, JobSpec, Reason, Revision, Role,
};
use crate::scheduler::preview;
use crate::state::{Alloc, JobState, ObjectKey, Record};

const TRUE_PREVIEW: &str = "an apply does what its preview said";

/// How many allocations took a slot or a canary's seat, and how many were updated in place.
type Moves = (u32, u32);

impl World {
    pub(super) fn compare_preview_with_rollout(&mut self) {
        let job = self.rng.usize(..self.blueprints.len());
        let key = self.job_key(job);
        if self.blueprints[job].is_parent() {
            return;
        }
        self.blueprints[job].edit(&mut self.rng);
        self.blueprints[job].fields["dependsOn"].take();
        self.blueprints[job].cure(&mut self.rng);
        let written = self.blueprints[job].spec();
        self.note(|| format!("APPLY {} WITH A PREVIEW {written}", key.name));

        let before = self.etcd.cluster.job(&key).cloned().unwrap_or_default();
        // A preview takes every task to be healthy.
        let is_sick = |alloc: &Alloc| alloc.should_run() && alloc.health() == Health::Unhealthy;
        let (edit, again) = (self.edit_for(job, written.clone()), self.edit_for(job, written.clone()));
        let (cluster, spec) = (&self.etcd.cluster, JobSpec::decode(&written).unwrap());
        let said = preview(cluster, key.clone()).with_victims(cluster, &spec).run(again, &self.context());
        self.note(|| format!("the preview is {}", serde_json::json!(said)));
        let (start, makes_version) = (self.etcd.revision(), edit.job.version != said.current_version);
        self.write(Author::Api, edit.change);
        self.settle_and_check();

        let Some((done, preempted)) = self.moves_since(start, &key, &before) else { return };
        let after = self.etcd.cluster.job(&key).and_then(JobState::current);
        let Some(after) = after.filter(|_| makes_version && !before.allocations.values().any(is_sick)) else { return };
        // When two groups want the last room, it goes to whichever is ready first.
        let is_short = !said.unplaced.is_empty() || after.state.own_evaluations(EvaluationPhase::Blocked).count() > 0;
        let has_rivals = written["groups"].as_array().unwrap().len() > 1;
        let phase = after.deployment().map(|rollout| rollout.status.phase);
        // A rollout that cannot finish meets its deadline, and what follows that is not previewed.
        if after.job.version != edit.job.version || phase == Some(DeploymentPhase::Failed) {
            let was_foretold = !said.unplaced.is_empty() || !said.notes.is_empty();
            let has_down_nodes = before.allocations.values().any(|alloc| alloc.phase() == AllocationPhase::Unknown);
            let lacked_room = |record: &Record| {
                matches!(record, Record::Deployment(rollout) if rollout.spec.job_ref == edit.job.job_ref()
                    && rollout.status.phase == DeploymentPhase::Failed
                    && rollout.status.message.contains("cannot be placed"))
            };
            let mut writes = self.etcd.log.iter().flat_map(|commit| &commit.writes).flat_map(|(_, record)| record);
            let lost_a_race = has_rivals && writes.any(lacked_room);
            return ensure!(
                was_foretold || has_down_nodes || lost_a_race,
                TRUE_PREVIEW,
                "the rollout of job {} failed",
                key.name
            );
        }

        if has_rivals && is_short {
            return;
        }
        let moves =
            said.plan.iter().map(|(group, it)| (group.clone(), (it.place + it.canary + it.replace, it.in_place)));
        let foretold: BTreeMap<String, Moves> = moves.filter(|(_, moves)| *moves != (0, 0)).collect();
        ensure!(foretold == done, TRUE_PREVIEW, "(new, in place) were to be {foretold:?} and are {done:?}");
        let blocked = after.state.own_evaluations(EvaluationPhase::Blocked).flat_map(|it| &it.status.unplaced);
        let [foretold, unplaced] = [said.unplaced.iter().collect::<Vec<_>>(), blocked.collect()]
            .map(|groups| groups.into_iter().map(|(group, why)| (group, why.count)).collect::<Vec<_>>());
        ensure!(foretold == unplaced, TRUE_PREVIEW, "{foretold:?} were not to fit, and {unplaced:?} do not");
        let foretold: u32 = said.preempted.values().sum();
        ensure!(foretold == preempted, TRUE_PREVIEW, "{foretold} were to be preempted, and {preempted} were");
        if !before.allocations.values().any(Alloc::holds_slot) && preempted == 0 {
            check_even_spread(&self.etcd.cluster, after, &mut self.history);
        }
        self.history.count("previews compared with their rollouts");
    }

    /// Counted from the allocations that were written, with how many were preempted. `None` if another job moved too.
    fn moves_since(
        &self,
        start: Revision,
        key: &ObjectKey,
        before: &JobState,
    ) -> Option<(BTreeMap<String, Moves>, u32)> {
        let mut preempted = 0;
        let mut known: BTreeMap<_, _> = before.allocations.iter().map(|(id, alloc)| (id, &alloc.object.spec)).collect();
        let mut moves: BTreeMap<String, Moves> = BTreeMap::new();
        for commit in &self.etcd.log[usize::try_from(start.0).unwrap()..] {
            let written = || {
                commit.writes.iter().filter_map(|(_, record)| match record {
                    Some(Record::Allocation(allocation)) => Some(allocation),
                    _ => None,
                })
            };
            for allocation in written() {
                let new = &allocation.spec;
                if new.job_ref.name != key.name {
                    new.stop.as_ref().filter(|stop| stop.cause.reason == Reason::Preempted)?;
                    preempted += 1;
                    continue;
                }
                let pushes_one_out = written().map(|other| &other.spec).any(|other| {
                    other.job_ref.name == key.name
                        && other.desired == Desired::Stop
                        && (&other.group, other.index) == (&new.group, new.index)
                });
                match known.insert(&allocation.metadata.name, new) {
                    None => moves.entry(new.group.clone()).or_default().0 += 1,
                    Some(old) if old.role == Role::Canary && new.role == Role::Primary && pushes_one_out => {
                        moves.entry(new.group.clone()).or_default().0 += 1
                    }
                    Some(old) if old.job_ref != new.job_ref => moves.entry(new.group.clone()).or_default().1 += 1,
                    Some(_) => {}
                }
            }
        }
        Some((moves, preempted))
    }
}
