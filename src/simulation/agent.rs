//! A model of an agent. It learns, acts and reports with a lag, and keeps its tasks while it is cut off.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::blueprint::{CRASHES, MODE, SICK, Themes};
use super::world::{Author, World, pick};
use crate::model::{
    Allocation, AllocationPhase, AllocationReport, AllocationStatus, Bytes, Cpu, Desired, DriverStatus, Health,
    JobVersion, NodeInfo, NodeLease, ObjectMeta, Resources, RestartWish, Service, Timestamp,
};
use crate::state::{Change, Cluster, Key, Record, Table};

pub(super) struct Agent {
    pub name: String,
    info: NodeInfo,
    /// Whether it and etcd can talk. One that has not joined yet cannot.
    pub is_reachable: bool,
    pub tasks: BTreeMap<String, Task>,
}

pub(super) struct Task {
    allocation: Arc<Allocation>,
    version: Arc<JobVersion>,
    pub status: AllocationStatus,
    started_at: Timestamp,
    must_stop: bool,
    /// The number of the last wish that it restarted for.
    restarts: u64,
}

impl Task {
    pub fn is_running(&self) -> bool {
        self.status.phase == AllocationPhase::Running
    }

    pub fn is_batch(&self) -> bool {
        self.version.spec.job.job_type.runs_to_completion()
    }

    pub fn end(&mut self, phase: AllocationPhase, now: Timestamp) {
        let is_unhealthy = phase == AllocationPhase::Failed && !self.is_batch();
        self.status.health = if is_unhealthy { Health::Unhealthy } else { Health::Pending };
        (self.status.phase, self.status.finished_at) = (phase, Some(now));
        self.status.ready_services.clear();
    }

    /// Has a service of that job wish for a restart, unless it does already.
    pub fn change_template(&mut self, job: &str) {
        if self.allocation.spec.job_ref.name == job && self.is_running() && !self.is_batch() {
            self.status
                .restart_wish
                .get_or_insert(RestartWish { number: self.restarts + 1, message: "a secret".into() });
        }
    }

    /// The number of the wish that it has been given its turn for, and has yet to restart for.
    fn due_restart(&self) -> Option<u64> {
        let number = self.status.restart_wish.as_ref()?.number;
        (number > self.restarts && number <= self.allocation.spec.restart_turn).then_some(number)
    }

    pub fn services(&self) -> &[Service] {
        &self.version.spec.job.group(&self.allocation.spec.group).unwrap().services
    }

    fn mode(&self) -> &str {
        &self.version.spec.job.group(&self.allocation.spec.group).unwrap().tasks[0].env[MODE]
    }

    /// The verdict on its health that is yet to come, and when.
    pub fn next_verdict(&self) -> Option<(Timestamp, Health)> {
        if !self.is_running() || self.status.health != Health::Pending {
            return None;
        }
        let policy = self.version.spec.job.group(&self.allocation.spec.group)?.update?;
        Some(match self.mode() {
            SICK => (self.started_at + policy.healthy_deadline, Health::Unhealthy),
            _ => (self.started_at + policy.min_healthy_time, Health::Healthy),
        })
    }
}

impl Agent {
    pub fn new(number: usize, themes: Themes, rng: &mut Rng) -> Self {
        let name = format!("n{number}");
        let cpu = pick(rng, &[500, 1000, 2000]);
        let info = NodeInfo {
            id: name.clone(),
            capacity: Resources { cpu: Cpu::from_millis(cpu), memory: Bytes::from_mib(4096) },
            port_range: pick(rng, &["9000-9002", "9000-9007"]).parse().unwrap(),
            drivers: [("process".into(), DriverStatus { available: true, message: String::new() })].into(),
            meta: [("rack".into(), pick(rng, &["x", "y"]).into())].into(),
            pool: if themes.placement && rng.u8(..5) == 0 { "edge".into() } else { String::new() },
            cores: (0..(cpu / 1000) as u16).collect(),
            devices: [("gpu".into(), (0..rng.u8(..3)).map(|id| id.to_string()).collect())].into(),
            abilities: [("cores".into(), Ok(()).into())].into(),
            ..NodeInfo::default()
        };
        Self { name, info, is_reachable: number < 3, tasks: BTreeMap::new() }
    }

    fn learn(&mut self, cluster: &Cluster) {
        let Some(assigned) = cluster.node(&self.name).map(|node| &node.allocations) else { return };
        self.tasks.retain(|id, task| {
            task.must_stop |= !assigned.contains_key(id);
            assigned.contains_key(id) || task.is_running()
        });
        for (id, alloc) in assigned.iter().filter(|(_, alloc)| alloc.may_be_running()) {
            if self.tasks.get(id).is_some_and(|task| Arc::ptr_eq(&task.allocation, &alloc.object)) {
                continue;
            }
            let key = Key::job_version(&alloc.object.metadata.namespace, &alloc.spec().job_ref);
            let Some(Record::JobVersion(version)) = cluster.record(&key).cloned() else { continue };
            let (status, started_at, restarts) =
                self.tasks.remove(id).map(|old| (old.status, old.started_at, old.restarts)).unwrap_or_default();
            let status = AllocationStatus { observed_version: alloc.version(), ..status };
            let must_stop = alloc.spec().desired == Desired::Stop || alloc.spec().lost;
            let allocation = Arc::clone(&alloc.object);
            self.tasks.insert(id.clone(), Task { allocation, version, status, started_at, must_stop, restarts });
        }
    }

    /// Whether it fits beside what is really running.
    fn has_room_for(&self, task: &Task) -> bool {
        let wanted = &task.allocation.spec;
        let running = || self.tasks.values().filter(|other| other.is_running()).map(|other| &other.allocation.spec);
        running().fold(wanted.resources, |sum, other| sum + other.resources).fits_in(self.info.capacity)
            && !running().flat_map(|other| other.exclusives()).any(|held| wanted.exclusives().any(|own| own == held))
    }

    /// Takes each task one step further, unless it `dawdles`. Says whether any moved.
    fn work(&mut self, now: Timestamp, is_calm: bool, mut dawdles: impl FnMut() -> bool) -> bool {
        let mut has_moved = false;
        let mut waiting = Vec::new();
        for (id, task) in self.tasks.iter_mut().filter(|(_, task)| !task.status.phase.is_terminal() && !dawdles()) {
            if task.must_stop {
                task.end(AllocationPhase::Complete, now);
            } else if !task.is_running() {
                waiting.push(id.clone());
                continue;
            } else if !is_calm && task.mode() == CRASHES {
                task.end(AllocationPhase::Failed, now);
            } else if let Some(number) = task.due_restart() {
                (task.restarts, task.started_at, task.status.health) = (number, now, Health::Pending);
                task.status.ready_services.clear();
            } else if task.status.ready_services.len() < task.services().len() && task.mode() != SICK {
                task.status.ready_services = task.services().iter().map(|service| service.name.clone()).collect();
            } else if let Some((_, verdict)) = task.next_verdict().filter(|(due, _)| *due <= now) {
                task.status.health = verdict;
                task.status.restart_wish.take_if(|wish| verdict == Health::Healthy && wish.number <= task.restarts);
            } else {
                continue;
            }
            has_moved = true;
        }
        for id in waiting {
            if self.has_room_for(&self.tasks[&id]) {
                let task = self.tasks.get_mut(&id).unwrap();
                (task.status.phase, task.started_at, has_moved) = (AllocationPhase::Running, now, true);
            }
        }
        has_moved
    }

    /// The reports that etcd lacks, for allocations that still exist.
    fn reports(&self, cluster: &Cluster) -> Change {
        let assigned = cluster.node(&self.name).into_iter().flat_map(|node| node.allocations.values());
        assigned.fold(Change::default(), |change, alloc| match self.tasks.get(alloc.id()) {
            Some(task) if alloc.may_be_running() && alloc.reported() != Some(&task.status) => {
                let metadata = ObjectMeta::named(&alloc.object.metadata.namespace, alloc.id());
                change.put(AllocationReport::new(metadata, self.name.clone(), task.status.clone()))
            }
            _ => change,
        })
    }
}

impl World {
    /// A prompt agent does all that it can. Says whether any task moved.
    pub(super) fn run_agent(&mut self, index: usize, is_prompt: bool) -> bool {
        let agent = &self.agents[index];
        let has_lease = self.etcd.cluster.node(&agent.name).is_some_and(|node| node.lease.is_some());
        if agent.is_reachable != has_lease {
            let change = match has_lease {
                true => Change::default().delete(Key::new(Table::NodeLease, &[&agent.name])),
                false => Change::default().put(NodeLease::new(ObjectMeta::named("", &agent.name), agent.info.clone())),
            };
            self.write(Author::Agent, change);
        }

        let (agent, rng) = (&mut self.agents[index], &mut self.rng);
        let mut dawdles = || !is_prompt && rng.u8(..4) == 0;
        if agent.is_reachable && !dawdles() {
            agent.learn(&self.etcd.cluster);
        }
        let has_moved = agent.work(self.now, self.is_calm, &mut dawdles);
        if agent.is_reachable && !dawdles() {
            let reports = agent.reports(&self.etcd.cluster);
            self.write(Author::Agent, reports);
        }
        has_moved
    }
}
