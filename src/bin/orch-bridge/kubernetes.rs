//! The Job objects in Kubernetes. Every write holds only while the object is as it was read.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Client, Config, ResourceExt};
use serde_json::{Value, json};

use crate::Key;

const FINALIZER: &str = "orch.io/bridge";
const PATIENCE: Duration = Duration::from_secs(10);

/// Something was written between a read and the write that rested on it.
#[derive(Debug, thiserror::Error)]
#[error("it changed meanwhile")]
pub struct Overtaken;

pub struct Kubernetes {
    client: Client,
    jobs: ApiResource,
}

pub fn key_of(object: &DynamicObject) -> Key {
    Key { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
}

pub fn is_held(object: &DynamicObject) -> bool {
    object.finalizers().iter().any(|name| name == FINALIZER)
}

impl Kubernetes {
    pub async fn connect() -> Result<Self> {
        // A KUBECONFIG that cannot be used must not send the bridge to whichever cluster it runs in.
        let config = if std::env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty()) {
            Config::from_kubeconfig(&Default::default())
                .await
                .map_err(|error| anyhow!("cannot use KUBECONFIG: {error}"))?
        } else {
            Config::incluster()
                .map_err(|error| anyhow!("KUBECONFIG is not set, and this is no pod with a service account: {error}"))?
        };
        let jobs = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("orch.io", "v1", "Job"), "jobs");
        Ok(Self { client: Client::try_from(config)?, jobs })
    }

    pub async fn cluster_id(&self) -> Result<String> {
        let namespace = answer(Api::<Namespace>::all(self.client.clone()).get("kube-system")).await;
        namespace
            .context("cannot read the namespace kube-system; allow that, or give --cluster-id")?
            .uid()
            .context("no UID")
    }

    pub fn api(&self, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &self.jobs),
            None => Api::all_with(self.client.clone(), &self.jobs),
        }
    }

    /// Reads past every cache.
    pub async fn find(&self, key: &Key) -> Result<Option<DynamicObject>> {
        answer(async {
            match self.api(Some(&key.namespace)).get(&key.name).await {
                // A server that does not serve the kind says 404 too, without the name. That must cost no job its life.
                Err(kube::Error::Api(status))
                    if status.code == 404 && status.details.as_ref().is_some_and(|it| it.name == key.name) =>
                {
                    Ok(None)
                }
                other => other.map(Some),
            }
        })
        .await
    }

    /// Adds or removes the bridge's finalizer.
    pub async fn hold(&self, object: &DynamicObject, is_held: bool) -> Result<DynamicObject> {
        let others = object.finalizers().iter().map(String::as_str).filter(|name| *name != FINALIZER);
        let finalizers: Vec<&str> = others.chain(is_held.then_some(FINALIZER)).collect();
        let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers}});
        let key = key_of(object);
        answer(self.api(Some(&key.namespace)).patch(&key.name, &params(), &Patch::Merge(patch))).await
    }

    pub async fn set_status(&self, object: &DynamicObject, status: Value) -> Result<()> {
        if object.data["status"] == status {
            return Ok(());
        }
        let status = replacing(&object.data["status"], status);
        let patch = json!({"metadata": {"resourceVersion": object.resource_version()}, "status": status});
        let key = key_of(object);
        let written =
            answer(self.api(Some(&key.namespace)).patch_status(&key.name, &params(), &Patch::Merge(patch))).await;
        written.map(drop).context("cannot write the status")
    }
}

fn params() -> PatchParams {
    PatchParams { field_manager: Some("orch-bridge".into()), ..PatchParams::default() }
}

/// The merge patch that turns `old` into `new`.
fn replacing(old: &Value, mut new: Value) -> Value {
    if let (Some(old), Some(fields)) = (old.as_object(), new.as_object_mut()) {
        for (name, value) in old {
            let field = fields.entry(name).or_insert(Value::Null);
            *field = replacing(value, field.take());
        }
    }
    new
}

async fn answer<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match tokio::time::timeout(PATIENCE, call).await.context("Kubernetes does not answer")? {
        Ok(value) => Ok(value),
        Err(kube::Error::Api(status)) if status.code == 409 => Err(Overtaken.into()),
        Err(kube::Error::Api(status)) => Err(anyhow!("Kubernetes says {}: {}", status.code, status.message.trim())),
        Err(error) => Err(anyhow!("cannot reach Kubernetes: {error}")),
    }
}
