//! End-to-end tests on real etcd and the real binaries. Each topic is a module.

#![allow(clippy::unwrap_used)]

mod harness;
mod harness_checks;
