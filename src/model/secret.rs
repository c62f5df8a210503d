//! Secrets. No message here may quote a value, nor a key that could be a piece of one.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use super::meta::resource;
use super::{FieldError, ObjectMeta, decode_object};

/// The most that a secret's keys and values may have together. Sealed, it must fit in one etcd request.
pub(crate) const MAX_SECRET_BYTES: usize = 512 << 10;
const MAX_KEYS: usize = 1000;
const LONGEST_KEY: usize = 253;

/// A secret's values, by key.
pub(crate) type SecretData = BTreeMap<String, Vec<u8>>;

resource! {
    /// Values that only the tasks which name it can read.
    pub struct Secret("secrets", namespaced: true) {
        /// The values, in base64. Only a read of one secret has them.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        data: BTreeMap<String, String>,
        /// Values as plain text, for writing only. They override those in `data`.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        string_data: BTreeMap<String, String>,
        /// Keys whose values are left out, as in lists and watches. In a write, they keep their stored values.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        keys: Vec<String>,
    }
}

resource! {
    /// A secret as etcd holds it.
    pub(crate) struct SealedSecret("secrets", namespaced: true, kind: "Secret") {
        keys: Vec<String>,
        /// The ID of the controllers' key that opens it.
        sealed_with: String,
        /// The nonce and the encrypted values, in base64.
        sealed: String,
    }
}

impl SealedSecret {
    pub fn without_values(&self) -> Secret {
        Secret::new(self.metadata.clone(), BTreeMap::new(), BTreeMap::new(), self.keys.clone())
    }
}

impl Secret {
    pub(crate) fn holding(metadata: ObjectMeta, values: &SecretData) -> Self {
        Self::new(metadata, to_base64(values), BTreeMap::new(), Vec::new())
    }

    /// Checks a secret that a user wrote. The result has all its values in `data`.
    pub(crate) fn decode(mut written: Value) -> Result<Self, Vec<FieldError>> {
        let (mut values, mut mistakes) = (SecretData::new(), Vec::new());
        // The common decoder quotes what it refuses, so it never sees these.
        for field in ["data", "stringData"] {
            match written.as_object_mut().and_then(|object| object.shift_remove(field)) {
                None | Some(Value::Null) => {}
                Some(Value::Object(entries)) if entries.len() > MAX_KEYS => {
                    mistakes.push(FieldError::new(field, format!("has more than the limit of {MAX_KEYS} keys")));
                }
                Some(Value::Object(entries)) => read_entries(field, entries, &mut values, &mut mistakes),
                Some(_) => mistakes.push(FieldError::new(
                    field,
                    "expected a map of keys to values; a key's colon needs a space after it",
                )),
            }
        }
        mistakes.extend(check_size(&values).err());
        let secret: Self = decode_object(written).map_err(|others| [others, mistakes.clone()].concat())?;
        if mistakes.is_empty() && values.is_empty() && secret.keys.is_empty() {
            mistakes.push(FieldError::new("", "a secret needs at least one value, under data or stringData"));
        }
        if mistakes.is_empty() { Ok(Self { data: to_base64(&values), ..secret }) } else { Err(mistakes) }
    }

    /// The values that a decoded secret has once it replaces `stored`.
    pub(crate) fn values_over(&self, stored: &SecretData) -> Result<SecretData, FieldError> {
        let mut values = from_base64(&self.data).ok_or_else(|| FieldError::new("data", "is not base64"))?;
        for (position, key) in self.keys.iter().enumerate().filter(|(_, key)| !self.data.contains_key(*key)) {
            let why =
                "has no stored value to keep; a list of secrets leaves values out, so give it under data or stringData";
            let value = stored.get(key).ok_or_else(|| FieldError::new(format!("keys[{position}]"), why))?;
            values.insert(key.clone(), value.clone());
        }
        check_size(&values).map(|()| values)
    }

    /// Its keys, whether or not their values are here.
    pub(crate) fn key_names(&self) -> std::collections::BTreeSet<&str> {
        self.data.keys().chain(self.string_data.keys()).chain(&self.keys).map(String::as_str).collect()
    }
}

fn read_entries(field: &str, entries: Map<String, Value>, values: &mut SecretData, mistakes: &mut Vec<FieldError>) {
    for (number, (key, value)) in (1..).zip(entries) {
        // YAML reads `{a:b}` and `{a: b,c}` as keys without values, so such a key is told by its number.
        let unnamed = |why: &str| FieldError::new(field, format!("key number {number} {why}"));
        let named = |why: &str| FieldError::new(format!("{field}.{key}"), why);
        let value = match (check_secret_key(&key), value) {
            (Err(why), _) => Err(unnamed(&why)),
            (_, Value::Null) => Err(unnamed("has no value; put values in quotes, and write \"\" for an empty one")),
            (_, Value::String(text)) if field == "data" => BASE64_STANDARD
                .decode(text.replace(['\n', '\r'], ""))
                .map_err(|_| named("is not base64; plain text goes under stringData")),
            (_, Value::String(text)) => Ok(text.into_bytes()),
            _ => Err(named("expected a string; put it in quotes")),
        };
        match value {
            Ok(value) => drop(values.insert(key, value)),
            Err(mistake) => mistakes.push(mistake),
        }
    }
}

/// Kubernetes' rule. The message does not quote the key.
pub(crate) fn check_secret_key(key: &str) -> Result<(), String> {
    if !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        Err("may have only ASCII letters, digits, '-', '_' and '.'".into())
    } else if matches!(key, "" | ".") || key.starts_with("..") {
        Err("must not be empty or '.', or start with '..'".into())
    } else if key.len() > LONGEST_KEY {
        Err(format!("is longer than {LONGEST_KEY} characters"))
    } else {
        Ok(())
    }
}

fn check_size(values: &SecretData) -> Result<(), FieldError> {
    let bytes: usize = values.iter().map(|(key, value)| key.len() + value.len()).sum();
    if values.len() > MAX_KEYS || bytes > MAX_SECRET_BYTES {
        let (keys, limit) = (values.len(), MAX_SECRET_BYTES >> 10);
        let why = format!("{bytes} bytes in {keys} keys is over the limit of {limit} KiB or {MAX_KEYS} keys");
        return Err(FieldError::new("", why));
    }
    Ok(())
}

pub(crate) fn to_base64(values: &SecretData) -> BTreeMap<String, String> {
    values.iter().map(|(key, value)| (key.clone(), BASE64_STANDARD.encode(value))).collect()
}

pub(crate) fn from_base64(values: &BTreeMap<String, String>) -> Option<SecretData> {
    values.iter().map(|(key, value)| Some((key.clone(), BASE64_STANDARD.decode(value).ok()?))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn decode(mut fields: Value) -> Result<Secret, Vec<FieldError>> {
        (fields["apiVersion"], fields["kind"]) = ("orch.io/v1".into(), "Secret".into());
        fields["metadata"] = json!({"name": "db"});
        Secret::decode(fields)
    }

    #[test]
    fn text_overrides_data_and_listed_keys_keep_their_values() {
        let written = json!({"data": {"a": "AP\n8=", "b": "AA=="}, "stringData": {"b": ""}, "keys": ["b", "c"]});
        let stored = SecretData::from(["b", "c", "d"].map(|key| (key.into(), vec![7])));
        let secret = decode(written).unwrap();
        let expected = SecretData::from([("a".into(), vec![0, 255]), ("b".into(), vec![]), ("c".into(), vec![7])]);
        assert_eq!(secret.values_over(&stored).unwrap(), expected);
        assert_eq!(secret.values_over(&SecretData::new()).unwrap_err().field, "keys[1]");
    }

    #[test]
    fn a_mistake_is_explained_without_its_value() {
        for (written, advice) in [
            (json!({"data": {"a": "hunter2!"}}), "data.a: is not base64"),
            (json!({"stringData": "a:hunter2"}), "expected a map"),
            (json!({"stringData": {"a:hunter2": null}}), "key number 1 may have only"),
            (json!({"stringData": {"a": "x", "hunter2": null}}), "key number 2 has no value"),
            (json!({"stringData": {"a": ["hunter2"]}}), "stringData.a: expected a string"),
            (json!({"stringData": {"..": "hunter2"}}), "start with '..'"),
            (json!({"stringdata": {"a": "hunter2"}}), "did you mean \"stringData\""),
            (json!({"stringData": {"a": "hunter2".repeat(80_000)}}), "limit of 512 KiB"),
            (json!({}), "at least one value"),
        ] {
            let said = decode(written).unwrap_err()[0].to_string();
            assert!(said.contains(advice) && !said.contains("hunter2"), "{said}");
        }
    }
}
