//! What etcd alone can do: new keys a second in large nested transactions, one in flight, until a watcher has seen all.
//!
//! The transactions compare nothing and are built before the clock starts, so no scheduler could be faster.

use std::time::Instant;

use clap::value_parser;
use etcd_client::{Txn, TxnOp};
use serde_json::{Value, json};

use crate::figures::rounded;
use crate::nodes;
use crate::rig::{PATIENCE, PREFIX, Store};
use crate::usage::cpu_seconds;
use crate::watch::Allocations;

/// etcd's stock limit of 128 holds for the two together.
const CHILDREN: usize = 10;
const PUTS_PER_CHILD: usize = 100;
/// As many as `place` packs on one node.
const KEYS_PER_NODE: u32 = 320;

#[derive(clap::Args)]
pub struct Options {
    /// New keys in all
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u32).range(1..))]
    keys: u32,
    /// The size of each value; `place` reports an allocation's as allocation_bytes
    #[arg(long, default_value_t = 410, value_parser = value_parser!(u32).range(1..=1400))]
    value_bytes: u32,
}

pub fn run(options: &Options) -> Value {
    let store = Store::start(None);
    let put = |index: u32| {
        let key =
            format!("{PREFIX}allocations/{}/default/{}", nodes::name(index / KEYS_PER_NODE), uuid::Uuid::new_v4());
        TxnOp::put(key, vec![b'x'; options.value_bytes as usize], None)
    };
    let puts: Vec<_> = (0..options.keys).map(put).collect();
    let children: Vec<_> = puts.chunks(PUTS_PER_CHILD).map(|puts| TxnOp::txn(Txn::new().and_then(puts))).collect();
    let transactions: Vec<_> = children.chunks(CHILDREN).map(|children| Txn::new().and_then(children)).collect();

    let (wanted, pid) = (options.keys as usize, store.cluster.etcd.pid());
    let (mut etcd, mut watch) = (store.etcd.kv_client(), Allocations::watch(&store));
    let (cpu_before, start) = (cpu_seconds(pid), Instant::now());
    let write = async {
        for transaction in transactions {
            etcd.txn(transaction).await.unwrap();
        }
    };
    let ((), seen) = store.finish("the keys", async { tokio::join!(write, watch.count_created(wanted, PATIENCE)) });
    let (seconds, cpu) = (start.elapsed().as_secs_f64(), cpu_seconds(pid) - cpu_before);
    json!({
        "command": "ceiling",
        "keys": options.keys,
        "value_bytes": options.value_bytes,
        "puts": CHILDREN * PUTS_PER_CHILD,
        "complete": seen == wanted && store.count("allocations/") == wanted,
        "seconds": rounded(seconds),
        "keys_per_second": rounded(seen as f64 / seconds),
        "etcd_cpu_seconds": rounded(cpu),
    })
}
