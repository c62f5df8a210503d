//! End-to-end tests on real etcd and the real binaries. Each topic is a module.

#![allow(clippy::unwrap_used)]

mod dev;
mod harness;
mod harness_checks;
mod layers;
mod spine;
mod spine_api;
mod spine_scheduling;
