//! `kubectl apply` calls a file unchanged only if the object that it reads has every field as the file spells it.
//! Jobs and custom objects are stored as written. The others are shown to that one command in the file's spelling,
//! wherever that means the same as what is stored.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::model::{AccessRole, LAST_APPLIED, Node, RoleBinding, SchedulerConfig, Token, decode_object};
use crate::state::{Record, View};

/// kubectl's copy of the file that it last applied, or null.
fn last_applied(object: &Value) -> Value {
    let copy = object["metadata"]["annotations"][LAST_APPLIED].as_str();
    copy.and_then(|copy| serde_json::from_str(copy).ok()).unwrap_or_default()
}

fn keys(map: &Value) -> impl Iterator<Item = &String> {
    map.as_object().into_iter().flat_map(|map| map.keys())
}

/// `object` is `view` in full.
pub(in crate::server) fn in_the_files_spelling(view: &View, object: Value) -> Value {
    let (file, mut respelt) = (last_applied(&object), object.clone());
    if file["spec"].is_object() {
        json_patch::merge(&mut respelt, &json!({"spec": file["spec"]}));
    }
    let means_the_same = match view {
        View::Whole(Record::Secret(_)) => return with_string_data(object, &file),
        View::Whole(Record::Node(node)) => decode_object::<Node>(respelt.clone()).is_ok_and(|it| it.spec == node.spec),
        View::Whole(Record::SchedulerConfig(config)) => {
            SchedulerConfig::decode(respelt.clone()).is_ok_and(|it| it.spec == config.spec)
        }
        View::Whole(Record::Token(token)) => Token::decode(respelt.clone()).is_ok_and(|it| it.spec == token.spec),
        View::Whole(Record::Role(role)) => AccessRole::decode(respelt.clone()).is_ok_and(|it| it.spec == role.spec),
        View::Whole(Record::RoleBinding(binding)) => {
            RoleBinding::decode(respelt.clone()).is_ok_and(|it| it.spec == binding.spec)
        }
        _ => false,
    };
    if means_the_same { respelt } else { object }
}

/// Adds today's values of the keys that the file gave as text, and keeps the file's line breaks in base64.
fn with_string_data(mut secret: Value, file: &Value) -> Value {
    let bytes = |value: &Value| BASE64_STANDARD.decode(value.as_str()?.replace(['\n', '\r'], "")).ok();
    for key in keys(&file["stringData"]) {
        if let Some(text) = bytes(&secret["data"][key]).and_then(|bytes| String::from_utf8(bytes).ok()) {
            secret["stringData"][key] = text.into();
        }
    }
    for key in keys(&file["data"]) {
        if bytes(&secret["data"][key]).is_some_and(|stored| Some(stored) == bytes(&file["data"][key])) {
            secret["data"][key] = file["data"][key].clone();
        }
    }
    secret
}

/// Completes a merge patch of a secret. `stringData` is never stored, so what the patch removes from there must go
/// from `data`, and what it sweeps out of `data` must stay if the file has it as text. `stored` is in full.
pub(in crate::server) fn reconcile_secret(stored: &Value, patch: &Value, patched: &mut Value) {
    let (old_file, file) = (last_applied(stored), last_applied(patched));
    let removed: Vec<&String> = match patch.get("stringData") {
        Some(Value::Null) => keys(&old_file["stringData"]).collect(),
        Some(entries) => keys(entries).filter(|key| entries[key.as_str()].is_null()).collect(),
        None => Vec::new(),
    };
    let is_new_file = file != old_file;
    let has_moved = |key: &str| patch["data"][key].is_string() || (is_new_file && file["data"][key].is_string());
    if let Some(data) = patched.get_mut("data").and_then(Value::as_object_mut) {
        data.retain(|key, _| !removed.contains(&key) || has_moved(key));
    }
    for key in keys(&file["stringData"]).filter(|_| is_new_file && patch.get("data") == Some(&Value::Null)) {
        if let Some(value) = stored["data"].get(key) {
            patched["data"][key] = value.clone();
        }
    }
}
