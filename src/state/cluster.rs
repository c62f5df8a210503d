//! The cluster at one revision, with the indexes that the loops read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::events::Subjects;
use super::namespaces::Namespaces;
use super::owners::Dependents;
use super::relations::Relations;
use super::{Alloc, Claim, JobState, Key, Loads, NodeState, Presence, Record, Relation, Table};
use crate::model::{
    Action, Allocation, Definition, EvaluationPhase, Job, Node, Request, Resource, Revision, SchedulerConfig,
    SchedulerSettings, Timestamp,
};

/// What a reconciler is asked to look at: a namespaced object, a node, or the cluster as a whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    /// Empty for a node and for the whole cluster.
    pub namespace: String,
    /// Empty for the whole cluster.
    pub name: String,
}

impl ObjectKey {
    /// The key of a namespaced object.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The key of a node.
    pub fn node(name: &str) -> Self {
        Self::new("", name)
    }

    /// The key for decisions about the cluster as a whole.
    pub fn cluster() -> Self {
        Self::default()
    }
}

impl std::fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// What etcd holds under a key.
#[derive(Clone, Debug)]
pub(crate) enum Stored {
    Value(Record),
    /// Something that cannot be decoded, and why. It means "present, don't touch".
    Damaged(String),
    Absent,
}

/// One stored object that changed. It says where to look; decide on the [`Cluster`].
#[derive(Clone, Debug)]
pub struct Observed {
    pub(crate) table: Table,
    pub(crate) old: Option<Record>,
    pub(crate) new: Option<Record>,
    /// The job's or allocation's other half at that moment.
    pub(crate) other_half: Option<Record>,
    pub(crate) job: Option<ObjectKey>,
    pub(crate) node: Option<String>,
    /// Whether `node` has more room than before.
    pub(crate) freed: bool,
    /// The namespace that has more or less of its quota left than before.
    pub(crate) quota_moved: Option<String>,
    /// Whether a damaged value was mended or deleted, which can unfreeze anything.
    pub(crate) mended: bool,
    /// Whether the new value cannot be read, so that `new` is the last good one.
    pub(crate) damaged: bool,
}

impl Observed {
    /// The job that the object is, or belongs to.
    pub fn job(&self) -> Option<&ObjectKey> {
        self.job.as_ref()
    }

    /// The node that the object is, or is on.
    pub fn node(&self) -> Option<&str> {
        self.node.as_deref()
    }

    /// Room that a change had claimed is no longer held for it.
    pub(crate) fn released(node: &str, quota_of: Option<&str>) -> Self {
        Self {
            table: Table::Allocation,
            old: None,
            new: None,
            other_half: None,
            job: None,
            node: Some(node.into()),
            freed: true,
            quota_moved: quota_of.map(Into::into),
            mended: false,
            damaged: false,
        }
    }
}

/// Every object in the cluster, all at the same revision.
#[derive(Debug, Default)]
pub struct Cluster {
    revision: Revision,
    records: BTreeMap<Key, Record>,
    damaged: BTreeMap<Key, String>,
    jobs: BTreeMap<ObjectKey, JobState>,
    nodes: BTreeMap<String, NodeState>,
    loads: Loads,
    allocations_by_id: BTreeMap<String, Arc<Allocation>>,
    blocked_jobs: BTreeSet<ObjectKey>,
    system_jobs: BTreeSet<ObjectKey>,
    relations: Relations,
    pub(super) namespaces: Namespaces,
    /// When it was last restored from a backup.
    pub(crate) restored_at: Option<Timestamp>,
    pub(super) dependents: Dependents,
    pub(super) subjects: Subjects,
    /// By the name of their object.
    definitions: BTreeMap<String, Arc<Definition>>,
    /// Those that name no job.
    cluster_requests: BTreeMap<Key, Arc<Request>>,
    /// The key prefixes that it holds, if it does not hold all.
    pub(crate) chosen: Option<Arc<[String]>>,
}

impl Cluster {
    /// The revision that it shows.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// The key of every job, and of every deleted job that has left something behind.
    pub fn job_keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.require("jobstatus/", "Job");
        self.jobs.keys()
    }

    /// Panics unless it holds the keys under `prefix`.
    pub(crate) fn require(&self, prefix: &str, kind: &str) {
        let is_held = self.chosen.as_ref().is_none_or(|chosen| chosen.iter().any(|held| held == prefix));
        assert!(is_held, "{kind} is not mirrored: add it to the reconciler's kinds, or to the controller with `reads`");
    }

    pub(crate) fn record(&self, key: &Key) -> Option<&Record> {
        self.records.get(key)
    }

    /// The records of one table whose path starts with `prefix`.
    pub(crate) fn scan<'a>(
        &'a self,
        table: Table,
        prefix: &str,
    ) -> impl Iterator<Item = (&'a Key, &'a Record)> + use<'a> {
        let first = Key { table, path: prefix.into() };
        self.records
            .range(first.clone()..)
            .take_while(move |(key, _)| key.table == table && key.path.starts_with(&first.path))
    }

    /// Like [`Cluster::scan`], from just after `last` on.
    pub(crate) fn scan_after<'a>(
        &'a self,
        table: Table,
        prefix: &str,
        last: Option<&Key>,
    ) -> impl Iterator<Item = &'a Key> + use<'a> {
        use std::ops::Bound::{Excluded, Included, Unbounded};

        let first = Key { table, path: prefix.into() };
        let start = last.filter(|last| **last >= first).map_or(Included(&first), Excluded);
        let keys = self.records.range::<Key, _>((start, Unbounded)).map(|(key, _)| key);
        keys.take_while(move |key| key.table == table && key.path.starts_with(&first.path))
    }

    /// Every kind outside `orch.io`.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = &Arc<Definition>> {
        Definition::standard().iter().chain(self.definitions.values())
    }

    pub(crate) fn job(&self, key: &ObjectKey) -> Option<&JobState> {
        self.jobs.get(key)
    }

    pub(crate) fn jobs(&self) -> &BTreeMap<ObjectKey, JobState> {
        &self.jobs
    }

    pub(crate) fn node(&self, name: &str) -> Option<&NodeState> {
        self.nodes.get(name)
    }

    /// Also has an entry for a deleted node while anything refers to it.
    pub(crate) fn nodes(&self) -> &BTreeMap<String, NodeState> {
        &self.nodes
    }

    pub(crate) fn loads(&self) -> &Loads {
        &self.loads
    }

    pub(crate) fn presence(&self, node: &str) -> Presence {
        self.node(node).map_or(Presence::Gone, NodeState::presence)
    }

    pub(crate) fn allocation(&self, namespace: &str, id: &str) -> Option<&Alloc> {
        let object = self.allocations_by_id.get(id).filter(|object| object.metadata.namespace == namespace)?;
        self.node(&object.spec.node_name)?.allocations.get(id)
    }

    pub(crate) fn blocked_jobs(&self) -> &BTreeSet<ObjectKey> {
        &self.blocked_jobs
    }

    /// System and sysbatch jobs.
    pub(crate) fn system_jobs(&self) -> &BTreeSet<ObjectKey> {
        &self.system_jobs
    }

    /// The jobs that mention `name` in that way.
    pub(crate) fn related(&self, relation: Relation, name: &ObjectKey) -> impl Iterator<Item = &ObjectKey> + use<'_> {
        self.relations.jobs(relation, name)
    }

    pub(crate) fn scheduler_settings(&self) -> SchedulerSettings {
        match self.record(&Key::new(Table::SchedulerConfig, &[SchedulerConfig::NAME])) {
            Some(Record::SchedulerConfig(config)) => config.spec,
            _ => SchedulerSettings::default(),
        }
    }

    pub(crate) fn cluster_requests(&self) -> impl Iterator<Item = &Arc<Request>> {
        self.cluster_requests.values()
    }

    pub(crate) fn damaged(&self) -> &BTreeMap<Key, String> {
        &self.damaged
    }

    pub(crate) fn advance_to(&mut self, revision: Revision) {
        self.revision = revision;
    }

    /// Takes in one key's new content. A damaged value leaves the last good one in view.
    pub(crate) fn apply(&mut self, key: Key, stored: Stored) -> Observed {
        let other_half = key.table.other_half().and_then(|table| self.records.get(&key.sibling(table))).cloned();
        let old = self.records.get(&key).cloned();
        let mended = self.damaged.remove(&key).is_some();
        if mended {
            self.mark_damage(&key, old.as_ref(), false);
        }
        let (new, damage) = match stored {
            Stored::Value(record) => (Some(record), None),
            Stored::Damaged(why) => (old.clone(), Some(why)),
            Stored::Absent => (None, None),
        };
        let (job, node) = owners(&key, new.as_ref().or(old.as_ref()), other_half.as_ref());
        let damaged = damage.is_some();
        let mut observed = Observed {
            table: key.table,
            old,
            new,
            other_half,
            job,
            node,
            freed: false,
            quota_moved: None,
            mended,
            damaged,
        };

        if matches!(key.table, Table::Allocation | Table::Report) {
            self.index_allocation(&key, &mut observed);
        } else {
            observed.old.iter().for_each(|old| self.index(&key, old, false));
            observed.new.iter().for_each(|new| self.index(&key, new, true));
        }
        if let Some(why) = damage {
            self.mark_damage(&key, observed.new.as_ref(), true);
            self.damaged.insert(key.clone(), why);
        }
        match &observed.new {
            Some(record) => self.records.insert(key, record.clone()),
            None => self.records.remove(&key),
        };
        self.tidy(&observed);
        observed
    }

    /// Holds, or stops holding, room for a change that the mirror does not show yet.
    pub(crate) fn count_claim(&mut self, claim: &Claim, add: bool) {
        self.node_entry(&claim.node).count_claim(claim, add);
        if let Some((namespace, amount)) = &claim.quota {
            self.namespaces.count_claim(namespace, *amount, add);
        }
        self.tidy_node(&claim.node);
    }

    /// A copy with one job, on which to try things. Its nodes and its namespace are as full as the real ones.
    pub(crate) fn scratch_copy(&self, job: &ObjectKey) -> Self {
        let mut copy = Self { revision: self.revision, ..Self::default() };
        let settings = self.scan(Table::SchedulerConfig, "").map(|(_, record)| record.clone());
        for record in self.job(job).into_iter().flat_map(JobState::records).chain(settings) {
            copy.apply(record.key(), Stored::Value(record));
        }
        for (name, node) in &self.nodes {
            copy.node_entry(name).imitate(node);
            copy.tidy_node(name);
        }
        copy.namespaces.imitate(&self.namespaces, &job.namespace);
        copy
    }

    fn node_entry(&mut self, name: &str) -> &mut NodeState {
        self.nodes.entry(name.to_owned()).or_default()
    }

    fn index(&mut self, key: &Key, record: &Record, add: bool) {
        fn set<K: Ord, T>(map: &mut BTreeMap<K, Arc<T>>, key: K, value: &Arc<T>, add: bool) {
            if add {
                map.insert(key, Arc::clone(value))
            } else {
                map.remove(&key)
            };
        }

        self.dependents.update(key, record, add);
        let name = record.metadata().name.clone();
        match owners(key, Some(record), None) {
            (Some(job), _) => {
                let job = self.jobs.entry(job).or_default();
                match record {
                    Record::Job(value) => job.job = add.then(|| Arc::clone(value)),
                    Record::JobStatus(value) => job.status = add.then(|| Arc::clone(value)),
                    Record::Ledger(value) => job.ledger = add.then(|| Arc::clone(value)),
                    Record::JobVersion(value) => {
                        let job_ref = &value.spec.job_ref;
                        set(&mut job.versions, (job_ref.version, job_ref.uid.clone()), value, add);
                    }
                    Record::Evaluation(value) => set(&mut job.evaluations, name, value, add),
                    Record::Deployment(value) => set(&mut job.deployments, name, value, add),
                    Record::Request(value) => set(&mut job.requests, name, value, add),
                    Record::Event(value) => set(&mut job.events, name, value, add),
                    _ => {}
                }
            }
            (None, Some(node)) => {
                let node = self.node_entry(&node);
                match record {
                    Record::Node(value) => node.record = add.then(|| Arc::clone(value)),
                    Record::NodeLease(value) => node.lease = add.then(|| Arc::clone(value)),
                    Record::Event(value) => set(&mut node.events, name, value, add),
                    _ => {}
                }
            }
            (None, None) => match record {
                Record::Namespace(value) => self.namespaces.set(&name, add.then(|| Arc::clone(value))),
                Record::Request(value) => set(&mut self.cluster_requests, key.clone(), value, add),
                Record::Custom(value) if value.is_definition() => match add.then(|| Definition::read(value)) {
                    Some(Ok(definition)) => drop(self.definitions.insert(name, Arc::new(definition))),
                    _ => drop(self.definitions.remove(&name)),
                },
                Record::Event(value) if !value.is_about_damage() => self.subjects.update(value, add),
                _ => {}
            },
        }
    }

    /// Also notes in `observed` what has become of the node's room and the namespace's quota.
    fn index_allocation(&mut self, key: &Key, observed: &mut Observed) {
        let before = Alloc::from_halves(observed.old.as_ref(), observed.other_half.as_ref());
        let after = Alloc::from_halves(observed.new.as_ref(), observed.other_half.as_ref());
        let node = self.nodes.entry(key.part(0).to_owned()).or_default();
        if let Some(alloc) = &before {
            node.remove(alloc);
            self.allocations_by_id.remove(alloc.id());
            self.jobs.entry(alloc.job()).or_default().allocations.remove(alloc.id());
        }
        if let Some(alloc) = &after {
            node.add(alloc);
            self.allocations_by_id.insert(alloc.id().to_owned(), Arc::clone(&alloc.object));
            self.jobs.entry(alloc.job()).or_default().allocations.insert(alloc.id().to_owned(), alloc.clone());
        }
        if after.is_none() && (observed.new.is_some() || observed.other_half.is_some()) {
            node.stray_reports.insert(key.sibling(Table::Report));
        } else if !node.stray_reports.is_empty() {
            node.stray_reports.remove(&key.sibling(Table::Report));
        }
        observed.quota_moved = self.namespaces.count(before.as_ref(), after.as_ref());
        observed.freed =
            before.is_some_and(|alloc| alloc.should_run()) && !after.is_some_and(|alloc| alloc.should_run());
    }

    fn mark_damage(&mut self, key: &Key, last_good: Option<&Record>, add: bool) {
        let mark = |keys: &mut BTreeSet<Key>| if add { keys.insert(key.clone()) } else { keys.remove(key) };
        // Nothing is decided on these, so their damage holds nothing up.
        if matches!(key.table, Table::Event | Table::Evaluation | Table::Request | Table::JobStatus) {
            return;
        }
        let other_half = key.table.other_half().and_then(|table| self.records.get(&key.sibling(table)));
        match owners(key, last_good, other_half) {
            // A report belongs to whichever allocation is beside it, now or later: see `frozen_by`.
            (_, Some(node)) if key.table == Table::Report || last_good.is_none() => {
                mark(&mut self.node_entry(&node).damaged)
            }
            (Some(job), _) => mark(&mut self.jobs.entry(job).or_default().damaged),
            (None, Some(node)) => mark(&mut self.node_entry(&node).damaged),
            (None, None) => false,
        };
    }

    /// A damaged value that keeps the loops from changing this job, if there is one.
    pub(crate) fn frozen_by<'a>(&'a self, job: &'a JobState) -> Option<&'a Key> {
        let reports =
            self.damaged.keys().filter(|key| key.table == Table::Report && job.allocations.contains_key(key.part(2)));
        job.damaged.iter().chain(reports).next()
    }

    fn tidy(&mut self, observed: &Observed) {
        fn set(keys: &mut BTreeSet<ObjectKey>, key: &ObjectKey, member: bool) {
            if member {
                keys.insert(key.clone())
            } else {
                keys.remove(key)
            };
        }

        if let Some((key, job)) = observed.job.as_ref().and_then(|key| self.jobs.get_key_value(key)) {
            if matches!(observed.table, Table::Job | Table::JobVersion | Table::Evaluation) {
                set(&mut self.blocked_jobs, key, job.own_evaluations(EvaluationPhase::Blocked).next().is_some());
                set(
                    &mut self.system_jobs,
                    key,
                    job.current().is_some_and(|job| job.spec().job_type.runs_on_every_node()),
                );
            }
            if matches!(observed.table, Table::Job | Table::JobVersion) {
                self.relations.update(key, job);
            }
            if job.is_empty() {
                let key = key.clone();
                self.jobs.remove(&key);
            }
        }
        if let Some(node) = &observed.node {
            self.tidy_node(node);
        }
    }

    fn tidy_node(&mut self, name: &str) {
        let Some(node) = self.nodes.get_mut(name) else { return };
        let load = node.load();
        if load != node.listed_at {
            self.loads.shift(name, std::mem::replace(&mut node.listed_at, load), load);
        }
        if node.is_empty() {
            self.nodes.remove(name);
        }
    }
}

/// The job and the node that a key belongs to, as far as its path and its value tell.
fn owners(key: &Key, record: Option<&Record>, other_half: Option<&Record>) -> (Option<ObjectKey>, Option<String>) {
    let job = |name: &str| Some(ObjectKey::new(key.part(0), name));
    let node = || Some(key.part(0).to_owned());
    match (key.table, record) {
        (Table::Job | Table::JobStatus | Table::Ledger | Table::JobVersion, _) => (job(key.part(1)), None),
        (Table::Node | Table::NodeLease, _) => (None, node()),
        (Table::Allocation | Table::Report, _) => {
            (Alloc::from_halves(record, other_half).map(|alloc| alloc.job()), node())
        }
        (_, Some(Record::Evaluation(value))) => (job(&value.spec.job_ref.name), None),
        (_, Some(Record::Deployment(value))) => (job(&value.spec.job_ref.name), None),
        (_, Some(Record::Request(value))) if value.spec.action != Action::CollectGarbage => {
            (value.spec.job.as_deref().and_then(job), None)
        }
        (_, Some(Record::Event(value))) if value.spec.regarding.is_built_in(Node::KIND) => {
            (None, Some(value.spec.regarding.name.clone()))
        }
        (_, Some(Record::Event(value))) if value.spec.regarding.is_built_in(Job::KIND) => {
            (job(&value.spec.regarding.name), None)
        }
        _ => (None, None),
    }
}
