//! Runs reconcilers against a mirror of etcd. The built-in loops run on this too.
//!
//! A [`Reconciler`] is level-triggered and pure: an event only says where to look, and a decision
//! follows from the cluster and the time alone. [`Runtime`] does the rest: it follows etcd, elects
//! one leader among the replicas, queues keys, commits changes behind a fence, and backs off.
//! [`Controller`] makes a reconciler for one kind out of functions, and `docs/sdk.md` shows how.
//!
//! ```no_run
//! use orch::model::{Action, Duration, RequestSpec};
//! use orch::runtime::{Decision, Outcome, Reconciler, Runtime, Wake};
//! use orch::state::{Cluster, Context, ObjectKey, Observed};
//! use orch::store::EtcdConfig;
//!
//! /// Has each allocation replaced once it is a day old.
//! struct Recycler;
//!
//! impl Reconciler for Recycler {
//!     fn name(&self) -> &'static str {
//!         "recycler"
//!     }
//!
//!     fn start(&self, cluster: &Cluster, wake: &mut Wake<'_>) {
//!         cluster.job_keys().for_each(|job| wake.now(job));
//!     }
//!
//!     fn route(&self, _: &Cluster, observed: &Observed, wake: &mut Wake<'_>) {
//!         observed.job().into_iter().for_each(|job| wake.now(job));
//!     }
//!
//!     fn reconcile(&self, cluster: &Cluster, job: &ObjectKey, context: &Context) -> Outcome {
//!         let running = cluster.allocations_of(job).filter(|allocation| allocation.should_run());
//!         let Some(oldest) = running.min_by_key(|allocation| allocation.metadata.creation_timestamp) else {
//!             return Ok(Decision::default());
//!         };
//!         let due = oldest.metadata.creation_timestamp + Duration::from_secs(24 * 3600);
//!         if context.now < due {
//!             return Ok(Decision::default().again_at(due));
//!         }
//!         let mut wish = RequestSpec::new(Action::StopAllocation);
//!         (wish.job, wish.allocation) = (Some(job.name.clone()), Some(oldest.metadata.name));
//!         Ok(Decision::default().with(context.request(&job.namespace, wish)))
//!     }
//! }
//!
//! # async fn run() -> Result<(), orch::store::StoreError> {
//! let etcd = EtcdConfig::new(["http://127.0.0.1:2379"]);
//! Runtime::new(etcd, "recycler").with(Recycler).run(std::future::pending()).await
//! # }
//! ```

mod controller;
mod driver;
mod effects;
mod engine;
mod lane;
mod membership;
mod meters;
mod queue;
mod reconciler;
mod threads;

use std::sync::Arc;
use std::time::Duration;

pub use controller::Controller;
#[cfg(test)]
pub(crate) use engine::Engine;
pub(crate) use membership::CONTROLLERS_PREFIX;
pub(crate) use meters::Meters;
pub use queue::Wake;
pub use reconciler::{Decision, Failure, Outcome, Reconciler};

use crate::model::{NamespaceSpec, check_node_name};
use crate::store::{Etcd, EtcdConfig, Mirror, StoreError, election};

/// A set of reconcilers that share one mirror and one leader election.
pub struct Runtime {
    etcd: EtcdConfig,
    leader_key: String,
    lease_ttl: Duration,
    effect_timeout: Duration,
    /// For a controller, the URL of its API.
    address: Option<String>,
    /// For a controller, the rules that it gives a new cluster's `default`.
    founding_rules: Option<NamespaceSpec>,
    /// How long the mirror goes on following after the lead is handed over.
    linger: Duration,
    meters: Arc<Meters>,
    reconcilers: Vec<Arc<dyn Reconciler>>,
}

impl Runtime {
    /// Of all processes that use the same `name`, one at a time runs its reconcilers. It may have letters, digits, `-`,
    /// `.` and `_`.
    pub fn new(etcd: EtcdConfig, name: &str) -> Self {
        Self {
            etcd,
            leader_key: format!("leaders/{name}"),
            lease_ttl: Duration::from_secs(5),
            effect_timeout: Duration::from_secs(30),
            address: None,
            founding_rules: None,
            linger: Duration::ZERO,
            meters: Arc::default(),
            reconcilers: Vec::new(),
        }
    }

    pub(crate) fn for_controller(etcd: EtcdConfig, address: String, meters: Arc<Meters>, linger: Duration) -> Self {
        Self { leader_key: election::KEY.into(), address: Some(address), meters, linger, ..Self::new(etcd, "") }
    }

    pub(crate) fn founding(self, rules: NamespaceSpec) -> Self {
        Self { founding_rules: Some(rules), ..self }
    }

    /// Adds a reconciler, with a queue of its own.
    pub fn with(mut self, reconciler: impl Reconciler) -> Self {
        self.reconcilers.push(Arc::new(reconciler));
        self
    }

    /// How long after the leader dies another takes over. Five seconds unless set.
    pub fn lease_ttl(self, lease_ttl: Duration) -> Self {
        Self { lease_ttl, ..self }
    }

    /// How long an [effect](Decision::effect) may take before it is dropped. Thirty seconds unless set.
    pub fn effect_timeout(self, effect_timeout: Duration) -> Self {
        Self { effect_timeout, ..self }
    }

    /// Runs until `shutdown` completes, then hands the lead over. It waits out an etcd that is
    /// away or holds no cluster yet, and fails only on one that it cannot use, or on a bad name.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), StoreError> {
        let name = self.leader_key.strip_prefix("leaders/").unwrap_or(&self.leader_key);
        check_node_name(name).map_err(|why| StoreError::Unusable(format!("the runtime's name {name:?} {why}")))?;
        let etcd = Etcd::connect(&self.etcd).await?;
        let mirror = Arc::new(Mirror::new(&etcd));
        self.run_on(etcd, mirror, shutdown).await
    }

    pub(crate) async fn run_on(
        self,
        etcd: Etcd,
        mirror: Arc<Mirror>,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), StoreError> {
        threads::run(self, etcd, mirror, shutdown).await
    }
}
