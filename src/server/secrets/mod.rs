//! Reading and writing secrets, which etcd holds sealed.

mod keyring;

use std::collections::BTreeSet;

pub(crate) use keyring::Keyring;

use self::keyring::APPLIED_COPY;
use super::Api;
use super::error::{ApiError, ApiResult};
use super::target::Target;
use super::write::Plan;
use crate::model::{FieldChange, Finding, Impact, LAST_APPLIED, Revision, SealedSecret, Secret, SecretData, Status};
use crate::state::{Record, Table, View};

/// With its values, which only a read of one secret gives to users.
pub(super) fn opened(api: &Api, sealed: &SealedSecret) -> ApiResult<Secret> {
    let (mut values, mut metadata) = (api.keyring.open_all(sealed).map_err(key_error)?, sealed.metadata.clone());
    let copy = values.remove(APPLIED_COPY).and_then(|copy| String::from_utf8(copy).ok());
    metadata.annotations.extend(copy.map(|copy| (LAST_APPLIED.into(), copy)));
    Ok(Secret::holding(metadata, &values))
}

/// `read_at` is the `resourceVersion` that was written, which an apply otherwise ignores.
pub(super) fn plan(
    api: &Api,
    target: &Target,
    found: Option<&View>,
    secret: Secret,
    read_at: Revision,
) -> ApiResult<Plan> {
    let stored = if let Some(View::Whole(Record::Secret(stored))) = found { Some(stored) } else { None };
    // Writing over what it cannot open, a controller with the wrong key would lock the others out.
    let old = stored.map(|stored| api.keyring.open_all(stored)).transpose();
    let old = old.map_err(|why| key_error(format!("{why}; if that is lost, delete the secret and create it again")))?;
    let old = old.unwrap_or_default();
    let mut new = secret.values_over(&old).map_err(|mistake| target.invalid(vec![mistake]))?;
    // Whoever sends a list back has no copy of a key that was added since.
    let is_stale = !secret.keys.is_empty() && ![Revision::ABSENT, secret.metadata.resource_version].contains(&read_at);
    if let Some(key) = old.keys().find(|key| is_stale && *key != APPLIED_COPY && !new.contains_key(*key)) {
        let why = format!("{} has changed since it was listed, and would lose {key}: list it again", target.label());
        return Err(Status::conflict(why).into());
    }
    // kubectl's copy of the file has the values, so it is sealed with them. It stays for as long as they do.
    let mut metadata = secret.metadata;
    let copy = metadata.annotations.remove(LAST_APPLIED).map(String::into_bytes);
    let copy = copy.or_else(|| old.get(APPLIED_COPY).filter(|_| changed_keys(&old, &new).is_empty()).cloned());
    new.extend(copy.map(|copy| (APPLIED_COPY.into(), copy)));

    let mut notes = Vec::new();
    if let Some(stored) = stored.filter(|_| old == new) {
        if api.keyring.seals_with(&stored.sealed_with) {
            let mut kept = SealedSecret::clone(stored);
            kept.metadata = metadata;
            return Ok(Plan::storing(found, kept.into()));
        }
        notes.push("its values stay, and are sealed again with the controller's first key".into());
    }
    let sealed = api.keyring.seal(metadata, &new).map_err(key_error)?;
    Ok(Plan { changes: changed_keys(&old, &new), notes, ..Plan::storing(found, sealed.into()) })
}

fn changed_keys(old: &SecretData, new: &SecretData) -> Vec<FieldChange> {
    let hidden = |values: &SecretData, key: &String| values.contains_key(key).then(|| "(hidden)".into());
    let keys: BTreeSet<_> =
        old.keys().chain(new.keys()).filter(|key| *key != APPLIED_COPY && old.get(*key) != new.get(*key)).collect();
    keys.into_iter()
        .map(|key| FieldChange {
            path: format!("data.{key}"),
            old: hidden(old, key),
            new: hidden(new, key),
            impact: Impact::InPlace,
        })
        .collect()
}

fn key_error(why: String) -> ApiError {
    ApiError::new(500, "SecretsKey", why)
}

/// The secrets that this controller cannot open.
pub(super) fn audit(api: &Api) -> Vec<Finding> {
    let records: Vec<_> = api.mirror.cluster.read().scan(Table::Secret, "").map(|(_, it)| it.clone()).collect();
    let trouble = |record: &Record| match record {
        Record::Secret(sealed) => api.keyring.open(sealed).err(),
        _ => None,
    };
    let finding = |message| Finding { invariant: "secrets can be opened".into(), message, once_settled: false };
    records.iter().filter_map(trouble).map(finding).collect()
}
