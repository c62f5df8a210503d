//! The invariants of service discovery.

use std::collections::BTreeSet;

use super::agent::Agent;
use super::blueprint::SERVICE;
use super::ensure;
use super::history::History;
use crate::model::{Health, ServiceInstance};
use crate::state::{Cluster, ObjectKey, Presence};

fn ready_instances(cluster: &Cluster) -> impl Iterator<Item = ServiceInstance> {
    cluster.instances(&ObjectKey::new("default", SERVICE)).into_iter().filter(|instance| instance.ready)
}

pub(super) fn check_ready_instances(cluster: &Cluster) {
    for instance in ready_instances(cluster) {
        let alloc = cluster.allocation("default", &instance.allocation).unwrap();
        let is_wanted = alloc.should_run() && cluster.jobs()[&alloc.job()].owns(&alloc.spec().job_ref.uid);
        let is_in_reach = matches!(cluster.presence(alloc.node()), Presence::Connected | Presence::Silent);
        ensure!(is_wanted && is_in_reach, "every ready instance should run", "{} is ready", alloc.label());
    }
}

/// Once settled, discovery lists what the agents in reach really serve.
pub(super) fn check_listing(cluster: &Cluster, agents: &[Agent], history: &mut History) {
    let tasks = agents.iter().filter(|agent| agent.is_reachable).flat_map(|agent| &agent.tasks);
    let serving = tasks.filter(|(_, task)| task.status.health == Health::Healthy && !task.services().is_empty());
    let serving: BTreeSet<String> = serving.map(|(id, _)| id.clone()).collect();
    let listed: BTreeSet<String> = ready_instances(cluster).map(|instance| instance.allocation).collect();
    ensure!(listed == serving, "discovery lists what serves", "{listed:?} are ready, and {serving:?} serve");
    listed.iter().for_each(|_| history.count("ready instances checked"));
}
