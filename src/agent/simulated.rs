//! An agent for benchmarks. Towards etcd it is a real one, and it leaves its machine alone: it has no data folder
//! and no port, starts no task, and passes every check.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::allocations::Allocations;
use super::controllers::Controllers;
use super::options::DEFAULT_LEASE_TTL;
use super::{Node, capacity, data, driver, inputs, registration, reporter, session};
use crate::model::{Bytes, Cpu, NodeInfo, Resources, ability};
use crate::server::ListenOptions;
use crate::store::{Etcd, EtcdConfig};

/// Runs a node of 8 cores and 64Gi, on connections of its own. Returns only when it cannot have its name.
pub(crate) async fn run(config: EtcdConfig, name: String) -> anyhow::Result<()> {
    let etcd = Etcd::connect(&config).await?;
    let controllers = Controllers::new(etcd.clone(), ListenOptions::default(), Vec::new())?;
    let fingerprint = fingerprint(&name);
    let node = Arc::new(Node {
        name,
        is_simulated: true,
        data: data::DataDir::nowhere(fingerprint.id.clone()),
        credentials: Vec::new(),
        shim: Ok(Default::default()),
        docker: driver::Engine::new(false).await,
        isolation: driver::Isolation::lacking("the node is simulated"),
        inputs: inputs::Source::new(Arc::new(controllers), None)?,
        artifact_limit: Bytes::from_mib(0),
        own_tls: None,
        etcd_tls: None,
        capacity: capacity::Capacity::new(fingerprint.capacity),
        contact: registration::Contact::new(DEFAULT_LEASE_TTL.into()),
        reporter: reporter::Reporter::default(),
        handles: Mutex::default(),
        stopping_tasks: CancellationToken::new(),
        halted: CancellationToken::new(),
        fingerprint,
    });
    let mut allocations = Allocations::new(&node);
    let follower = session::Follower { node: &node, etcd: &etcd, config: &config, allocations: &mut allocations };
    Err(follower.run().await.into())
}

fn fingerprint(name: &str) -> NodeInfo {
    let abilities = [ability::SANDBOX, ability::USER, ability::LIMITS, ability::SECRETS_IN_MEMORY];
    let able: Result<(), String> = Ok(());
    NodeInfo {
        id: uuid::Uuid::new_v4().to_string(),
        datacenter: "dc1".into(),
        ip: Some([127, 0, 0, 1].into()),
        // Nothing can listen there.
        address: "127.0.0.1:0".into(),
        capacity: Resources { cpu: Cpu::from_millis(8000), memory: Bytes::from_mib(64 << 10) },
        abilities: abilities.into_iter().map(|ability| (ability.into(), able.clone().into())).collect(),
        attributes: [("kernel.name".into(), "linux".into()), ("hostname".into(), name.into())].into(),
        ..NodeInfo::default()
    }
}
