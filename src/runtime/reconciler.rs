//! What a loop is.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Wake;
use crate::model::{Duration, Timestamp};
use crate::state::{Change, Cluster, Context, ObjectKey, Observed};
use crate::typed::Kinds;

/// Any error. `?` makes one, and so does `.into()` on a string.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A decision, or an error after which the key is tried again with growing waits.
pub type Outcome = Result<Decision, Failure>;

/// One control loop. Its methods must not block: all loops of a runtime share one thread. A panic in one is logged,
/// and what it was doing is tried again with growing waits.
pub trait Reconciler: Send + Sync + 'static {
    /// Names it in logs.
    fn name(&self) -> &'static str;

    /// The kinds that it reads. Asked once.
    fn kinds(&self) -> Kinds {
        Kinds::all()
    }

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

/// What to write, what to do, and when to look again.
#[derive(Debug, Default)]
pub struct Decision {
    pub(crate) changes: Vec<Change>,
    pub(crate) again_at: Option<Timestamp>,
    pub(crate) again_after: Option<Duration>,
    pub(crate) effect: Option<Effect>,
}

pub(crate) struct Effect(pub Box<dyn FnOnce(Context) -> BoxFuture<'static, Outcome> + Send>);

impl std::fmt::Debug for Effect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Effect")
    }
}

impl From<Change> for Decision {
    fn from(change: Change) -> Self {
        Self::default().with(change)
    }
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

    /// Asks for another look within `delay`.
    pub fn again_after(self, delay: Duration) -> Self {
        Self { again_after: Some(self.again_after.map_or(delay, |other| other.min(delay))), ..self }
    }

    /// Sets work to do, such as calls to the API. It starts once all the changes have landed, and not if one fails.
    /// What it returns is carried out like any decision; an error, a panic or its time running out backs the key off.
    ///
    /// The key is not looked at again until the work has ended and the mirror shows all that it wrote, and then only
    /// if something has woken it. The work is dropped when the lead is lost. It is not fenced, so it must be safe to
    /// repeat. A decision has one effect: a second takes the place of the first.
    pub fn effect<F>(self, work: impl FnOnce(Context) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        Self { effect: Some(Effect(Box::new(move |context| work(context).boxed()))), ..self }
    }
}
