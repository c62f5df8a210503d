//! Choosing a node for an instance, what it gets there, and what must make way for it.

mod dimension;
mod field;
mod ranking;
mod room;
mod shortlist;
mod taken;
#[cfg(test)]
mod tests;
mod victims;

use std::collections::{BTreeMap, HashMap};

use field::{Field, Measure};
use ranking::Score;
use room::{Demand, Room};
use shortlist::Shortlist;
pub(super) use taken::Taken;
pub(super) use victims::Preemptible;

use super::filter::{Filter, Limit, Obstacle};
use crate::model::{Algorithm, Exclusive, Group, JobSpec, NodeInfo, Pinned, Resources, Unplaced};
use crate::state::{Alloc, Claim, Cluster, Load, NodeState, Presence, SlotId, Slots};

/// One instance's wishes beyond what its group asks.
#[derive(Clone, Copy)]
pub(super) struct Ask<'a> {
    pub slot: SlotId<'a>,
    /// Stopped by the same change, so its room may be used.
    pub freeing: Option<&'a Alloc>,
    /// Used if it fits, whatever its score.
    pub prefer: Option<&'a str>,
    /// Used only if no other node fits.
    pub avoid: Option<&'a str>,
}

pub(super) struct Placement<'a> {
    pub node: &'a str,
    pub state: &'a NodeState,
    pub ports: BTreeMap<String, u16>,
    pub pinned: BTreeMap<String, Pinned>,
    pub claim: Claim,
    /// To be stopped by the same change.
    pub victims: Vec<&'a Alloc>,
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
    slots: &'a Slots<'a>,
    job: &'a JobSpec,
    filter: Filter<'a>,
    packing: Packing<'a>,
    preemptible: Option<Preemptible<'a>>,
    /// For a group that likes all nodes equally. It then needs the field only when none has room.
    shortlist: Option<Shortlist<'a>>,
    /// Made on first use. A job for every node has no choice to make.
    field: Option<Field<'a>>,
    /// The last instance that had a choice and found no node.
    refused: Option<Ask<'a>>,
    /// What kept the instances that had no choice off their nodes.
    ruled_out: BTreeMap<Obstacle<'a>, u32>,
}

/// What decides between nodes that the job likes equally.
struct Packing<'a> {
    demand: Demand<'a>,
    algorithm: Algorithm,
    count: u32,
    /// How many of the group's instances each node has.
    neighbours: HashMap<&'a str, u32>,
}

impl<'a> Placer<'a> {
    pub fn new(
        cluster: &'a Cluster,
        slots: &'a Slots<'a>,
        (job, group): (&'a JobSpec, &'a Group),
        count: u32,
        preemptible: Option<Preemptible<'a>>,
    ) -> Self {
        let mut neighbours = HashMap::new();
        for alloc in slots.in_group(&group.name).flat_map(|(_, slot)| slot.holders()).filter(|it| it.should_run()) {
            *neighbours.entry(alloc.node()).or_default() += 1;
        }
        let algorithm = cluster.scheduler_settings().algorithm;
        let (filter, packing) =
            (Filter::new(job, group), Packing { demand: Demand::of(group), algorithm, count, neighbours });
        let is_indifferent = [&job.affinities, &group.affinities].iter().all(|it| it.is_empty())
            && [&job.spreads, &group.spreads].iter().all(|it| it.is_empty())
            && Limit::all(job, group).is_empty();
        Self {
            shortlist: is_indifferent.then(|| Shortlist::new(cluster.loads(), packing.demand.resources, algorithm)),
            cluster,
            slots,
            job,
            filter,
            packing,
            preemptible,
            field: None,
            refused: None,
            ruled_out: BTreeMap::new(),
        }
    }

    pub fn resources(&self) -> Resources {
        self.packing.demand.resources
    }

    /// Whether the node qualifies, capacity aside.
    pub fn admits(&self, name: &str) -> bool {
        self.candidate(name).is_some()
    }

    /// Says whether the node lacks something that the group needs, and if so counts that for [`Self::explain`].
    pub fn count_lack(&mut self, name: &str) -> bool {
        let obstacle = self.cluster.node(name).and_then(|node| self.filter.admits(name, node).err());
        let Some(lack) = obstacle.filter(|obstacle| obstacle.is_lack()) else { return false };
        *self.ruled_out.entry(lack).or_default() += 1;
        true
    }

    /// Finds room and adds it to `taken`. `salt` spreads the choice of dynamic ports.
    pub fn place(&mut self, ask: Ask<'a>, salt: &str, taken: &mut Taken<'a>) -> Option<Placement<'a>> {
        let ask = Ask { freeing: ask.freeing.filter(|alloc| alloc.should_run()), ..ask };
        let (node, fits) = match ask.slot {
            SlotId::Node(name) => self.try_node(name, ask, taken)?,
            SlotId::Index(_) => self.choose(ask, taken)?,
        };
        let demand = &self.packing.demand;
        let (mut room, victims) = match fits {
            true => (Room::at_present(node, taken, ask.freeing), Vec::new()),
            false => {
                let (_, victims) = self.preemptible.as_ref()?.clear(node, demand, ask.freeing, taken)?;
                (Room::afterwards(node, taken, ask.freeing), victims)
            }
        };
        victims.iter().for_each(|victim| room.vacate(victim));
        let (ports, pinned) = (room.ports(demand, salt), room.pinned(demand));
        let exclusives =
            ports.values().copied().map(Exclusive::Port).chain(pinned.values().flat_map(Pinned::exclusives)).collect();
        let claim =
            Claim { node: node.name.to_owned(), resources: demand.resources - room.vacated, exclusives, quota: None };

        // It needs room that another step frees, so it is only pencilled in, and placed by the next plan.
        let must_wait = !fits && taken.is_being_vacated(node.name);
        let planned = taken.arrive(node.name, &demand.group.name, ask.slot);
        planned.claimed = planned.claimed + claim.resources;
        planned.added = planned.added + demand.resources;
        planned.exclusives.extend(claim.exclusives.iter().cloned());
        victims.iter().copied().chain(ask.freeing.filter(|_| must_wait)).for_each(|alloc| taken.leave(alloc));
        taken.has_preempted |= !fits;
        *self.packing.neighbours.entry(node.name).or_default() += u32::from(!ask.replaces_on(node.name));
        (!must_wait).then_some(Placement { node: node.name, state: node.state, ports, pinned, claim, victims })
    }

    /// Why the instances that found no node did not.
    pub fn explain(&mut self, count: u32, taken: &Taken<'a>) -> Unplaced {
        let mut ruled_out = self.ruled_out.clone();
        if let (Some(ask), Some(field)) = (self.refused, &mut self.field) {
            field.focus(&ask, taken);
            for (name, state) in self.cluster.nodes().iter().filter(|(_, state)| state.presence() != Presence::Gone) {
                let verdict = self.filter.admits(name, state).and_then(|info| {
                    field.position(name).map_or(Ok(()), |position| field.check_limits(position))?;
                    Room::at_present(Candidate { name, state, info }, taken, ask.freeing).check(&self.packing.demand)
                });
                if let Err(obstacle) = verdict {
                    *ruled_out.entry(obstacle).or_default() += 1;
                }
            }
        }
        explain(self.cluster, count, &ruled_out)
    }

    fn candidate(&self, name: &str) -> Option<Candidate<'a>> {
        Candidate::named(name, self.cluster, &self.filter)
    }

    /// The node if it qualifies, and whether the instance fits there as it is.
    fn try_node(&mut self, name: &str, ask: Ask<'a>, taken: &Taken<'a>) -> Option<(Candidate<'a>, bool)> {
        let node = self.candidate(name)?;
        let verdict = Room::at_present(node, taken, ask.freeing).check(&self.packing.demand);
        if let Err(obstacle) = verdict {
            *self.ruled_out.entry(obstacle).or_default() += 1;
        }
        Some((node, verdict.is_ok()))
    }

    /// The best node, and whether the instance fits there as it is.
    fn choose(&mut self, ask: Ask<'a>, taken: &Taken<'a>) -> Option<(Candidate<'a>, bool)> {
        let packing = &self.packing;
        if let Some(shortlist) = &mut self.shortlist {
            let candidate = |name: &str| Candidate::named(name, self.cluster, &self.filter);
            let score = |name: &str| packing.score(candidate(name)?, ask, taken);
            let preferred = ask.prefer.filter(|name| score(name).is_some());
            if let Some(node) = preferred.or_else(|| shortlist.best(ask, taken, score)).and_then(candidate) {
                return Some((node, true));
            }
        }
        let field = self.field.get_or_insert_with(|| {
            Field::new(self.cluster, self.slots, (self.job, packing.demand.group), &self.filter, packing.count)
        });
        field.focus(&ask, taken);
        let score = |node| packing.score(node, ask, taken);
        let preferred = ask.prefer.and_then(|name| field.position(name)).filter(|it| field.check_limits(*it).is_ok());
        let preferred = preferred.map(|position| field.candidates[position]).filter(|node| score(*node).is_some());
        if let Some(node) = preferred.or_else(|| field.best(Measure::Room, ask.avoid, score)) {
            return Some((node, true));
        }
        self.refused = Some(ask);
        let preemptible = self.preemptible.as_ref()?;
        let score = |node| Some(preemptible.clear(node, &packing.demand, ask.freeing, taken)?.0);
        Some((field.best(Measure::Victims, ask.avoid, score)?, false))
    }
}

impl<'a> Candidate<'a> {
    fn named(name: &str, cluster: &'a Cluster, filter: &Filter<'a>) -> Option<Self> {
        let (name, state) = cluster.nodes().get_key_value(name)?;
        Some(Self { name, state, info: filter.admits(name, state).ok()? })
    }
}

impl Ask<'_> {
    fn replaces_on(&self, node: &str) -> bool {
        self.freeing.is_some_and(|alloc| alloc.node() == node)
    }
}

impl<'a> Packing<'a> {
    /// Fullness from 0 to 1, or emptiness, less the share of the group that would sit on this one node.
    /// So a small group spreads out, and a large one packs. `None` if the instance does not fit.
    fn score(&self, node: Candidate<'a>, ask: Ask<'a>, taken: &Taken<'a>) -> Option<Score> {
        let room = Room::at_present(node, taken, ask.freeing);
        room.check(&self.demand).ok()?;
        let load = Load { capacity: node.info.capacity, used: room.load_with(&self.demand) };
        let stays = ask.replaces_on(node.name);
        let neighbours = self.neighbours.get(node.name).copied().unwrap_or(0).saturating_sub(u32::from(stays));
        let crowding = if neighbours == 0 { 0.0 } else { f64::from(neighbours + 1) / f64::from(self.count.max(1)) };
        let score = Score::of_load(load, self.algorithm, crowding);
        // A tie keeps an instance where its image and files are.
        Some(Score { fit: score.fit + i64::from(stays), ..score })
    }
}

pub(super) fn explain(cluster: &Cluster, count: u32, obstacles: &BTreeMap<Obstacle<'_>, u32>) -> Unplaced {
    // Each agent may word its reason differently, and an evaluation must stay small.
    const MOST_REASONS: usize = 20;

    let nodes = cluster.nodes().values().filter(|node| node.presence() != Presence::Gone).count();
    let mut ruled_out = BTreeMap::new();
    for (position, (obstacle, nodes)) in obstacles.iter().enumerate() {
        let obstacle = match *obstacle {
            Obstacle::Ability(ability, _) if position >= MOST_REASONS => Obstacle::Ability(ability, ""),
            other => other,
        };
        *ruled_out.entry(obstacle.to_string()).or_default() += nodes;
    }
    Unplaced { count, nodes: u32::try_from(nodes).unwrap_or(u32::MAX), ruled_out, refusal: String::new() }
}
