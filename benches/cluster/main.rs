//! Measures a real controller and a durable etcd with stock limits. The last line printed is the result, in JSON.
//!
//! `cargo bench --bench cluster -- place --nodes 1000 --jobs 100 --count 100`

#![allow(clippy::unwrap_used)]

#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;
mod live;
mod place;
mod usage;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cluster", bin_name = "cargo bench --bench cluster --")]
enum Benchmark {
    /// Placements per second on simulated nodes
    Place(place::Options),
    /// Agents that hold leases, watch and report: the time until all is healthy
    Live(live::Options),
}

fn main() -> ExitCode {
    // Only `cargo bench` passes --bench. `cargo test --all-targets` runs this program too.
    let (marks, mut arguments): (Vec<_>, Vec<_>) = std::env::args().partition(|argument| argument == "--bench");
    if marks.is_empty() {
        return ExitCode::SUCCESS;
    }
    if arguments.len() == 1 {
        arguments.push("place".into());
    }
    let result = match Benchmark::parse_from(arguments) {
        Benchmark::Place(options) => place::run(&options),
        Benchmark::Live(options) => live::run(&options),
    };
    println!("{result}");
    if result["complete"] == true { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
