//! The best node for each instance in turn, without a look at every node.
//!
//! Nodes are the leaves of a tree with one level for each attribute that is spread over or limited,
//! so a placement changes the score of one branch and not of all its nodes. Each heap holds upper
//! bounds. A score that has fallen is corrected when it comes to the top; one that may have risen
//! must be reported.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use crate::model::Algorithm;
use crate::state::Load;

/// Higher is better, and each field decides before the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Score {
    /// The highest priority that is preempted, negated.
    pub mildness: i64,
    /// From affinities and spreads.
    pub preference: i64,
    pub fit: i64,
}

impl Score {
    /// The load's fullness or emptiness, less `crowding`.
    pub fn of_load(load: Load, algorithm: Algorithm, crowding: f64) -> Self {
        let merit = if algorithm == Algorithm::Spread { 1.0 - load.fullness() } else { load.fullness() };
        Self { fit: ((merit - crowding) * 1e12) as i64, ..Self::default() }
    }
}

pub(super) const UNKNOWN: Score = Score { mildness: i64::MAX, preference: 0, fit: 0 };
const ROOT: usize = 0;

struct Entry {
    parent: usize,
    /// What it is in its parent's heap under, if it is there. Other copies there are stale.
    bound: Option<Score>,
}

struct Branch {
    entry: Entry,
    value: usize,
    children: BinaryHeap<(Score, Reverse<usize>)>,
}

pub(super) struct Ranking {
    leaves: Vec<Entry>,
    branches: Vec<Branch>,
    /// By level and value.
    branches_of: HashMap<(usize, usize), Vec<usize>>,
    depth: usize,
}

impl Ranking {
    /// `levels` has each node's value at each level. A node without a score is out until it is raised.
    pub fn new(levels: &[&[usize]], scores: impl ExactSizeIterator<Item = Option<Score>>) -> Self {
        let branch = |parent, value| Branch {
            entry: Entry { parent, bound: Some(UNKNOWN) },
            value,
            children: BinaryHeap::new(),
        };
        let (mut branches, mut leaves) = (vec![branch(ROOT, 0)], Vec::with_capacity(scores.len()));
        let mut branches_of: HashMap<_, Vec<usize>> = HashMap::new();
        let mut children = HashMap::new();
        for (node, bound) in scores.enumerate() {
            let parent = levels.iter().enumerate().fold(ROOT, |parent, (level, values)| {
                *children.entry((parent, values[node])).or_insert_with(|| {
                    let new = branches.len();
                    branches.push(branch(parent, values[node]));
                    branches[parent].children.push((UNKNOWN, Reverse(new)));
                    branches_of.entry((level, values[node])).or_default().push(new);
                    new
                })
            });
            if let Some(score) = bound {
                branches[parent].children.push((score, Reverse(node)));
            }
            leaves.push(Entry { parent, bound });
        }
        Self { leaves, branches, branches_of, depth: levels.len() }
    }

    /// `of_value` gives the preference for a value at a level. `None` from either rules out.
    pub fn best(
        &mut self,
        of_value: &dyn Fn(usize, usize) -> Option<i64>,
        of_node: &dyn Fn(usize) -> Option<Score>,
    ) -> Option<usize> {
        self.best_under(ROOT, 0, of_value, of_node).map(|(_, node)| node)
    }

    fn best_under(
        &mut self,
        branch: usize,
        level: usize,
        of_value: &dyn Fn(usize, usize) -> Option<i64>,
        of_node: &dyn Fn(usize) -> Option<Score>,
    ) -> Option<(Score, usize)> {
        let is_leaf = level == self.depth;
        loop {
            let &(bound, Reverse(child)) = self.branches[branch].children.peek()?;
            if self.entry(is_leaf, child).bound != Some(bound) {
                self.branches[branch].children.pop();
                continue;
            }
            let found = match is_leaf {
                true => of_node(child).map(|score| (score, child)),
                false => of_value(level, self.branches[child].value).and_then(|preference| {
                    let (score, node) = self.best_under(child, level + 1, of_value, of_node)?;
                    Some((Score { preference: score.preference + preference, ..score }, node))
                }),
            };
            let score = found.map(|(score, _)| score);
            if score == Some(bound) {
                return found;
            }
            self.entry(is_leaf, child).bound = score;
            let siblings = &mut self.branches[branch].children;
            siblings.pop();
            siblings.extend(score.map(|score| (score, Reverse(child))));
        }
    }

    pub fn raise_node(&mut self, node: usize) {
        self.raise(true, node);
    }

    pub fn raise_value(&mut self, level: usize, value: usize) {
        for branch in self.branches_of.get(&(level, value)).cloned().unwrap_or_default() {
            self.raise(false, branch);
        }
    }

    fn raise(&mut self, is_leaf: bool, index: usize) {
        let entry = self.entry(is_leaf, index);
        let parent = entry.parent;
        if entry.bound.replace(UNKNOWN) != Some(UNKNOWN) {
            self.branches[parent].children.push((UNKNOWN, Reverse(index)));
        }
        if parent != ROOT {
            self.raise(false, parent);
        }
    }

    fn entry(&mut self, is_leaf: bool, index: usize) -> &mut Entry {
        if is_leaf { &mut self.leaves[index] } else { &mut self.branches[index].entry }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn it_finds_what_a_scan_would_after_a_few_looks() {
        const NODES: usize = 1000;
        let mut rng = fastrand::Rng::with_seed(1);
        let levels: [Vec<usize>; 2] = [3, 10].map(|values| (0..NODES).map(|_| rng.usize(..values)).collect());
        let mut fits: Vec<i64> = (0..NODES).map(|_| rng.i64(0..1000)).collect();
        let mut preferences = [[0i64; 10]; 2];
        let score = |fit: i64| (fit > 100).then_some(Score { fit, ..Score::default() });
        let mut ranking = Ranking::new(&[&levels[0], &levels[1]], fits.iter().copied().map(score));
        let looks = Cell::new(0);

        for _ in 0..500 {
            let of_node = |node: usize| {
                looks.set(looks.get() + 1);
                score(fits[node])
            };
            let best = ranking.best(&|level, value| Some(preferences[level][value]), &of_node).unwrap();
            let total = |node: usize| {
                score(fits[node]).map(|it| (preferences[0][levels[0][node]] + preferences[1][levels[1][node]], it))
            };
            assert_eq!(total(best), (0..NODES).filter_map(total).max());

            (0..2).for_each(|level| preferences[level][levels[level][best]] -= 1);
            fits[best] -= 300;
            let (node, value) = (rng.usize(..NODES), rng.usize(..10));
            (fits[node], preferences[1][value]) = (fits[node] + 200, preferences[1][value] + 1);
            ranking.raise_node(node);
            ranking.raise_value(1, value);
        }
        assert!(looks.get() < 500 * 30, "{} looks", looks.get());
    }
}
