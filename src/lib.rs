//! orch runs services, batch and system jobs on Linux machines, and keeps its state in etcd.
//!
//! [`model`] has the resource types, [`client`] speaks to the API, and [`runtime`] runs reconcilers
//! against a [`state::Cluster`] that follows etcd.

mod agent;
#[doc(hidden)]
pub mod cli;
pub mod client;
mod controllers;
#[doc(hidden)]
pub mod daemon;
mod manifest;
pub mod model;
mod net;
pub mod runtime;
mod scheduler;
mod server;
#[cfg(test)]
mod simulation;
pub mod state;
pub mod store;
