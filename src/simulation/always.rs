//! What must hold after every commit: the audit, and the invariants that need history.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::discovery::check_ready_instances;
use super::history::History;
use super::launches::Launches;
use super::placeable::{check_placement, check_preemption};
use super::quota::{Amounts, check_quota};
use super::turns::Turns;
use super::world::Author;
use super::{ensure, violated};
use crate::model::{
    Action, AllocationPhase, DeploymentPhase, DrainPhase, JobType, JobVersion, Reason, Role, StoredJob, VersionCause,
};
use crate::state::audit::audit;
use crate::state::{Alloc, Cluster, Current, JobState, ObjectKey, Observed, Record, Table, View};

const NEVER_LOST: &str = "an acknowledged write is never lost";

/// A job's UID, a group, and an index or a node.
type SlotName = (String, String, String);

#[derive(Default)]
pub(super) struct Witness {
    /// The batch slots whose latest work succeeded, with the version that it ran.
    pub completed: BTreeMap<SlotName, Arc<JobVersion>>,
    launches: Launches,
    turns: Turns,
    quota_used: Amounts,
}

pub(super) fn slot_name(job: Current<'_>, alloc: &Alloc) -> SlotName {
    let spec = alloc.spec();
    let place = if job.spec().job_type.runs_on_every_node() { spec.node_name.clone() } else { spec.index.to_string() };
    (spec.job_ref.uid.clone(), spec.group.clone(), place)
}

/// Whether an instance of `group` at version `old` does the work that version `new` asks for.
pub(super) fn is_same_work(old: &JobVersion, new: &JobVersion, group: &str) -> bool {
    let work = |version: &JobVersion| {
        let group = version.spec.job.group(group)?;
        Some((group.tasks[0].env.clone(), group.tasks[0].resources.clone(), group.ports.clone()))
    };
    work(old) == work(new) && old.spec.job_ref.version >= new.spec.restarted_at_version
}

impl Witness {
    pub fn check(&mut self, cluster: &Cluster, author: Author, commit: &[Observed], history: &mut History) {
        if let Some(finding) = audit(cluster).into_iter().find(|finding| !finding.once_settled) {
            violated(&finding.invariant, finding.message);
        }
        check_ready_instances(cluster);
        check_quota(cluster, &mut self.quota_used, history);
        self.turns.forget_the_finished(cluster);
        for observed in commit {
            if matches!(observed.table, Table::Allocation | Table::Report) {
                let [before, after] = observed
                    .views()
                    .map(|view| if let Some(View::Allocation(alloc)) = view { Some(alloc) } else { None });
                match (before, after) {
                    (None, Some(new)) => self.placed(cluster, &new, history),
                    (Some(old), Some(new)) if observed.new.is_some() => {
                        self.changed(cluster, &old, &new, history);
                        let reason = new.spec().stop.as_ref().map(|stop| stop.cause.reason);
                        if old.holds_slot() && reason == Some(Reason::Preempted) {
                            check_preemption(cluster, &new, commit, history);
                        }
                    }
                    (Some(old), None) => {
                        ensure!(old.has_ended(), "only what has ended is collected", "{} was deleted", old.label())
                    }
                    _ => {}
                }
            } else if let Some(run) = new_run(cluster, observed) {
                self.launches.check_run(cluster, run, history);
            } else if matches!(author, Author::Loops(_)) {
                written_by_loops(cluster, observed);
            }
        }
        self.launches.note_dependencies(cluster);
    }

    fn placed(&mut self, cluster: &Cluster, new: &Alloc, history: &mut History) {
        let (label, spec) = (new.label(), new.spec());
        let closed_by = cluster.node(new.node()).and_then(|node| node.closed_by());
        ensure!(closed_by.is_none(), "nothing is placed on a closed node", "{label} despite {closed_by:?}");

        let job = owner(cluster, new).filter(|job| !job.spec().stopped && !job.spec().is_parent());
        let wanted = job.and_then(|job| Some((job, job.spec().group(&spec.group)?)));
        let is_held = |job: &Current<'_>| job.job.version != job.job_ref().version;
        let Some((job, group)) = wanted.filter(|(job, group)| spec.index < job.count(group) || is_held(job)) else {
            violated("only wanted slots are filled", format!("{label} was placed"));
        };
        check_placement(cluster, job, new);
        self.launches.check_start(job, new, history);
        let slot = slot_name(job, new);
        if let Some(done) = self.completed.remove(&slot) {
            let is_repeat = is_same_work(&done, job.version, &spec.group);
            ensure!(!is_repeat, "a complete batch slot never runs again", "{label} repeats {}", done.metadata.name);
        }
        if !group.disconnect.replace {
            let twin = slot_mates(job, new).find(|other| !other.has_ended()).map(Alloc::label);
            ensure!(twin.is_none(), "`replace: false` never runs twice", "{label} is beside {twin:?}");
        }
        if spec.role == Role::Canary && spec.replaces.is_none() {
            let is_canary = |other: &&Alloc| other.spec().role == Role::Canary && other.spec().group == spec.group;
            let of_this_version = |other: &&Alloc| other.should_run() && other.version() == new.version();
            let canaries = job.state.own_allocations().filter(is_canary).filter(of_this_version).count();
            let allowed = group.update.map_or(0, |update| update.canary as usize);
            ensure!(
                canaries <= allowed,
                "extras are canaries or stand-ins",
                "{label} is canary {canaries} of {allowed}"
            );
        }
    }

    fn changed(&mut self, cluster: &Cluster, old: &Alloc, new: &Alloc, history: &mut History) {
        let (before, after) = (old.phase(), new.phase());
        let stays = !before.is_terminal() || before == after;
        ensure!(stays, "a terminal phase never changes", "{} went from {before:?} to {after:?}", new.label());
        ensure!(old.holds_slot() || !new.holds_slot(), "a stop is final", "{} is wanted again", new.label());
        let Some(job) = owner(cluster, new) else { return };

        if old.version() != new.version() {
            self.launches.check_start(job, new, history);
        }
        if old.spec().restart_turn != new.spec().restart_turn {
            self.turns.check_grant(job, new, history);
        }

        let job_type = job.spec().job_type;
        // When an instance and its stand-in both finish, the one that keeps the slot counts.
        let has_finished = |alloc: &&Alloc| alloc.holds_slot() && alloc.phase() == AllocationPhase::Complete;
        if job_type.runs_to_completion()
            && after == AllocationPhase::Complete
            && let Some(finished) =
                slot_mates(job, new).chain([new]).filter(has_finished).min_by_key(|it| it.spec().role)
        {
            let version = job.state.version(finished.version()).unwrap();
            self.completed.insert(slot_name(job, new), Arc::clone(version));
        }
        let is_updated_away = new.spec().stop.as_ref().is_some_and(|stop| stop.cause.reason == Reason::Update);
        if old.should_run() && is_updated_away && new.spec().role == Role::Primary {
            let label = new.label();
            let stops_first = job.spec().group(&new.spec().group).is_some_and(|group| !group.disconnect.replace);
            let has_successor = slot_mates(job, new).any(Alloc::holds_slot);
            ensure!(stops_first || has_successor, "a stop and its replacement commit together", "{label} has none");

            let holds_back = job.deployment().is_some_and(|rollout| {
                let awaits_promotion = rollout.status.groups[&new.spec().group].needs_promotion();
                matches!(rollout.status.phase, DeploymentPhase::Paused | DeploymentPhase::Failed)
                    || (awaits_promotion && job_type == JobType::Service)
            });
            ensure!(!holds_back, "a rollout that is held updates nothing", "{label} was stopped for an update");
        }
    }
}

/// With the version that is in force, which is not the newest while that waits for its dependencies.
fn owner<'a>(cluster: &'a Cluster, alloc: &Alloc) -> Option<Current<'a>> {
    let job = cluster.job(&alloc.job()).filter(|job| job.owns(&alloc.spec().job_ref.uid))?.current()?;
    Some(Current { version: job.cleared_version().unwrap_or(job.version), ..job })
}

fn new_run<'a>(cluster: &'a Cluster, observed: &Observed) -> Option<Current<'a>> {
    let key = observed.job().filter(|_| observed.table == Table::Job && observed.old.is_none())?;
    cluster.job(key)?.current().filter(|job| job.spec().launch.is_some())
}

fn slot_mates<'a>(job: Current<'a>, alloc: &'a Alloc) -> impl Iterator<Item = &'a Alloc> {
    let (spec, is_per_node) = (alloc.spec(), job.spec().job_type.runs_on_every_node());
    job.state.own_allocations().filter(move |other| {
        let is_in_slot = other.spec().index == spec.index && (!is_per_node || other.node() == alloc.node());
        is_in_slot && other.spec().group == spec.group && other.id() != alloc.id()
    })
}

fn written_by_loops(cluster: &Cluster, observed: &Observed) {
    let state = observed.job().and_then(|key| cluster.job(key));
    match (&observed.old, &observed.new) {
        (Some(Record::Deployment(old)), Some(Record::Deployment(new))) => {
            let (before, after) = (old.status.phase, new.status.phase);
            if after == DeploymentPhase::Successful {
                check_success(state.and_then(JobState::current).unwrap());
            }
            let stays = !before.is_terminal() || before == after;
            ensure!(
                stays,
                "a terminal phase never changes",
                "{:?} went from {before:?} to {after:?}",
                old.spec.job_ref
            );
        }
        (Some(Record::Job(old)), Some(_)) => match state.and_then(JobState::current).unwrap() {
            run if run.spec().launch.is_some() => {
                let parent = cluster.parent_of(run).and_then(JobState::current);
                let waited_in_vain = |parent: Current<'_>| {
                    parent.spec().depends_on != run.spec().depends_on && run.state.own_allocations().next().is_none()
                };
                let follows_it = run.spec().stopped && parent.is_some_and(|it| it.spec().stopped || waited_in_vain(it));
                ensure!(follows_it, NEVER_LOST, "a loop rewrote the run {}", old.metadata.name);
            }
            job => check_revert(old, job),
        },
        (None, Some(Record::Job(job))) => violated(NEVER_LOST, format!("job {} is back", job.metadata.name)),
        (Some(Record::Job(old)), None) => {
            let state = state.unwrap();
            let spec = &state.versions[&(old.version, old.metadata.uid.clone())].spec.job;
            let is_idle = !state
                .allocations
                .values()
                .any(|alloc| alloc.should_run() && alloc.spec().job_ref.uid == old.metadata.uid);
            let is_dead = is_idle && (spec.stopped || spec.job_type.runs_to_completion());
            let is_orphan = spec.launch.as_ref().is_some_and(|launch| {
                let parent = cluster.job(&ObjectKey::new(&old.metadata.namespace, &launch.parent));
                !parent.is_some_and(|parent| parent.owns(&launch.parent_uid))
            });
            ensure!(is_dead || is_orphan, NEVER_LOST, "job {} was collected alive", old.metadata.name);
        }
        (Some(Record::JobVersion(old)), None) => {
            let is_current =
                state.and_then(|state| state.job.as_ref()).is_some_and(|job| job.job_ref() == old.spec.job_ref);
            let is_in_use = |alloc: &Alloc| alloc.spec().job_ref == old.spec.job_ref;
            let is_needed = is_current || state.is_some_and(|state| state.allocations.values().any(is_in_use));
            ensure!(!is_needed, NEVER_LOST, "{} was collected in use", old.metadata.name);
        }
        (Some(Record::Node(old)), Some(Record::Node(new))) => {
            let name = &new.metadata.name;
            ensure!(old.spec == new.spec, NEVER_LOST, "a loop changed the spec of node {name}");
            let is_vacant = || !cluster.nodes()[name].allocations.values().any(Alloc::may_be_running);
            let is_true = new.status.drain != Some(DrainPhase::Complete) || is_vacant();
            ensure!(is_true, "a complete drain leaves nothing", "node {name} still runs something");
        }
        (Some(Record::Request(old)), None) if old.spec.action == Action::StopAllocation => {
            let ObjectKey { namespace, .. } = observed.job().unwrap();
            let target = old.spec.allocation.as_ref().and_then(|id| cluster.allocation(namespace, id));
            let ignored =
                target.filter(|alloc| alloc.should_run() && owner(cluster, alloc).is_some()).map(Alloc::label);
            ensure!(ignored.is_none(), NEVER_LOST, "the request to stop {ignored:?} was dropped");
        }
        _ => {}
    }
}

fn check_success(job: Current<'_>) {
    for group in job.spec().groups.iter().filter(|_| job.spec().job_type == JobType::Service) {
        let is_updated = |alloc: &&Alloc| {
            // Another job may have preempted it since the rollout was judged.
            let was_preempted = alloc.spec().stop.as_ref().is_some_and(|stop| stop.cause.reason == Reason::Preempted);
            let is_primary = (alloc.holds_slot() || was_preempted) && alloc.spec().role == Role::Primary;
            is_primary
                && alloc.spec().group == group.name
                && alloc.spec().index < job.count(group)
                && is_same_work(job.state.version(alloc.version()).unwrap(), job.version, &group.name)
        };
        let updated: BTreeSet<u32> = job.state.own_allocations().filter(is_updated).map(|it| it.spec().index).collect();
        let updated = updated.len();
        let name = &job.version.metadata.name;
        ensure!(
            updated == job.count(group) as usize,
            "a successful rollout leaves nothing behind",
            "{name} has {updated} of {}",
            group.name
        );
    }
}

/// A loop may rewrite a job only to revert the very version whose rollout has failed.
fn check_revert(old: &StoredJob, job: Current<'_>) {
    let failed = job.state.own_deployments().filter(|rollout| rollout.status.phase == DeploymentPhase::Failed);
    let is_revert = job.version.spec.cause == VersionCause::Revert
        && job.job.metadata.generation == old.metadata.generation + 1
        && failed.map(|rollout| &rollout.spec.job_ref).any(|failed| *failed == old.job_ref());
    let keeps_counts =
        old.counts.iter().all(|(name, count)| job.spec().group(name).is_none_or(|group| job.count(group) == *count));
    ensure!(
        is_revert && keeps_counts,
        NEVER_LOST,
        "a loop overwrote version {} of job {}",
        old.version,
        old.metadata.name
    );
}
