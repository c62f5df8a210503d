//! Waiting, with live progress, until a job has done what was asked of it.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use super::output::{Exit, say};
use super::session::{Session, namespace_flag, of_job};
use super::text::{joined, moment, nonzero, reference, with_detail};
use crate::client::{self, Client, Query};
use crate::model::{
    self, DependencyCondition, Deployment, DeploymentPhase, Job, JobPhase, JobSpec, JobStatus, Resource, Revision,
};

/// Each wait holds two connections.
const JOBS_AT_ONCE: usize = 32;
/// Keeps a busy rollout from flooding the terminal and the server.
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// A controller is often a moment behind. That is worth a line only when it lasts.
const QUIET_LOOKS: u32 = 5;
pub(super) const CATCHING_UP: &str = "waiting for the controller to catch up";

#[derive(clap::Args)]
pub(super) struct WaitFlags {
    /// Show progress until the change has taken effect, and fail if it does not
    #[arg(long)]
    pub wait: bool,
    /// Give up waiting after this long, such as 90s or 5m
    #[arg(long, requires = "wait", value_name = "DURATION")]
    pub timeout: Option<model::Duration>,
}

impl WaitFlags {
    /// With `--wait`, waits for jobs as the server returned them from a write.
    pub async fn for_jobs(&self, session: &Session, jobs: &[Job]) -> Result<Exit> {
        let mut exit = Exit::Success;
        if self.wait {
            let deadline = Deadline::after(self.timeout);
            let wait = |job| for_job(session, job, job.metadata.resource_version, deadline);
            let mut waits = stream::iter(jobs).map(wait).buffer_unordered(JOBS_AT_ONCE);
            while let Some(result) = waits.next().await {
                exit.tolerate(result)?;
            }
        }
        Ok(exit)
    }
}

/// When to give up, and the `--timeout` that said so. As in kubectl, a timeout of zero means never.
#[derive(Clone, Copy)]
pub(super) struct Deadline(Option<(tokio::time::Instant, model::Duration)>);

impl Deadline {
    pub fn after(timeout: Option<model::Duration>) -> Self {
        let timeout = timeout.filter(|timeout| *timeout > model::Duration::ZERO);
        Self(timeout.map(|timeout| (tokio::time::Instant::now() + timeout.into(), timeout)))
    }
}

/// What one look at the cluster found.
#[derive(Debug, PartialEq)]
pub(super) enum Progress {
    /// Nothing to tell yet.
    Stale,
    Waiting(String),
    Done(String),
}

/// Yields whenever objects that match may have changed.
pub(super) type Wakeups = BoxStream<'static, Result<(), client::Error>>;

pub(super) fn wakeups<R: Resource>(client: &Client, query: &Query) -> Wakeups {
    client.follow::<R>(query).map_ok(drop).boxed()
}

/// Looks again after every wake-up, and prints what is new, until a look is done or fails.
///
/// Watches only say when to look: two of them may be out of step, while reads are current.
pub(super) async fn until_done(
    name: &str,
    wakeups: Vec<Wakeups>,
    deadline: Deadline,
    look: impl AsyncFn() -> Result<Progress>,
) -> Result<()> {
    let last_said = RefCell::new(String::new());
    let looking = async {
        let mut wakeups = stream::select_all(wakeups).ready_chunks(1024);
        let mut stale_looks = 0;
        loop {
            let woken = tokio::select! {
                woken = wakeups.next() => woken.unwrap_or_default(),
                () = tokio::time::sleep(Duration::from_secs(1)), if stale_looks > 0 => Vec::new(),
            };
            woken.into_iter().collect::<Result<(), _>>()?;
            let progress = match look().await {
                // If the outage lasts, the watches end the wait.
                Err(error) if error.downcast_ref().is_some_and(client::Error::is_outage) => Progress::Stale,
                progress => progress?,
            };
            stale_looks = if progress == Progress::Stale { stale_looks + 1 } else { 0 };
            match if stale_looks > QUIET_LOOKS { Progress::Waiting(CATCHING_UP.to_owned()) } else { progress } {
                Progress::Done(how) => return say!("{name} {how}"),
                Progress::Waiting(why) if why != *last_said.borrow() => {
                    say!("{name}: {why}")?;
                    last_said.replace(why);
                }
                Progress::Waiting(_) | Progress::Stale => {}
            }
            tokio::time::sleep(PAUSE_BETWEEN_LOOKS).await;
        }
    };
    let Deadline(Some((at, timeout))) = deadline else { return looking.await };
    tokio::time::timeout_at(at, looking)
        .await
        .map_err(|_| anyhow!(with_detail(format!("gave up waiting for {name} after {timeout}"), &last_said.borrow())))?
}

/// Waits for the version that `job` is at. A rollout that had succeeded by revision `since` says nothing
/// about today, so then the job must be ready.
pub(super) async fn for_job(session: &Session, job: &Job, since: Revision, deadline: Deadline) -> Result<()> {
    let (client, meta) = (&session.client, &job.metadata);
    let goal = Goal::of(job, since)?;
    let wakeups = vec![
        wakeups::<Job>(client, &Query::namespace(&meta.namespace).name(&meta.name)),
        wakeups::<Deployment>(client, &of_job(job)),
    ];
    until_done(&reference(job), wakeups, deadline, async || goal.look(session).await).await
}

/// One version of a job, and what it means for it to have taken effect.
pub(super) struct Goal<'a> {
    job: &'a Job,
    spec: JobSpec,
    version: u64,
    since: Revision,
}

impl<'a> Goal<'a> {
    pub fn of(job: &'a Job, since: Revision) -> Result<Self> {
        let spec = JobSpec::decode(&job.spec)
            .map_err(|errors| anyhow!("cannot read the spec of {}: {}", reference(job), joined(errors, "; ")))?;
        Ok(Self { job, spec, version: job.status.as_ref().map_or(0, |status| status.version), since })
    }

    pub async fn look(&self, session: &Session) -> Result<Progress> {
        let meta = &self.job.metadata;
        let now = session.client.find::<Job>(&meta.namespace, &meta.name).await?;
        let Some(now) = now.filter(|now| now.metadata.uid == meta.uid) else {
            bail!("{} was deleted", reference(self.job));
        };
        let Some(status) = now.status.as_ref().filter(|status| status.observed_generation >= now.metadata.generation)
        else {
            return Ok(Progress::Stale);
        };
        if status.version == self.version && !self.spec.is_parent() && !status.waiting_for.is_empty() {
            self.fail_with_dependency(session, status).await?;
            return Ok(Progress::Waiting(status.message.clone()));
        }
        let deployments = session.belonging_to(&now, |deployment: &Deployment| &deployment.spec.job_ref).await?;
        self.judge(status, deployments.iter().rfind(|deployment| deployment.spec.job_ref.version == self.version))
    }

    /// No wait helps once work that the job needs has failed. It may just have been applied again, so it is read afresh.
    async fn fail_with_dependency(&self, session: &Session, status: &JobStatus) -> Result<()> {
        for unmet in status.waiting_for.iter().filter(|unmet| unmet.condition == DependencyCondition::Complete) {
            let Some(job) = session.client.find::<Job>(&self.job.metadata.namespace, &unmet.job).await? else {
                continue;
            };
            if job.status.is_some_and(|it| it.observed_generation >= job.metadata.generation && it.is("Failed")) {
                let (name, version) = (reference(self.job), self.version);
                bail!(
                    "{name}: version {version} waits for job {}, which has failed; it starts once that completes",
                    unmet.job
                );
            }
        }
        Ok(())
    }

    fn judge(&self, status: &JobStatus, deployment: Option<&Deployment>) -> Result<Progress> {
        let (name, version) = (reference(self.job), self.version);
        let superseded = status.version > version;
        if let Some(deployment) = deployment.filter(|_| !self.spec.stopped) {
            let message = &deployment.status.message;
            match deployment.status.phase {
                DeploymentPhase::Failed => bail!(with_detail(format!("{name}: version {version} failed"), message)),
                DeploymentPhase::Cancelled => {
                    bail!(with_detail(format!("{name}: the rollout of version {version} was cancelled"), message))
                }
                DeploymentPhase::Successful if deployment.metadata.resource_version > self.since => {
                    // The job's status follows a moment later, and the caller's next command may read it.
                    let agreed = status.stable || superseded;
                    return Ok(if agreed {
                        Progress::Done(format!("rolled out version {version}"))
                    } else {
                        Progress::Stale
                    });
                }
                DeploymentPhase::Successful => {}
                DeploymentPhase::Running | DeploymentPhase::Paused => return Ok(self.rolling(status, deployment)),
            }
        }
        if superseded {
            bail!("{name}: version {version} was superseded by version {}", status.version);
        }
        let done = if self.spec.stopped {
            (status.phase == JobPhase::Dead).then(|| "has stopped".to_owned())
        } else if self.spec.is_parent() {
            Some(match status.runs.as_ref().and_then(|runs| runs.next_at) {
                Some(next) => format!("runs next at {}", moment(next)),
                None => match &self.spec.periodic {
                    Some(periodic) if periodic.suspended => "is suspended".to_owned(),
                    Some(_) => bail!(with_detail(name, &status.message)),
                    None => "is ready to be dispatched".to_owned(),
                },
            })
        } else if self.spec.job_type.runs_to_completion() {
            if status.is("Failed") {
                bail!(with_detail(format!("{name} failed"), &status.message));
            }
            status.is("Complete").then(|| "completed".to_owned())
        } else if deployment.is_none() && !status.stable {
            return Ok(Progress::Stale);
        } else if status.phase == JobPhase::Dead && !status.is("Ready") {
            bail!(with_detail(format!("{name} has failed for good"), &status.message));
        } else {
            status.is("Ready").then(|| format!("is ready at version {version}"))
        };
        Ok(done.map_or_else(|| Progress::Waiting(with_detail(slots(status), &status.message)), Progress::Done))
    }

    fn rolling(&self, status: &JobStatus, deployment: &Deployment) -> Progress {
        let (groups, version) = (&deployment.status.groups, self.version);
        let command = |verb| {
            format!("orchctl rollout {verb} {}{}", reference(self.job), namespace_flag(&self.job.metadata.namespace))
        };
        if deployment.status.phase == DeploymentPhase::Paused {
            return Progress::Waiting(format!("version {version} is paused; to go on: {}", command("resume")));
        }
        let mut unpromoted = groups.iter().filter(|(_, group)| group.needs_promotion());
        let automatic =
            |name: &str| self.spec.group(name).and_then(|g| g.update.as_ref()).is_some_and(|u| u.auto_promote);
        if unpromoted.clone().all(|(_, group)| group.healthy >= group.canaries && group.waiting_since.is_none())
            && unpromoted.any(|(name, _)| !automatic(name))
        {
            return Progress::Done(format!(
                "has healthy canaries of version {version}; to go on: {}",
                command("promote")
            ));
        }
        let counts = groups.iter().map(|(name, group)| {
            if group.needs_promotion() {
                format!("{name} {}/{} canaries healthy", group.healthy, group.canaries)
            } else {
                format!("{name} {}/{} updated, {} healthy", group.updated, group.desired, group.healthy)
            }
        });
        let headline = with_detail(format!("version {version}"), &joined(counts, "; "));
        Progress::Waiting(if status.message.is_empty() { headline } else { format!("{headline} ({})", status.message) })
    }
}

fn slots(status: &JobStatus) -> String {
    if let Some(runs) = &status.runs {
        return format!("{} of its runs still active", runs.active);
    }
    let sum = |count: fn(&model::GroupSummary) -> u32| status.groups.values().map(count).sum();
    let slots = nonzero(&[
        (sum(|group| group.queued), "queued"),
        (sum(|group| group.starting), "starting"),
        (sum(|group| group.running), "running"),
        (sum(|group| group.healthy), "healthy"),
        (sum(|group| group.unknown), "unknown"),
        (sum(|group| group.complete), "complete"),
        (sum(|group| group.failed), "failed"),
        (sum(|group| group.stopping), "stopping"),
    ]);
    if slots.is_empty() { "no instances".to_owned() } else { slots }
}
