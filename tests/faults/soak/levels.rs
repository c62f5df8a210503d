//! Compares the last third of a run with the third before it.

use serde::Serialize;

use super::sample::Sample;

const TOLERANCE_PERCENT: f64 = 5.0;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Level {
    pub name: String,
    /// The mean of each third.
    means: [f64; 3],
    change_percent: f64,
}

impl Level {
    pub fn holds(&self) -> bool {
        self.change_percent.abs() <= TOLERANCE_PERCENT
    }
}

pub fn compare(samples: &[Sample]) -> Vec<Level> {
    let third = samples.len() / 3;
    let level = |name: &String| {
        let sum = |part: usize| samples[part * third..][..third].iter().map(|sample| sample[name]).sum::<u64>();
        let means = [0, 1, 2].map(|part| sum(part) as f64 / third as f64);
        let change_percent = if sum(2) == sum(1) { 0.0 } else { (means[2] / means[1] - 1.0) * 100.0 };
        Level { name: name.clone(), means, change_percent }
    };
    samples[0].keys().map(level).collect()
}

pub fn print(levels: &[Level]) {
    println!("{:<28}{:>13}{:>13}{:>13}{:>9}", "mean of", "first third", "second third", "last third", "change");
    for level in levels {
        let Level { name, means: [first, second, last], change_percent } = level;
        let verdict = if level.holds() { "level" } else { "NOT LEVEL" };
        println!("{name:<28}{first:>13.1}{second:>13.1}{last:>13.1}{change_percent:>+8.1}%  {verdict}");
    }
}
