//! Measures a real controller and a durable etcd with stock limits. The last line printed is the result, in JSON.
//!
//! `cargo bench --bench cluster` runs every measure, and this runs one:
//! `cargo bench --bench cluster -- place --nodes 1000 --jobs 100 --count 100`

#![allow(clippy::unwrap_used)]

mod all;
mod ceiling;
mod figures;
#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;
mod live;
mod nodes;
mod nomad;
mod place;
mod rig;
mod scale;
mod start;
mod submit;
mod table;
mod usage;
mod verify;
mod watch;

use std::process::ExitCode;

use clap::Parser;
use serde_json::Value;

#[derive(Parser)]
#[command(name = "cluster", bin_name = "cargo bench --bench cluster --")]
enum Benchmark {
    /// Every measure as a table, beside Nomad if `nomad` is on PATH (the default)
    All(all::Options),
    /// Placements per second on simulated nodes
    Place(place::Options),
    /// New keys per second that etcd alone commits
    Ceiling(ceiling::Options),
    /// The time from apply to a task's first instruction, and the memory of tasks and of an idle agent
    Start(start::Options),
    /// A million allocations, and what changes cost at that size
    Scale(scale::Options),
    /// Agents that hold leases, watch and report: the time until all is healthy
    Live(live::Options),
    /// One measure on Nomad alone
    #[command(subcommand)]
    Nomad(nomad::Measure),
}

impl Benchmark {
    fn run(&self) -> Value {
        match self {
            Self::All(options) => all::run(options),
            Self::Place(options) => place::run(options),
            Self::Ceiling(options) => ceiling::run(options),
            Self::Start(options) => start::run(options),
            Self::Scale(options) => scale::run(options),
            Self::Live(options) => live::run(options),
            Self::Nomad(measure) => nomad::run(measure),
        }
    }
}

fn main() -> ExitCode {
    // Only `cargo bench` passes --bench. `cargo test --all-targets` runs this program too.
    let (marks, mut arguments): (Vec<_>, Vec<_>) = std::env::args().partition(|argument| argument == "--bench");
    if marks.is_empty() {
        return ExitCode::SUCCESS;
    }
    if arguments.get(1).is_none_or(|first| first.starts_with("--") && first != "--help") {
        arguments.insert(1, "all".into());
    }
    let benchmark = Benchmark::parse_from(arguments);
    let result = figures::attempt(|| benchmark.run());
    println!("{result}");
    if result["complete"] == true { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
