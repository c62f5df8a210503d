//! Values that etcd holds in another shape than the API shows, or that the API does not show.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::meta::resource;
use super::{JobRef, JobStatus, Timestamp, is_default};

resource! {
    /// A job without its status.
    pub(crate) struct StoredJob("jobs", namespaced: true, kind: "Job") {
        /// The spec as its author wrote it.
        spec: serde_json::Value,
        /// The number of the version that holds its meaning.
        version: u64,
        /// Counts set by scaling since that version was made, by group.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
counts: BTreeMap<String, u32>,
        /// The evaluation that the API stored last, so that the next request can take its place.
        #[serde(default, skip_serializing_if = "String::is_empty")]
evaluation: String,
        /// When a periodic job was last given its schedule, resumed or started. No earlier time is launched.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        scheduled_since: Option<Timestamp>,
        /// For a dispatched run, a digest of the meta and payload, by which a repeated key is checked.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        dispatched: String,
    }
}

impl StoredJob {
    /// The name and count of its only group, or why it has no one count.
    pub fn only_count(&self) -> Result<(String, u32), String> {
        let spec = super::JobSpec::decode(&self.spec).map_err(|_| "cannot be read: apply the job again")?;
        match spec.groups.as_slice() {
            _ if spec.job_type.runs_on_every_node() => Err(format!("a {} job runs once on each node", spec.job_type)),
            [group] => Ok((group.name.clone(), self.counts.get(&group.name).copied().or(group.count).unwrap_or(1))),
            _ => Err("there are several, so name one with `orchctl scale --group`".into()),
        }
    }

    pub fn job_ref(&self) -> JobRef {
        JobRef { name: self.metadata.name.clone(), uid: self.metadata.uid.clone(), version: self.version }
    }
}

resource! {
    /// A job's status. `metadata.uid` is the job's.
    pub(crate) struct StoredJobStatus("jobstatus", namespaced: true, kind: "JobStatus") {
        status: JobStatus,
    }
}

resource! {
    /// What must be remembered of a job after the evidence has been collected. `metadata.uid` is the job's.
    pub(crate) struct Ledger("ledgers", namespaced: true) {
        /// The outcomes of collected batch allocations.
        entries: Vec<LedgerEntry>,
        /// The last version whose dependencies were seen to be met.
        #[serde(default, skip_serializing_if = "is_default")]
        cleared_version: u64,
        /// The last time in its schedule that was launched or skipped.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        scheduled_through: Option<Timestamp>,
    }
}

resource! {
    /// The version of the key layout. `metadata.uid` is the cluster's.
    pub(crate) struct Format("format", namespaced: false) {
        version: u32,
        /// When the cluster was last restored from a backup.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        restored_at: Option<Timestamp>,
    }
}

resource! {
    /// Stands in for the format while a backup is being restored. `metadata.uid` is that of the attempt.
    pub(crate) struct Restore("restore", namespaced: false) {}
}

resource! {
    /// The election key. `metadata.name` is the holder's ID.
    pub(crate) struct Leader("leader", namespaced: false) {
        /// Counts the holder's transactions, so that it knows each one when its watch shows it.
        sequence: u64,
    }
}

resource! {
    /// A live controller. `metadata.name` is its ID.
    pub(crate) struct Controller("controllers", namespaced: false) {
        /// The URL of its API.
        address: String,
    }
}

/// Slots of one group that ended the same way at the same version. A slot is in at most one entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub(crate) struct LedgerEntry {
    pub group: String,
    pub version: u64,
    pub succeeded: bool,
    /// Batch slots.
    #[serde(default, skip_serializing_if = "is_default")]
    pub indexes: IndexSet,
    /// Sysbatch slots.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub nodes: BTreeSet<String>,
}

/// A set of slot numbers, stored as `[first, last]` runs so that 100,000 of them stay small.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct IndexSet(Vec<[u32; 2]>);

impl IndexSet {
    pub fn contains(&self, index: u32) -> bool {
        let position = self.0.partition_point(|[_, last]| *last < index);
        self.0.get(position).is_some_and(|[first, _]| *first <= index)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, index: u32) {
        if !self.contains(index) {
            let position = self.0.partition_point(|[_, last]| *last < index);
            self.0.insert(position, [index, index]);
            self.0.dedup_by(|later, earlier| {
                let touches = earlier[1].checked_add(1) == Some(later[0]);
                if touches {
                    earlier[1] = later[1];
                }
                touches
            });
        }
    }

    pub fn remove(&mut self, index: u32) {
        let position = self.0.partition_point(|[_, last]| *last < index);
        if let Some(&[first, last]) = self.0.get(position).filter(|[first, _]| *first <= index) {
            let below = (first < index).then(|| [first, index - 1]);
            let above = (index < last).then(|| [index + 1, last]);
            self.0.splice(position..=position, below.into_iter().chain(above));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn an_index_set_behaves_as_a_set_and_stays_compact(steps: Vec<(bool, u8)>) {
            let (mut runs, mut plain) = (IndexSet::default(), BTreeSet::new());
            for (insert, index) in steps {
                let index = u32::from(index % 16);
                if insert {
                    runs.insert(index);
                    plain.insert(index);
                } else {
                    runs.remove(index);
                    plain.remove(&index);
                }
                assert!((0..17).all(|index| runs.contains(index) == plain.contains(&index)));
                assert!(runs.0.windows(2).all(|pair| pair[0][1] + 1 < pair[1][0]));
            }
        }
    }
}
