//! The connected nodes in order of how full they are, so that a placement need not look at them all.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Resources;

/// A node's capacity, and what is reserved of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Load {
    pub capacity: Resources,
    pub used: Resources,
}

impl Load {
    /// From 0 to 1.
    pub fn fullness(self) -> f64 {
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        let ([cpu, memory], [all_cpu, all_memory]) = (numbers(self.used), numbers(self.capacity));
        (share(cpu, all_cpu) + share(memory, all_memory)) / 2.0
    }

    /// The bits of a float that is not negative sort as it does.
    fn rank(self) -> Rank {
        (self.fullness().to_bits(), numbers(self.used))
    }
}

fn numbers(resources: Resources) -> [u64; 2] {
    [resources.cpu.as_millis(), resources.memory.get()]
}

type Rank = (u64, [u64; 2]);

/// By capacity, because only among nodes of one size is the order the same whatever is added to them.
#[derive(Debug, Default)]
pub(crate) struct Loads(BTreeMap<[u64; 2], BTreeMap<Rank, Level>>);

/// The nodes that have one load.
#[derive(Debug)]
pub(crate) struct Level {
    pub load: Load,
    pub nodes: BTreeSet<String>,
}

impl Loads {
    /// For each size of node, its levels from the emptiest to the fullest.
    pub fn by_size(&self) -> impl Iterator<Item = impl DoubleEndedIterator<Item = &Level>> {
        self.0.values().map(BTreeMap::values)
    }

    pub(super) fn shift(&mut self, node: &str, from: Option<Load>, to: Option<Load>) {
        let name = from.and_then(|load| self.take(node, load));
        if let Some(load) = to {
            let levels = self.0.entry(numbers(load.capacity)).or_default();
            let level = levels.entry(load.rank()).or_insert_with(|| Level { load, nodes: BTreeSet::new() });
            level.nodes.insert(name.unwrap_or_else(|| node.to_owned()));
        }
    }

    fn take(&mut self, node: &str, load: Load) -> Option<String> {
        let levels = self.0.get_mut(&numbers(load.capacity))?;
        let nodes = &mut levels.get_mut(&load.rank())?.nodes;
        let name = nodes.take(node);
        if nodes.is_empty() {
            levels.remove(&load.rank());
        }
        if levels.is_empty() {
            self.0.remove(&numbers(load.capacity));
        }
        name
    }
}
