//! The routes beside plain reads and writes: operations on jobs, requests, logs and the diagnosis.

use futures::stream::{Stream, TryStreamExt};
use reqwest::{RequestBuilder, Url};

use super::http::child;
use super::{Client, Error, Query, Update, WatchEvent, namespace_of};
use crate::model::{Allocation, ApplyOutcome, Diagnosis, Job, ObjectMeta, Preview, Request, RequestSpec, Resize, Undo};

/// What an operation on a job did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct JobWrite {
    /// The job afterwards.
    pub job: Job,
    /// Whether it changed.
    pub outcome: ApplyOutcome,
}

/// Which of an allocation's output to read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogOptions {
    /// The task. The default is the group's leader, or else its only main task.
    pub task: Option<String>,
    /// Read standard error instead of standard output.
    pub stderr: bool,
    /// Start this many lines before the end.
    pub tail: Option<u64>,
    /// Go on until the task ends.
    pub follow: bool,
}

impl Client {
    /// Creates or updates a job. With `if_version`, the answer is 409 unless the job is at that version (0: absent).
    pub async fn apply(&self, job: &Job, if_version: Option<u64>) -> Result<JobWrite, Error> {
        let url = self.job_url(namespace_of(job), &job.metadata.name, "apply")?;
        self.write_job(self.http.put(url).query(&[("ifVersion", if_version)]).json(job)).await
    }

    /// Says what [`apply`](Self::apply) would do, and writes nothing.
    pub async fn preview(&self, job: &Job, if_version: Option<u64>) -> Result<Preview, Error> {
        self.preview_under(None, job, if_version).await
    }

    /// The same, as if the job's namespace had those rules already.
    pub(crate) async fn preview_under(
        &self,
        rules: Option<crate::model::NamespaceSpec>,
        job: &Job,
        if_version: Option<u64>,
    ) -> Result<Preview, Error> {
        let url = self.job_url(namespace_of(job), &job.metadata.name, "preview")?;
        let rules = rules.map(|rules| serde_json::json!(rules).to_string());
        let request = self.http.post(url).query(&[("ifVersion", if_version)]).query(&[("namespaceSpec", rules)]);
        self.call(request.json(job)).await
    }

    /// The bytes of a backup, unchecked.
    pub(crate) async fn backup(
        &self,
    ) -> Result<futures::stream::BoxStream<'static, Result<bytes::Bytes, Error>>, Error> {
        let response = self.send(self.http.get(super::http::child(self.api_url()?, "backup")?)).await?;
        Ok(self.endless_body(response, "healthz"))
    }

    /// Stops a job and keeps its history.
    pub async fn stop(&self, namespace: &str, job: &str) -> Result<JobWrite, Error> {
        self.write_job(self.http.post(self.job_url(namespace, job, "stop")?)).await
    }

    /// Sets a group's count without making a version. `group` may be absent when the job has only one.
    pub async fn scale(&self, namespace: &str, job: &str, group: Option<&str>, count: u32) -> Result<JobWrite, Error> {
        let body = Resize { group: group.map(str::to_owned), count: Some(count) };
        self.write_job(self.http.post(self.job_url(namespace, job, "resize")?).json(&body)).await
    }

    /// Makes a new version from an earlier one: by default, the newest that is stable.
    pub async fn undo(&self, namespace: &str, job: &str, to_version: Option<u64>) -> Result<JobWrite, Error> {
        self.write_job(self.http.post(self.job_url(namespace, job, "undo")?).json(&Undo { to_version })).await
    }

    /// Makes a new version that replaces every instance under the update policy.
    pub async fn restart(&self, namespace: &str, job: &str) -> Result<JobWrite, Error> {
        self.write_job(self.http.post(self.job_url(namespace, job, "restart")?)).await
    }

    /// Hands a wish to the loops, and returns once it is stored.
    pub async fn submit(&self, namespace: &str, wish: RequestSpec) -> Result<Request, Error> {
        self.create(&Request::new(ObjectMeta::named(namespace, ""), wish)).await
    }

    /// Waits until a submitted request has been served. While no controller leads, none is.
    pub async fn served(&self, request: &Request) -> Result<(), Error> {
        let query = Query::namespace(namespace_of(request)).name(&request.metadata.name);
        let mut updates = self.follow::<Request>(&query);
        while let Some(update) = updates.try_next().await? {
            match update {
                Update::Listed(waiting) if waiting.is_empty() => break,
                Update::Changed(WatchEvent::Deleted(_)) => break,
                _ => {}
            }
        }
        Ok(())
    }

    /// A task's output, as the bytes that it wrote.
    pub async fn logs(
        &self,
        namespace: &str,
        allocation: &str,
        options: &LogOptions,
    ) -> Result<impl Stream<Item = Result<Vec<u8>, Error>> + Send + Unpin + use<>, Error> {
        let url = child(self.object_url::<Allocation>(namespace, allocation)?, "log")?;
        let parameters = [
            ("task", options.task.clone()),
            ("stream", options.stderr.then(|| "stderr".to_owned())),
            ("tail", options.tail.map(|lines| lines.to_string())),
            ("follow", options.follow.then(|| "true".to_owned())),
        ];
        let response = self.send_patiently(self.http.get(url).query(&parameters)).await?;
        // Output keeps flowing without etcd, so the server need only be alive.
        Ok(self.endless_body(response, "healthz").map_ok(Vec::from))
    }

    /// The controllers, and every invariant that does not hold.
    pub async fn diagnosis(&self) -> Result<Diagnosis, Error> {
        self.call(self.http.get(child(self.api_url()?, "diagnosis")?)).await
    }

    fn job_url(&self, namespace: &str, job: &str, operation: &str) -> Result<Url, Error> {
        child(self.object_url::<Job>(namespace, job)?, operation)
    }

    async fn write_job(&self, request: RequestBuilder) -> Result<JobWrite, Error> {
        let response = self.send(request).await?;
        let outcome = self.outcome_of(&response)?;
        Ok(JobWrite { job: self.decode(&self.body(response).await?)?, outcome })
    }
}
