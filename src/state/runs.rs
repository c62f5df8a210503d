//! The runs of periodic and parameterized jobs: their names, their making, and what became of them.

use std::fmt::Display;

use uuid::Uuid;

use super::{Cluster, Current, JobState, ObjectKey, Relation};
use crate::model::{JobPhase, JobSpec, Launch, Timestamp};

/// Leaves room in a job's 63 characters for `-dispatch-` and a digest.
const LONGEST_STEM: usize = 41;

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Complete,
    Failed,
    Stopped,
}

/// Twelve hex digits that stand for `text`.
pub(crate) fn digest(text: &str) -> String {
    format!("{:.12}", Uuid::new_v5(&Uuid::NAMESPACE_OID, text.as_bytes()).simple().to_string())
}

impl Cluster {
    /// The runs that this very job launched, and none of a purged namesake's.
    pub(crate) fn runs_of<'a>(&'a self, parent: Current<'a>) -> impl Iterator<Item = Current<'a>> + use<'a> {
        let named = self.related(Relation::ChildOf, &parent.key()).filter_map(|key| self.job(key)?.current());
        named.filter(move |run| parent.has_launched(run.spec()))
    }

    /// What is stored under the name of the job that launched `run`.
    pub(crate) fn parent_of(&self, run: Current<'_>) -> Option<&JobState> {
        self.job(&ObjectKey::new(&run.job.metadata.namespace, &run.spec().launch.as_ref()?.parent))
    }
}

impl Current<'_> {
    pub fn has_launched(self, spec: &JobSpec) -> bool {
        spec.launch.as_ref().is_some_and(|launch| launch.parent_uid == self.job.metadata.uid)
    }

    /// What the name of each of its runs starts with.
    pub fn run_prefix(self) -> String {
        match self.job.metadata.name.as_str() {
            name if name.len() <= LONGEST_STEM => format!("{name}-"),
            name => format!("{name:.0$}-{1:.6}-", LONGEST_STEM - 7, digest(name)),
        }
    }

    pub fn run_key(self, kind: &str, suffix: impl Display) -> ObjectKey {
        ObjectKey::new(&self.job.metadata.namespace, &format!("{}{kind}-{suffix}", self.run_prefix()))
    }

    /// The spec of a run, with the counts that the groups have now.
    pub fn run_spec(self, launch: Launch) -> JobSpec {
        let (parent, parent_uid) = (self.job.metadata.name.clone(), self.job.metadata.uid.clone());
        let launch = Some(Launch { parent, parent_uid, ..launch });
        let mut spec = JobSpec { periodic: None, parameterized: None, launch, ..self.spec().clone() };
        for group in &mut spec.groups {
            group.count = self.job.counts.get(&group.name).copied().or(group.count);
        }
        spec
    }

    /// No time in its schedule up to this one is launched any more.
    pub fn scheduled_through(self) -> Timestamp {
        let served = self.state.own_ledger().and_then(|ledger| ledger.scheduled_through);
        served.max(self.job.scheduled_since).unwrap_or(self.job.metadata.creation_timestamp)
    }

    /// How and when it ended, by its stored status.
    pub fn ending(self) -> Option<(Ending, Timestamp)> {
        let status = self.status().filter(|status| status.phase == JobPhase::Dead)?;
        let ending = match status.is("Complete") {
            true => Ending::Complete,
            false if self.spec().stopped => Ending::Stopped,
            false => Ending::Failed,
        };
        Some((ending, status.finished_at?))
    }
}
