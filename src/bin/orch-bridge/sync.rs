//! Brings one job in line with its object, and the object's status in line with the job.
//!
//! It reads the object, then the job, and before a write to orch the object again. Each write is conditional on what it
//! replaces. So a replica that is slow or has been paused cannot put back an older spec or status.

use anyhow::Result;
use kube::ResourceExt;
use kube::api::DynamicObject;
use orch::client::{self, Client};
use orch::model::{Job, JobSpec, JobStatus, JobVersion, ObjectMeta, VersionCause};
use serde_json::Value;

use crate::kubernetes::{Kubernetes, Overtaken, is_held};
use crate::status::{self, Obstacle};
use crate::{Key, mark};

/// On a job: the generation of the object whose spec it was last given.
const GENERATION: &str = "kubernetes.orch.io/generation";
/// On a job, while that spec stands reverted. The version that shows it is not kept for ever.
const REVERTED: &str = "kubernetes.orch.io/reverted";

pub struct Bridge {
    pub kubernetes: Kubernetes,
    pub orch: Client,
    /// Tells this Kubernetes cluster from others that use the same orch.
    pub cluster: String,
}

pub enum Outcome {
    /// There is no object, and no job of the bridge's.
    Gone,
    /// Nothing is left to do until either side changes.
    Settled,
    /// orch said no, for a reason that can pass without either side changing.
    Refused,
}

impl Bridge {
    pub async fn sync(&self, key: &Key) -> Result<Outcome> {
        let object = self.kubernetes.find(key).await?;
        let mut pass = Pass { bridge: self, key, object, own_status: None };
        let error = match pass.run().await {
            Ok(outcome) => return Ok(outcome),
            Err(error) => error,
        };
        let (Some(cause), Some(object)) = (error.downcast_ref::<client::Error>(), &pass.object) else {
            return Err(error);
        };
        match cause.status() {
            Some(answer) if answer.code == 409 => Err(Overtaken.into()),
            Some(answer) if pass.own_status.is_some() && matches!(answer.code, 400 | 403 | 404 | 413 | 422) => {
                let reason = if answer.reason == "NotFound" { "NamespaceMissing" } else { &answer.reason };
                let status = status::refused(object, pass.own_status.flatten().as_ref(), &Obstacle::new(reason, cause));
                self.kubernetes.set_status(object, status).await?;
                Ok(Outcome::Refused)
            }
            answer => {
                let reason = answer.map_or("Unreachable", |answer| &answer.reason);
                self.kubernetes.set_status(object, status::unknown(object, &Obstacle::new(reason, cause))).await?;
                Err(error)
            }
        }
    }
}

struct Pass<'a> {
    bridge: &'a Bridge,
    key: &'a Key,
    object: Option<DynamicObject>,
    /// Once orch has been read: the status of the object's own job, if there is one.
    own_status: Option<Option<JobStatus>>,
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<Outcome> {
        let (Bridge { kubernetes, orch, cluster }, key) = (self.bridge, self.key);
        let mut job = orch.find::<Job>(&key.namespace, &key.name).await?;
        let source = job.as_ref().and_then(|job| mark::source(cluster, job)).map(str::to_owned);
        let is_own = source.is_some() && source == self.object.as_ref().and_then(ResourceExt::uid);
        self.own_status = Some(job.as_ref().filter(|_| is_own).and_then(|job| job.status.clone()));

        let is_wanted = self.object.as_ref().is_some_and(|object| object.metadata.deletion_timestamp.is_none());
        if let Some(found) = job.as_ref().filter(|_| source.is_some()) {
            if found.metadata.deletion_timestamp.is_some() {
                let holders = found.metadata.finalizers.join(", ");
                return self.report(Obstacle::new("Deleting", format!("its job on orch waits for {holders}"))).await;
            }
            if !is_wanted || !is_own {
                self.confirm().await?;
                let is_gone = match orch.delete_unchanged(found).await {
                    Err(error) if error.code() == Some(404) => true,
                    other => other?.code == 200,
                };
                tracing::info!(job = %key, "deleted");
                if !is_gone {
                    return Ok(Outcome::Settled);
                }
                job = None;
            }
        }
        let Some(mut object) = self.object.clone() else { return Ok(Outcome::Gone) };
        if is_held(&object) != is_wanted {
            object = kubernetes.hold(&object, is_wanted).await?;
            self.object = Some(object.clone());
        }
        match job {
            _ if !is_wanted => Ok(Outcome::Settled),
            None => self.create(&object).await,
            Some(job) if is_own => self.update(&object, job).await,
            Some(_) => {
                let why = "orch has a job of this name that was not made from this object, and it is left alone";
                self.report(Obstacle::new("NameTaken", why)).await
            }
        }
    }

    async fn create(&self, object: &DynamicObject) -> Result<Outcome> {
        if let Some(status) = status::finished(object) {
            self.bridge.kubernetes.set_status(object, status).await?;
            return Ok(Outcome::Settled);
        }
        let mut metadata = ObjectMeta::named(&self.key.namespace, &self.key.name);
        metadata.owner_references.push(mark::owner(&self.bridge.cluster, self.key, &object.uid().unwrap_or_default()));
        self.confirm().await?;
        self.bridge.orch.create(&written(object, metadata, object.data["spec"].clone())).await?;
        tracing::info!(job = %self.key, "created");
        Ok(Outcome::Settled)
    }

    async fn update(&self, object: &DynamicObject, job: Job) -> Result<Outcome> {
        let is_given = job.metadata.annotations.get(GENERATION) == Some(&generation(object));
        let is_same = is_given && mean_the_same(&job.spec, &object.data["spec"]);
        // A status that lags is about to be written, which brings the bridge back here.
        let status = job.status.as_ref().filter(|status| status.observed_generation == job.metadata.generation);
        let was_reverted = job.metadata.annotations.contains_key(REVERTED);
        let is_reverted = match status {
            None if is_given => return Ok(Outcome::Settled),
            Some(status) if is_given && !is_same => was_reverted || self.is_revert(status.version).await?,
            _ => false,
        };
        if !(is_same || is_reverted) || is_reverted != was_reverted || job.metadata.labels != *object.labels() {
            let mut wanted = written(object, job.metadata.clone(), object.data["spec"].clone());
            wanted.metadata.annotations.remove(REVERTED);
            if is_reverted {
                wanted.spec.clone_from(&job.spec);
                wanted.metadata.annotations.insert(REVERTED.into(), "true".into());
            }
            self.confirm().await?;
            match self.bridge.orch.update(&wanted).await {
                Err(error) if error.code() == Some(404) => return Err(Overtaken.into()),
                other => other?,
            };
            tracing::info!(job = %self.key, "updated");
        } else if is_reverted {
            let why =
                "the rollout of this spec failed, and orch went back to the stable one; change the spec to try again";
            return self.report(Obstacle::new("Reverted", why)).await;
        } else if let Some(status) = status {
            self.bridge.kubernetes.set_status(object, status::synced(object, status)).await?;
        }
        Ok(Outcome::Settled)
    }

    /// Undoing an automatic revert would roll the failed spec out for ever.
    async fn is_revert(&self, version: u64) -> Result<bool> {
        for number in (1..=version).rev() {
            let name = JobVersion::name_for(&self.key.name, number);
            let found = self.bridge.orch.find::<JobVersion>(&self.key.namespace, &name).await?;
            match found.map(|version| version.spec.cause) {
                // A restart keeps the spec of the version before it.
                Some(VersionCause::Restart) => {}
                cause => return Ok(cause == Some(VersionCause::Revert)),
            }
        }
        Ok(false)
    }

    async fn report(&self, obstacle: Obstacle) -> Result<Outcome> {
        if let Some(object) = &self.object {
            let status = status::refused(object, self.own_status.as_ref().and_then(Option::as_ref), &obstacle);
            self.bridge.kubernetes.set_status(object, status).await?;
        }
        Ok(Outcome::Settled)
    }

    /// Fails unless the object is still as it was before the job was read.
    async fn confirm(&self) -> Result<()> {
        let version = |object: &Option<DynamicObject>| object.as_ref().map(ResourceExt::resource_version);
        let now = self.bridge.kubernetes.find(self.key).await?;
        if version(&now) == version(&self.object) { Ok(()) } else { Err(Overtaken.into()) }
    }
}

fn generation(object: &DynamicObject) -> String {
    object.metadata.generation.unwrap_or_default().to_string()
}

fn written(object: &DynamicObject, mut metadata: ObjectMeta, spec: Value) -> Job {
    metadata.labels.clone_from(object.labels());
    metadata.annotations.insert(GENERATION.into(), generation(object));
    Job::new(metadata, spec, None)
}

fn mean_the_same(one: &Value, other: &Value) -> bool {
    one == other || JobSpec::decode(one).is_ok_and(|one| JobSpec::decode(other).is_ok_and(|other| one == other))
}
