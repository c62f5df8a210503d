//! Decides what to delete. It marks from what is alive, and needs no help from anything that is gone.

mod job;
mod ledger;
mod leftovers;
mod needs;
mod on_request;
mod runs;

use std::sync::Arc;

pub(crate) use self::leftovers::LeftoverLoop;
pub(crate) use self::on_request::collect;
use super::runs::parent_concerned;
use super::wake_soon;
use crate::model::{Action, Duration, Event, Regarding, Timestamp};
use crate::runtime::{Decision, Outcome, Reconciler, Wake};
use crate::state::{
    Change, Cluster, Context, Events, JobState, NodeState, ObjectKey, Observed, Presence, Record, Relation, Table,
};

const COALESCE: Duration = Duration::from_millis(100);
/// A look at a parent reads all its runs.
const COALESCE_RUNS: Duration = Duration::from_secs(1);
const EVENTS_KEPT: usize = 100;
/// A cluster that makes garbage all the time must not keep `orchctl gc` waiting for ever.
const LONGEST_FORCED_RUN: Duration = Duration::from_secs(20);

/// How long each kind of thing is kept after it has finished.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GcAges {
    /// Allocations, evaluations and unsuccessful deployments.
    pub history: Duration,
    pub batch_allocations: Duration,
    pub dead_jobs: Duration,
    pub down_nodes: Duration,
    pub events: Duration,
}

impl Default for GcAges {
    fn default() -> Self {
        let hours = |hours: u64| Duration::from_secs(hours * 3600);
        Self {
            history: hours(1),
            batch_allocations: hours(24),
            dead_jobs: hours(4),
            down_nodes: hours(24),
            events: hours(1),
        }
    }
}

impl GcAges {
    pub fn all(age: Duration) -> Self {
        Self { history: age, batch_allocations: age, dead_jobs: age, down_nodes: age, events: age }
    }
}

pub(crate) struct GcLoop {
    pub ages: GcAges,
}

/// One look at one job or node.
struct Sweep<'a> {
    cluster: &'a Cluster,
    ages: GcAges,
    now: Timestamp,
    changes: Vec<Change>,
    markings: Vec<Change>,
    again_at: Option<Timestamp>,
}

impl Reconciler for GcLoop {
    fn name(&self) -> &'static str {
        "gc"
    }

    fn start(&self, cluster: &Cluster, wake: &mut Wake<'_>) {
        everything(cluster).chain([ObjectKey::cluster()]).for_each(|key| wake.within(&key, COALESCE));
    }

    fn route(&self, cluster: &Cluster, observed: &Observed, wake: &mut Wake<'_>) {
        if let Some(job) = observed.job() {
            wake_soon(cluster, job, COALESCE, wake);
        }
        parent_concerned(cluster, observed).iter().for_each(|parent| wake.within(parent, COALESCE_RUNS));
        if let Some(job) = observed.job().filter(|_| observed.table == Table::Job) {
            kept_by(cluster, job).for_each(|kept| wake.within(&kept, COALESCE));
        }
        if let Some(name) = observed.node() {
            let node = cluster.node(name);
            let is_about_node = matches!(observed.table, Table::Node | Table::NodeLease | Table::Event);
            if is_about_node || node.is_some_and(|node| node.lease.is_none() || !node.stray_reports.is_empty()) {
                wake.within(&ObjectKey::node(name), COALESCE);
            }
            if is_about_node {
                node.into_iter().flat_map(NodeState::jobs).for_each(|job| wake.within(&job, COALESCE));
            }
        }
        let subject = observed.new.as_ref().or(observed.old.as_ref()).and_then(|record| cluster.event_subject(record));
        subject.iter().for_each(|subject| wake.within(subject, COALESCE));
        if observed.table == Table::Request && observed.job().is_none() && observed.new.is_some() {
            everything(cluster).chain([ObjectKey::cluster()]).for_each(|key| wake.now(&key));
        }
    }

    fn reconcile(&self, cluster: &Cluster, key: &ObjectKey, context: &Context) -> Outcome {
        Ok(if *key == ObjectKey::cluster() {
            self.serve_requests(cluster, context)
        } else {
            self.sweep(cluster, key, context)
        })
    }
}

/// The jobs that may have been kept only for the sake of this one: its runs, and what it depended on.
fn kept_by<'a>(cluster: &'a Cluster, key: &'a ObjectKey) -> impl Iterator<Item = ObjectKey> {
    let versions = cluster.job(key).into_iter().flat_map(|job| job.versions.values());
    let named = versions.flat_map(|version| &version.spec.job.depends_on);
    let with_its_parent = |key: ObjectKey| {
        let run = cluster.job(&key).and_then(JobState::current);
        run.and_then(|run| cluster.parent_of(run)?.current()).map(|parent| parent.key()).into_iter().chain([key])
    };
    let needed = named.map(|dependency| ObjectKey::new(&key.namespace, &dependency.job)).flat_map(with_its_parent);
    needed.chain(cluster.related(Relation::ChildOf, key).cloned())
}

fn everything(cluster: &Cluster) -> impl Iterator<Item = ObjectKey> {
    cluster
        .job_keys()
        .chain(cluster.event_subjects().keys())
        .cloned()
        .chain(cluster.nodes().keys().map(|name| ObjectKey::node(name)))
}

impl GcLoop {
    fn sweep(&self, cluster: &Cluster, key: &ObjectKey, context: &Context) -> Decision {
        let is_forced = cluster.cluster_requests().any(|request| request.spec.action == Action::CollectGarbage);
        // Events say what became of the rest, so they last their time even then.
        let ages =
            if is_forced { GcAges { events: self.ages.events, ..GcAges::all(Duration::ZERO) } } else { self.ages };
        let mut sweep = Sweep::new(cluster, ages, context.now);
        let shared = match (cluster.job(key), cluster.node(&key.name)) {
            (Some(job), _) if cluster.frozen_by(job).is_none() => sweep.job(key, job),
            (None, Some(node)) if key.namespace.is_empty() && node.damaged.is_empty() => sweep.node(&key.name, node),
            _ => Change::default(),
        };
        cluster.event_subjects().get(key).into_iter().for_each(|events| sweep.subject(&key.namespace, events));
        sweep.decide(&shared)
    }

    /// A request to collect is served when nothing is left to collect.
    fn serve_requests(&self, cluster: &Cluster, context: &Context) -> Decision {
        if cluster.cluster_requests().next().is_none() {
            return Decision::default();
        }
        // The scheduler has yet to mark the allocations of a node that is gone.
        let awaits_scheduler =
            cluster.nodes().values().any(|node| node.presence() == Presence::Gone && !node.allocations.is_empty());
        let is_busy =
            awaits_scheduler || everything(cluster).any(|key| !self.sweep(cluster, &key, context).changes.is_empty());
        cluster.cluster_requests().fold(Decision::default(), |decision, request| {
            let has_time = context.now.since(request.metadata.creation_timestamp) < LONGEST_FORCED_RUN;
            match is_busy && has_time && request.spec.action == Action::CollectGarbage {
                true => decision.again_at(context.now + COALESCE),
                false => decision.with(Change::default().remove(request)),
            }
        })
    }
}

impl<'a> Sweep<'a> {
    fn new(cluster: &'a Cluster, ages: GcAges, now: Timestamp) -> Self {
        Self { cluster, ages, now, changes: Vec::new(), markings: Vec::new(), again_at: None }
    }

    /// `shared` has the guards that all its changes need.
    fn decide(self, shared: &Change) -> Decision {
        let markings = self.markings.into_iter().map(|marking| shared.clone().and(marking));
        let changes = Change::bundle(shared, self.changes).into_iter().chain(markings);
        let decision = changes.fold(Decision::default(), Decision::with);
        self.again_at.into_iter().fold(decision, Decision::again_at)
    }

    /// Whether something that finished at `since` has been kept for `age`. If not, looks again then.
    fn has_expired(&mut self, since: Timestamp, age: Duration) -> bool {
        let due = since + age;
        // An age of zero is met whatever the clock of the machine that gave `since`.
        if age == Duration::ZERO || due <= self.now {
            return true;
        }
        self.again_at = Some(self.again_at.map_or(due, |other| other.min(due)));
        false
    }

    /// Gives the guards that all its changes need.
    fn node(&mut self, name: &str, node: &NodeState) -> Change {
        self.stray_reports(node);
        self.events(&node.events, node.record.as_ref().map(|record| record.metadata.uid.as_str()));
        // An allocation that is still waited for keeps its node.
        let is_vacant = node.presence() == Presence::Down && node.allocations.values().all(|alloc| alloc.has_ended());
        if let Some(record) =
            node.record.as_ref().filter(|record| is_vacant && record.metadata.deletion_timestamp.is_none())
        {
            let since = record.status.down_since.unwrap_or_default();
            if self.has_expired(since, self.ages.down_nodes) {
                self.delete(record);
            }
        }
        node.unchanged(name)
    }

    /// The events about one object that is neither a job nor a node.
    fn subject(&mut self, namespace: &str, events: &Events) {
        let cluster = self.cluster;
        let key = events.values().next().and_then(|event| {
            let Regarding { api_version, kind, name, .. } = &event.spec.regarding;
            cluster.find(api_version, kind, namespace, name)
        });
        self.events(events, key.map(|key| cluster.record(&key).map_or("", |record| &record.metadata().uid)));
    }

    /// Keeps the newest events of the object that has `uid`, for their age. An empty UID matches any.
    fn events(&mut self, events: &Events, uid: Option<&str>) {
        let mut newest_first: Vec<&Arc<Event>> = events.values().collect();
        newest_first.sort_by_key(|event| std::cmp::Reverse(event.metadata.resource_version));
        for (position, event) in newest_first.into_iter().enumerate() {
            let meant = &event.spec.regarding.uid;
            let is_orphan = uid.is_none_or(|uid| uid != meant && !uid.is_empty() && !meant.is_empty());
            if is_orphan
                || position >= EVENTS_KEPT
                || self.has_expired(event.metadata.creation_timestamp, self.ages.events)
            {
                self.discard(event);
            }
        }
    }

    /// Deletes a job or a node as a user would, so that its finalizers hold it.
    fn delete(&mut self, record: impl Into<Record>) {
        let record = record.into().marked_for_deletion(self.now);
        // A job that is rewritten may be large, so it shares its change with nothing.
        let list = if record.metadata().is_finalized() { &mut self.changes } else { &mut self.markings };
        list.push(Change::default().save(record));
    }

    /// Deletes a record that nothing rewrites, or that is garbage whatever is written to it.
    fn discard(&mut self, record: impl Into<Record>) {
        let key = record.into().key();
        if !self.cluster.damaged().contains_key(&key) {
            self.changes.push(Change::default().delete(key));
        }
    }
}
