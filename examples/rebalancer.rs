//! Moves instances of services onto nodes that joined after they were placed.
//!
//! It cannot name a node: it asks for an allocation to be stopped, and the scheduler refills the slot elsewhere. So it
//! works out where that would be, and asks only if it is a newer node with at least two instances fewer. A replacement
//! is younger than every node there is, so even after a wrong guess a slot moves at most once for each node that joins.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use orch::model::{
    Action, Algorithm, Allocation, AllocationPhase, Constraint, DriverStatus, Duration, EventType, Group, Health, Job,
    JobSpec, JobType, Node, NodePhase, Operator, Request, RequestSpec, Resources, Role, SchedulerConfig,
};
use orch::runtime::{Controller, Decision, Failure, Outcome, Runtime};
use orch::state::{Cluster, Context, ObjectKey};
use orch::store::EtcdConfig;
use orch::typed::ObjectError;

/// Room that other jobs free wakes nothing, so an uneven job is looked at this often.
const RECHECK: Duration = Duration::from_secs(60);

fn reconcile(job: Job, cluster: &Cluster, context: &Context) -> Outcome {
    let key = ObjectKey::new(&job.metadata.namespace, &job.metadata.name);
    let (Ok(spec), Some(status)) = (JobSpec::decode(&job.spec), &job.status) else { return Ok(Decision::default()) };
    let has_rolled_out = status.stable && status.observed_generation == job.metadata.generation;
    // Until a request is served, the allocations do not show what it costs.
    let is_waiting =
        cluster.list::<Request>(Some(&key.namespace)).flatten().any(|it| it.spec.job.as_ref() == Some(&key.name));
    if spec.job_type != JobType::Service || spec.stopped || !has_rolled_out || is_waiting {
        return Ok(Decision::default());
    }

    let mut nodes = cluster.list::<Node>(None).collect::<Result<Vec<_>, _>>()?;
    nodes.retain(|node| node.status.phase == NodePhase::Ready && node.spec.drain.is_none());
    let allocations: Vec<Allocation> = cluster.allocations_of(&key).filter(Allocation::should_run).collect();
    let mut decision = Decision::default();
    for group in spec.groups.iter().filter(|group| is_placed_by_room_alone(&spec, group)) {
        let Some(count) = status.groups.get(&group.name).map(|summary| summary.desired) else { continue };
        let instances: Vec<&Allocation> = allocations.iter().filter(|it| it.spec.group == group.name).collect();
        let layout = Layout::new(&spec, group, count, &nodes, instances);
        let candidates = layout.candidates();
        if candidates.is_empty() {
            continue;
        }
        decision = decision.again_after(RECHECK);
        let room = Room::of(cluster)?;
        let good_move = |(allocation, home)| Some((allocation, layout.better_node(allocation, home, &room)?));
        // One at a time, so that the next guess knows of this move. It follows at once if the limit allows.
        if let Some((allocation, node)) = candidates.into_iter().find_map(good_move) {
            let mut wish = RequestSpec::new(Action::StopAllocation);
            (wish.job, wish.allocation) = (Some(key.name.clone()), Some(allocation.metadata.name.clone()));
            let (index, from, to) = (allocation.spec.index, &allocation.spec.node_name, &node.metadata.name);
            let message = format!("moving {}[{index}] off {from}, since {to} has fewer", group.name);
            let event = context.record_event(&job, EventType::Normal, "Rebalancing", &message);
            return Ok(decision.with(context.request(&key.namespace, wish).and(event)));
        }
    }
    Ok(decision)
}

/// Whether nothing but constraints, CPU and memory decides where it goes. Other groups are left alone.
fn is_placed_by_room_alone(job: &JobSpec, group: &Group) -> bool {
    let has_preferences = job.affinities.len() + job.spreads.len() + group.affinities.len() + group.spreads.len() > 0;
    let has_data = group.ephemeral_disk.sticky || !group.volumes.is_empty();
    !has_preferences && !has_data && group.ports.iter().all(|port| port.fixed.is_none())
}

/// What is reserved on each node, and how the scheduler weighs that.
struct Room {
    reserved: HashMap<String, Resources>,
    algorithm: Algorithm,
}

impl Room {
    fn of(cluster: &Cluster) -> Result<Self, ObjectError> {
        let mut reserved = HashMap::new();
        for allocation in cluster.list::<Allocation>(None).flatten().filter(Allocation::should_run) {
            let sum = reserved.entry(allocation.spec.node_name).or_insert(Resources::NONE);
            *sum = *sum + allocation.spec.resources;
        }
        let config = cluster.get::<SchedulerConfig>("", SchedulerConfig::NAME)?;
        Ok(Self { reserved, algorithm: config.map(|config| config.spec).unwrap_or_default().algorithm })
    }
}

/// Where one group's instances are.
struct Layout<'a> {
    job: &'a JobSpec,
    group: &'a Group,
    count: u32,
    /// Those that are ready and not draining.
    nodes: &'a [Node],
    instances: Vec<&'a Allocation>,
    per_node: HashMap<&'a str, u32>,
}

impl<'a> Layout<'a> {
    fn new(job: &'a JobSpec, group: &'a Group, count: u32, nodes: &'a [Node], instances: Vec<&'a Allocation>) -> Self {
        let mut per_node = HashMap::new();
        instances.iter().for_each(|it| *per_node.entry(it.spec.node_name.as_str()).or_default() += 1);
        Self { job, group, count, nodes, instances, per_node }
    }

    fn on(&self, node: &Node) -> u32 {
        self.per_node.get(node.metadata.name.as_str()).copied().unwrap_or(0)
    }

    fn is_better(&self, node: &Node, allocation: &Allocation, home: &Node) -> bool {
        node.metadata.creation_timestamp > allocation.metadata.creation_timestamp && self.on(node) + 2 <= self.on(home)
    }

    /// The instances that some node would be better for, the most crowded first. None while the group can spare none.
    fn candidates(&self) -> Vec<(&'a Allocation, &'a Node)> {
        let with_home = |it: &'a Allocation| {
            let status = it.status.as_ref()?;
            let is_healthy = status.phase == AllocationPhase::Running && status.health == Health::Healthy;
            let home = self.nodes.iter().find(|node| node.metadata.name == it.spec.node_name)?;
            (is_healthy && it.spec.index < self.count).then_some((it, home))
        };
        let mut serving: Vec<_> = self.instances.iter().copied().filter_map(with_home).collect();
        let disrupted = (self.count as usize).saturating_sub(serving.len());
        let is_changing = self.instances.iter().any(|it| it.spec.role != Role::Primary);
        if is_changing || disrupted >= self.group.migrate.max_parallel as usize {
            return Vec::new();
        }
        serving.retain(|(it, home)| {
            it.spec.pinned.is_empty() && self.nodes.iter().any(|node| self.is_better(node, it, home))
        });
        serving.sort_by_key(|(it, home)| Reverse((self.on(home), it.spec.index)));
        serving
    }

    /// The node that the scheduler would choose, if that is sure and a better one.
    fn better_node(&self, allocation: &Allocation, home: &Node, room: &Room) -> Option<&'a Node> {
        let score = |node: &Node| {
            let capacity = node.status.info.capacity;
            let load =
                room.reserved.get(&node.metadata.name).copied().unwrap_or(Resources::NONE) + allocation.spec.resources;
            let cpu = load.cpu.as_millis() as f64 / capacity.cpu.as_millis().max(1) as f64;
            let fullness = (cpu + load.memory.get() as f64 / capacity.memory.get().max(1) as f64) / 2.0;
            let merit = if room.algorithm == Algorithm::Spread { 1.0 - fullness } else { fullness };
            let crowding = if self.on(node) == 0 { 0.0 } else { f64::from(self.on(node) + 1) / f64::from(self.count) };
            load.fits_in(capacity).then_some(merit - crowding)
        };
        let others = self.nodes.iter().filter(|node| node.metadata.name != home.metadata.name);
        let possible = others.filter(|node| self.qualifies(node, home) != Some(false));
        let scored: Vec<(f64, &Node)> = possible.filter_map(|node| Some((score(node)?, node))).collect();
        let best = scored.iter().map(|(score, _)| *score).max_by(f64::total_cmp)?;
        let winners: Vec<&Node> =
            scored.iter().filter(|(score, _)| *score >= best - 1e-9).map(|(_, node)| *node).collect();
        let is_good = |node: &&Node| self.qualifies(node, home) == Some(true) && self.is_better(node, allocation, home);
        winners.iter().all(is_good).then(|| winners[0])
    }

    /// Whether the group may run on `node`, given that it does on `home`. `None` when only the scheduler can tell.
    fn qualifies(&self, node: &Node, home: &Node) -> Option<bool> {
        let (job, info, at_home) = (self.job, &node.status.info, &home.status.info);
        let has_all = |there: &BTreeMap<String, DriverStatus>, here: &BTreeMap<String, DriverStatus>| {
            here.iter().all(|(name, it)| !it.available || there.get(name).is_some_and(|it| it.available))
        };
        let meets = |constraint: &Constraint| {
            let value = attribute(node, &constraint.attribute);
            match constraint.operator {
                Operator::Equal => Some(value == Some(constraint.value.as_str())),
                Operator::NotEqual => Some(value != Some(constraint.value.as_str())),
                Operator::DistinctHosts => None,
                _ => (value == attribute(home, &constraint.attribute)).then_some(true),
            }
        };
        let mut verdicts = vec![
            Some(!node.spec.unschedulable),
            Some(job.node_pool == "all" || job.node_pool == info.pool()),
            Some(job.datacenters.is_empty() || job.datacenters.contains(&info.datacenter)),
            (has_all(&info.drivers, &at_home.drivers) && has_all(&info.abilities, &at_home.abilities)).then_some(true),
        ];
        verdicts.extend(job.constraints.iter().chain(&self.group.constraints).map(meets));
        if verdicts.contains(&Some(false)) { Some(false) } else { verdicts.iter().all(Option::is_some).then_some(true) }
    }
}

fn attribute<'a>(node: &'a Node, path: &str) -> Option<&'a str> {
    let info = &node.status.info;
    match path.split_once('.')? {
        ("node", "name") => Some(&node.metadata.name),
        ("node", "id") => Some(&info.id),
        ("node", "datacenter") => Some(&info.datacenter),
        ("node", "class") if !info.class.is_empty() => Some(&info.class),
        ("node", "pool") => Some(info.pool()),
        ("attr", key) => info.attributes.get(key).map(String::as_str),
        ("meta", key) => info.meta.get(key).map(String::as_str),
        _ => None,
    }
}

/// Rebalances every service until `shutdown`.
pub async fn run(etcd: EtcdConfig, shutdown: impl Future<Output = ()>) -> Result<(), Failure> {
    let rebalancer = Controller::new("rebalancer", reconcile)
        .watches(|_: &Node, cluster| cluster.keys::<Job>())
        .watches(|_: &SchedulerConfig, cluster| cluster.keys::<Job>())
        .watches(|it: &Allocation, _| vec![ObjectKey::new(&it.metadata.namespace, &it.spec.job_ref.name)])
        .watches(|it: &Request, _| it.spec.job.iter().map(|job| ObjectKey::new(&it.metadata.namespace, job)).collect());
    Ok(Runtime::new(etcd, "rebalancer").with(rebalancer).run(shutdown).await?)
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    tracing_subscriber::fmt().init();
    let etcd = std::env::args().nth(1).ok_or("usage: rebalancer ETCD_URLS")?;
    let mut etcd = EtcdConfig::new(etcd.split(','));
    if let Some(folder) = std::env::var_os("ORCH_ETCD_TLS") {
        etcd = etcd.with_tls(folder);
    }
    run(etcd, async { drop(tokio::signal::ctrl_c().await) }).await
}
