//! `logs`.

use anyhow::{Result, bail};
use futures::TryStreamExt;

use super::kind::{self, Kind};
use super::node::has_ended;
use super::output::{self, Exit};
use super::session::{Session, some_of};
use super::text::short_id;
use crate::client::LogOptions;
use crate::model::{Allocation, Job};

#[derive(clap::Args)]
pub(super) struct Logs {
    /// An allocation's ID or a prefix of it, or job/NAME when the job has one live allocation
    #[arg(required = true, value_name = "ALLOC")]
    words: Vec<String>,
    /// Go on printing until the task ends
    #[arg(short, long)]
    follow: bool,
    /// The task; needed when the group has several
    #[arg(short, long, short_alias = 'c')]
    task: Option<String>,
    /// Print standard error instead of standard output
    #[arg(long)]
    stderr: bool,
    /// Start this many lines before the end
    #[arg(long, value_name = "N")]
    tail: Option<u64>,
}

impl Logs {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let Self { words, follow, task, stderr, tail } = self;
        let allocation: Allocation = match kind::one_target(&words, "logs", &[Kind::Allocation, Kind::Job])? {
            (Kind::Job, name) => allocation_of(session, &name).await?,
            (_, name) => session.resolve(&name).await?,
        };
        let options = LogOptions { task, stderr, tail, follow };
        let mut chunks = session.client.logs(session.namespace(), &allocation.metadata.name, &options).await?;
        while !output::reader_left()
            && let Some(chunk) = chunks.try_next().await?
        {
            output::raw(&chunk)?;
        }
        Ok(Exit::Success)
    }
}

/// The job's one live allocation or, when all have ended, its newest.
async fn allocation_of(session: &Session, name: &str) -> Result<Allocation> {
    let job: Job = session.resolve(name).await?;
    let allocations = session.belonging_to(&job, |allocation: &Allocation| &allocation.spec.job_ref).await?;
    let (mut ended, mut live): (Vec<_>, Vec<_>) = allocations.into_iter().partition(has_ended);
    if live.len() > 1 {
        let ids = some_of(live.iter().map(|allocation| short_id(&allocation.metadata.name)));
        bail!("job/{name} has {} live allocations; name one of them: {ids}", live.len());
    }
    if let Some(only) = live.pop() {
        return Ok(only);
    }
    let Some(newest) = ended.pop() else { bail!("job/{name} has no allocation; `orchctl describe` says why") };
    if !ended.is_empty() {
        let id = short_id(&newest.metadata.name);
        output::note(&format!("Every allocation of job/{name} has ended; showing the newest, {id}."));
    }
    Ok(newest)
}
