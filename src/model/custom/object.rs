//! An object of any kind outside `orch.io`: a definition, a lease, or one of a custom kind.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::{ObjectMeta, Resource};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CustomObject {
    pub api_version: String,
    pub kind: String,
    pub metadata: ObjectMeta,
    /// All else, such as `spec` and `status`.
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

/// The group of an `apiVersion`. Empty for `v1`.
pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl CustomObject {
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// The value at a path such as `spec.replicas` or `.spec.replicas`.
    pub fn at(&self, path: &str) -> Option<&Value> {
        let mut names = path.trim_start_matches('.').split('.');
        let top = self.fields.get(names.next()?)?;
        names.try_fold(top, |value, name| value.get(name))
    }

    /// Whether anything but its metadata differs, or but its status too when that is written apart.
    pub fn differs_in_spec(&self, other: &Self, has_status: bool) -> bool {
        let counts = |name: &&String| !(has_status && *name == "status");
        let names = self.fields.keys().chain(other.fields.keys());
        names.filter(counts).any(|name| self.fields.get(name) != other.fields.get(name))
    }
}

impl Resource for CustomObject {
    const KIND: &'static str = "CustomObject";
    const PLURAL: &'static str = "custom";
    const NAMESPACED: bool = true;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
