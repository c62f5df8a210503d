//! Runs of periodic and parameterized jobs.

use reqwest::StatusCode;

use super::http::child;
use super::{Client, Error, JobWrite};
use crate::model::{ApplyOutcome, Dispatch, Job};

impl Client {
    /// Starts a run of a parameterized job. A repeated idempotency key gives the first run, as `Unchanged`.
    pub async fn dispatch(&self, namespace: &str, job: &str, dispatch: &Dispatch) -> Result<JobWrite, Error> {
        let url = child(self.object_url::<Job>(namespace, job)?, "dispatch")?;
        let response = self.send(self.http.post(url).json(dispatch)).await?;
        let is_new = response.status() == StatusCode::CREATED;
        let outcome = if is_new { ApplyOutcome::Created } else { ApplyOutcome::Unchanged };
        Ok(JobWrite { job: self.decode(&self.body(response).await?)?, outcome })
    }

    /// Starts a run of a periodic job, and gives it. Under `noOverlap` the answer is 409 while another is unfinished.
    pub async fn run_now(&self, namespace: &str, job: &str) -> Result<Job, Error> {
        self.call(self.http.post(child(self.object_url::<Job>(namespace, job)?, "run")?)).await
    }
}
