//! Simulated nodes: keys in etcd that hold a lease which needs no renewal, and run nothing.

use std::time::Duration;

use etcd_client::{PutOptions, Txn, TxnOp};
use orch::model::NodeLease;
use serde_json::json;

use crate::rig::{PREFIX, Store, until};

pub const RACKS: u32 = 10;
const DAY: i64 = 24 * 60 * 60;

pub fn name(index: u32) -> String {
    format!("node-{index}")
}

/// Returns when the controller has recorded them all.
pub fn register(store: &Store, nodes: u32) {
    let lease = store.finish("a lease", store.etcd.lease_client().grant(DAY, None)).unwrap().id();
    let unused_port = store.cluster.port();
    let put = |index: u32| {
        let node = json!({
            "apiVersion": "orch.io/v1",
            "kind": "NodeLease",
            "metadata": {"name": name(index)},
            "spec": {
                "id": uuid::Uuid::new_v4().to_string(),
                "datacenter": "dc1",
                "address": format!("127.0.0.1:{unused_port}"),
                "capacity": {"cpu": "8", "memory": "64Gi"},
                "portRange": "20000-32000",
                "drivers": {"process": {"available": true}},
                "attributes": {"kernel.name": "linux"},
                "meta": {"rack": format!("rack-{}", index % RACKS)},
            },
        });
        let value = serde_json::to_vec(&serde_json::from_value::<NodeLease>(node).unwrap()).unwrap();
        TxnOp::put(lease_key(index), value, Some(PutOptions::new().with_lease(lease)))
    };
    commit(store, (0..nodes).map(put).collect());
    until("every node to be recorded", Duration::from_millis(50), || store.count("nodes/") == nodes as usize);
}

/// Does what etcd does when their leases run out.
pub fn lose(store: &Store, nodes: &[u32]) {
    commit(store, nodes.iter().map(|index| TxnOp::delete(lease_key(*index), None)).collect());
}

fn lease_key(index: u32) -> String {
    format!("{PREFIX}nodeleases/{}", name(index))
}

fn commit(store: &Store, operations: Vec<TxnOp>) {
    for batch in operations.chunks(100) {
        store.finish("the nodes' keys", store.etcd.kv_client().txn(Txn::new().and_then(batch))).unwrap();
    }
}
