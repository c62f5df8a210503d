//! A kind of your own, declared by the type of its spec.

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
    pub(super) stored: Option<CustomObject>,
    /// The very spec and status that were read, as JSON. Read a second time, a hash set would come in another order.
    as_read: Value,
}

impl<S: CustomKind> Custom<S> {
    /// One that is not stored yet.
    pub fn new(metadata: ObjectMeta, spec: S) -> Self {
        let status = S::Status::default();
        let as_read = without_nulls(json!({"status": serde_json::to_value(&status).ok()}));
        Self { metadata, spec, status, stored: None, as_read }
    }

    fn read(stored: CustomObject) -> Result<Self, String> {
        if stored.kind != S::KIND || stored.group() != group_of(S::API_VERSION) {
            return Err(format!("it is a {} of {}, not a {}", stored.kind, stored.api_version, S::KIND));
        }
        let field = |name: &str| stored.fields.get(name).filter(|value| !value.is_null());
        let spec = S::deserialize(field("spec").unwrap_or(&json!({}))).map_err(|error| format!("spec: {error}"))?;
        let status = match field("status").filter(|_| has_status::<S>()) {
            Some(status) => Deserialize::deserialize(status).map_err(|error| format!("status: {error}"))?,
            None => Default::default(),
        };
        let as_read = as_json::<S>(&spec, &status)?;
        Ok(Self { metadata: stored.metadata.clone(), spec, status, stored: Some(stored), as_read })
    }

    /// What was stored, with the edits made since.
    pub(super) fn untyped(&self) -> Result<CustomObject, String> {
        let mut kept = self.stored.as_ref().map(|stored| stored.fields.clone()).unwrap_or_default();
        carry_edits(&mut kept, &self.as_read, &as_json::<S>(&self.spec, &self.status)?);
        let (api_version, kind) = (S::API_VERSION.into(), S::KIND.into());
        Ok(CustomObject { api_version, kind, metadata: self.metadata.clone(), fields: kept })
    }
}

pub(super) fn has_status<S: CustomKind>() -> bool {
    size_of::<S::Status>() > 0
}

fn as_json<S: CustomKind>(spec: &S, status: &S::Status) -> Result<Value, String> {
    let spec = serde_json::to_value(spec).map_err(|error| format!("spec: {error}"))?;
    let status = serde_json::to_value(status).map_err(|error| format!("status: {error}"))?;
    Ok(without_nulls(json!({"spec": spec, "status": status})))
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
        Self::read(CustomObject::deserialize(deserializer)?).map_err(serde::de::Error::custom)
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

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::model::Timestamp;
    use crate::state::Context;

    #[derive(Clone, Serialize, Deserialize, JsonSchema)]
    struct Spec {
        numbers: HashSet<u32>,
    }

    impl CustomKind for Spec {
        const API_VERSION: &str = "example.com/v1";
        const KIND: &str = "Thing";
        const PLURAL: &str = "things";
        type Status = f64;
    }

    fn stored(status: f64) -> Custom<Spec> {
        let (metadata, numbers) = (json!({"name": "a", "resourceVersion": "1"}), Vec::from_iter(0..50));
        let mut object = json!({"apiVersion": Spec::API_VERSION, "kind": Spec::KIND, "metadata": metadata});
        (object["spec"], object["status"]) = (json!({"numbers": numbers}), json!(status));
        serde_json::from_str(&object.to_string()).unwrap()
    }

    fn writes(object: &Custom<Spec>) -> bool {
        !Context::new(Timestamp::default(), Timestamp::default(), 0).update(object).unwrap().is_empty()
    }

    #[test]
    fn a_hash_set_is_written_only_when_it_was_edited() {
        let mut object = stored(0.0);
        assert!(!writes(&object) && !writes(&object.clone()));
        object.spec.numbers.insert(50);
        assert!(writes(&object));
    }

    #[test]
    fn a_float_that_is_set_to_what_was_stored_is_not_written() {
        let mut object = stored(1.0 / 11.0);
        object.status = 1.0 / 11.0;
        assert!(!writes(&object));
    }
}
