//! Bounds on what one object may cost.

use std::io;

use serde::Serialize;
use serde_json::Value;

use super::report::{Path, Report};
use crate::model::JobSpec;

/// The most instances that one group may have.
pub(crate) const MAX_COUNT: u32 = 100_000;

/// The most ports, and the most tasks, of one group. It keeps each allocation's keys small.
pub(super) const MAX_PER_GROUP: usize = 128;

/// The deepest that lists and objects may nest.
pub(crate) const MAX_DEPTH: usize = 64;

/// The largest job, as compact JSON. A job and its version must fit in one etcd request together.
pub(crate) const MAX_JOB_BYTES: usize = 400 * 1024;

/// Whether `value` is small enough to be looked at.
pub(in crate::model) fn check_written(value: &Value, path: &Path, report: &mut Report) -> bool {
    if is_deeper(value, MAX_DEPTH) {
        report.error(path, format!("nesting is deeper than the limit of {MAX_DEPTH} levels"));
    } else if !fits(value, MAX_JOB_BYTES) {
        report.error(path, format!("larger than the limit of {} KiB as JSON", MAX_JOB_BYTES / 1024));
    } else {
        return true;
    }
    false
}

pub(super) fn check_canonical(spec: &JobSpec, path: &Path, report: &mut Report) {
    // Leaves room for what the server adds, so that a stored version can always be applied again.
    let counts = spec.groups.iter().filter(|group| group.count.is_none()).count() * r#""count":100000,"#.len();
    let stop = if spec.stopped { 0 } else { r#""stopped":true,"#.len() };
    if !fits(spec, MAX_JOB_BYTES.saturating_sub(counts + stop)) {
        let limit = MAX_JOB_BYTES / 1024;
        report.error(path, format!("larger than the limit of {limit} KiB as JSON once its defaults are filled in"));
    }
}

pub(crate) fn is_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| is_deeper(item, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|field| is_deeper(field, levels - 1)),
        _ => false,
    }
}

fn fits(value: &impl Serialize, bytes: usize) -> bool {
    struct Allowance(usize);

    impl io::Write for Allowance {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::FileTooLarge)?;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    serde_json::to_writer(Allowance(bytes), value).is_ok()
}
