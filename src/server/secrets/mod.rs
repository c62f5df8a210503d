//! Reading and writing secrets, which etcd holds sealed.

mod keyring;

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::http::header::CACHE_CONTROL;
use axum::response::{IntoResponse, Response};
use serde_json::Value;

pub(crate) use keyring::Keyring;

use super::Api;
use super::error::{ApiError, ApiResult};
use super::kinds::Target;
use super::plain::{Plain, Settled};
use super::write::decode;
use crate::model::{
    FieldChange, FieldError, Finding, Impact, ObjectMeta, Resource, Revision, SealedSecret, Secret, SecretData, Status,
};
use crate::state::{Record, Table};

/// The one route that gives users a secret's values.
pub(super) async fn get(api: &Api, target: &Target) -> ApiResult<Response> {
    let key = target.key();
    let (_, [raw]) = api.etcd.read([&key.to_string()]).await?;
    let sealed: Arc<SealedSecret> = decode(&key, raw)?.ok_or_else(|| target.not_found())?;
    let values = api.keyring.open(&sealed).map_err(key_error)?;
    Ok(([(CACHE_CONTROL, "no-store")], Json(Secret::holding(sealed.metadata.clone(), &values))).into_response())
}

impl Plain for Secret {
    type Stored = SealedSecret;

    fn decode(body: Value) -> Result<Self, Vec<FieldError>> {
        Self::decode(body)
    }

    fn settle(
        &self,
        api: &Api,
        metadata: ObjectMeta,
        stored: Option<&SealedSecret>,
    ) -> ApiResult<Settled<SealedSecret>> {
        // Writing over what it cannot open, a controller with the wrong key would lock the others out.
        let old = stored.map(|stored| api.keyring.open(stored)).transpose();
        let old =
            old.map_err(|why| key_error(format!("{why}; if that is lost, delete the secret and create it again")))?;
        let old = old.unwrap_or_default();
        let new =
            self.values_over(&old).map_err(|mistake| Status::invalid(Self::KIND, &metadata.name, vec![mistake]))?;
        // Whoever sends a list back has no copy of a key that was added since.
        let is_stale = ![Revision::ABSENT, metadata.resource_version].contains(&self.metadata.resource_version);
        if let Some(key) = old.keys().find(|key| is_stale && !self.keys.is_empty() && !new.contains_key(*key)) {
            let why = format!("secret {:?} has changed since it was listed, and would lose {key}", metadata.name);
            return Err(Status::conflict(format!("{why}: list it again")).into());
        }
        let mut notes = Vec::new();
        if let Some(stored) = stored.filter(|_| old == new) {
            if api.keyring.seals_with(&stored.sealed_with) {
                let mut kept = stored.clone();
                kept.metadata = metadata;
                return Ok(kept.into());
            }
            notes.push("its values stay, and are sealed again with the controller's first key".into());
        }
        let object = api.keyring.seal(metadata, &new).map_err(key_error)?;
        Ok(Settled { object, changes: changed_keys(&old, &new), notes })
    }
}

fn changed_keys(old: &SecretData, new: &SecretData) -> Vec<FieldChange> {
    let hidden = |values: &SecretData, key: &String| values.contains_key(key).then(|| "(hidden)".into());
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).collect();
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
