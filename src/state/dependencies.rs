//! Which versions have got past their dependencies, and the graph that dependencies make.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::{Change, Cluster, Current, JobState, Key, ObjectKey, Table};
use crate::model::{JobSpec, JobVersion, VersionCause};

impl<'a> Current<'a> {
    /// Whether its version has yet to get past its dependencies.
    pub fn is_held(self) -> bool {
        !self.state.is_cleared(self.version)
    }

    /// The newest version that may run: the current one, unless that is held.
    pub fn cleared_version(self) -> Option<&'a Arc<JobVersion>> {
        let own = self.state.versions.values().filter(|version| self.state.owns(&version.spec.job_ref.uid));
        own.rev().find(|version| version.spec.job_ref.version <= self.job.version && self.state.is_cleared(version))
    }
}

impl JobState {
    /// A stop and a revert never wait, and a parent leaves the waiting to its runs.
    fn is_cleared(&self, version: &JobVersion) -> bool {
        let spec = &version.spec.job;
        spec.depends_on.is_empty()
            || spec.stopped
            || spec.is_parent()
            || version.spec.cause == VersionCause::Revert
            || self.own_ledger().map(|ledger| ledger.cleared_version) == Some(version.spec.job_ref.version)
    }
}

/// A walk along dependencies, from one job.
pub(crate) struct Walk {
    /// The shortest way back to that job, if there is one: `api -> db -> api`.
    pub cycle: Option<String>,
    /// Guards on every other job that it met, or found missing.
    pub relied_on: Change,
}

impl Cluster {
    /// Follows the dependencies that `start` would have with `spec`.
    pub(crate) fn walk_dependencies(&self, start: &ObjectKey, spec: &JobSpec) -> Walk {
        let mut walk = Walk { cycle: None, relied_on: Change::default() };
        let mut reached_from: BTreeMap<&str, &str> = BTreeMap::new();
        let mut queue = VecDeque::from([(start.name.as_str(), spec)]);
        while let Some((name, spec)) = queue.pop_front() {
            for needed in spec.depends_on.iter().map(|dependency| dependency.job.as_str()) {
                if needed == start.name {
                    let mut path: Vec<&str> =
                        std::iter::successors(Some(name), |name| reached_from.get(name).copied()).collect();
                    path.reverse();
                    path.push(needed);
                    return Walk { cycle: Some(path.join(" -> ")), ..walk };
                }
                if reached_from.contains_key(needed) {
                    continue;
                }
                reached_from.insert(needed, name);
                let job = self.job(&ObjectKey::new(&start.namespace, needed));
                queue.extend(job.and_then(JobState::current).map(|job| (needed, job.spec())));
                // A damaged value's revision is not known, so a guard on it would fail for ever.
                let key = Key::new(Table::Job, &[&start.namespace, needed]);
                if !self.damaged().contains_key(&key) {
                    let revision = self.record(&key).map(|record| record.revision()).unwrap_or_default();
                    walk.relied_on.guards.push((key, revision));
                }
            }
        }
        walk
    }
}
