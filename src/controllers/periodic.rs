//! Launches the runs of periodic jobs.

use crate::runtime::{Decision, Outcome, Reconciler, Wake};
use crate::state::{Cluster, Context, ObjectKey, Observed};

pub(crate) struct PeriodicLoop;

// SKELETON
impl Reconciler for PeriodicLoop {
    fn name(&self) -> &'static str {
        "periodic"
    }

    fn start(&self, _cluster: &Cluster, _wake: &mut Wake<'_>) {}

    fn route(&self, _cluster: &Cluster, _observed: &Observed, _wake: &mut Wake<'_>) {}

    fn reconcile(&self, _cluster: &Cluster, _job: &ObjectKey, _context: &Context) -> Outcome {
        Ok(Decision::default())
    }
}
