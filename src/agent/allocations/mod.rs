//! Brings what runs on the node in line with what etcd assigns to it.

mod intake;
mod versions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::task::TaskTracker;

use super::data::is_folder_name;
use super::handle::Handle;
use super::record::{Ending, Record};
use super::{Node, driver, runner};
use crate::model::{Allocation, Desired, JobVersion, Revision};
use crate::state::{self, Key};
use crate::store::{Etcd, Raw, RawEvent, StoreError, clock, codec};

/// What the node has of an allocation.
enum Local {
    /// The runner is absent when the allocation finished under an earlier agent.
    Recorded(Arc<Handle>, Option<JoinHandle<()>>),
    /// A folder whose state cannot be read.
    Damaged,
    /// It had no record, and has been or is being reported as ended.
    WrittenOff(JoinHandle<()>),
    Removing,
}

/// A key in etcd, and its value if that can be decoded.
struct Assigned {
    key: Key,
    allocation: Option<Arc<Allocation>>,
}

/// Maps are by allocation ID.
pub(super) struct Allocations {
    node: Arc<Node>,
    /// The UID of the cluster that was listed last.
    cluster: String,
    assigned: BTreeMap<String, Assigned>,
    local: BTreeMap<String, Local>,
    /// To be looked at by the next [`Allocations::reconcile`].
    dirty: BTreeSet<String>,
    /// Their job version cannot be read.
    blocked: BTreeSet<String>,
    /// The latest to be read come first.
    versions: Vec<(Key, Arc<JobVersion>)>,
    removals: JoinSet<String>,
    runners: TaskTracker,
}

/// How long beyond their delays and kill timeouts tasks get to stop with the agent. Docker may be away.
const STOP_MARGIN: Duration = Duration::from_secs(30);

impl Allocations {
    /// Of a node that has nothing yet.
    pub fn new(node: &Arc<Node>) -> Self {
        Self {
            node: node.clone(),
            cluster: String::new(),
            assigned: BTreeMap::new(),
            local: BTreeMap::new(),
            dirty: BTreeSet::new(),
            blocked: BTreeSet::new(),
            versions: Vec::new(),
            removals: JoinSet::new(),
            runners: TaskTracker::new(),
        }
    }

    /// Takes over what the data folder holds. Needs no etcd.
    pub fn recover(node: &Arc<Node>) -> std::io::Result<Self> {
        let mut this = Self::new(node);
        let mut records = Vec::new();
        for id in node.data.allocation_ids()? {
            let dir = node.data.allocation(&id);
            match dir.load() {
                Err(_) if dir.is_unused() && dir.remove().is_ok() => {}
                Ok(record) if record.assignment.id() == id => records.push(record),
                other => {
                    let why = other.map_or_else(|error| error.to_string(), |_| "it is another allocation's".into());
                    tracing::warn!(allocation = id, "its saved state cannot be used: {why}");
                    this.local.insert(id, Local::Damaged);
                }
            }
        }
        // All that is running holds its share before anything that waits can ask.
        for record in records.iter().filter(|record| record.admitted_at.is_some() && record.finished_at.is_none()) {
            node.capacity.hold(&record.assignment.allocation);
        }
        for id in node.data.secrets.allocation_ids() {
            if !records.iter().any(|record| record.assignment.id() == id && record.finished_at.is_none()) {
                node.data.allocation(&id).wipe_secrets();
            }
        }
        records.iter_mut().for_each(|record| record.resume(clock::now()));
        // An heir's runner must find its predecessor.
        let handles: Vec<_> = records.into_iter().map(|record| this.register(record)).collect();
        handles.into_iter().for_each(|handle| this.adopt(handle, true));
        Ok(this)
    }

    fn register(&self, record: Record) -> Arc<Handle> {
        let handle = Handle::new(&self.node, record);
        self.node.handles.lock().insert(handle.id.clone(), handle.clone());
        handle
    }

    fn adopt(&mut self, handle: Arc<Handle>, recovered: bool) {
        let finished = handle.read(|record| record.finished_at.is_some());
        // Starts the health clock, which `resume` has set back.
        handle.update(|_, _| {});
        let (runner, halt) = (runner::run(handle.clone(), recovered).boxed(), self.node.halted.clone());
        let runner = (!finished).then(|| self.runners.spawn(halt.run_until_cancelled_owned(runner).map(drop)));
        self.local.insert(handle.id.clone(), Local::Recorded(handle, runner));
    }

    /// Stops every task along with the agent, and reports as it goes, so that instances leave discovery first.
    pub async fn stop_tasks(&self, etcd: &Etcd) -> anyhow::Result<()> {
        let assignments: Vec<_> = self.node.handles.lock().values().map(|handle| handle.assignment()).collect();
        let longest = assignments.iter().map(|assignment| runner::longest_stop(&assignment.group)).max();
        self.node.stopping_tasks.cancel();
        let patience = longest.unwrap_or_default().saturating_add(STOP_MARGIN);
        tokio::select! {
            ended = tokio::time::timeout(patience, self.runners_ended()) => ended.context("some tasks could not be stopped"),
            () = self.node.reporter.run(etcd) => Ok(()),
        }
    }

    /// Ends when every runner has.
    pub async fn runners_ended(&self) {
        self.runners.close();
        self.runners.wait().await;
    }

    /// How many keys etcd has for this node.
    pub fn count(&self) -> usize {
        self.assigned.len()
    }

    /// Takes a linearizable list.
    pub fn listed(&mut self, cluster: &str, list: Vec<Raw>) {
        let before = std::mem::take(&mut self.assigned);
        for Raw { key, value, revision, .. } in list {
            self.changed(RawEvent { key, value: Some(value), revision });
        }
        for (_, gone) in before.iter().filter(|(id, _)| !self.assigned.contains_key(*id)) {
            self.node.reporter.forget(&gone.key);
        }
        self.dirty.extend(self.local.keys().cloned());
        // A restored etcd can give a version's number to another spec.
        self.versions.clear();
        if self.cluster != cluster {
            self.cluster = cluster.into();
            for (id, _) in self.local.iter().filter(|(_, local)| self.is_foreign(local)) {
                let why = "it came from another cluster than the one that etcd now holds, so it is left as it is";
                tracing::warn!(allocation = id, "{why}");
            }
        }
    }

    pub fn changed(&mut self, event: RawEvent) {
        let Some(key) = Key::parse(&event.key) else { return };
        let id = key.path.splitn(3, '/').last().unwrap_or_default().to_owned();
        self.dirty.insert(id.clone());
        let Some(value) = event.value else {
            self.node.reporter.forget(&key);
            self.assigned.remove(&id);
            return;
        };
        let allocation = match codec::decode(&key, &value, Revision::ABSENT) {
            Ok(state::Record::Allocation(allocation)) if is_folder_name(&id) => Some(allocation),
            other => {
                tracing::warn!(
                    "{key} is left alone: {}",
                    other.err().unwrap_or_else(|| "its name is not valid".into())
                );
                None
            }
        };
        self.assigned.insert(id, Assigned { key, allocation });
    }

    pub fn retry_blocked(&mut self) {
        self.dirty.append(&mut self.blocked);
    }

    /// Ends when an allocation has been removed from the node. Safe to cancel.
    pub async fn next_cleared(&mut self) {
        match self.removals.join_next().await {
            Some(Ok(id)) => {
                self.local.remove(&id);
                // A restore can have brought its key back meanwhile.
                self.dirty.insert(id);
            }
            Some(Err(error)) => tracing::error!("removing an allocation failed: {error}"),
            None => std::future::pending().await,
        }
    }

    /// After an error or a cancellation, [`Allocations::listed`] must come next.
    pub async fn reconcile(&mut self, etcd: &Etcd) -> Result<(), StoreError> {
        let mut gone = Vec::new();
        while let Some(id) = self.dirty.pop_first() {
            match self.assigned.get(&id) {
                None => gone.push(id),
                Some(Assigned { allocation: None, .. }) => {}
                Some(Assigned { key, allocation: Some(allocation) }) => {
                    let (key, allocation) = (key.clone(), allocation.clone());
                    match self.local.get(&id) {
                        Some(Local::Recorded(handle, _)) => {
                            self.update(etcd, &handle.clone(), &key, allocation).await?
                        }
                        None | Some(Local::Damaged) => self.take_on(etcd, &key, allocation).await?,
                        Some(Local::WrittenOff(_) | Local::Removing) => {}
                    }
                }
            }
        }
        // Last, so that an heir that came with the deletion has made its claim.
        gone.into_iter().for_each(|id| self.remove(id));
        Ok(())
    }

    fn is_foreign(&self, local: &Local) -> bool {
        matches!(local, Local::Recorded(handle, _) if handle.assignment().cluster != self.cluster)
    }

    async fn update(
        &mut self,
        etcd: &Etcd,
        handle: &Handle,
        key: &Key,
        allocation: Arc<Allocation>,
    ) -> Result<(), StoreError> {
        let written_off = self.node.reporter.stored(key).is_some_and(|stored| stored.is_terminal());
        let current = handle.assignment();
        if !written_off && should_run(&allocation) {
            handle.update(|record, _| record.fail_if_cut_short());
        }
        if written_off || !should_run(&allocation) {
            handle.update(|record, _| record.end(Ending::Stopped));
        } else if (&allocation.spec.job_ref, &self.cluster) != (&current.allocation.spec.job_ref, &current.cluster)
            && handle.read(|record| record.finished_at.is_none())
        {
            let next = self.assignment(etcd, &allocation).await?.and_then(|next| {
                let same_tasks = handle.read(|record| record.has_tasks_of(&next.group));
                same_tasks.then_some(next).ok_or_else(|| "the new version has other tasks".into())
            });
            match next {
                Ok(next) => handle.update(|record, now| record.reassign(next, now)),
                Err(why) => {
                    tracing::warn!(allocation = handle.id, "cannot update it in place: {why}");
                    self.blocked.insert(handle.id.clone());
                }
            }
        }
        handle.update(|record, _| record.take_turn(allocation.spec.restart_turn));
        handle.report();
        Ok(())
    }

    fn remove(&mut self, id: String) {
        if self.local.get(&id).is_none_or(|local| self.is_foreign(local) || matches!(local, Local::Removing)) {
            return;
        }
        let (node, local) = (self.node.clone(), self.local.insert(id.clone(), Local::Removing));
        if let Some(Local::Recorded(handle, _)) = &local {
            handle.update(|record, _| record.end(Ending::Stopped));
        }
        self.removals.spawn(async move {
            match local {
                Some(Local::Recorded(handle, runner)) => {
                    futures::future::OptionFuture::from(runner).await;
                    if handle.read(|record| record.finished_at.is_none()) {
                        // The agent is ending. The next one needs the folder to finish the job.
                        return id;
                    }
                    let is_heir = |record: &Record| record.inherits.as_ref() == Some(&id);
                    let others: Vec<_> = node.handles.lock().values().cloned().collect();
                    for other in others {
                        other.until(|record| !is_heir(record)).await;
                    }
                    handle.close();
                    node.handles.lock().remove(&id);
                    node.reporter.forget(&state::Record::from(&handle.assignment().allocation).key());
                }
                Some(Local::WrittenOff(work)) => drop(work.await),
                _ => driver::end_unrecorded(&node, &id).await,
            }
            let dir = node.data.allocation(&id);
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || dir.remove()).await {
                tracing::warn!(allocation = id, "cannot remove its folder: {error}");
            }
            id
        });
    }
}

fn should_run(allocation: &Allocation) -> bool {
    allocation.spec.desired == Desired::Run && !allocation.spec.lost
}
