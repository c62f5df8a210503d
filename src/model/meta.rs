//! What every resource has: a kind, a name and a revision.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::units::text_scalar;
use super::{Timestamp, is_default};

/// The `apiVersion` of every built-in kind.
pub const API_VERSION: &str = "orch.io/v1";

/// The namespace that always exists.
pub const DEFAULT_NAMESPACE: &str = "default";

/// A kind of object that orch stores or serves.
pub trait Resource: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The `apiVersion` field: a group and a version, such as `example.com/v1`.
    const API_VERSION: &'static str = API_VERSION;
    /// The `kind` field.
    const KIND: &'static str;
    /// The lower-case plural that names it in API paths and etcd keys.
    const PLURAL: &'static str;
    /// Whether its objects live in namespaces.
    const NAMESPACED: bool;

    /// The object's metadata.
    fn metadata(&self) -> &ObjectMeta;
    /// The object's metadata, for changing.
    fn metadata_mut(&mut self) -> &mut ObjectMeta;
}

/// Declares a resource: `apiVersion`, `kind` and `metadata`, then the given fields.
macro_rules! resource {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $kind:ident($plural:literal, namespaced: $namespaced:literal $(, kind: $name:literal)?) {
            $($(#[$field_attribute:meta])* $field:ident: $type:ty,)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $visibility struct $kind {
            api_version: $crate::model::meta::ApiVersion,
            kind: $crate::model::meta::KindName<$kind>,
            /// The object's name, identity and labels.
            pub metadata: $crate::model::ObjectMeta,
            $($(#[$field_attribute])* pub $field: $type,)*
        }

        impl $kind {
            /// Puts one together from its parts.
            pub fn new(metadata: $crate::model::ObjectMeta, $($field: $type,)*) -> Self {
                let (api_version, kind) = Default::default();
                Self { api_version, kind, metadata, $($field,)* }
            }
        }

        impl $crate::model::Resource for $kind {
            const KIND: &'static str = [$($name,)? stringify!($kind)][0];
            const PLURAL: &'static str = $plural;
            const NAMESPACED: bool = $namespaced;

            fn metadata(&self) -> &$crate::model::ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut $crate::model::ObjectMeta {
                &mut self.metadata
            }
        }
    };
}
pub(crate) use resource;

/// The version of the API that the object is written for.
// It has one value, so it takes no memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum ApiVersion {
    #[default]
    #[serde(rename = "orch.io/v1")]
    V1,
}

/// The `kind` field, which can only name `R`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct KindName<R>(PhantomData<fn() -> R>);

impl<R> Default for KindName<R> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<R: Resource> Serialize for KindName<R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(R::KIND)
    }
}

impl<'de, R: Resource> Deserialize<'de> for KindName<R> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let kind = String::deserialize(deserializer)?;
        if kind == R::KIND {
            Ok(Self::default())
        } else {
            Err(serde::de::Error::custom(format!("kind is {kind:?}, expected {}", R::KIND)))
        }
    }
}

impl<R: Resource> JsonSchema for KindName<R> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("{}Kind", R::KIND).into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": [R::KIND] })
    }
}

/// An etcd revision. Zero stands for "not stored".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(pub i64);

impl Revision {
    /// The revision of a key that does not exist.
    pub const ABSENT: Self = Self(0);
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Revision {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(revision @ 0..) => Ok(Self(revision)),
            _ => Err(format!("{text:?} is not a resourceVersion")),
        }
    }
}

text_scalar!(Revision, { "type": "string", "format": "orch-revision" });

/// An object's name, identity and labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ObjectMeta {
    /// Unique among objects of this kind in the namespace.
    pub name: String,
    /// When an object is created without a name, it gets this with five random characters after it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub generate_name: String,
    /// Empty for kinds that have none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Tells this object from an earlier one of the same name. Set by the server.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The revision at which the object last changed. An update that carries an old one is refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_version: Revision,
    /// Rises whenever the wanted state changes. Set by the server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generation: u64,
    /// When the object was created. Set by the server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub creation_timestamp: Timestamp,
    /// For selecting objects. Changing them restarts nothing.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Notes for people and tools. Changing them restarts nothing.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// The objects that it belongs to. It is deleted once all of them are gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<OwnerReference>,
    /// Each names somebody who must clean up before the object can go, and who then takes the name out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
    /// When its deletion was asked for, while finalizers hold it. Set by the server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<Timestamp>,
}

/// Names an owner: an object in the same namespace, or of a kind that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct OwnerReference {
    /// Its `apiVersion`.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its UID. An object of the same name with another is not the owner.
    pub uid: String,
    /// Whether it is the one owner that manages the object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    /// Whether its deletion in the foreground waits for the object to go.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

/// The finalizers that orch itself serves.
pub(crate) mod finalizer {
    /// The objects that it owns go first.
    pub const FOREGROUND: &str = "foregroundDeletion";
    /// The objects that it owns stay, and lose their reference to it.
    pub const ORPHAN: &str = "orphan";
    /// A definition's objects go first.
    pub const DEFINITION: &str = "customresourcecleanup.apiextensions.k8s.io";
}

/// Where `kubectl apply` keeps a copy of the file.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

impl ObjectMeta {
    /// Metadata with only a namespace and a name.
    pub fn named(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..Self::default() }
    }

    /// This, with the fields that are a writer's to set taken from `written`.
    pub(crate) fn rewritten(&self, written: &Self) -> Self {
        let Self { labels, annotations, owner_references, finalizers, .. } = written.clone();
        Self { labels, annotations, owner_references, finalizers, ..self.clone() }
    }

    /// Whether its deletion was asked for and nothing holds it any more. Such an object is deleted, never stored.
    pub(crate) fn is_finalized(&self) -> bool {
        self.deletion_timestamp.is_some() && self.finalizers.is_empty()
    }

    pub(crate) fn created_at(self, creation_timestamp: Timestamp) -> Self {
        Self { creation_timestamp, ..self }
    }
}

/// Names one version of one job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobRef {
    /// The job's name, in the referring object's namespace.
    pub name: String,
    /// The job's UID: a job that was purged and created again has another.
    pub uid: String,
    /// The version's number.
    pub version: u64,
}

/// A page of objects, as the API lists them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct List<R> {
    /// Always `orch.io/v1`.
    pub api_version: String,
    /// The items' kind followed by `List`.
    pub kind: String,
    /// Where to start a watch that misses nothing.
    pub metadata: ListMeta,
    /// The objects, ordered by namespace and name.
    pub items: Vec<R>,
}

/// The metadata of a list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ListMeta {
    /// The revision that the list shows.
    pub resource_version: Revision,
}
