//! How the bridge knows its own jobs: by an owner of a kind that orch does not have.
//!
//! Unlike a label or annotation, an owner outlasts `orchctl apply` and is not passed on to runs. It also keeps a finished
//! job from being collected, after which the bridge would run it again.

use orch::model::{Job, OwnerReference};

use crate::Key;

const API_VERSION: &str = "kubernetes.orch.io/v1";
const KIND: &str = "KubernetesJob";

pub fn owner(cluster: &str, key: &Key, uid: &str) -> OwnerReference {
    let mut owner = OwnerReference::default();
    (owner.api_version, owner.kind, owner.name) = (API_VERSION.into(), KIND.into(), key.name.clone());
    (owner.uid, owner.controller) = (format!("{cluster}/{}/{uid}", key.namespace), Some(true));
    owner
}

/// The UID of the object that this cluster's bridge made the job for. A copy under another name or namespace has none.
pub fn source<'a>(cluster: &str, job: &'a Job) -> Option<&'a str> {
    let metadata = &job.metadata;
    let is_mark = |it: &&OwnerReference| it.api_version == API_VERSION && it.kind == KIND && it.name == metadata.name;
    metadata.owner_references.iter().find(is_mark)?.uid.strip_prefix(&format!("{cluster}/{}/", metadata.namespace))
}
