//! A deterministic simulation of a whole cluster: the real engine, loops and committer, between a
//! model of etcd and models of the agents, on a virtual clock. See `docs/simulation.md`.

mod agent;
mod always;
mod blueprint;
mod discovery;
mod etcd;
mod history;
mod launches;
mod operator;
mod placeable;
mod quota;
mod rehearsal;
mod replica;
mod settled;
mod turns;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

use world::World;

const FIXED_SEEDS: u64 = 100;

#[derive(Debug)]
struct Violation {
    invariant: String,
    message: String,
}

/// Ends the run. Unlike a panic it prints nothing, so that the report is all that there is to read.
fn violated(invariant: &str, message: String) -> ! {
    resume_unwind(Box::new(Violation { invariant: invariant.into(), message }))
}

macro_rules! ensure {
    ($holds:expr, $invariant:expr, $($message:tt)*) => {
        if !$holds {
            $crate::simulation::violated($invariant, format!($($message)*))
        }
    };
}
use ensure;

/// A history costs more than the run, so it is kept only on request.
fn simulate(seed: u64, keeps_history: bool) -> (World, Option<Violation>) {
    let mut world = World::new(seed, keeps_history);
    let violation = catch_unwind(AssertUnwindSafe(|| world.run())).err().map(|payload| {
        let panicked = |_| Violation { invariant: "no panic".into(), message: "see its message above".into() };
        payload.downcast().map_or_else(panicked, |violation| *violation)
    });
    crate::state::Change::lower_transaction_limit(None);
    (world, violation)
}

fn run_seeds(seeds: Range<u64>) {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let (mut failures, mut counts) = (Vec::new(), BTreeMap::new());
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < seeds.end)
        {
            let (world, violation) = simulate(seed, false);
            world.history.counts.into_iter().for_each(|(what, count)| *counts.entry(what).or_insert(0) += count);
            if let Some(Violation { invariant, message }) = violation {
                println!("seed {seed} breaks \"{invariant}\": {message}");
                failures.push(seed);
            }
            if (seed + 1 - seeds.start).is_multiple_of(5000) {
                println!("reached seed {seed}");
            }
        }
        (failures, counts)
    };
    let (mut failures, mut totals) = (Vec::new(), BTreeMap::new());
    std::thread::scope(|scope| {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        for worker in (0..threads).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
            let (failed, counts) = worker.join().unwrap();
            failures.extend(failed);
            counts.into_iter().for_each(|(what, count)| *totals.entry(what).or_insert(0) += count);
        }
    });

    if let Some(&seed) = failures.iter().min() {
        let engine_log = tracing_subscriber::fmt().with_test_writer().without_time().finish();
        let (world, violation) = tracing::subscriber::with_default(engine_log, || simulate(seed, true));
        let Violation { invariant, message } = violation.expect("a seed that failed fails again");
        println!("{}", world.history.text());
        panic!(
            "{} of the seeds {seeds:?} failed. The history above is that of seed {seed}, which breaks \
             \"{invariant}\": {message}\nReplay it with: make simulate SEEDS=1 FIRST={seed}",
            failures.len()
        );
    }
    println!("the seeds {seeds:?} passed, with:");
    totals.iter().for_each(|(what, count)| println!("{count:>12} {what}"));
}

#[test]
fn every_invariant_holds_through_changes_and_faults() {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    let first = setting("ORCH_SIMULATION_FIRST").unwrap_or(0);
    run_seeds(first..first + setting("ORCH_SIMULATION_SEEDS").unwrap_or(FIXED_SEEDS));
}

#[test]
fn a_seed_gives_the_same_history_every_time() {
    let [one, again, other] = [1, 1, 2].map(|seed| simulate(seed, true).0.history.text());
    assert!(one == again && one != other);
}
