//! End-to-end tests on real etcd and the real binaries. Each topic is a module.

#![allow(clippy::unwrap_used)]

mod agent_checks;
mod agent_recovery;
mod agent_rig;
mod agent_tasks;
mod bad_input;
mod batch_and_gc;
mod canaries;
mod cli_change;
mod cli_client;
mod cli_files;
mod cli_inspect;
mod counts;
mod dev;
mod disconnect;
mod docker;
mod docker_engine;
mod drain;
mod founding_faults;
mod guarantees;
mod harness;
mod harness_checks;
mod history;
mod layers;
mod leadership;
mod loops;
mod rollouts;
mod scenario;
mod spine;
mod spine_api;
mod spine_scheduling;
mod system_jobs;
