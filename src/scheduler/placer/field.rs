//! The nodes that qualify for a group, ranked by the job's preferences and kept within its limits.

use super::dimension::{AVOIDED, Dimension, Rule, Seat, UNIT};
use super::ranking::{Ranking, Score};
use super::taken::{Move, Taken};
use super::{Ask, Candidate};
use crate::model::{Group, JobSpec};
use crate::scheduler::filter::{Condition, Filter, Limit, Obstacle};
use crate::state::{Alloc, Cluster, Slots};

/// What a ranking's own part of the score measures.
#[derive(Clone, Copy)]
pub(super) enum Measure {
    Room,
    Victims,
}

pub(super) struct Field<'a> {
    cluster: &'a Cluster,
    slots: &'a Slots<'a>,
    group: &'a str,
    /// In order of name.
    pub candidates: Vec<Candidate<'a>>,
    affinities: Vec<i64>,
    /// Those with the fewest values first, which keeps the rankings' trees narrow at the top.
    dimensions: Vec<Dimension<'a>>,
    /// By measure. Each is built on first use, with one pass over the nodes.
    rankings: [Option<Ranking>; 2],
    moves_seen: usize,
}

impl<'a> Field<'a> {
    pub fn new(
        cluster: &'a Cluster,
        slots: &'a Slots<'a>,
        (job, group): (&'a JobSpec, &'a Group),
        filter: &Filter<'a>,
        count: u32,
    ) -> Self {
        let candidates: Vec<Candidate<'a>> = (cluster.nodes().iter())
            .filter_map(|(name, state)| Some(Candidate { name, state, info: filter.admits(name, state).ok()? }))
            .collect();
        let mut affinities = vec![0; candidates.len()];
        for affinity in job.affinities.iter().chain(&group.affinities) {
            let condition = Condition::new(&affinity.attribute, affinity.operator, &affinity.value);
            for (sum, node) in affinities.iter_mut().zip(&candidates) {
                *sum += i64::from(condition.is_met_by(node.name, node.info)) * i64::from(affinity.weight) * UNIT;
            }
        }
        let spreads = job.spreads.iter().chain(&group.spreads).map(|spread| Rule::Spread(spread, count));
        let rules = Limit::all(job, group).into_iter().map(Rule::Limit).chain(spreads);
        let mut dimensions: Vec<Dimension<'a>> = rules.map(|rule| Dimension::new(rule, &candidates)).collect();
        dimensions.sort_by_key(Dimension::width);

        let (group, rankings) = (group.name.as_str(), [None, None]);
        let mut field = Self { cluster, slots, group, candidates, affinities, dimensions, rankings, moves_seen: 0 };
        if !field.dimensions.is_empty() {
            for (group, id, slot) in
                slots.groups.iter().flat_map(|(group, it)| it.iter().map(|it| (*group, it.0, it.1)))
            {
                let oldest_first = [slot.outgoing, slot.primary, slot.canary].into_iter().flatten();
                oldest_first
                    .filter(|alloc| alloc.should_run())
                    .for_each(|alloc| field.count((group, *id), alloc.node()));
            }
        }
        field
    }

    /// Catches up with the plan, and turns to the slot that `ask` is for.
    pub fn focus(&mut self, ask: &Ask<'a>, taken: &Taken<'a>) {
        for Move { node, arrival } in &taken.moves[self.moves_seen..] {
            arrival.iter().for_each(|seat| self.count(*seat, node));
            self.raise(node);
        }
        self.moves_seen = taken.moves.len();
        ask.freeing.into_iter().for_each(|alloc| self.raise(alloc.node()));
        if self.dimensions.is_empty() {
            return;
        }

        let stays = |alloc: &&Alloc| alloc.should_run() && ask.freeing.is_none_or(|old| old.id() != alloc.id());
        let staying: Vec<_> = (self.slots.get(self.group, ask.slot).holders().filter(stays))
            .filter_map(|alloc| Some((alloc.node(), self.cluster.node(alloc.node())?.info()?)))
            .collect();
        for (level, dimension) in self.dimensions.iter_mut().enumerate() {
            for value in dimension.focus((self.group, ask.slot), &staying) {
                self.rankings.iter_mut().flatten().for_each(|ranking| ranking.raise_value(level, *value));
            }
        }
    }

    pub fn position(&self, node: &str) -> Option<usize> {
        self.candidates.binary_search_by_key(&node, |candidate| candidate.name).ok()
    }

    /// The limit that keeps the slot in focus off a candidate, if one does.
    pub fn check_limits(&self, position: usize) -> Result<(), Obstacle<'a>> {
        self.dimensions.iter().try_for_each(|dimension| match dimension.rule {
            Rule::Limit(limit) if dimension.preference(dimension.of_candidates[position]).is_none() => {
                Err(Obstacle::Constraint(limit.constraint))
            }
            _ => Ok(()),
        })
    }

    /// The best node for the slot in focus. `score` gives the part that `measure` names, or rules a node out.
    pub fn best(
        &mut self,
        measure: Measure,
        avoid: Option<&str>,
        score: impl Fn(Candidate<'a>) -> Option<Score>,
    ) -> Option<Candidate<'a>> {
        let Self { candidates, affinities, dimensions, rankings, .. } = self;
        let of_node = |position: usize| {
            let node = candidates[position];
            let preference = affinities[position] + if avoid == Some(node.name) { AVOIDED } else { 0 };
            Some(Score { preference, ..score(node)? })
        };
        let ranking = rankings[measure as usize].get_or_insert_with(|| {
            let levels: Vec<&[usize]> = dimensions.iter().map(|it| it.of_candidates.as_slice()).collect();
            Ranking::new(&levels, (0..candidates.len()).map(of_node))
        });
        let best = ranking.best(&|level, value| dimensions[level].preference(value), &of_node);
        avoid.into_iter().for_each(|node| self.raise(node));
        best.map(|position| self.candidates[position])
    }

    fn count(&mut self, seat: Seat<'a>, node: &'a str) {
        for (level, dimension) in self.dimensions.iter_mut().enumerate() {
            let Some(info) = self.cluster.node(node).and_then(|node| node.info()) else { return };
            if let Some(left) = dimension.count(self.group, seat, node, info) {
                self.rankings.iter_mut().flatten().for_each(|ranking| ranking.raise_value(level, left));
            }
        }
    }

    fn raise(&mut self, node: &str) {
        if let Some(position) = self.position(node) {
            self.rankings.iter_mut().flatten().for_each(|ranking| ranking.raise_node(position));
        }
    }
}
