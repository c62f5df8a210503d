//! The order in which an allocation's tasks start and stop, and what ends it.

use super::{Ending, Record, StopReason, TaskRecord};
use crate::model::{Duration, Hook, JobType, Lifecycle, Task, TaskState, Timestamp};

/// How long a poststop task can hold up a stop, unless its `killTimeout` is longer.
const POSTSTOP_TIME: Duration = Duration::from_secs(60);

/// A task's part in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::agent) enum Part {
    Main,
    Sidecar,
    Prestart,
    Poststart,
    Poststop,
}

impl Part {
    pub fn of(task: &Task) -> Self {
        match task.lifecycle {
            None => Self::Main,
            Some(Lifecycle { hook: Hook::Poststop, .. }) => Self::Poststop,
            Some(Lifecycle { sidecar: true, .. }) => Self::Sidecar,
            Some(Lifecycle { hook: Hook::Prestart, .. }) => Self::Prestart,
            Some(Lifecycle { hook: Hook::Poststart, .. }) => Self::Poststart,
        }
    }

    /// Whether it runs for as long as the allocation serves.
    pub fn stays(self) -> bool {
        matches!(self, Self::Main | Self::Sidecar)
    }

    /// Whether an exit with 0 is its end.
    pub fn finishes(self, job_type: JobType) -> bool {
        !self.stays() || (self == Self::Main && job_type.runs_to_completion())
    }
}

fn hook(task: &Task) -> Option<Hook> {
    task.lifecycle.map(|lifecycle| lifecycle.hook)
}

/// Lower ranks have ended before higher ones get their signal.
fn stop_rank(task: &Task) -> u8 {
    match Part::of(task) {
        Part::Main | Part::Poststart if task.leader => 0,
        Part::Main | Part::Prestart | Part::Poststart => 1,
        Part::Sidecar => 2,
        Part::Poststop => 3,
    }
}

fn poststop_time(task: &Task) -> Duration {
    task.kill_timeout.max(POSTSTOP_TIME)
}

fn out_of_restarts(spec: &Task, task: &TaskRecord) -> Option<String> {
    let failure = task.failure.as_ref().filter(|_| task.next_start(&spec.restart).is_none())?;
    Some(format!("task {} {}, and has no restart left", spec.name, failure.why))
}

impl Record {
    /// Whether the tasks that come before this one let it start.
    pub fn may_start(&self, name: &str) -> bool {
        let Some(spec) = self.assignment.group.task(name) else { return false };
        let mut all = self.each_task();
        match hook(spec) {
            Some(Hook::Prestart) => true,
            None => all.all(|(other, task)| match hook(other) {
                Some(Hook::Prestart) if Part::of(other) == Part::Sidecar => task.is_up(),
                Some(Hook::Prestart) => task.succeeded_at.is_some(),
                _ => true,
            }),
            Some(Hook::Poststart) => {
                all.all(|(other, task)| hook(other).is_some() || task.is_up() || task.succeeded_at.is_some())
            }
            Some(Hook::Poststop) => self.only_poststop_is_left(),
        }
    }

    /// Whether the tasks that stop before this one have.
    pub fn may_signal(&self, name: &str) -> bool {
        let (Some(spec), Some(task)) = (self.assignment.group.task(name), self.tasks.get(name)) else { return true };
        let mut earlier = self.each_task().filter(|(other, _)| stop_rank(other) < stop_rank(spec));
        match task.stopping {
            Some(StopReason::AllocationEnding | StopReason::AgentEnding) => {
                earlier.all(|(_, task)| !task.is(TaskState::Running))
            }
            _ => true,
        }
    }

    fn only_poststop_is_left(&self) -> bool {
        self.each_task().all(|(spec, task)| Part::of(spec) == Part::Poststop || task.is(TaskState::Dead))
    }

    /// When the leader succeeded, or else the last task that had work to do.
    fn done_at(&self) -> Option<Timestamp> {
        let workers = || self.each_task().filter(|(spec, _)| matches!(Part::of(spec), Part::Main | Part::Poststart));
        let leader = workers().find(|(spec, _)| spec.leader).and_then(|(_, task)| task.succeeded_at);
        leader
            .or_else(|| workers().try_fold(Timestamp::default(), |last, (_, task)| Some(last.max(task.succeeded_at?))))
    }

    /// A restore has undone the stop. Work that it cut short must not pass for done.
    pub fn fail_if_cut_short(&mut self) {
        let is_batch = self.assignment.job_type.runs_to_completion();
        if is_batch && self.ending == Some(Ending::Stopped) && self.done_at().is_none() {
            let why = "it was stopped before its work was done, and etcd was then restored to an earlier state";
            self.ending = Some(Ending::Failed(why.into()));
        }
    }

    fn time_limit(&self) -> Option<(Duration, Timestamp)> {
        let limit = self.assignment.group.time_limit?;
        Some((limit, self.admitted_at? + limit))
    }

    pub(super) fn find_ending(&mut self, now: Timestamp) {
        let done_by = |time| self.done_at().is_some_and(|done| done <= time);
        let failed = || {
            let mut tasks = self.each_task().filter(|(spec, _)| Part::of(spec) != Part::Poststop);
            tasks.find_map(|(spec, task)| out_of_restarts(spec, task)).map(Ending::Failed)
        };
        let found = match (&self.ending, self.time_limit()) {
            (Some(Ending::OutOfTime { at, .. }), _) if done_by(*at) => Some(Ending::Done),
            (Some(_), _) => return,
            (None, Some((limit, at))) if at <= now && !done_by(at) => Some(Ending::OutOfTime { limit, at }),
            (None, _) if self.done_at().is_some() => Some(Ending::Done),
            (None, _) => failed(),
        };
        self.ending = found;
    }

    /// Tells the tasks of an allocation that is ending to stop, and decides how long its poststop tasks have.
    pub(super) fn wind_down(&mut self, now: Timestamp) {
        let Some(ending) = &self.ending else { return };
        let in_a_hurry = *ending != Ending::Done || self.time_limit().is_some_and(|(_, at)| at <= now);
        let closing = self.only_poststop_is_left();
        if closing && in_a_hurry {
            self.hurried_since.get_or_insert(now);
        }
        let nothing_started = self.tasks.values().all(|task| task.status.started_at.is_none());
        for spec in &self.assignment.group.tasks {
            let Some(task) = self.tasks.get_mut(&spec.name).filter(|task| !task.is(TaskState::Dead)) else { continue };
            if Part::of(spec) == Part::Poststop && !task.retired {
                let late = self.hurried_since.is_some_and(|since| since + poststop_time(spec) <= now);
                let late = late.then(|| format!("task {} did not finish within {}", spec.name, poststop_time(spec)));
                task.given_up = out_of_restarts(spec, task).or(late);
                task.retired = task.given_up.is_some() || (closing && nothing_started);
            } else {
                task.retired = true;
            }
            if task.retired {
                task.stop(StopReason::AllocationEnding, now);
            }
        }
    }

    /// What went wrong with a poststop task.
    pub(super) fn unfinished_poststop(&self) -> Option<String> {
        self.tasks.values().filter(|task| task.succeeded_at.is_none()).find_map(|task| task.given_up.clone())
    }

    pub(super) fn finish(&mut self, now: Timestamp) {
        if let (Some(Ending::Done), Some(why)) = (&self.ending, self.unfinished_poststop()) {
            self.ending = Some(Ending::Failed(why));
        }
        self.finished_at = Some(now);
    }

    /// When the time limit, or a poststop task's time, next runs out.
    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        match (&self.ending, self.hurried_since) {
            (_, Some(since)) => {
                let open = self.each_task().filter(|(_, task)| !task.retired && !task.is(TaskState::Dead));
                open.map(|(spec, _)| since + poststop_time(spec)).min()
            }
            (Some(ending), None) if *ending != Ending::Done || !self.only_poststop_is_left() => None,
            (_, None) => self.time_limit().map(|(_, at)| at),
        }
    }
}
