//! etcd's history, replayed. A claim of "never" is checked at every revision, where polling would miss a moment.

use std::collections::{BTreeMap, BTreeSet};

use etcd_client::{Client, EventType, WatchOptions};
use orch::model::{Allocation, AllocationPhase, AllocationReport, Deployment, DeploymentPhase, Desired, Health};
use orch::store::EtcdConfig;
use serde_json::Value;

use crate::harness::{Cluster, DEADLINE};

/// A put, or without a value a delete.
pub struct Write {
    pub revision: i64,
    pub key: String,
    pub value: Option<Value>,
}

/// Every write since etcd started.
pub fn writes(cluster: &Cluster) -> Vec<Write> {
    let last = cluster.etcd.revision();
    let replay = async {
        let mut client = Client::connect([cluster.etcd.url()], None).await.unwrap();
        let options = WatchOptions::new().with_prefix().with_start_revision(1);
        let mut stream = client.watch(EtcdConfig::DEFAULT_PREFIX, Some(options)).await.unwrap();
        let mut writes: Vec<Write> = Vec::new();
        while writes.last().is_none_or(|write| write.revision < last) {
            for event in stream.message().await.unwrap().unwrap().events() {
                let pair = event.kv().unwrap();
                writes.push(Write {
                    revision: pair.mod_revision(),
                    key: pair.key_str().unwrap()[EtcdConfig::DEFAULT_PREFIX.len()..].into(),
                    value: (event.event_type() == EventType::Put)
                        .then(|| serde_json::from_slice(pair.value()).unwrap()),
                });
            }
        }
        writes
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(DEADLINE, replay).await.expect("etcd did not replay its history") })
}

/// One job at one revision.
#[derive(Clone, Debug, Default)]
pub struct Moment {
    pub revision: i64,
    pub allocations: BTreeMap<String, Allocation>,
    pub rollouts: BTreeMap<u64, DeploymentPhase>,
}

impl Moment {
    pub fn count(&self, which: impl Fn(&Allocation) -> bool) -> usize {
        self.allocations.values().filter(|allocation| which(allocation)).count()
    }
}

/// Wanted, running and healthy.
pub fn serves(allocation: &Allocation) -> bool {
    let is_healthy = allocation.status.as_ref().is_some_and(|status| status.health == Health::Healthy);
    is_healthy && allocation.spec.desired == Desired::Run && phase(allocation) == AllocationPhase::Running
}

/// Its processes may exist, whether it is wanted or not.
pub fn is_live(allocation: &Allocation) -> bool {
    !phase(allocation).is_terminal()
}

pub fn phase(allocation: &Allocation) -> AllocationPhase {
    allocation.spec.phase(allocation.status.as_ref())
}

/// A job at each revision so far.
pub struct History(pub Vec<Moment>);

impl History {
    pub fn of(cluster: &Cluster, job: &str) -> Self {
        let (mut now, mut moments) = (Moment::default(), Vec::new());
        for transaction in writes(cluster).chunk_by(|a, b| a.revision == b.revision) {
            for Write { revision, key, value } in transaction {
                now.revision = *revision;
                let (table, name) = (key.split('/').next().unwrap(), key.rsplit('/').next().unwrap());
                let is_own = value.as_ref().is_some_and(|value| value["spec"]["jobRef"]["name"] == job);
                match (table, value.clone()) {
                    ("allocations", None) => drop(now.allocations.remove(name)),
                    ("allocations", Some(value)) if is_own => {
                        let mut allocation: Allocation = serde_json::from_value(value).unwrap();
                        allocation.status = now.allocations.remove(name).and_then(|earlier| earlier.status);
                        now.allocations.insert(name.into(), allocation);
                    }
                    ("allocstatus", Some(value)) if now.allocations.contains_key(name) => {
                        let report: AllocationReport = serde_json::from_value(value).unwrap();
                        now.allocations.get_mut(name).unwrap().status = Some(report.status);
                    }
                    ("deployments", Some(value)) if is_own => {
                        let Deployment { spec, status, .. } = serde_json::from_value(value).unwrap();
                        now.rollouts.insert(spec.job_ref.version, status.phase);
                    }
                    _ => {}
                }
            }
            moments.push(now.clone());
        }
        Self(moments)
    }

    pub fn since(mut self, revision: i64) -> Self {
        self.0.retain(|moment| moment.revision >= revision);
        self
    }

    /// The most allocations of a kind that there were at one time.
    pub fn most(&self, which: impl Fn(&Allocation) -> bool) -> usize {
        self.0.iter().map(|moment| moment.count(&which)).max().unwrap()
    }

    pub fn fewest(&self, which: impl Fn(&Allocation) -> bool) -> usize {
        self.0.iter().map(|moment| moment.count(&which)).min().unwrap()
    }

    /// Every allocation that there has been, as it first appeared, oldest first.
    pub fn created(&self) -> Vec<&Allocation> {
        let mut seen = BTreeSet::new();
        let all = self.0.iter().flat_map(|moment| moment.allocations.values());
        all.filter(|allocation| seen.insert(&allocation.metadata.name)).collect()
    }

    /// The first moment at which something was so.
    #[track_caller]
    pub fn first(&self, condition: impl Fn(&Moment) -> bool) -> &Moment {
        self.0.iter().find(|moment| condition(moment)).expect("it never happened")
    }
}
