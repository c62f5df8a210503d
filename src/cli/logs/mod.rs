//! `logs`.

mod job;
mod prefix;

use std::time::Duration;

use anyhow::Result;
use futures::TryStreamExt;

use super::kind::{self, Kind};
use super::node::has_ended;
use super::output::{self, Exit};
use super::session::Session;
use crate::client::LogOptions;
use crate::model::Allocation;

#[derive(clap::Args)]
pub(super) struct Logs {
    /// An allocation's ID or a prefix of it, or job/NAME for all its instances and tasks
    #[arg(required = true, value_name = "ALLOC")]
    words: Vec<String>,
    /// Go on printing until the task or job ends
    #[arg(short, long)]
    follow: bool,
    /// The task [default: the group's leader, or else its only main task; of a job, all]
    #[arg(short = 'c', long, short_alias = 't')]
    task: Option<String>,
    /// Print standard error instead of standard output
    #[arg(long)]
    stderr: bool,
    /// Start this many lines before the end of each task's output
    #[arg(long, value_name = "N")]
    tail: Option<u64>,
}

impl Logs {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let Self { words, follow, task, stderr, tail } = self;
        let options = LogOptions { task, stderr, tail, follow };
        match kind::one_target(&words, "logs", &[Kind::Allocation, Kind::Job])? {
            (Kind::Job, name) => job::print(session, &session.resolve(&name).await?, &options).await,
            (_, name) => print_one(session, &session.resolve::<Allocation>(&name).await?.metadata.name, &options).await,
        }
    }
}

/// The very bytes that one task wrote.
async fn print_one(session: &Session, id: &str, options: &LogOptions) -> Result<Exit> {
    let (client, namespace) = (&session.client, session.namespace());
    let mut chunks = loop {
        match client.logs(namespace, id, options).await {
            // Its agent has yet to take it on.
            Err(error)
                if options.follow && error.code() == Some(409) && !has_ended(&client.get(namespace, id).await?) =>
            {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            other => break other?,
        }
    };
    while !output::reader_left()
        && let Some(chunk) = chunks.try_next().await?
    {
        output::raw(&chunk)?;
    }
    Ok(Exit::Success)
}
