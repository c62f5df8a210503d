//! What the loops tell of themselves. Recording takes no lock that a reader holds for more than a copy.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;

use super::lane::Lane;
use crate::state::Census;

type ByLoop<M> = Family<[(&'static str, &'static str); 1], M>;

pub(crate) struct Meters {
    pub is_leader: Gauge,
    pub terms: Counter,
    pub lists: Counter,
    pub commit_seconds: Histogram,
    pub commit_failures: Counter,
    pub committed_changes: Counter,
    /// The keys whose decisions are on their way to etcd and back.
    pub pending_decisions: Gauge,
    pub reconcile_seconds: ByLoop<Histogram>,
    pub queued: ByLoop<Gauge>,
    pub failing: ByLoop<Gauge>,
    pub failures: ByLoop<Counter>,
    pub conflicts: ByLoop<Counter>,
    /// A controller's, while its mirror follows etcd.
    pub census: Mutex<Option<Census>>,
    last_turn: Mutex<Instant>,
}

impl Default for Meters {
    fn default() -> Self {
        Self {
            is_leader: Gauge::default(),
            terms: Counter::default(),
            lists: Counter::default(),
            commit_seconds: Self::round_trips(),
            commit_failures: Counter::default(),
            committed_changes: Counter::default(),
            pending_decisions: Gauge::default(),
            reconcile_seconds: Family::new_with_constructor(|| {
                Histogram::new([0.000_01, 0.000_1, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0])
            }),
            queued: Family::default(),
            failing: Family::default(),
            failures: Family::default(),
            conflicts: Family::default(),
            census: Mutex::default(),
            last_turn: Mutex::new(Instant::now()),
        }
    }
}

impl Meters {
    /// For the seconds that something takes which includes a call to etcd.
    pub fn round_trips() -> Histogram {
        Histogram::new([0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0])
    }

    /// How long ago the loops' thread last came round, which it does every second unless it is stuck.
    pub fn silence(&self) -> Duration {
        self.last_turn.lock().elapsed()
    }

    pub(super) fn note_turn(&self) {
        *self.last_turn.lock() = Instant::now();
    }

    pub(super) fn of_loop(&self, name: &'static str) -> LoopMeters {
        let labels = [("loop", name)];
        LoopMeters {
            reconcile_seconds: self.reconcile_seconds.get_or_create_owned(&labels),
            queued: self.queued.get_or_create_owned(&labels),
            failing: self.failing.get_or_create_owned(&labels),
            failures: self.failures.get_or_create_owned(&labels),
            conflicts: self.conflicts.get_or_create_owned(&labels),
        }
    }
}

/// One loop's share, looked up once.
pub(super) struct LoopMeters {
    pub reconcile_seconds: Histogram,
    queued: Gauge,
    failing: Gauge,
    failures: Counter,
    conflicts: Counter,
}

impl LoopMeters {
    pub fn read(&self, lane: &mut Lane) {
        self.queued.set(lane.queue.depth() as i64);
        self.failing.set(lane.failing.len() as i64);
        self.failures.inc_by(std::mem::take(&mut lane.new_failures));
        self.conflicts.inc_by(std::mem::take(&mut lane.new_conflicts));
    }

    pub fn rest(&self) {
        self.queued.set(0);
        self.failing.set(0);
    }
}
