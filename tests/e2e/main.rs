//! End-to-end tests on real etcd and the real binaries. Each topic is a module.

#![allow(clippy::unwrap_used)]

mod agent_checks;
mod agent_recovery;
mod agent_rig;
mod agent_tasks;
mod bad_input;
mod cli_change;
mod cli_client;
mod cli_files;
mod cli_inspect;
mod dev;
mod docker;
mod docker_engine;
mod harness;
mod harness_checks;
mod layers;
mod leadership;
mod spine;
mod spine_api;
mod spine_scheduling;
