//! What must hold once faults have stopped and the cluster has had its time.

use super::agent::Task;
use super::always::is_same_work;
use super::discovery::check_listing;
use super::history::describe;
use super::placeable::Shape;
use super::turns::check_wishes;
use super::world::{MOMENT, World};
use super::{ensure, quota, violated};
use crate::model::{
    Action, AllocationPhase, DeploymentPhase, DrainPhase, Duration, EvaluationPhase, Group, JobPhase, JobType,
    RequestSpec, Role, SchedulerConfig,
};
use crate::runtime::Engine;
use crate::scheduler::dependencies::unmet;
use crate::state::audit::audit;
use crate::state::{Alloc, Change, Current, JobState, Key, NodeState, Table, Write};

/// Longer than any deadline, delay or grace that a run uses.
const PATIENCE: Duration = Duration::from_secs(150);
const MOST_WAITS: usize = 1000;
const ONE_PER_SLOT: &str = "each slot that can be placed runs exactly one allocation";

impl World {
    /// A new leader looks at everything. If it finds work, the present one has lost a wake-up.
    pub(super) fn check_nothing_is_forgotten(&mut self) {
        // These two may take a second over their next look.
        let is_about_to_look = self.next_due().is_some_and(|due| due <= self.now + Duration::from_secs(1));
        let mut loops = self.loops.clone();
        loops.retain(|each| !(is_about_to_look && ["gc", "restart turns"].contains(&each.name())));
        let cluster = &mut self.etcd.cluster;
        let mut engine = Engine::new(&loops, cluster, self.now, 0);
        while engine.step(cluster, self.now + MOMENT) {}
        if let Some(batch) = engine.next_batch() {
            let text = |write: &Write| {
                describe(&write.key(), if let Write::Put(record) = write { Some(record) } else { None })
            };
            let writes: Vec<String> = batch.parts.iter().flat_map(|part| &part.change.writes).map(text).collect();
            violated("a fresh leader writes nothing", writes.join("; "));
        }
    }

    /// Lets time pass until nothing has been written for long.
    pub(super) fn settle(&mut self) {
        let (mut revision, mut quiet_since) = (self.etcd.revision(), self.now);
        for _ in 0..MOST_WAITS {
            self.come_to_rest();
            if self.etcd.revision() > revision {
                (revision, quiet_since) = (self.etcd.revision(), self.now);
            }
            let tasks = self.agents.iter().flat_map(|agent| agent.tasks.values());
            let verdicts = tasks.filter_map(Task::next_verdict).map(|(due, _)| due);
            match verdicts.chain(self.next_due()).min().filter(|due| *due <= quiet_since + PATIENCE + MOMENT) {
                // Timers that are close together cost one round.
                Some(due) => self.now = due.max(self.now + Duration::from_secs(5)),
                None => {
                    self.now = self.now.max(quiet_since + PATIENCE);
                    return self.check_nothing_is_forgotten();
                }
            }
        }
        violated("the cluster settles", format!("it still has timers after {MOST_WAITS} waits"));
    }

    /// Also does what rollouts wait for a person to do.
    pub(super) fn settle_and_check(&mut self) {
        loop {
            self.settle();
            let before = self.etcd.revision();
            for job in 0..self.blueprints.len() {
                let job_state = self.etcd.cluster.job(&self.job_key(job)).and_then(JobState::current);
                let action = match job_state.and_then(Current::deployment).map(|rollout| rollout.status.phase) {
                    Some(DeploymentPhase::Paused) => Action::Resume,
                    Some(DeploymentPhase::Running) => Action::Promote,
                    _ => continue,
                };
                self.request(RequestSpec { job: Some(self.blueprints[job].name.into()), ..RequestSpec::new(action) });
            }
            if self.etcd.revision() == before {
                break;
            }
        }

        let cluster = &self.etcd.cluster;
        if let Some(finding) = audit(cluster).into_iter().next() {
            violated(&finding.invariant, finding.message);
        }
        let request = cluster.scan(Table::Request, "").next();
        ensure!(request.is_none(), "every request is served", "{request:?}");
        self.check_nodes();
        check_listing(cluster, &self.agents, &mut self.history);
        for job in cluster.jobs().values().filter_map(JobState::current) {
            let name = &job.job.metadata.name;
            let open = job.state.own_deployments().find(|rollout| !rollout.status.phase.is_terminal());
            ensure!(open.is_none(), "no rollout is stuck", "job {name}: {:?}", open.map(|rollout| &rollout.status));
            let is_pending = job.state.own_evaluations(EvaluationPhase::Pending).next().is_some();
            ensure!(!is_pending, "every request is served", "job {name} has a pending evaluation");
            if job.is_held() {
                let has_reason = !unmet(cluster, "default", job.spec()).is_empty();
                ensure!(has_reason, "a job waits only for what is not met", "job {name} is held");
                let in_force = job.cleared_version().into_iter().flat_map(|version| &version.spec.job.groups);
                in_force.for_each(|group| check_wishes(cluster, job, group));
                continue;
            }
            for alloc in job.state.own_allocations().filter(|alloc| alloc.should_run()) {
                self.check_live(job, alloc);
            }
            for group in job.spec().groups.iter().filter(|_| !job.spec().stopped && !job.spec().is_parent()) {
                self.check_slots(job, group);
                check_wishes(cluster, job, group);
            }
        }
    }

    fn check_nodes(&self) {
        for agent in self.agents.iter().filter(|agent| agent.is_reachable) {
            let (name, node) = (&agent.name, &self.etcd.cluster.nodes()[&agent.name]);
            let running: Vec<&String> =
                agent.tasks.iter().filter(|(_, task)| task.is_running()).map(|(id, _)| id).collect();
            let wanted: Vec<&String> =
                node.allocations.iter().filter(|(_, alloc)| alloc.should_run()).map(|(id, _)| id).collect();
            ensure!(
                running == wanted,
                "a node runs its allocations and no more",
                "{name} runs {running:?}, not {wanted:?}"
            );
            let is_drained =
                node.record.as_ref().unwrap().status.drain == Some(DrainPhase::Complete) && running.is_empty();
            ensure!(node.drain().is_none() || is_drained, "drains complete", "{name} runs {running:?}");
        }
    }

    fn check_live(&self, job: Current<'_>, alloc: &Alloc) {
        let (label, spec) = (format!("{} of job {}", alloc.label(), job.job.metadata.name), alloc.spec());
        let Some(group) = job.spec().group(&spec.group).filter(|_| !job.spec().stopped) else {
            violated("counts are exact", format!("{label} is not wanted"));
        };
        let node = &self.etcd.cluster.nodes()[alloc.node()];
        if node.lease.is_none() {
            let is_awaited = !group.disconnect.replace && alloc.phase() == AllocationPhase::Unknown;
            return ensure!(is_awaited, ONE_PER_SLOT, "{label} is {:?} on a node that is down", alloc.phase());
        }
        ensure!(alloc.phase() == AllocationPhase::Running, ONE_PER_SLOT, "{label} is {:?}", alloc.phase());

        let version = job.state.version(alloc.version()).unwrap();
        let is_sick = |alloc: &Alloc| alloc.health() != crate::model::Health::Healthy;
        if spec.role != Role::Primary {
            // An instance that works is not stopped for one that does not.
            let in_slot =
                job.state.own_allocations().filter(|other| other.holds_slot() && other.spec().group == spec.group);
            let has_excuse = in_slot.filter(|other| other.spec().index == spec.index).any(is_sick);
            return ensure!(
                has_excuse && !job.spec().job_type.runs_to_completion(),
                ONE_PER_SLOT,
                "{label} is still {:?}",
                spec.role
            );
        }

        let has_rolled_out = job.deployment().is_none_or(|rollout| rollout.status.phase == DeploymentPhase::Successful);
        let (wanted, ran) = (Shape { job: job.spec(), group }, Shape::of(job, alloc));
        let is_up_to_date = |other: &&Alloc| {
            let group = job.spec().group(&other.spec().group);
            group.is_some_and(|group| Shape::of(job, other).has_constraints_of(Shape { job: job.spec(), group }))
        };
        let peers: Vec<&Alloc> = job.state.own_allocations().filter(is_up_to_date).collect();
        let is_within = wanted.keeps_limits(&self.etcd.cluster, &peers, spec.index, alloc.node());
        ensure!(is_within || !is_up_to_date(&alloc), "distinct constraints hold", "{label} is one too many");
        let takes_part = !job.spec().job_type.runs_on_every_node() || wanted.qualifies(node);
        let is_blocked =
            job.state.own_evaluations(EvaluationPhase::Blocked).any(|it| it.status.unplaced.contains_key(&group.name));
        // One that comes back after the rollout waits its turn, and a sick one holds up the queue.
        let mut group_mates = job.state.own_allocations().filter(|other| other.spec().group == spec.group);
        let waits = job.deployment().is_some()
            && group_mates.any(|other| other.holds_slot() && other.id() != alloc.id() && is_sick(other));
        if has_rolled_out && takes_part && !is_blocked && !waits {
            let is_current = is_same_work(version, job.version, &spec.group)
                && ran.group.tasks == group.tasks
                && ran.has_constraints_of(wanted)
                && wanted.suits(node);
            ensure!(
                is_current,
                "a successful rollout leaves nothing behind",
                "{label} is at version {}",
                alloc.version()
            );
        }
    }

    fn check_slots(&self, job: Current<'_>, group: &Group) {
        let (nodes, job_type) = (self.etcd.cluster.nodes(), job.spec().job_type);
        // After a failed rollout a slot is refilled at one of the versions that the job has had.
        let has_failed = job.deployment().is_some_and(|rollout| rollout.status.phase == DeploymentPhase::Failed);
        let versions = job.state.versions.values().filter(|_| has_failed).map(|version| &version.spec.job);
        let shapes: Vec<Shape<'_>> = versions
            .chain([job.spec()])
            .filter_map(|job| Some(Shape { job, group: job.group(&group.name)? }))
            .collect();
        let (cluster, all) = (&self.etcd.cluster, job.state.own_allocations().collect::<Vec<_>>());
        let fits_on = |index: u32, (name, node): (&String, &NodeState)| {
            shapes.iter().all(|shape| shape.fits(cluster, job, node) && shape.keeps_limits(cluster, &all, index, name))
        };

        if !shapes.iter().all(|shape| quota::has_quota_for(cluster, shape.group.resources())) {
            return;
        }
        let is_over =
            job_type == JobType::Sysbatch && job.status().is_some_and(|status| status.phase == JobPhase::Dead);
        let placeable: Vec<(u32, Option<&String>)> = match job_type.runs_on_every_node() {
            true => {
                nodes.iter().filter(|node| !is_over && fits_on(0, *node)).map(|(name, _)| (0, Some(name))).collect()
            }
            false => {
                let has_node = |index: &u32| nodes.iter().any(|node| fits_on(*index, node));
                (0..job.count(group)).filter(has_node).map(|index| (index, None)).collect()
            }
        };
        for (index, node) in placeable {
            let in_slot = || {
                let in_group = job.state.own_allocations().filter(|alloc| alloc.spec().group == group.name);
                in_group.filter(|alloc| alloc.spec().index == index && node.is_none_or(|node| node == alloc.node()))
            };
            let place = node.cloned().unwrap_or(index.to_string());
            let done = self.witness.completed.get(&(job.job_ref().uid.clone(), group.name.clone(), place.clone()));
            let has_succeeded = done.is_some_and(|done| is_same_work(done, job.version, &group.name));
            let mut recorded = job.state.own_ledger().into_iter().flat_map(|ledger| &ledger.entries);
            let is_recorded = recorded.any(|entry| {
                let has_slot = node.map_or(entry.indexes.contains(index), |node| entry.nodes.contains(node));
                entry.group == group.name
                    && has_slot
                    && is_same_work(job.state.version(entry.version).unwrap(), job.version, &group.name)
            });
            let has_failed = in_slot().any(|alloc| alloc.holds_slot() && alloc.phase() == AllocationPhase::Failed);
            let has_given_up = has_failed && !group.reschedule.unlimited;
            let is_served = in_slot().any(|alloc| !alloc.has_ended()) || has_succeeded || is_recorded || has_given_up;
            ensure!(is_served, ONE_PER_SLOT, "{}[{place}] of job {} has none", group.name, job.job.metadata.name);
        }
    }

    pub(super) fn purge_everything(&mut self) {
        (0..self.blueprints.len()).for_each(|job| self.purge(job));
        self.send(
            Change::default().delete(Key::new(Table::SchedulerConfig, &[SchedulerConfig::NAME])).delete(quota::key()),
        );
        self.come_to_rest();
        for index in 0..self.agents.len() {
            self.agents[index].is_reachable = false;
            self.delete_node(index);
        }
        self.request(RequestSpec::new(Action::CollectGarbage));
        self.come_to_rest();
        let left: Vec<String> = Table::ALL
            .iter()
            .flat_map(|table| self.etcd.cluster.scan(*table, ""))
            .map(|(key, _)| key.to_string())
            .collect();
        ensure!(left.is_empty(), "nothing is left behind", "etcd still has {left:?}");
        let leader = self.replicas.iter().find(|replica| replica.engine().is_some()).unwrap();
        let is_empty = leader.mirror.nodes().is_empty() && leader.mirror.jobs().is_empty();
        ensure!(is_empty, "nothing is left behind", "the leader's mirror still has {:?}", leader.mirror);
    }
}
