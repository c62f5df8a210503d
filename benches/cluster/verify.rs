//! Checks the outcome of a measure against etcd and the audit. It reads one node's allocations at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use etcd_client::GetOptions;
use futures::StreamExt;
use orch::model::{Allocation, AllocationSpec, Desired, Diagnosis};

use crate::nodes::{self, RACKS};
use crate::rig::{PREFIX, Rig, until};
use crate::submit;

const READS_AT_ONCE: usize = 4;

/// What a settled cluster should hold.
pub struct Expected {
    pub nodes: u32,
    /// Each job's count, by name.
    pub jobs: BTreeMap<String, u32>,
    pub spread: bool,
    /// All allocations on these are lost, and no others.
    pub lost_nodes: Vec<u32>,
}

pub struct Census {
    /// The nodes that have something to run.
    pub used_nodes: Vec<u32>,
    /// The mean size of a stored allocation.
    pub allocation_bytes: usize,
}

struct Tally {
    filled: Vec<bool>,
    per_rack: [u32; RACKS as usize],
}

/// Panics unless every slot has exactly one allocation, no other job has any, and the audit is clean.
pub fn verify(rig: &Rig, expected: &Expected) -> Census {
    audit(rig);
    let empty = |count: u32| Tally { filled: vec![false; count as usize], per_rack: Default::default() };
    let mut tallies: BTreeMap<&str, Tally> =
        expected.jobs.iter().map(|(name, count)| (&**name, empty(*count))).collect();
    let (mut used_nodes, mut keys, mut bytes) = (Vec::new(), 0, 0);

    let options = GetOptions::new().with_prefix().with_revision(rig.store.revision());
    let read = async |node: u32| {
        let mut etcd = rig.store.etcd.kv_client().max_decoding_message_size(usize::MAX);
        (node, etcd.get(format!("{PREFIX}allocations/{}/", nodes::name(node)), Some(options.clone())).await.unwrap())
    };
    let mut answers = futures::stream::iter(0..expected.nodes).map(read).buffered(READS_AT_ONCE);
    while let Some((node, answer)) = rig.store.finish("a node's allocations", answers.next()) {
        let is_lost = expected.lost_nodes.contains(&node);
        used_nodes.extend((!is_lost && !answer.kvs().is_empty()).then_some(node));
        for pair in answer.kvs() {
            (keys, bytes) = (keys + 1, bytes + pair.value().len());
            let spec = serde_json::from_slice::<Allocation>(pair.value()).unwrap().spec;
            let tally = tallies.get_mut(&*spec.job_ref.name).unwrap_or_else(|| panic!("no such job: {spec:?}"));
            assert!(spec.lost == is_lost, "wrongly taken as lost, or as not lost: {spec:?}");
            if !is_lost {
                tally.add(node, &spec);
            }
        }
    }
    assert_eq!(rig.store.count("allocations/"), keys, "all allocations, and those on known nodes");
    for (name, Tally { filled, per_rack }) in tallies {
        assert_eq!(filled.iter().filter(|is_filled| !**is_filled).count(), 0, "empty slots of {name}");
        let share = (filled.len() as u32).div_ceil(RACKS.min(expected.nodes));
        assert!(!expected.spread || per_rack.iter().all(|count| *count <= share), "racks of {name}: {per_rack:?}");
    }
    Census { used_nodes, allocation_bytes: bytes / keys.max(1) }
}

impl Tally {
    fn add(&mut self, node: u32, spec: &AllocationSpec) {
        let slot = self.filled.get_mut(spec.index as usize).unwrap_or_else(|| panic!("beyond the count: {spec:?}"));
        assert!(spec.desired == Desired::Run, "stopped for no reason: {spec:?}");
        assert!(!std::mem::replace(slot, true), "the second in its slot: {spec:?}");
        self.per_rack[(node % RACKS) as usize] += 1;
    }
}

/// What holds only once the cluster has settled is given time to.
fn audit(rig: &Rig) {
    until("a clean audit", Duration::from_secs(2), || {
        let answer = rig.store.finish("the audit", submit::send(rig.http.get(rig.url("diagnosis"))));
        let findings = serde_json::from_str::<Diagnosis>(&answer).unwrap().findings;
        assert_eq!(findings.iter().find(|one| !one.once_settled).map(|one| &one.message), None, "the audit's finding");
        if let Some(first) = findings.first() {
            eprintln!("  the audit has {} findings so far, such as: {}", findings.len(), first.message);
        }
        findings.is_empty()
    });
}
