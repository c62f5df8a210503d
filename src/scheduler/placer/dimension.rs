//! Where a job's slots are, by the values of one attribute: for a spread, or for a `distinct*` limit.

use std::collections::{BTreeMap, HashMap};

use super::Candidate;
use crate::model::{NodeInfo, Spread};
use crate::scheduler::filter::Limit;
use crate::state::SlotId;

/// The preference that a weight of 1 gives: to a node that meets an affinity, or to a value that is one
/// instance further from its share of a spread.
pub(super) const UNIT: i64 = 10_000;
/// Last resorts, each beyond any sum of those before it.
const NO_SHARE: i64 = -(1 << 44);
const NO_VALUE: i64 = -(1 << 48);
const BESIDE_ITS_PREDECESSOR: i64 = -(1 << 52);
pub(super) const AVOIDED: i64 = -(1 << 60);

#[derive(Clone, Copy)]
pub(super) enum Rule<'a> {
    Limit(Limit<'a>),
    /// Of a group with that count.
    Spread(&'a Spread, u32),
}

pub(super) type Seat<'a> = (&'a str, SlotId<'a>);

pub(super) struct Dimension<'a> {
    pub rule: Rule<'a>,
    numbers: HashMap<Option<&'a str>, usize>,
    values: Vec<Value>,
    /// The number of each candidate's value.
    pub of_candidates: Vec<usize>,
    /// How many values the candidates have, and how many of those no target names.
    offered: usize,
    untargeted: usize,
    /// The values that each slot counts towards.
    seats: BTreeMap<Seat<'a>, Vec<usize>>,
    /// Those of the slot that is being filled, and the ones among them where an instance of it goes on running.
    own: Vec<usize>,
    staying: Vec<usize>,
}

struct Value {
    is_missing: bool,
    percent: Option<u8>,
    slots: u32,
}

impl<'a> Dimension<'a> {
    pub fn new(rule: Rule<'a>, candidates: &[Candidate<'a>]) -> Self {
        let mut this = Self {
            rule,
            numbers: HashMap::new(),
            values: Vec::new(),
            of_candidates: Vec::new(),
            offered: 0,
            untargeted: 0,
            seats: BTreeMap::new(),
            own: Vec::new(),
            staying: Vec::new(),
        };
        this.of_candidates = candidates.iter().map(|node| this.number(node.name, node.info)).collect();
        this.offered = this.values.iter().filter(|value| !value.is_missing).count();
        this.untargeted = this.values.iter().filter(|value| !value.is_missing && value.percent.is_none()).count();
        this
    }

    pub fn width(&self) -> usize {
        self.offered
    }

    fn number(&mut self, name: &'a str, info: &'a NodeInfo) -> usize {
        let (attribute, targets) = match self.rule {
            Rule::Limit(limit) => (limit.attribute, &[][..]),
            Rule::Spread(spread, _) => (spread.attribute.as_str(), spread.targets.as_slice()),
        };
        let text = info.attribute(name, attribute);
        *self.numbers.entry(text).or_insert_with(|| {
            let percent = targets.iter().find(|target| Some(target.value.as_str()) == text).map(|it| it.percent);
            self.values.push(Value { is_missing: text.is_none(), percent, slots: 0 });
            self.values.len() - 1
        })
    }

    /// Counts an instance of a slot, for the placing of `group`. A limit counts the slot wherever it has
    /// one. A spread counts it where its latest is, and gives the value that it has left.
    pub fn count(&mut self, group: &str, seat: Seat<'a>, name: &'a str, info: &'a NodeInfo) -> Option<usize> {
        let (counts, moves) = match self.rule {
            Rule::Limit(limit) => (limit.group.is_none() || seat.0 == group, false),
            Rule::Spread(_, count) => (seat.0 == group && seat.1 < SlotId::Index(count), true),
        };
        let value = counts.then(|| self.number(name, info))?;
        let held = self.seats.entry(seat).or_default();
        let left = held.pop_if(|_| moves);
        left.into_iter().for_each(|left| self.values[left].slots -= 1);
        if !held.contains(&value) {
            held.push(value);
            self.values[value].slots += 1;
        }
        left
    }

    /// Leaves `seat` out of the counts until the next call, and gives the values that this favours.
    pub fn focus(&mut self, seat: Seat<'a>, staying: &[(&'a str, &'a NodeInfo)]) -> &[usize] {
        self.staying = staying.iter().map(|(name, info)| self.number(name, info)).collect();
        self.own = self.seats.get(&seat).cloned().unwrap_or_default();
        &self.own
    }

    /// For one more instance at that value. `None` rules it out.
    pub fn preference(&self, number: usize) -> Option<i64> {
        let value = &self.values[number];
        let others = value.slots - u32::from(self.own.contains(&number));
        match self.rule {
            Rule::Limit(limit) if others >= limit.most => None,
            Rule::Limit(limit) if others + 1 == limit.most && self.staying.contains(&number) => {
                Some(BESIDE_ITS_PREDECESSOR)
            }
            Rule::Limit(_) => Some(0),
            Rule::Spread(..) if value.is_missing => Some(NO_VALUE),
            Rule::Spread(spread, count) => Some(self.pull(spread, f64::from(count), value, f64::from(others))),
        }
    }

    /// Values fill up to their shares in proportion, so that the lowest slots, which a smaller count keeps,
    /// are spread too. What rounding leaves goes to the largest remainders. It falls as `has` grows.
    fn pull(&self, spread: &Spread, count: f64, value: &Value, has: f64) -> i64 {
        let rest = (100.0 - spread.targets.iter().map(|target| f64::from(target.percent)).sum::<f64>()).max(0.0);
        let share = match value.percent {
            Some(percent) => count * f64::from(percent) / 100.0,
            None => count * rest / (100 * self.untargeted.max(1)) as f64,
        };
        let instances = match has + 1.0 <= share {
            true => (1.0 - (has + 0.5) / share) * count / self.offered.max(1) as f64,
            false => share - has - 1.0,
        };
        let pull = (instances * UNIT as f64).round() as i64 * i64::from(spread.weight);
        if share > 0.0 { pull } else { pull + NO_SHARE }
    }
}
