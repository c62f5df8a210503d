//! What an apply would do: the real scheduler, run to the end of the rollout on a scratch copy in
//! which every task starts and turns healthy at once.

use super::group::{GroupView, Standing};
use super::placer::Preemptible;
use super::plan;
use crate::model::{
    AllocationPhase, AllocationReport, AllocationStatus, ApplyOutcome, Deployment, Duration, EvaluationPhase, Health,
    Impact, JobSpec, JobVersion, Namespace, ObjectMeta, Preview, QuotaUse, Revision, diff, diff_metadata,
};
use crate::state::edit::{Edit, Head};
use crate::state::{
    Alloc, Change, Claim, Cluster, Context, JobState, ObjectKey, Presence, Record, Slots, Stored, Write,
};

/// A large group is rolled in wider waves than it asks for, which changes the pace and not the sum.
const MOST_WAVES: u32 = 20;
const MOST_ROUNDS: usize = 400;

pub(crate) struct Rehearsal {
    cluster: Cluster,
    key: ObjectKey,
    /// What the job could preempt: those jobs, their versions and their allocations.
    victims: Vec<Record>,
}

/// Copies what [`Rehearsal::run`] needs, so that the cluster need not stay locked for it.
pub(crate) fn preview(cluster: &Cluster, key: ObjectKey) -> Rehearsal {
    Rehearsal { cluster: cluster.scratch_copy(&key), key, victims: Vec::new() }
}

impl Rehearsal {
    /// Also copies the work that the job could preempt with that spec. `cluster` must be as it was for [`preview`].
    pub fn with_victims(mut self, cluster: &Cluster, spec: &JobSpec) -> Self {
        let Some(preemptible) = Preemptible::by(cluster, spec) else { return self };
        let others = cluster.jobs().iter().filter(|(key, _)| **key != self.key);
        for job in others.filter_map(|(_, state)| preemptible.job(state)) {
            let running = job.state.own_allocations().filter(|alloc| alloc.should_run());
            self.victims.extend([Record::from(job.job), Record::from(job.version)]);
            self.victims.extend(running.map(|alloc| Record::from(&alloc.object)));
        }
        self
    }

    /// Plans as if the job's namespace were that one.
    pub fn in_namespace(mut self, namespace: Namespace) -> Self {
        let record = Record::from(namespace);
        self.cluster.apply(record.key(), Stored::Value(record));
        self
    }

    /// The job as the copy has it, which is what the edit must be made from.
    pub fn head(&self) -> Option<Head> {
        self.job()?.head()
    }

    pub fn run(mut self, edit: Edit, context: &Context) -> Preview {
        let before = self.head();
        let current_version = before.as_ref().map_or(0, |head| head.job.version);
        let mut preview = Preview { outcome: edit.outcome, current_version, ..Preview::default() };
        if edit.outcome == ApplyOutcome::Unchanged {
            return preview;
        }
        self.commit(edit.change);
        if let Some(before) = &before {
            preview.changes = diff_metadata(&before.job.metadata, &edit.job.metadata);
            if let Some((old, new)) = before.spec().zip(self.head().and_then(|head| head.spec())) {
                preview.changes.extend(diff(&old, &new));
                if new.is_parent() && preview.changes.iter().any(|change| change.impact != Impact::NoEffect) {
                    preview.changes.iter_mut().for_each(|change| change.impact = Impact::NoEffect);
                    preview.notes.push("later runs get the change, and those that exist keep their spec".into());
                }
            }
        }
        if edit.job.version != current_version {
            self.roll_out(&mut preview, context);
        }
        preview
    }

    fn roll_out(&mut self, preview: &mut Preview, context: &Context) {
        self.quicken();
        self.seat_victims();
        self.take_evaluations();
        for _ in 0..MOST_ROUNDS {
            let changes = plan(&self.cluster, &self.key, context).changes;
            if changes.is_empty() && !self.let_tasks_succeed() && !self.promote(&mut preview.notes) {
                break;
            }
            changes.into_iter().for_each(|change| self.commit(change));
        }
        for evaluation in self.job().into_iter().flat_map(|job| job.evaluations.values()) {
            for (group, counts) in &evaluation.status.plan {
                *preview.plan.entry(group.clone()).or_default() += *counts;
            }
            if evaluation.status.phase == EvaluationPhase::Blocked {
                preview.unplaced.clone_from(&evaluation.status.unplaced);
            }
        }
        for (key, job) in self.cluster.jobs().iter().filter(|(key, _)| **key != self.key) {
            if let stopped @ 1.. = job.allocations.values().filter(|alloc| !alloc.holds_slot()).count() {
                preview.preempted.insert(key.to_string(), u32::try_from(stopped).unwrap_or(u32::MAX));
            }
        }
        self.note_what_stays_behind(preview);
    }

    fn seat_victims(&mut self) {
        for record in std::mem::take(&mut self.victims) {
            self.cluster.apply(record.key(), Stored::Value(record.clone()));
            // The copy's nodes were as full as the real ones already.
            if let Record::Allocation(allocation) = record {
                let spec = &allocation.spec;
                let (node, exclusives) = (spec.node_name.clone(), spec.exclusives().collect());
                self.cluster.count_claim(&Claim { node, resources: spec.resources, exclusives, quota: None }, false);
                self.cluster.discount(&allocation.metadata.namespace, QuotaUse::of(spec.resources));
            }
        }
    }

    fn job(&self) -> Option<&JobState> {
        self.cluster.job(&self.key)
    }

    fn commit(&mut self, change: Change) {
        let revision = Revision(self.cluster.revision().0 + 1);
        for write in change.writes {
            match write {
                Write::Put(record) => self.cluster.apply(record.key(), Stored::Value(record.at(revision))),
                Write::Delete(key) => self.cluster.apply(key, Stored::Absent),
            };
        }
        self.cluster.advance_to(revision);
    }

    /// Leaves only the evaluations that the rehearsal itself makes.
    fn take_evaluations(&mut self) {
        let earlier = self.job().into_iter().flat_map(|job| job.evaluations.values());
        self.commit(
            earlier.fold(Change::default(), |change, evaluation| change.delete(Record::from(evaluation).key())),
        );
    }

    fn quicken(&mut self) {
        let Some(job) = self.job().and_then(JobState::current) else { return };
        let instances = u32::try_from(job.state.allocations.len()).unwrap_or(u32::MAX);
        let mut version = JobVersion::clone(job.version);
        for group in &mut version.spec.job.groups {
            group.migrate.max_parallel = group.migrate.max_parallel.max(instances / MOST_WAVES);
            if let Some(update) = &mut group.update {
                update.max_parallel = update.max_parallel.max(instances / MOST_WAVES);
                update.stagger = Duration::ZERO;
            }
        }
        self.commit(Change::default().put(version));
    }

    /// Says whether any report changed.
    fn let_tasks_succeed(&mut self) -> bool {
        let mut change = Change::default();
        let can_report = |alloc: &&Alloc| !alloc.has_ended() && self.cluster.presence(alloc.node()) != Presence::Down;
        for alloc in self.job().into_iter().flat_map(|job| job.allocations.values()).filter(can_report) {
            let phase = if alloc.holds_slot() { AllocationPhase::Running } else { AllocationPhase::Complete };
            let status = AllocationStatus {
                phase,
                observed_version: alloc.version(),
                health: Health::Healthy,
                ..AllocationStatus::default()
            };
            if alloc.reported() != Some(&status) {
                let metadata = ObjectMeta::named(&self.key.namespace, alloc.id());
                change = change.put(AllocationReport::new(metadata, alloc.node().to_owned(), status));
            }
        }
        let changed = !change.is_empty();
        self.commit(change);
        changed
    }

    /// Says whether there was anything to promote.
    fn promote(&mut self, notes: &mut Vec<String>) -> bool {
        let Some(job) = self.job().and_then(JobState::current) else { return false };
        let Some(stored) = job.deployment() else { return false };
        // Canaries that do not fit are never promoted, and the other groups' wait for them.
        let slots = Slots::of(job);
        let views = GroupView::all(&self.cluster, job, &slots);
        let (mut deployment, mut waits) = (Deployment::clone(stored), Vec::new());
        for view in &views {
            let name = &view.group.name;
            let Some(progress) = deployment.status.groups.get_mut(name).filter(|progress| progress.needs_promotion())
            else {
                continue;
            };
            if !super::survey(view).canaries_are_healthy(progress.canaries) {
                return false;
            }
            progress.promoted = true;
            if !view.update_policy().auto_promote {
                waits.push(format!(
                    "group {name} waits after its canaries for `orchctl rollout promote job/{}`",
                    self.key.name
                ));
            }
        }
        notes.extend(waits);
        let changed = deployment != **stored;
        self.commit(Change::default().put(deployment));
        changed
    }

    fn note_what_stays_behind(&self, preview: &mut Preview) {
        const NAMED: usize = 10;

        let Some(job) = self.job().and_then(JobState::current) else { return };
        let slots = Slots::of(job);
        for view in GroupView::all(&self.cluster, job, &slots) {
            let name = &view.group.name;
            let primaries = slots.in_group(name).filter_map(|(_, slot)| slot.primary);
            let behind =
                primaries.filter(|primary| primary.should_run() && view.standing(primary) != Standing::Current);
            let mut notes = behind.filter_map(|primary| {
                let why =
                    self.cluster.node(primary.node())?.closed_by().filter(|_| !preview.unplaced.contains_key(name))?;
                Some(format!(
                    "{} stays at version {} while its node is closed by {why}",
                    primary.label(),
                    primary.version()
                ))
            });
            let mut named: Vec<String> = notes.by_ref().take(NAMED).collect();
            if let more @ 1.. = notes.count() {
                named.push(format!("and so do {more} more of group {name}"));
            }
            preview.notes.extend(named);
            if let waiting @ 1.. =
                slots.in_group(name).filter(|(_, slot)| slot.is_vacating && !view.group.disconnect.replace).count()
            {
                preview
                    .notes
                    .push(format!("{waiting} of group {name} cannot end until their nodes return or are deleted"));
            }
            let survey = super::survey(&view);
            if preview.unplaced.contains_key(name) && job.deployment().is_some() {
                let deadline = view.update_policy().progress_deadline;
                preview
                    .notes
                    .push(format!("group {name} waits for room, and the rollout fails after {deadline} without"));
            } else if view.wanted_slots().is_empty() {
                preview.notes.extend(survey.trouble().map(str::to_owned));
            } else if let Some(why) = survey.beyond_hope.filter(|_| job.deployment().is_some()) {
                preview.notes.push(format!(
                    "the rollout will fail, because this does not replace what has no reschedule left: {why}"
                ));
            }
        }
    }
}
