//! The same measures on a real Nomad, for comparison.

mod agents;
mod cleanup;
mod nodes;
mod place;
mod start;

use std::process::Command;

use serde_json::{Value, json};

pub use place::place;
pub use start::start;

#[derive(clap::Subcommand)]
pub enum Measure {
    /// Placements per second on simulated nodes
    Place(crate::place::Options),
    /// The time to start a task, and the memory of tasks and of an idle client
    Start(crate::start::Options),
}

pub fn run(measure: &Measure) -> Value {
    match measure {
        Measure::Place(options) => place(options),
        Measure::Start(options) => start(options),
    }
}

pub fn is_installed() -> bool {
    version().is_some()
}

fn version() -> Option<String> {
    let output = Command::new("nomad").arg("version").output().ok().filter(|output| output.status.success())?;
    String::from_utf8_lossy(&output.stdout).lines().next().map(Into::into)
}

fn peer() -> String {
    version().expect("nomad is not on PATH")
}

/// A service with one group `main`, whose one task runs `script` in `sh`.
fn job(name: &str, count: u32, megahertz: u32, script: &str) -> Value {
    let task = json!({
        "Name": "main",
        "Driver": "raw_exec",
        "Config": {"command": "/bin/sh", "args": ["-c", script]},
        "Resources": {"CPU": megahertz, "MemoryMB": 64},
        "LogConfig": {"MaxFiles": 1, "MaxFileSizeMB": 1},
    });
    let group = json!({"Name": "main", "Count": count, "Tasks": [task], "EphemeralDisk": {"SizeMB": 10}});
    json!({"Job": {"ID": name, "Type": "service", "Datacenters": ["dc1"], "TaskGroups": [group]}})
}
