//! A kind of your own, declared by the type of its spec.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::Column;
use crate::model::{CustomObject, ObjectMeta, Resource, group_of};

/// Makes a type the `spec` of a kind. Its objects are [`Custom<Self>`].
pub trait CustomKind: Clone + Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {
    /// A group with a dot in it, and a version: `example.com/v1`.
    const API_VERSION: &'static str;
    /// Such as `Worker`.
    const KIND: &'static str;
    /// Such as `workers`.
    const PLURAL: &'static str;
    /// Whether its objects live in namespaces.
    const NAMESPACED: bool = true;
    /// What `orchctl get` and `kubectl get` show after the name.
    const COLUMNS: &'static [Column] = &[];

    /// The type of its `status`, or `()` for none.
    type Status: Clone + Default + Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static;
}

/// An object of a custom kind.
///
/// It remembers how it was stored, and a write changes only what was edited since. So fields that the types do not
/// know are kept, except inside a list that was edited.
#[derive(Clone, Debug)]
pub struct Custom<S: CustomKind> {
    /// Its name, identity, labels, owners and finalizers.
    pub metadata: ObjectMeta,
    /// What is wanted.
    pub spec: S,
    /// What is happening. The default until one is written.
    pub status: S::Status,
    pub(super) stored: Option<Arc<CustomObject>>,
}

impl<S: CustomKind> Custom<S> {
    /// One that is not stored yet.
    pub fn new(metadata: ObjectMeta, spec: S) -> Self {
        Self { metadata, spec, status: Default::default(), stored: None }
    }

    fn read(stored: Arc<CustomObject>) -> Result<Self, String> {
        if stored.kind != S::KIND || stored.group() != group_of(S::API_VERSION) {
            return Err(format!("it is a {} of {}, not a {}", stored.kind, stored.api_version, S::KIND));
        }
        let field = |name: &str| stored.fields.get(name).filter(|value| !value.is_null());
        let spec = S::deserialize(field("spec").unwrap_or(&json!({}))).map_err(|error| format!("spec: {error}"))?;
        let status = match field("status").filter(|_| has_status::<S>()) {
            Some(status) => Deserialize::deserialize(status).map_err(|error| format!("status: {error}"))?,
            None => Default::default(),
        };
        Ok(Self { metadata: stored.metadata.clone(), spec, status, stored: Some(stored) })
    }

    /// What was stored, with the edits made since.
    pub(super) fn untyped(&self) -> Result<CustomObject, String> {
        let fields = |spec: &S, status: &S::Status| -> Result<Value, String> {
            let spec = serde_json::to_value(spec).map_err(|error| format!("spec: {error}"))?;
            let status = serde_json::to_value(status).map_err(|error| format!("status: {error}"))?;
            Ok(without_nulls(json!({"spec": spec, "status": status})))
        };
        let (mut kept, before) = match &self.stored {
            Some(stored) => {
                let read = Self::read(Arc::clone(stored))?;
                (stored.fields.clone(), fields(&read.spec, &read.status)?)
            }
            None => (Map::new(), without_nulls(json!({"status": serde_json::to_value(S::Status::default()).ok()}))),
        };
        carry_edits(&mut kept, &before, &fields(&self.spec, &self.status)?);
        let (api_version, kind) = (S::API_VERSION.into(), S::KIND.into());
        Ok(CustomObject { api_version, kind, metadata: self.metadata.clone(), fields: kept })
    }
}

pub(super) fn has_status<S: CustomKind>() -> bool {
    size_of::<S::Status>() > 0
}

/// An absent field and a null one mean the same, and only the first is stored.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let present = fields.into_iter().filter(|(_, field)| !field.is_null());
            Value::Object(present.map(|(name, field)| (name, without_nulls(field))).collect())
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

/// Does to `stored` what turned the object `before` into `after`.
fn carry_edits(stored: &mut Map<String, Value>, before: &Value, after: &Value) {
    stored.retain(|name, _| before.get(name).is_none() || after.get(name).is_some());
    for (name, new) in after.as_object().into_iter().flatten() {
        match (stored.get_mut(name), before.get(name)) {
            (_, Some(old)) if old == new => {}
            (Some(Value::Object(inner)), Some(old)) if old.is_object() && new.is_object() => {
                carry_edits(inner, old, new);
            }
            _ => drop(stored.insert(name.clone(), new.clone())),
        }
    }
}

impl<S: CustomKind> Serialize for Custom<S> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        self.untyped().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de, S: CustomKind> Deserialize<'de> for Custom<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(Arc::new(CustomObject::deserialize(deserializer)?)).map_err(serde::de::Error::custom)
    }
}

impl<S: CustomKind> Resource for Custom<S> {
    const API_VERSION: &'static str = S::API_VERSION;
    const KIND: &'static str = S::KIND;
    const PLURAL: &'static str = S::PLURAL;
    const NAMESPACED: bool = S::NAMESPACED;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
