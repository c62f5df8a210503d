//! All that the agent knows of one allocation, and the report that follows from it. It is what
//! `state.json` holds. No I/O and no clock.

mod task;
#[cfg(test)]
pub(super) mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(super) use task::{Exit, Started, StopReason, TaskRecord, excerpt};

use super::health::HealthClock;
use crate::model::{
    Allocation, AllocationPhase, AllocationStatus, Check, CheckStatus, Group, Health, JobType, TaskState, Timestamp,
    UpdatePolicy,
};

/// An allocation, with the part of its job version that it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Assignment {
    /// The UID of the cluster that it came from.
    pub cluster: String,
    pub allocation: Arc<Allocation>,
    pub job_type: JobType,
    pub group: Group,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<crate::model::Launch>,
}

/// A check, with what it takes from its service.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct PlacedCheck {
    pub name: String,
    pub port: Option<u16>,
    pub check: Check,
}

impl PlacedCheck {
    pub fn covers(&self, task: &str) -> bool {
        self.check.task.as_ref().is_none_or(|own| own == task)
    }
}

impl Assignment {
    pub fn id(&self) -> &str {
        &self.allocation.metadata.name
    }

    pub fn container_port(&self, name: &str) -> Option<u16> {
        self.group.ports.iter().find(|port| port.name == name)?.to
    }

    pub fn checks(&self) -> Vec<PlacedCheck> {
        let services = self.group.services.iter();
        let checks = services.flat_map(|service| service.checks.iter().map(move |check| (service, check)));
        let place = |(service, check): (&crate::model::Service, &Check)| {
            let action = match (&check.http, &check.command) {
                (Some(http), _) => format!("GET {}", http.path),
                (_, Some(command)) => format!("run {}", command.command),
                _ => "TCP".into(),
            };
            let port = service.port.as_ref().and_then(|name| self.allocation.spec.ports.get(name)).copied();
            PlacedCheck { name: format!("{}: {}", service.name, excerpt(&action, 100)), port, check: check.clone() }
        };
        checks.map(place).collect()
    }

    fn update_policy(&self) -> UpdatePolicy {
        self.group.update.unwrap_or_default()
    }
}

/// Why an allocation's tasks must stop for good. The first reason stays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Ending {
    Stopped,
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    pub assignment: Arc<Assignment>,
    /// Whether it has been given its resources and ports.
    pub admitted: bool,
    /// What keeps it from being admitted.
    pub waiting_for: Option<String>,
    pub tasks: BTreeMap<String, TaskRecord>,
    /// In the order of [`Assignment::checks`].
    pub checks: Vec<CheckStatus>,
    pub ending: Option<Ending>,
    pub finished_at: Option<Timestamp>,
    health: HealthClock,
}

impl Record {
    pub fn new(assignment: Assignment) -> Self {
        Self {
            admitted: false,
            waiting_for: None,
            tasks: assignment.group.tasks.iter().map(|task| (task.name.clone(), TaskRecord::default())).collect(),
            checks: unrun_checks(&assignment),
            ending: None,
            finished_at: None,
            health: HealthClock::default(),
            assignment: Arc::new(assignment),
        }
    }

    /// Whether it has a state for each task and check of its spec, which the rest relies on.
    pub fn is_consistent(&self) -> bool {
        self.has_tasks_of(&self.assignment.group) && self.checks.len() == self.assignment.checks().len()
    }

    pub fn has_tasks_of(&self, group: &Group) -> bool {
        self.tasks.len() == group.tasks.len() && self.tasks.keys().all(|name| group.task(name).is_some())
    }

    pub fn admit(&mut self, now: Timestamp) {
        (self.admitted, self.waiting_for, self.health) = (true, None, HealthClock::starting(now));
    }

    /// Picks up after a time without an agent.
    pub fn resume(&mut self, now: Timestamp) {
        self.health.resume(now);
    }

    pub fn end(&mut self, ending: Ending) {
        if self.finished_at.is_none() {
            self.ending.get_or_insert(ending);
        }
    }

    /// An update in place.
    pub fn reassign(&mut self, assignment: Assignment, now: Timestamp) {
        if assignment.checks() != self.assignment.checks() {
            (self.checks, self.health) = (unrun_checks(&assignment), HealthClock::starting(now));
        }
        self.assignment = Arc::new(assignment);
    }

    /// Asks for a restart of a running task under the group's update policy, or with `None` takes that back. The
    /// task's next start answers it, whatever causes that start.
    pub fn wish_restart(&mut self, _task: &str, _why: Option<String>) {} // SKELETON

    /// Restarts a running task now, for a user. It counts as no failure. The error says why it cannot be.
    pub fn restart_now(&mut self, _task: &str, _now: Timestamp) -> Result<(), String> {
        Err("SKELETON".into())
    }

    pub fn task_ended(&mut self, name: &str, exit: Exit, jitter: u8) {
        let Some(task) = self.tasks.get_mut(name) else { return };
        task.ended(exit, self.assignment.job_type.runs_to_completion(), jitter);
        for (check, status) in self.assignment.checks().iter().zip(&mut self.checks) {
            status.passing &= !check.covers(name);
        }
    }

    /// Takes a check's answer: a failure is `KIND` or `KIND: DETAIL`. Details can differ at every
    /// run, so they are taken only when the kind changes.
    pub fn checked(&mut self, index: usize, answer: &Result<(), String>) {
        let Some(status) = self.checks.get_mut(index) else { return };
        let output = answer.as_ref().err().map_or("", String::as_str);
        status.passing = answer.is_ok();
        if output.split(": ").next() != status.output.split(": ").next() {
            status.output = output.into();
        }
    }

    /// Draws every conclusion that the facts and the time allow.
    pub fn settle(&mut self, now: Timestamp) {
        if self.finished_at.is_some() {
            return;
        }
        for spec in &self.assignment.group.tasks {
            let Some(task) = self.tasks.get(&spec.name) else { continue };
            if let (Some(failure), None) = (&task.failure, task.next_start(&spec.restart)) {
                let why = format!("task {} {}, and has no restart left", spec.name, failure.why);
                self.ending.get_or_insert(Ending::Failed(why));
            }
        }
        if self.ending.is_some() {
            self.tasks.values_mut().for_each(|task| task.stop(StopReason::AllocationEnding, now));
        }
        if self.tasks.values().all(|task| task.is(TaskState::Dead)) {
            self.finished_at = Some(now);
        }
        if self.is_judged() {
            let well = self.tasks.values().all(TaskRecord::is_serving) && self.checks.iter().all(|it| it.passing);
            self.health.observe(well, &self.assignment.update_policy(), now);
        }
    }

    /// When [`Record::settle`] has something new to say if nothing else happens.
    pub fn next_change(&self) -> Option<Timestamp> {
        self.health.next_change(&self.assignment.update_policy()).filter(|_| self.is_judged())
    }

    fn is_judged(&self) -> bool {
        self.admitted && self.ending.is_none() && !self.assignment.job_type.runs_to_completion()
    }

    pub fn status(&self) -> AllocationStatus {
        let failed = matches!(self.ending, Some(Ending::Failed(_)));
        let phase = match self.finished_at {
            Some(_) if failed => AllocationPhase::Failed,
            Some(_) => AllocationPhase::Complete,
            None if self.tasks.values().any(|task| task.status.started_at.is_some()) => AllocationPhase::Running,
            None => AllocationPhase::Pending,
        };
        let health = match () {
            () if self.is_judged() => self.health.verdict,
            () if failed && !self.assignment.job_type.runs_to_completion() => Health::Unhealthy,
            () => Health::Pending,
        };
        AllocationStatus {
            phase,
            message: self.message(health).unwrap_or_default(),
            observed_version: self.assignment.allocation.spec.job_ref.version,
            health,
            finished_at: self.finished_at,
            ready_services: match self.ending.is_none()
                && self.tasks.values().all(TaskRecord::is_serving)
                && self.checks.iter().all(|it| it.passing)
            {
                true => self.assignment.group.services.iter().map(|it| it.name.clone()).collect(),
                false => Vec::new(),
            }, // SKELETON
            restart_wish: None,
            tasks: self.tasks.iter().map(|(name, task)| (name.clone(), task.status.clone())).collect(),
            checks: if self.ending == Some(Ending::Stopped) { Vec::new() } else { self.checks.clone() },
        }
    }

    fn message(&self, health: Health) -> Option<String> {
        let driver =
            self.tasks.iter().find_map(|(name, task)| Some(format!("task {name}: {}", task.waiting_for.as_ref()?)));
        match &self.ending {
            Some(Ending::Failed(why)) => return Some(why.clone()),
            _ if self.finished_at.is_some() => return None,
            Some(Ending::Stopped) => return driver,
            None => {}
        }
        let restarting = || {
            self.assignment.group.tasks.iter().find_map(|spec| {
                let task = self.tasks.get(&spec.name)?;
                let (why, at) = (&task.failure.as_ref()?.why, task.next_start(&spec.restart)?);
                Some(format!("task {} {why}; it restarts at {at}", spec.name))
            })
        };
        let failing_check = || {
            let check = self.checks.iter().find(|check| !check.output.is_empty())?;
            Some(format!("check \"{}\" fails: {}", check.name, check.output))
        };
        let late = || {
            let deadline = self.assignment.update_policy().healthy_deadline;
            (health == Health::Unhealthy).then(|| format!("it has not stayed up for minHealthyTime within {deadline}"))
        };
        self.waiting_for.clone().or(driver).or_else(restarting).or_else(failing_check).or_else(late)
    }
}

fn unrun_checks(assignment: &Assignment) -> Vec<CheckStatus> {
    assignment.checks().into_iter().map(|check| CheckStatus { name: check.name, ..CheckStatus::default() }).collect()
}
