//! The best node for a group that has no preferences or limits, found without a look at the others.
//!
//! Nodes come in the order of the best score that their load allows, and only until none can beat one already seen.
//! As in a ranking, the heap holds upper bounds, which are corrected when they come to the top.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::Ask;
use super::dimension::AVOIDED;
use super::ranking::{Score, UNKNOWN};
use super::taken::Taken;
use crate::model::{Algorithm, Resources};
use crate::state::{Level, Load, Loads};

/// The higher score wins, and then the earlier name.
type Entry<'a> = (Score, Reverse<&'a str>);

pub(super) struct Shortlist<'a> {
    /// For each size of node, those that have room and have not come up yet, best first.
    queues: Vec<Box<dyn Iterator<Item = Entry<'a>> + 'a>>,
    /// The next of each queue.
    heads: BinaryHeap<(Entry<'a>, usize)>,
    seen: BinaryHeap<Entry<'a>>,
    /// What each node that has come up is in `seen` under, if it is there. Other copies there are stale.
    bounds: HashMap<&'a str, Option<Score>>,
    moves_seen: usize,
}

impl<'a> Shortlist<'a> {
    pub fn new(loads: &'a Loads, demand: Resources, algorithm: Algorithm) -> Self {
        let entries = move |level: &'a Level| {
            let load = Load { used: level.load.used + demand, ..level.load };
            let has_room = load.used.cpu <= load.capacity.cpu && load.used.memory <= load.capacity.memory;
            let bound = Score::of_load(load, algorithm, 0.0);
            has_room.then_some(&level.nodes).into_iter().flatten().map(move |name| (bound, Reverse(name.as_str())))
        };
        let (mut queues, mut heads) = (Vec::new(), BinaryHeap::new());
        for levels in loads.by_size() {
            let mut queue: Box<dyn Iterator<Item = Entry<'a>>> = match algorithm {
                Algorithm::Spread => Box::new(levels.flat_map(entries)),
                _ => Box::new(levels.rev().flat_map(entries)),
            };
            heads.extend(queue.next().map(|head| (head, queues.len())));
            queues.push(queue);
        }
        Self { queues, heads, seen: BinaryHeap::new(), bounds: HashMap::new(), moves_seen: 0 }
    }

    /// `score` is a node's true score, or rules it out.
    pub fn best(
        &mut self,
        ask: Ask<'a>,
        taken: &Taken<'a>,
        score: impl Fn(&'a str) -> Option<Score>,
    ) -> Option<&'a str> {
        // The queues know nothing of this plan, and a score for one instance holds for no other where it is special.
        let special = || ask.freeing.map(|alloc| alloc.node()).into_iter().chain(ask.avoid);
        taken.moves[self.moves_seen..].iter().map(|step| step.node).chain(special()).for_each(|node| self.raise(node));
        self.moves_seen = taken.moves.len();
        let best = self.search(|node| {
            Some(Score { preference: if ask.avoid == Some(node) { AVOIDED } else { 0 }, ..score(node)? })
        });
        special().for_each(|node| self.raise(node));
        best
    }

    fn search(&mut self, score: impl Fn(&'a str) -> Option<Score>) -> Option<&'a str> {
        loop {
            if self.heads.peek().map(|(head, _)| head) > self.seen.peek() {
                let ((_, Reverse(node)), queue) = self.heads.pop()?;
                self.heads.extend(self.queues[queue].next().map(|head| (head, queue)));
                if !self.bounds.contains_key(node) {
                    self.set(node, score(node));
                }
                continue;
            }
            let &(bound, Reverse(node)) = self.seen.peek()?;
            let now = (self.bounds.get(node) == Some(&Some(bound))).then(|| score(node));
            if now == Some(Some(bound)) {
                return Some(node);
            }
            self.seen.pop();
            now.into_iter().for_each(|now| self.set(node, now));
        }
    }

    fn raise(&mut self, node: &'a str) {
        self.set(node, Some(UNKNOWN));
    }

    fn set(&mut self, node: &'a str, bound: Option<Score>) {
        self.bounds.insert(node, bound);
        self.seen.extend(bound.map(|bound| (bound, Reverse(node))));
    }
}
