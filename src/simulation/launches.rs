//! Schedules, dispatches and dependencies: the steps that start runs, and the invariants about starting.

use std::collections::BTreeSet;

use super::ensure;
use super::history::History;
use super::world::{Author, World, pick};
use crate::controllers::runs;
use crate::model::{ApplyOutcome, Dependency, DependencyCondition, DeploymentPhase, Dispatch, Timestamp, VersionCause};
use crate::state::{Alloc, Cluster, Current, JobState, ObjectKey};

impl World {
    /// `orchctl run`, or `orchctl dispatch` with a key that may have been used.
    pub(super) fn launch(&mut self, job: usize) {
        let (key, context) = (self.job_key(job), self.context());
        let wish =
            Dispatch { idempotency_key: pick(&mut self.rng, &["", "k", "k", "l"]).into(), ..Dispatch::default() };
        let cluster = &self.etcd.cluster;
        match runs::dispatch(cluster, &key, &wish, &context).or_else(|_| runs::run_now(cluster, &key, &context)) {
            Ok(edit) if edit.outcome == ApplyOutcome::Unchanged => self.history.count("dispatches that were repeats"),
            Ok(edit) => {
                self.note(|| format!("LAUNCH {}", edit.job.metadata.name));
                self.send(edit.change);
            }
            Err(_) => {}
        }
    }

    /// A cluster with a schedule never settles.
    pub(super) fn suspend_schedules(&mut self) {
        for change in std::mem::take(&mut self.api_writes) {
            self.write(Author::Api, change);
        }
        for job in 0..self.blueprints.len() {
            if let Some(periodic) = self.blueprints[job].fields.get_mut("periodic") {
                periodic["suspended"] = true.into();
                self.apply(job);
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Launches {
    /// By the parent's UID.
    times: BTreeSet<(String, Timestamp)>,
    /// The versions, by job UID, whose dependencies have all been met at once while they were current.
    may_start: BTreeSet<(String, u64)>,
}

impl Launches {
    pub fn note_dependencies(&mut self, cluster: &Cluster) {
        for job in cluster.jobs().values().filter_map(JobState::current).filter(|job| !job.spec().depends_on.is_empty())
        {
            if job.spec().depends_on.iter().all(|dependency| is_met(cluster, dependency)) {
                self.may_start.insert((job.job_ref().uid.clone(), job.job.version));
            }
        }
    }

    /// For an allocation that is new, or new to its version.
    pub fn check_start(&self, job: Current<'_>, alloc: &Alloc, history: &mut History) {
        let version = &job.state.version(alloc.version()).unwrap().spec;
        if !version.job.depends_on.is_empty() && version.cause != VersionCause::Revert {
            let may_start = self.may_start.contains(&(version.job_ref.uid.clone(), alloc.version()));
            ensure!(may_start, "nothing starts before its dependencies are met", "{} has", alloc.label());
            history.count("allocations that had dependencies");
        }
    }

    pub fn check_run(&mut self, cluster: &Cluster, run: Current<'_>, history: &mut History) {
        let (name, launch) = (&run.job.metadata.name, run.spec().launch.as_ref().unwrap());
        let parent = cluster.parent_of(run).and_then(JobState::current).filter(|it| it.has_launched(run.spec()));
        ensure!(parent.is_some_and(|parent| !parent.spec().stopped), "only a live job launches", "{name} was launched");
        let is_first = launch.scheduled_at.is_none_or(|time| self.times.insert((launch.parent_uid.clone(), time)));
        ensure!(is_first, "no scheduled time is launched twice", "{name} was launched again");

        let no_overlap = parent.unwrap().spec().periodic.as_ref().is_some_and(|periodic| periodic.no_overlap);
        for other in cluster.runs_of(parent.unwrap()).filter(|other| other.job.metadata.name != *name) {
            let (other_name, key) = (&other.job.metadata.name, &other.spec().launch.as_ref().unwrap().idempotency_key);
            let is_twin = !key.is_empty() && *key == launch.idempotency_key;
            ensure!(!is_twin, "a key starts one run", "{name} has that of {other_name}");
            let overlaps = no_overlap && other.state.own_allocations().any(|alloc| !alloc.has_ended());
            ensure!(!overlaps, "`noOverlap` runs one at a time", "{name} was launched beside {other_name}");
        }
        history.count("runs launched");
    }
}

/// What must be so, at the least, for the scheduler to find a dependency met.
fn is_met(cluster: &Cluster, dependency: &Dependency) -> bool {
    let job = cluster.job(&ObjectKey::new("default", &dependency.job)).and_then(JobState::current);
    job.filter(|job| !job.spec().stopped).is_some_and(|job| match dependency.condition {
        DependencyCondition::Complete => job.status().is_some_and(|status| status.is("Complete")),
        DependencyCondition::Healthy => {
            job.deployment().is_some_and(|it| it.status.phase == DeploymentPhase::Successful)
        }
    })
}
