//! What a loop is.

use super::Wake;
use crate::model::Timestamp;
use crate::state::{Change, Cluster, Context, ObjectKey, Observed};

/// A decision, or an error after which the key is tried again with growing waits.
pub type Outcome = Result<Decision, Box<dyn std::error::Error + Send + Sync>>;

/// One control loop. Its methods must not block: all loops of a runtime share one thread.
pub trait Reconciler: Send + Sync + 'static {
    /// Names it in logs.
    fn name(&self) -> &'static str;

    /// Wakes every key that it looks after. Called whenever this process takes the lead, so that no
    /// wake-up is lost with the leader before.
    fn start(&self, cluster: &Cluster, wake: &mut Wake<'_>);

    /// Wakes the keys whose decision a changed object may alter.
    fn route(&self, cluster: &Cluster, observed: &Observed, wake: &mut Wake<'_>);

    /// Of the keys that are awake, the highest go first. Lower ones also wait while a higher one has changes
    /// pending, but no key waits for more than two seconds.
    fn priority(&self, _cluster: &Cluster, _key: &ObjectKey) -> u8 {
        0
    }

    /// Decides what should be written for `key`, which is nothing when all is as it should be.
    ///
    /// After a decision with changes, it is called again as soon as the cluster shows their outcome,
    /// and no loop is called for that key before.
    fn reconcile(&self, cluster: &Cluster, key: &ObjectKey, context: &Context) -> Outcome;
}

/// What to write, and when to look again.
#[derive(Debug, Default)]
pub struct Decision {
    pub(crate) changes: Vec<Change>,
    pub(crate) again_at: Option<Timestamp>,
}

impl Decision {
    /// Adds a change, which lands or not regardless of the others.
    pub fn with(mut self, change: Change) -> Self {
        self.changes.push(change);
        self
    }

    /// Asks for another look at `time`. Of several, the earliest counts.
    pub fn again_at(self, time: Timestamp) -> Self {
        Self { again_at: Some(self.again_at.map_or(time, |other| other.min(time))), ..self }
    }
}
