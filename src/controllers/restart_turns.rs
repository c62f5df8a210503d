//! Paces the restarts that changed templates call for, under each group's update policy.

use crate::runtime::{Decision, Outcome, Reconciler, Wake};
use crate::state::{Cluster, Context, ObjectKey, Observed};

pub(crate) struct RestartTurnLoop;

// SKELETON
impl Reconciler for RestartTurnLoop {
    fn name(&self) -> &'static str {
        "restart-turns"
    }

    fn start(&self, _cluster: &Cluster, _wake: &mut Wake<'_>) {}

    fn route(&self, _cluster: &Cluster, _observed: &Observed, _wake: &mut Wake<'_>) {}

    fn reconcile(&self, _cluster: &Cluster, _job: &ObjectKey, _context: &Context) -> Outcome {
        Ok(Decision::default())
    }
}
