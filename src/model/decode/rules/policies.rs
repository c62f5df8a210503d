//! Rules for policies. They judge the resolved policy, and blame the place where a value was written.

use std::fmt::Display;

use serde_json::Value;

use crate::model::decode::SPEC;
use crate::model::decode::limits::MAX_COUNT;
use crate::model::decode::report::{Path, Report};
use crate::model::{
    DelayFunction, Duration, Group, JobSpec, JobType, Keep, ReschedulePolicy, RestartMode, RestartPolicy, UpdatePolicy,
};

/// `written` is the checked JSON from which `spec` was resolved.
pub(super) fn check(spec: &JobSpec, written: &Value, report: &mut Report) {
    let job_type = report.knows(&SPEC.field("type")).then_some(spec.job_type);
    let job = (&SPEC, written);
    let mut may_have_canaries = false;
    for (index, group) in spec.groups.iter().enumerate() {
        let path = SPEC.item("groups", index);
        let here = (&path, &written["groups"][index]);
        let mut block = Block { name: "update", owners: &[here, job], report };
        match &group.update {
            Some(policy) => {
                may_have_canaries |= policy.canary > 0 || !block.knows("canary");
                update(policy, &mut block);
            }
            None => block.refuse_whole(format!("a {} job is not rolled out, so it takes no update", spec.job_type)),
        }
        reschedule(&group.reschedule, job_type, &mut Block { name: "reschedule", owners: &[here], report });
        migrate(group, job_type, &mut Block { name: "migrate", owners: &[here], report });
        disconnect(group, job_type, &mut Block { name: "disconnect", owners: &[here], report });
        for (index, task) in group.tasks.iter().enumerate() {
            let task_here = (&path.item("tasks", index), &here.1["tasks"][index]);
            restart(&task.restart, &mut Block { name: "restart", owners: &[task_here, here], report });
        }
    }
    let inherited = &written["update"];
    let promotes_nothing = inherited["autoPromote"] == true && inherited["canary"].as_u64().unwrap_or(0) == 0;
    if promotes_nothing && !may_have_canaries && spec.groups.iter().any(|group| group.update.is_some()) {
        report.error(&SPEC.field("update").field("autoPromote"), NEEDS_CANARY);
    }
}

const NEEDS_CANARY: &str = "has no effect unless canary is at least 1";

/// One policy as it was written, perhaps at several levels.
struct Block<'a> {
    name: &'static str,
    /// The objects that may hold it, from the innermost outwards.
    owners: &'a [(&'a Path<'a>, &'a Value)],
    report: &'a mut Report,
}

impl Block<'_> {
    fn writer(&self, field: &str) -> Option<usize> {
        self.owners.iter().position(|(_, owner)| !owner[self.name][field].is_null())
    }

    fn knows(&self, field: &str) -> bool {
        self.owners.iter().all(|(path, _)| self.report.knows(&path.field(self.name).field(field)))
    }

    /// Whether the author left the field out, as opposed to writing or misspelling it.
    fn omits(&self, field: &str) -> bool {
        self.writer(field).is_none() && self.knows(field)
    }

    fn refuse(&mut self, field: &str, message: impl Display) {
        let (path, _) = self.owners[self.writer(field).unwrap_or(0)];
        self.report.error(&path.field(self.name).field(field), message);
    }

    fn refuse_whole(&mut self, message: impl Display) {
        for (path, owner) in self.owners {
            if owner[self.name].as_object().is_some_and(|fields| !fields.is_empty()) {
                self.report.error(&path.field(self.name), &message);
            }
        }
    }

    fn above_zero(&mut self, field: &str, duration: Duration) -> bool {
        if duration == Duration::ZERO {
            self.refuse(field, "must be more than 0s");
        }
        duration > Duration::ZERO
    }

    fn shorter(&mut self, (field, wait): (&str, Duration), (deadline_field, deadline): (&str, Duration)) {
        if self.above_zero(deadline_field, deadline) && wait >= deadline && self.knows(deadline_field) {
            self.refuse(field, format!("{wait} must be less than {deadline_field}, which is {deadline}"));
        }
    }
}

fn update(policy: &UpdatePolicy, block: &mut Block) {
    if policy.max_parallel == 0 {
        block.refuse("maxParallel", "must be at least 1");
    }
    if policy.canary > MAX_COUNT {
        block.refuse("canary", format!("{} is more than the limit of {MAX_COUNT}", policy.canary));
    }
    block.shorter(("minHealthyTime", policy.min_healthy_time), ("healthyDeadline", policy.healthy_deadline));
    block.shorter(("stagger", policy.stagger), ("progressDeadline", policy.progress_deadline));
    let (_, group) = block.owners[0];
    if group["update"]["autoPromote"] == true && policy.canary == 0 && block.knows("canary") {
        block.refuse("autoPromote", NEEDS_CANARY);
    }
}

fn restart(policy: &RestartPolicy, block: &mut Block) {
    block.above_zero("interval", policy.interval);
    if policy.mode == RestartMode::Delay && policy.attempts == 0 && block.knows("attempts") {
        block.refuse("mode", "with 0 attempts, delay would wait for ever; use fail, or allow an attempt");
    }
}

fn reschedule(policy: &ReschedulePolicy, job_type: Option<JobType>, block: &mut Block) {
    block.above_zero("interval", policy.interval);
    if policy.unlimited && policy.attempts > 0 && block.knows("unlimited") {
        block.refuse("attempts", "has no effect with `unlimited: true`; give only one of them");
    }
    if policy.delay > policy.max_delay {
        block.refuse("delay", format!("{} is more than maxDelay, which is {}", policy.delay, policy.max_delay));
    }
    let Some(job_type) = job_type else { return };
    let default = ReschedulePolicy::default_for(job_type);
    if !default.unlimited && default.attempts == 0 && block.omits("attempts") && block.omits("unlimited") {
        if *policy != default {
            block.refuse_whole(format!("has no effect on a {job_type} job without attempts or `unlimited: true`"));
        }
    } else if policy.delay_function == DelayFunction::Constant
        && block.omits("delayFunction")
        && !block.omits("maxDelay")
        && policy.max_delay != default.max_delay.max(policy.delay)
    {
        block.refuse("maxDelay", format!("has no effect unless delayFunction is set: a {job_type} job's is constant"));
    }
}

fn migrate(group: &Group, job_type: Option<JobType>, block: &mut Block) {
    match job_type {
        Some(JobType::Service) | None if group.migrate.max_parallel == 0 => {
            block.refuse("maxParallel", "must be at least 1");
        }
        Some(JobType::Service) | None => {}
        Some(other) => block.refuse_whole(format!("only service jobs migrate, and this is a {other} job")),
    }
}

fn disconnect(group: &Group, job_type: Option<JobType>, block: &mut Block) {
    let policy = &group.disconnect;
    let keeps_replacement = policy.keep != Keep::default();
    if !policy.replace {
        if policy.lost_after > Duration::ZERO {
            block.refuse("lostAfter", "cannot go with `replace: false`, under which an instance is never given up");
        }
        if keeps_replacement {
            block.refuse("keep", "cannot go with `replace: false`, under which there is no replacement");
        }
        if job_type == Some(JobType::Service) && group.update.is_some_and(|update| update.canary > 0) {
            block.refuse("replace", "false forbids running an instance twice, as canaries do; set update.canary to 0");
        }
    } else if keeps_replacement && job_type.is_some_and(JobType::runs_on_every_node) {
        block.refuse("keep", "has no effect on a job that runs on every node, where no instance has a replacement");
    } else if keeps_replacement && policy.lost_after == Duration::ZERO && block.knows("lostAfter") {
        block.refuse("keep", "has no effect without lostAfter");
    }
}
