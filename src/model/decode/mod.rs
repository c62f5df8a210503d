//! From what users write to checked, canonical values, with every mistake reported at once.
//!
//! `structure` compares JSON with the type's schema, so a new field needs no code there. `inherit`
//! fills in what is left out, `rules` refuses what cannot work, and `spelling` gives equal meanings one form.

mod conditions;
mod inherit;
pub(super) mod limits;
pub(super) mod names;
mod object;
mod paths;
pub(super) mod report;
mod rules;
mod schema;
mod shape;
mod spelling;
mod structure;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use conditions::decode_conditions;
pub(crate) use limits::{MAX_COUNT, MAX_DEPTH, MAX_JOB_BYTES, is_deeper};
pub(crate) use names::{check_node_name, nearest};
pub(crate) use object::{decode_custom, decode_object};
pub(crate) use report::printable;
pub(crate) use schema::structural_schema;
pub(crate) use shape::Shape;

use super::{FieldError, JobSpec};
use report::{Path, Report};

impl JobSpec {
    /// Gives the meaning of a spec as its author wrote it, or every mistake in it.
    ///
    /// The result is canonical: specs that mean the same are equal, and decoding its JSON gives it
    /// again. Only a group's `count` is left open when absent, for the server to fill in.
    pub fn decode(spec: &Value) -> Result<Self, Vec<FieldError>> {
        let mut report = Report::default();
        let spec = limits::check_written(spec, &SPEC, &mut report).then(|| decode_spec(spec, &mut report));
        report.finish(spec.flatten())
    }
}

const SPEC: Path<'static> = Path::Field(&Path::Root, "spec");

fn decode_spec(value: &Value, report: &mut Report) -> Option<JobSpec> {
    let written = structure::check(value, Shape::of::<JobSpec>(), &SPEC, report);
    if report.is_full() {
        return None;
    }
    let mut spec: JobSpec = typed(&written, &SPEC, report)?;
    if let Err(error) = inherit::resolve_policies(&mut spec, &written) {
        report.error(&SPEC, error);
        return None;
    }
    // Paths count items as they were written, so the rules come before the sorting.
    rules::check(&spec, &written, report);
    inherit::resolve_meta(&mut spec);
    spelling::normalize(&mut spec);
    limits::check_canonical(&spec, &SPEC, report);
    Some(spec)
}

/// Reads the body of an operation, such as a resize. Null is an empty body.
pub(crate) fn decode_body<T: DeserializeOwned + JsonSchema>(value: Value) -> Result<T, Vec<FieldError>> {
    let mut report = Report::default();
    let body = limits::check_written(&value, &Path::Root, &mut report).then(|| {
        let written = structure::check(&value, Shape::of::<T>(), &Path::Root, &mut report);
        typed(&written, &Path::Root, &mut report)
    });
    report.finish(body.flatten())
}

/// Reads what `structure::check` returned. Only a rule that the schema does not show can fail here.
fn typed<'a, T: Deserialize<'a>>(checked: &'a Value, path: &Path, report: &mut Report) -> Option<T> {
    T::deserialize(checked).map_err(|error| report.error(path, error)).ok()
}
