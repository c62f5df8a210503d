//! Holds a job's write to what its namespace allows.

use super::error::ApiResult;
use super::target::Target;
use super::{Api, read};
use crate::model::{DEFAULT_NAMESPACE, JobSpec, Namespace, NamespaceSpec, NodeAccess, ObjectMeta, Status};
use crate::state::edit::{Edit, Head};
use crate::state::{Change, Key, Record, Table};

/// What a new cluster's `default` allows. Without authentication there is nobody to keep out.
pub(super) fn founding_rules(has_tls: bool) -> NamespaceSpec {
    NamespaceSpec { allow: if has_tls { NodeAccess::default() } else { NodeAccess::ALL }, ..NamespaceSpec::default() }
}

/// The job's spec after the edit, if that could start anything.
pub(super) fn to_admit(head: Option<&Head>, edit: &Edit) -> Option<JobSpec> {
    let before = head.and_then(Head::spec);
    let after = match edit.new_spec() {
        // Only a restart makes a version of the same spec.
        Some(spec) if before.as_ref() == Some(spec) => return before,
        Some(spec) => spec.clone(),
        None => Head { job: edit.job.clone(), ..head?.clone() }.spec()?,
    };
    (!after.only_winds_down(before.as_ref())).then_some(after)
}

/// Gives a guard on the namespace that allows it, as it is now.
pub(super) async fn admit(api: &Api, target: &Target, spec: &JobSpec) -> ApiResult<Change> {
    if let Some(namespace) = &target.presumed_new_in {
        namespace.admit(&target.name, spec)?;
        return Ok(Change::default().relying_on(namespace));
    }
    let key = Key::new(Table::Namespace, &[&target.namespace]);
    let (_, [raw]) = api.etcd.read([&key.to_string()]).await?;
    let namespace = match read::decode(&key, raw)? {
        Some(Record::Namespace(namespace)) => namespace,
        // It exists from the start, even in the moment before a new cluster has stored it.
        _ if target.namespace == DEFAULT_NAMESPACE => {
            Namespace::new(ObjectMeta::named("", DEFAULT_NAMESPACE), founding_rules(api.tls.is_some()), None).into()
        }
        _ => return Err(missing(&target.namespace).into()),
    };
    namespace.admit(&target.name, spec)?;
    Ok(Change::default().relying_on(&namespace))
}

pub(super) fn missing(namespace: &str) -> Status {
    let mut status = Status::not_found("Namespace", namespace);
    status.message.push_str(": apply a Namespace of that name first");
    status
}
