//! Real processes under real faults. `docs/faults.md` says how to run it and what it checks.

#![allow(clippy::unwrap_used)]

mod check;
mod failover;
#[path = "../e2e/harness/mod.rs"]
mod harness;
mod inject;
mod record;
mod rig;
mod schedule;
mod soak;
mod workload;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Injects faults into a cluster in network namespaces, and checks the invariants
    Run(schedule::Options),
    /// Churns a cluster, and checks that what it uses levels off
    Soak(soak::Options),
    /// Measures how long a dead node or leader takes to be replaced
    Failover(failover::Options),
}

fn main() -> ExitCode {
    let has_passed = match Command::parse() {
        Command::Run(options) => schedule::run(&options),
        Command::Soak(options) => soak::run(&options),
        Command::Failover(options) => failover::run(&options),
    };
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
