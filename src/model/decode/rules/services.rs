//! Rules for services and their checks.

use super::{Names, Rules, has_blanks};
use crate::model::decode::report::{Path, quoted};
use crate::model::{Check, Duration, Group, Service};

impl Rules<'_> {
    pub(super) fn service(&mut self, service: &Service, group: &Group, path: &Path, ports: &Names, tasks: &Names) {
        let connects = |check: &Check| check.command.is_none() && (check.http.is_some() || check.tcp.is_some());
        match &service.port {
            Some(port) => self.reference(&path.field("port"), port, ports),
            None if service.checks.iter().any(connects) => {
                self.report.error(&path.field("port"), "is required for an http or tcp check");
            }
            None => {}
        }
        for (list, tags) in [("tags", &service.tags), ("canaryTags", &service.canary_tags)] {
            for (index, tag) in tags.iter().enumerate() {
                let wrong = tag.is_empty() || tag.contains(char::is_control);
                self.refuse_if(wrong, &path.item(list, index), "a tag is one line of text, and not empty");
            }
        }
        if let Some(job_type) = self.job_type.filter(|job_type| job_type.runs_to_completion()) {
            let message = format_args!("a {job_type} job has no canaries");
            self.refuse_if(!service.canary_tags.is_empty(), &path.field("canaryTags"), message);
        }
        for (index, check) in service.checks.iter().enumerate() {
            let path = path.item("checks", index);
            self.check(check, &path, tasks);
            let lifecycle = check.task.as_ref().and_then(|name| group.task(name)?.lifecycle);
            let message = "this task runs to completion; a check needs a main task or a sidecar";
            self.refuse_if(lifecycle.is_some_and(|it| !it.sidecar), &path.field("task"), message);
        }
    }

    fn check(&mut self, check: &Check, path: &Path, tasks: &Names) {
        let kinds =
            [("http", check.http.is_some()), ("tcp", check.tcp.is_some()), ("command", check.command.is_some())];
        let has_one_kind = self.exactly_one(path, &kinds, "`http: {path: /}`, `tcp: {}` and `command`");
        if let Some(http) = &check.http
            && (!http.path.starts_with('/') || has_blanks(&http.path))
        {
            let message = format!("{} must start with / and have no spaces", quoted(&http.path));
            self.report.error(&path.field("http").field("path"), message);
        }
        for (field, duration) in [("interval", check.interval), ("timeout", check.timeout)] {
            if duration == Duration::ZERO {
                self.report.error(&path.field(field), "must be more than 0s");
            }
        }
        match &check.task {
            Some(task) => self.reference(&path.field("task"), task, tasks),
            None if has_one_kind && check.command.is_some() && tasks.sorted.len() > 1 => {
                self.report.error(&path.field("task"), "is required for a command check when the group has several");
            }
            None => {}
        }
        if check.restart_after > 0 || !self.report.knows(&path.field("restartAfter")) {
            return;
        }
        if let Some(job_type) = self.job_type.filter(|job_type| job_type.runs_to_completion()) {
            let message = format!("a {job_type} job has no rollout to gate, so a check needs restartAfter");
            return self.report.error(path, message);
        }
        if check.grace > Duration::ZERO {
            self.report.error(&path.field("grace"), "has no effect without restartAfter");
        }
        if has_one_kind && check.command.is_none() && check.task.as_ref().is_some_and(|task| tasks.has(task)) {
            self.report.error(&path.field("task"), "has no effect on an http or tcp check without restartAfter");
        }
    }
}
