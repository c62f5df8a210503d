//! Choosing a node and ports: the fullest node that fits, unless the group is there already.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::filter::{Filter, Obstacle};
use crate::model::{Group, JobSpec, NodeInfo, Resources, Unplaced};
use crate::state::{Alloc, Claim, Cluster, NodeState, Presence};

/// What the plan so far has taken on each node. What it has freed is not there to be taken, because
/// the step that frees it may not land.
#[derive(Default)]
pub(super) struct Taken<'a>(HashMap<&'a str, (Resources, BTreeSet<u16>)>);

/// One instance's wishes beyond what its group asks.
#[derive(Clone, Copy)]
pub(super) struct Ask<'a> {
    /// For system jobs, the only node that will do.
    pub only: Option<&'a str>,
    /// Stopped by the same change, so its room may be used.
    pub freeing: Option<&'a Alloc>,
    /// Used only if no other node fits.
    pub avoid: Option<&'a str>,
}

pub(super) struct Placement<'a> {
    pub node: &'a str,
    pub ports: BTreeMap<String, u16>,
    pub claim: Claim,
    pub state: &'a NodeState,
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    name: &'a str,
    state: &'a NodeState,
    info: &'a NodeInfo,
}

/// Places instances of one group at one version.
pub(super) struct Placer<'a> {
    cluster: &'a Cluster,
    group: &'a Group,
    filter: Filter<'a>,
    resources: Resources,
    count: u32,
    /// How many of the group's instances each node has.
    neighbours: HashMap<&'a str, u32>,
    candidates: Vec<Candidate<'a>>,
    /// Scores and positions in `candidates`. Built on first use, with one pass over the nodes.
    ranking: Option<BinaryHeap<(i64, Reverse<usize>)>>,
    ruled_out: BTreeMap<Obstacle<'a>, u32>,
}

impl<'a> Placer<'a> {
    pub fn new(
        cluster: &'a Cluster,
        job: &'a JobSpec,
        group: &'a Group,
        count: u32,
        live: impl Iterator<Item = &'a Alloc>,
    ) -> Self {
        let mut neighbours = HashMap::new();
        for alloc in live {
            *neighbours.entry(alloc.node()).or_default() += 1;
        }
        let (filter, resources) = (Filter::new(job, group), group.resources());
        Self {
            cluster,
            group,
            filter,
            resources,
            count,
            neighbours,
            candidates: Vec::new(),
            ranking: None,
            ruled_out: BTreeMap::new(),
        }
    }

    pub fn resources(&self) -> Resources {
        self.resources
    }

    /// Whether the node qualifies, capacity aside.
    pub fn admits(&self, name: &str) -> bool {
        self.candidate(name).is_some()
    }

    /// Finds room and adds it to `taken`. `salt` spreads the choice of dynamic ports.
    pub fn place(&mut self, ask: Ask<'a>, salt: &str, taken: &mut Taken<'a>) -> Option<Placement<'a>> {
        let freeing = ask.freeing.filter(|alloc| alloc.should_run());
        let (candidate, ports) = match ask.only {
            Some(name) => {
                let candidate = self.candidate(name)?;
                let ports = self.fit(candidate, freeing, salt, taken);
                (candidate, ports.map_err(|obstacle| *self.ruled_out.entry(obstacle).or_default() += 1).ok()?)
            }
            None => self.choose(freeing, ask.avoid, salt, taken)?,
        };

        let freed = freeing.filter(|alloc| alloc.node() == candidate.name);
        let resources = self.resources - freed.map_or(Resources::NONE, |alloc| alloc.spec().resources);
        let claim = Claim { node: candidate.name.to_owned(), resources, ports: ports.values().copied().collect() };
        let (used, used_ports) = taken.0.entry(candidate.name).or_insert((Resources::NONE, BTreeSet::new()));
        *used = *used + resources;
        used_ports.extend(&claim.ports);
        *self.neighbours.entry(candidate.name).or_default() += u32::from(freed.is_none());
        Some(Placement { node: candidate.name, ports, claim, state: candidate.state })
    }

    /// Why the instances that found no node did not.
    pub fn explain(&self, count: u32) -> Unplaced {
        explain(self.cluster, count, &self.ruled_out)
    }

    fn candidate(&self, name: &str) -> Option<Candidate<'a>> {
        let (name, state) = self.cluster.nodes().get_key_value(name)?;
        Some(Candidate { name, state, info: self.filter.admits(name, state).ok()? })
    }

    fn choose(
        &mut self,
        freeing: Option<&'a Alloc>,
        avoid: Option<&str>,
        salt: &str,
        taken: &Taken<'a>,
    ) -> Option<(Candidate<'a>, BTreeMap<String, u16>)> {
        let mut ranking = self.ranking.take().unwrap_or_else(|| self.rank(taken));
        let mut avoided = None;
        let mut best = None;
        while let Some(&(ranked_score, Reverse(position))) = ranking.peek() {
            let candidate = self.candidates[position];
            let score = self.score(candidate, None, taken);
            match self.fit(candidate, None, salt, taken) {
                // Every instance asks the same, so a node that is too full for one is out for all.
                Err(obstacle) => {
                    *self.ruled_out.entry(obstacle).or_default() += 1;
                    ranking.pop();
                }
                Ok(_) if score != ranked_score => {
                    ranking.pop();
                    ranking.push((score, Reverse(position)));
                }
                Ok(ports) if avoid == Some(candidate.name) => {
                    avoided = ranking.pop().map(|entry| (entry, candidate, ports))
                }
                Ok(ports) => {
                    best = Some((score, candidate, ports));
                    break;
                }
            }
        }
        if let Some((entry, candidate, ports)) = avoided {
            ranking.push(entry);
            best = best.or(Some((i64::MIN, candidate, ports)));
        }
        self.ranking = Some(ranking);

        let in_its_place = freeing.and_then(|old| {
            let candidate = self.candidate(old.node())?;
            let score = if avoid == Some(candidate.name) { i64::MIN } else { self.score(candidate, freeing, taken) };
            Some((score, candidate, self.fit(candidate, freeing, salt, taken).ok()?))
        });
        // On a tie the last one wins, which keeps an instance where its image and files are.
        best.into_iter()
            .chain(in_its_place)
            .max_by_key(|(score, ..)| *score)
            .map(|(_, candidate, ports)| (candidate, ports))
    }

    fn rank(&mut self, taken: &Taken<'a>) -> BinaryHeap<(i64, Reverse<usize>)> {
        let mut scores = Vec::new();
        for (name, state) in self.cluster.nodes().iter().filter(|(_, state)| state.presence() != Presence::Gone) {
            let candidate = self.filter.admits(name, state).map(|info| Candidate { name, state, info });
            match candidate.and_then(|candidate| self.check_room(candidate, None, taken).map(|()| candidate)) {
                Ok(candidate) => {
                    scores.push((self.score(candidate, None, taken), Reverse(self.candidates.len())));
                    self.candidates.push(candidate);
                }
                Err(obstacle) => *self.ruled_out.entry(obstacle).or_default() += 1,
            }
        }
        scores.into()
    }

    /// What the node would have reserved with one more instance. `freeing` counts if it is there.
    fn load_with_one_more(&self, node: Candidate<'_>, freeing: Option<&Alloc>, taken: &Taken<'_>) -> Resources {
        let planned = taken.0.get(node.name).map_or(Resources::NONE, |(resources, _)| *resources);
        let freed =
            freeing.filter(|alloc| alloc.node() == node.name).map_or(Resources::NONE, |alloc| alloc.spec().resources);
        node.state.used() + planned + self.resources - freed
    }

    /// Fullness from 0 to 1, less the share of the group that would sit on this one node. So a
    /// small group spreads out, and a large one packs.
    fn score(&self, node: Candidate<'_>, freeing: Option<&Alloc>, taken: &Taken<'_>) -> i64 {
        let (load, capacity) = (self.load_with_one_more(node, freeing, taken), node.info.capacity);
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        let fullness = (share(load.cpu.as_millis(), capacity.cpu.as_millis())
            + share(load.memory.get(), capacity.memory.get()))
            / 2.0;
        let neighbours =
            self.neighbours.get(node.name).copied().unwrap_or(0).saturating_sub(u32::from(freeing.is_some()));
        let crowding = if neighbours == 0 { 0.0 } else { share(u64::from(neighbours) + 1, u64::from(self.count)) };
        ((fullness - crowding) * 1e12) as i64
    }

    fn check_room(&self, node: Candidate<'_>, freeing: Option<&Alloc>, taken: &Taken<'_>) -> Result<(), Obstacle<'a>> {
        match self.load_with_one_more(node, freeing, taken) {
            load if load.cpu > node.info.capacity.cpu => Err(Obstacle::Cpu),
            load if load.memory > node.info.capacity.memory => Err(Obstacle::Memory),
            _ => Ok(()),
        }
    }

    /// The ports that an instance would get there, if it fits.
    fn fit(
        &self,
        node: Candidate<'_>,
        freeing: Option<&Alloc>,
        salt: &str,
        taken: &Taken<'_>,
    ) -> Result<BTreeMap<String, u16>, Obstacle<'a>> {
        self.check_room(node, freeing, taken)?;
        let freeing = freeing.filter(|alloc| alloc.node() == node.name);
        let is_planned = |port: u16| taken.0.get(node.name).is_some_and(|(_, ports)| ports.contains(&port));
        let is_freed = |port: u16| freeing.is_some_and(|alloc| alloc.spec().ports.values().any(|held| *held == port));
        let is_unheld = |port: u16| node.state.port_holders(port) == u32::from(is_freed(port)) && !is_planned(port);

        let mut ports = BTreeMap::new();
        for (name, port) in self.group.ports.iter().filter_map(|port| Some((&port.name, port.fixed?))) {
            if !is_unheld(port) {
                return Err(Obstacle::Port(port));
            }
            ports.insert(name.clone(), port);
        }
        for name in self.group.ports.iter().filter(|port| port.fixed.is_none()).map(|port| &port.name) {
            let range = node.info.port_range.ports();
            let mut hasher = DefaultHasher::new();
            (salt, name).hash(&mut hasher);
            let start = (hasher.finish() % range.len() as u64) as usize;
            let unheld = || {
                let rotated = range.clone().skip(start).chain(range.clone().take(start));
                rotated.filter(|port| is_unheld(*port) && !ports.values().any(|chosen| chosen == port))
            };
            // The last resort is a port whose holder is still stopping: the agent waits for that to end.
            let port = unheld().find(|port| node.state.port_is_idle(*port)).or_else(|| unheld().next());
            ports.insert(name.clone(), port.ok_or(Obstacle::DynamicPorts)?);
        }
        Ok(ports)
    }
}

pub(super) fn explain(cluster: &Cluster, count: u32, ruled_out: &BTreeMap<Obstacle<'_>, u32>) -> Unplaced {
    let nodes = cluster.nodes().values().filter(|node| node.presence() != Presence::Gone).count();
    let ruled_out = ruled_out.iter().map(|(obstacle, nodes)| (obstacle.to_string(), *nodes)).collect();
    Unplaced { count, nodes: u32::try_from(nodes).unwrap_or(u32::MAX), ruled_out }
}
