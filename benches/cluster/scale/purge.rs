//! GC after a purge: from deleting jobs until their keys are gone.
//!
//! GC waits for each agent to report that its allocation has stopped. Those reports are written here, on the clock.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use etcd_client::{Compare, CompareOp, EventType, KeyValue, Txn, TxnOp};
use orch::model::{Allocation, AllocationReport, Desired};
use serde_json::{Value, json};

use super::Subject;
use crate::figures::rounded;
use crate::rig::{PREFIX, Store, until};
use crate::submit;
use crate::watch::Allocations;

/// As many as an agent puts in one transaction.
const REPORTS_AT_ONCE: usize = 64;

pub fn run(subject: &mut Subject, jobs: u32) -> Value {
    let Subject { rig, expected } = subject;
    rig.settle();
    let names: Vec<String> = (0..jobs).map(submit::job_name).collect();
    let allocations: u32 = names.iter().filter_map(|name| expected.jobs.remove(name)).sum();
    let watch = Allocations::watch(&rig.store);

    let start = Instant::now();
    let delete = async |name: &str| {
        submit::send(rig.http.delete(rig.url(&format!("namespaces/default/jobs/{name}")))).await;
    };
    let both = async { tokio::join!(submit::for_each_job(jobs, delete), stop(&rig.store, watch, allocations)) };
    let ((), reported_at) = rig.store.finish("the allocations to be collected", both);
    for name in &names {
        for prefix in [format!("jobversions/default/{name}/"), format!("jobstatus/default/{name}")] {
            until(&format!("{prefix} to go"), Duration::from_millis(10), || rig.store.count(&prefix) == 0);
        }
    }
    json!({
        "jobs": jobs,
        "allocations": allocations,
        "last_report_seconds": rounded((reported_at - start).as_secs_f64()),
        "seconds": rounded(start.elapsed().as_secs_f64()),
    })
}

/// Answers each stop with a final report until `wanted` allocations are gone. Tells when it wrote the last.
async fn stop(store: &Store, mut watch: Allocations, wanted: u32) -> Instant {
    let (mut etcd, mut reported, mut gone) = (store.etcd.kv_client(), HashSet::new(), 0);
    let mut reported_at = Instant::now();
    while gone < wanted {
        let mut reports = Vec::new();
        for event in watch.next().await.events() {
            let pair = event.kv().unwrap();
            if event.event_type() == EventType::Delete {
                gone += u32::from(reported.remove(pair.key()));
            } else if let Some(report) = final_report(pair).filter(|_| reported.insert(pair.key().to_vec())) {
                reports.push(report);
            }
        }
        for batch in reports.chunks(REPORTS_AT_ONCE) {
            etcd.txn(Txn::new().and_then(batch)).await.unwrap();
            reported_at = Instant::now();
        }
    }
    reported_at
}

/// Like an agent's, it is guarded on the allocation still being there. A lost node reports nothing.
fn final_report(pair: &KeyValue) -> Option<TxnOp> {
    let Allocation { metadata, spec, .. } = serde_json::from_slice(pair.value()).unwrap();
    let stop = spec.stop.filter(|_| spec.desired == Desired::Stop && !spec.lost)?;
    let report = json!({
        "apiVersion": "orch.io/v1",
        "kind": "AllocationReport",
        "metadata": {"name": metadata.name, "namespace": metadata.namespace},
        "nodeName": spec.node_name,
        "status": {
            "phase": "Complete",
            "observedVersion": spec.job_ref.version,
            "finishedAt": stop.at,
            "tasks": {"main": {"state": "Dead"}},
        },
    });
    let value = serde_json::to_vec(&serde_json::from_value::<AllocationReport>(report).unwrap()).unwrap();
    let key = format!("{PREFIX}allocstatus/{}/{}/{}", spec.node_name, metadata.namespace, metadata.name);
    let exists = Compare::version(pair.key(), CompareOp::Greater, 0);
    Some(TxnOp::txn(Txn::new().when([exists]).and_then([TxnOp::put(key, value, None)])))
}
