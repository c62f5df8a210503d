//! Rules for dependencies, schedules and dispatches.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Rules;
use crate::model::decode::report::{Path, quoted};
use crate::model::decode::{SPEC, names};
use crate::model::{Duration, Parameterized, Periodic, check_schedule, check_time_zone};

/// Each is searched for its next time whenever the job is looked at.
const MAX_SCHEDULES: usize = 64;

impl Rules<'_> {
    pub(super) fn launch(&mut self) {
        let spec = self.spec;
        self.distinct(&SPEC, "dependsOn", "job", spec.depends_on.iter().map(|dependency| &dependency.job));
        for (index, dependency) in spec.depends_on.iter().enumerate() {
            self.require(&SPEC.item("dependsOn", index).field("job"), names::JOB.check(&dependency.job));
        }
        if let Some(periodic) = &spec.periodic {
            self.periodic(periodic, &SPEC.field("periodic"));
        }
        if let Some(parameterized) = &spec.parameterized {
            self.parameterized(parameterized, &SPEC.field("parameterized"));
        }
        if let Some(launch) = &spec.launch {
            let path = SPEC.field("launch");
            self.only_for_batch(&path);
            self.refuse_if(spec.is_parent(), &path, "marks a copy, which cannot be periodic or parameterized itself");
            self.refuse_if(BASE64_STANDARD.decode(&launch.payload).is_err(), &path.field("payload"), "is not base64");
        }
    }

    /// Refuses the field unless the job runs to completion, and says whether it may stay.
    pub(super) fn only_for_batch(&mut self, path: &Path) -> bool {
        let Some(job_type) = self.job_type.filter(|job_type| !job_type.runs_to_completion()) else { return true };
        self.report
            .error(path, format!("is only for `type: batch` and `type: sysbatch`, and this is a {job_type} job"));
        false
    }

    fn periodic(&mut self, periodic: &Periodic, path: &Path) {
        self.only_for_batch(path);
        let count = periodic.schedules.len();
        let message = format_args!("{count} schedules are more than the limit of {MAX_SCHEDULES}");
        self.refuse_if(count > MAX_SCHEDULES, &path.field("schedules"), message);
        for (index, line) in periodic.schedules.iter().enumerate().take(MAX_SCHEDULES) {
            self.require(&path.item("schedules", index), check_schedule(line));
        }
        self.require(&path.field("timeZone"), check_time_zone(&periodic.time_zone));
        let never = periodic.starting_deadline == Some(Duration::ZERO);
        self.refuse_if(never, &path.field("startingDeadline"), "must be more than 0s, or every run would be too late");
    }

    fn parameterized(&mut self, parameterized: &Parameterized, path: &Path) {
        if self.only_for_batch(path) {
            let message = "cannot go with periodic: a schedule has no payload or meta to give";
            self.refuse_if(self.spec.periodic.is_some(), path, message);
        }
        let required: BTreeSet<_> = parameterized.meta_required.iter().collect();
        for (index, key) in parameterized.meta_required.iter().enumerate() {
            self.require(&path.item("metaRequired", index), names::check_meta_key(key));
        }
        for (index, key) in parameterized.meta_optional.iter().enumerate() {
            let path = path.item("metaOptional", index);
            self.require(&path, names::check_meta_key(key));
            self.refuse_if(required.contains(key), &path, format_args!("{} is in metaRequired too", quoted(key)));
        }
    }
}
