//! The server and namespace that a command works on, and the look-ups that commands share.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::kind::Kind;
use super::output;
use super::text::{joined, reference};
use crate::client::{Client, Query};
use crate::model::{DEFAULT_NAMESPACE, Job, JobRef, JobVersion, Request, RequestSpec, Resource};

/// Far longer than an election, after which the new leader serves what is waiting.
const REQUEST_PATIENCE: Duration = Duration::from_secs(60);
const CANDIDATES_SHOWN: usize = 5;

/// A process runs one command, in one context.
static CONTEXT_NAMESPACE: OnceLock<String> = OnceLock::new();

pub(super) struct Session {
    pub client: Client,
    /// What `-n` said.
    pub chosen_namespace: Option<String>,
}

impl Session {
    pub fn new(client: Client, chosen_namespace: Option<String>, context_namespace: Option<String>) -> Self {
        if let Some(namespace) = context_namespace {
            CONTEXT_NAMESPACE.get_or_init(|| namespace);
        }
        Self { client, chosen_namespace }
    }

    pub fn namespace(&self) -> &str {
        self.chosen_namespace.as_deref().unwrap_or(implied_namespace())
    }

    /// Finds an object by its name or, where orch made the name up, by a prefix that only it has.
    pub async fn resolve<R: Resource>(&self, name: &str) -> Result<R> {
        let kind = Kind::parse(R::PLURAL)?;
        let missing = match self.client.get(self.namespace(), name).await {
            Err(error) if error.code() == Some(404) && kind.has_generated_names() => error,
            other => return Ok(other?),
        };
        let mut matches = self.client.list::<R>(&Query::namespace(self.namespace()).name_prefix(name)).await?.items;
        if matches.len() > 1 {
            let names = matches.iter().map(|object| object.metadata().name.as_str());
            bail!("{name:?} is the start of {} {}: {}", matches.len(), kind.plural(), some_of(names));
        }
        Ok(matches.pop().ok_or(missing)?)
    }

    /// A job's allocations, deployments, evaluations or versions, oldest first. Those of a purged namesake are left out.
    pub async fn belonging_to<R: Resource>(&self, job: &Job, job_ref: fn(&R) -> &JobRef) -> Result<Vec<R>> {
        let mut objects = self.client.list::<R>(&of_job(job)).await?.items;
        objects.retain(|object| job_ref(object).uid == job.metadata.uid);
        objects.sort_by_key(|object| (job_ref(object).version, object.metadata().creation_timestamp));
        Ok(objects)
    }

    pub async fn versions(&self, job: &Job) -> Result<Vec<JobVersion>> {
        self.belonging_to(job, |version: &JobVersion| &version.spec.job_ref).await
    }

    /// Submits a wish and waits until a loop has served it.
    pub async fn request(&self, wish: RequestSpec) -> Result<Request> {
        let request = self.client.submit(self.namespace(), wish).await?;
        if let Some(name) = request.metadata.annotations.get(Request::DISABLED_LOOP) {
            let request = reference(&request);
            output::note(&format!("the {name} loop is disabled: waiting for its replacement to serve {request}"));
        }
        let served = tokio::time::timeout(REQUEST_PATIENCE, self.client.served(&request)).await.map_err(|_| {
            let (name, seconds) = (&request.metadata.name, REQUEST_PATIENCE.as_secs());
            anyhow!(
                "request/{name} is still queued after {seconds}s; `orchctl doctor` shows whether a controller leads"
            )
        })?;
        served?;
        Ok(request)
    }
}

/// Selects what refers to a job of this name.
pub(super) fn of_job(job: &Job) -> Query {
    Query::namespace(&job.metadata.namespace).field("spec.jobRef.name", &job.metadata.name)
}

/// Selects the events about a job or node.
pub(super) fn regarding(query: Query, kind: &str, name: &str) -> Query {
    query.field("spec.regarding.kind", kind).field("spec.regarding.name", name)
}

/// The namespace that a command without `-n` works in.
pub(super) fn implied_namespace() -> &'static str {
    CONTEXT_NAMESPACE.get().map_or(DEFAULT_NAMESPACE, String::as_str)
}

/// The ` -n NAMESPACE` that a suggested command needs.
pub(super) fn namespace_flag(namespace: &str) -> String {
    if namespace == implied_namespace() { String::new() } else { format!(" -n {namespace}") }
}

/// The first few of many names.
pub(super) fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = if names.len() > CANDIDATES_SHOWN { ", ..." } else { "" };
    joined(names.take(CANDIDATES_SHOWN), ", ") + more
}
