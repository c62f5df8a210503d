//! `rollout` and `scale`.

use anyhow::{Result, anyhow, bail};

use super::history;
use super::kind::{self, Kind};
use super::output::{Exit, say};
use super::session::{Session, regarding};
use super::text::{reference, word};
use super::wait::{self, Deadline, Goal, Progress, WaitFlags};
use crate::client::{JobWrite, Query};
use crate::model::{self, Action, ApplyOutcome, Event, Job, RequestSpec, Revision};

#[derive(clap::Subcommand)]
pub(super) enum Rollout {
    /// Follow the rollout of the current version until it ends or needs promotion
    Status {
        #[command(flatten)]
        job: JobName,
        /// With --watch=false, print where it stands and return
        #[arg(short, long, default_value = "true", default_missing_value = "true", value_name = "BOOL")]
        #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
        watch: bool,
        /// Give up after this long, such as 90s or 5m
        #[arg(long, value_name = "DURATION")]
        timeout: Option<model::Duration>,
    },
    /// List a job's versions, what made each and which are stable
    History {
        #[command(flatten)]
        job: JobName,
        /// Also show what each version changed
        #[arg(long)]
        diff: bool,
    },
    /// Compare two versions, or one with the current
    #[command(override_usage = "orchctl rollout diff [OPTIONS] job/NAME FROM [TO]")]
    Diff {
        /// The job, then one or two version numbers
        #[arg(required = true, num_args = 2..=4, value_name = "ARGUMENTS")]
        words: Vec<String>,
    },
    /// Let healthy canaries take over, and the rollout go on
    Promote {
        #[command(flatten)]
        job: JobName,
        /// Promote only this group
        #[arg(long)]
        group: Option<String>,
    },
    /// Hold a rollout; lost and failed instances are still replaced
    Pause(JobName),
    /// Let a paused rollout go on
    Resume(JobName),
    /// Give a rollout up; under autoRevert the last stable version returns
    Fail(JobName),
    /// Make a new version from an earlier one, keeping today's counts
    Undo {
        #[command(flatten)]
        job: JobName,
        /// The version to restore [default: the newest earlier one that is stable]
        #[arg(long, alias = "to-revision", value_name = "N")]
        to_version: Option<u64>,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Replace every instance under the update policy, with no edit
    Restart {
        #[command(flatten)]
        job: JobName,
        #[command(flatten)]
        wait: WaitFlags,
    },
}

#[derive(clap::Args)]
pub(super) struct JobName {
    /// The job
    #[arg(required = true, value_name = "job/NAME")]
    words: Vec<String>,
}

impl JobName {
    fn get(&self) -> Result<String> {
        Ok(kind::one_target(&self.words, "this command", &[Kind::Job])?.1)
    }
}

impl Rollout {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let (client, namespace) = (&session.client, session.namespace());
        match self {
            Self::Status { job, watch, timeout } => status(session, &job.get()?, watch, timeout).await,
            Self::History { job, diff } => history::show(session, &job.get()?, diff).await,
            Self::Diff { words } => compare(session, &words).await,
            Self::Promote { job, group } => steer(session, &job, Action::Promote, group, "promoted").await,
            Self::Pause(job) => steer(session, &job, Action::Pause, None, "paused").await,
            Self::Resume(job) => steer(session, &job, Action::Resume, None, "resumed").await,
            Self::Fail(job) => steer(session, &job, Action::Fail, None, "rollout marked failed").await,
            Self::Undo { job, to_version, wait } => {
                conclude(session, client.undo(namespace, &job.get()?, to_version).await?, "rolled back", &wait).await
            }
            Self::Restart { job, wait } => {
                conclude(session, client.restart(namespace, &job.get()?).await?, "restarted", &wait).await
            }
        }
    }
}

#[derive(clap::Args)]
pub(super) struct Scale {
    #[command(flatten)]
    job: JobName,
    /// The group; needed when the job has several
    #[arg(long)]
    group: Option<String>,
    /// How many instances to run
    #[arg(long, visible_alias = "replicas", value_name = "N")]
    count: u32,
    #[command(flatten)]
    wait: WaitFlags,
}

impl Scale {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let name = self.job.get()?;
        let write = session.client.scale(session.namespace(), &name, self.group.as_deref(), self.count).await?;
        conclude(session, write, "scaled", &self.wait).await
    }
}

async fn conclude(session: &Session, write: JobWrite, done: &str, wait: &WaitFlags) -> Result<Exit> {
    say!("{} {}", reference(&write.job), if write.outcome == ApplyOutcome::Unchanged { "unchanged" } else { done })?;
    wait.for_jobs(session, &[write.job]).await
}

async fn steer(session: &Session, job: &JobName, action: Action, group: Option<String>, done: &str) -> Result<Exit> {
    let name = job.get()?;
    let request = session.request(RequestSpec { job: Some(name.clone()), group, ..RequestSpec::new(action) }).await?;
    // The rollout may have moved on since the server accepted the request. The loop then says so in an event.
    let events = session.client.list::<Event>(&regarding(Query::namespace(session.namespace()), "Job", &name)).await?;
    let dropped = events.items.into_iter().find(|Event { metadata, spec, .. }| {
        metadata.resource_version > request.metadata.resource_version
            && spec.reason == "RequestDropped"
            && spec.message.contains(&word(action))
    });
    if let Some(event) = dropped {
        bail!("job/{name}: {}", event.spec.message);
    }
    say!("job/{name} {done}")?;
    Ok(Exit::Success)
}

async fn status(session: &Session, name: &str, watch: bool, timeout: Option<model::Duration>) -> Result<Exit> {
    let job: Job = session.resolve(name).await?;
    if watch {
        wait::for_job(session, &job, Revision::ABSENT, Deadline::after(timeout)).await?;
    } else {
        match Goal::of(&job, Revision::ABSENT)?.look(session).await? {
            Progress::Done(how) => say!("job/{name} {how}")?,
            Progress::Waiting(why) => say!("job/{name}: {why}")?,
            Progress::Stale => say!("job/{name}: {}", wait::CATCHING_UP)?,
        }
    }
    Ok(Exit::Success)
}

async fn compare(session: &Session, words: &[String]) -> Result<Exit> {
    let spelt_apart = words.len() > 2 && Kind::parse(&words[0]).is_ok();
    let (job, numbers) = words.split_at(if spelt_apart { 2 } else { 1 });
    let (_, name) = kind::one_target(job, "rollout diff", &[Kind::Job])?;
    let number = |word: &String| word.parse().map_err(|_| anyhow!("{word:?} is not a version number"));
    match numbers {
        [from] => history::compare(session, &name, number(from)?, None).await,
        [from, to] => history::compare(session, &name, number(from)?, Some(number(to)?)).await,
        _ => bail!("give one or two versions: orchctl rollout diff job/NAME FROM [TO]"),
    }
}
