//! Restarts that no failure causes: those that a user orders, and those that wait for a turn under the update policy.

use std::sync::Arc;

use super::{Part, Record, StopReason};
use crate::agent::health::HealthClock;
use crate::model::{Health, RestartWish, TaskState, Timestamp};

impl Record {
    /// Asks for a restart of a running task under the group's update policy, or with `None` takes that back. The
    /// task's next start answers it, whatever causes that start.
    pub fn wish_restart(&mut self, task: &str, why: Option<String>) {
        if let Some(task) = self.tasks.get_mut(task).filter(|task| task.is(TaskState::Running)) {
            task.wish = why;
        }
    }

    /// Restarts a running task now, for a user. It counts as no failure. The error says why it cannot be.
    pub fn restart_now(&mut self, name: &str, now: Timestamp) -> Result<(), String> {
        let task = self.tasks.get_mut(name).ok_or_else(|| format!("the allocation has no task {name:?}"))?;
        match () {
            () if self.finished_at.is_some() => Err("the allocation has ended".into()),
            () if self.ending.is_some() => Err("the allocation is stopping".into()),
            () if task.stopping.is_some() => Err(format!("task {name} is already being stopped")),
            () if !task.is_up() => Err(format!("task {name} is not running")),
            () => {
                task.stop(StopReason::Restart("a user asked for a restart".into()), now);
                Ok(())
            }
        }
    }

    /// Takes the allocation's `spec.restartTurn`, which changes without its job version.
    pub fn take_turn(&mut self, turn: u64) {
        if self.assignment.allocation.spec.restart_turn != turn && self.finished_at.is_none() {
            Arc::make_mut(&mut Arc::make_mut(&mut self.assignment).allocation).spec.restart_turn = turn;
        }
    }

    fn has_turn(&self) -> bool {
        self.wish.as_ref().is_some_and(|wish| wish.number <= self.assignment.allocation.spec.restart_turn)
    }

    pub(super) fn pursue_wishes(&mut self, now: Timestamp) {
        let (has_turn, assignment) = (self.has_turn(), &self.assignment);
        let mut message = None;
        for spec in assignment.group.tasks.iter().filter(|_| self.ending.is_none()) {
            let Some(task) = self.tasks.get_mut(&spec.name) else { continue };
            let Some(why) = task.wish.clone() else { continue };
            // Turns protect what is being served.
            let needs_turn = Part::of(spec).stays() && !assignment.job_type.runs_to_completion();
            if needs_turn {
                message.get_or_insert_with(|| format!("task {}: {why}", spec.name));
            }
            if (has_turn || !needs_turn) && task.is_up() {
                task.stop(StopReason::Restart(why), now);
                self.health = HealthClock::starting(now);
            }
        }
        match (&mut self.wish, message) {
            (Some(wish), Some(message)) => wish.message = message,
            (None, Some(message)) => {
                self.wishes_made = self.wishes_made.max(assignment.allocation.spec.restart_turn).saturating_add(1);
                self.wish = Some(RestartWish { number: self.wishes_made, message });
            }
            (Some(_), None) if !has_turn || self.ending.is_some() => self.wish = None,
            _ => {}
        }
    }

    /// A turn is given back only by being healthy again, so that a bad change stops at the first instance.
    pub(super) fn close_wish(&mut self) {
        let is_answered = self.each_task().all(|(spec, task)| task.wish.is_none() || !Part::of(spec).stays());
        if is_answered && self.health.verdict == Health::Healthy {
            self.wish = None;
        }
    }
}
