//! The changes that stop other jobs' work to make room.

use std::collections::BTreeMap;

use super::GroupPlanner;
use crate::model::{Cause, Desired, EventType, Reason, Stop};
use crate::scheduler::draft::rewrite;
use crate::scheduler::group::GroupView;
use crate::scheduler::placer::Preemptible;
use crate::state::{Alloc, Change, ObjectKey, SlotId};

/// Each takes up to three guards, and the placement needs some of its own.
const MOST_VICTIMS_PER_CHANGE: usize = Change::MOST_OPERATIONS / 4;

/// What the job may preempt in this plan: nothing while it is about to give up room of its own.
pub(super) fn preemptible<'a>(view: &GroupView<'a>) -> Option<Preemptible<'a>> {
    let job = view.job;
    let is_shrinking = || {
        job.spec().groups.iter().any(|group| {
            let slots = view.slots.groups.get(group.name.as_str()).into_iter();
            let beyond = slots.flat_map(|slots| slots.range(SlotId::Index(job.count(group))..));
            beyond.flat_map(|(_, slot)| slot.holders()).any(Alloc::should_run)
        })
    };
    // The newest version's priority counts on both sides, or two jobs could preempt each other.
    Preemptible::by(view.cluster, job.state.current()?.spec())
        .filter(|_| job.spec().job_type.runs_on_every_node() || !is_shrinking())
}

impl<'a> GroupPlanner<'a, '_> {
    /// The change that stops `victims`, to land together with the placement. If they are too many for one
    /// change, they are stopped on their own and there is none: the next plan places, before any lower job.
    pub(super) fn make_room(&mut self, victims: &[&'a Alloc], node_unchanged: Change) -> Option<Change> {
        if victims.len() <= MOST_VICTIMS_PER_CHANGE {
            return Some(node_unchanged.and(self.preempting(victims)));
        }
        for some in victims.chunks(MOST_VICTIMS_PER_CHANGE) {
            self.draft.push(node_unchanged.clone().and(self.preempting(some)));
        }
        None
    }

    fn preempting(&self, victims: &[&'a Alloc]) -> Change {
        if victims.is_empty() {
            return Change::default();
        }
        let (view, context) = (self.view, self.draft.context);
        let mut by_job: BTreeMap<ObjectKey, Vec<&Alloc>> = BTreeMap::new();
        victims.iter().for_each(|victim| by_job.entry(victim.job()).or_default().push(victim));

        let (own, mut change, mut told) = (&view.job.job.metadata, Change::default(), Vec::new());
        let priority = view.job.state.current().unwrap_or(view.job).spec().priority;
        for (key, victims) in by_job {
            let message = format!("preempted by job {}/{} of priority {}", own.namespace, own.name, priority);
            let stop = Stop { cause: Cause::new(Reason::Preempted, &message), at: context.now };
            for victim in &victims {
                let stopping = rewrite(victim, |spec| (spec.desired, spec.stop) = (Desired::Stop, Some(stop.clone())));
                // One that has just ended has given its room to others, and finished work must not run again.
                change = change.and(stopping).guard(victim.report_key(), victim.report_revision());
            }
            let labels = victims.iter().map(|victim| victim.label()).collect::<Vec<_>>().join(", ");
            if let Some(job) = view.cluster.job(&key).and_then(|state| state.job.as_ref()) {
                let event =
                    context.event(&job.metadata, EventType::Warning, "Preempted", format!("{labels}: {message}"));
                // Its priority may have been raised.
                change = change.relying_on(job).put(event);
            }
            told.push(format!("{labels} of job {key}"));
        }
        let message = format!("group {} preempted {}", view.group.name, told.join("; "));
        change.put(context.event(own, EventType::Normal, "MadeRoom", message))
    }
}
