//! `dispatch` and `run`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::output::{Exit, say};
use super::session::Session;
use super::text::reference;
use super::wait::WaitFlags;
use crate::model::{self, ApplyOutcome, MAX_PAYLOAD_BYTES};

#[derive(clap::Args)]
pub(super) struct Dispatch {
    /// The parameterized job
    #[arg(value_name = "NAME", value_parser = job_name)]
    job: String,
    /// A value that the job declares; repeat it for several
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    meta: Vec<(String, String)>,
    /// A file of up to 16 KiB for the run; - reads standard input
    #[arg(long, value_name = "FILE")]
    payload: Option<PathBuf>,
    /// Makes a retry safe: the same key gives the same run
    #[arg(long, value_name = "KEY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    idempotency_key: Option<String>,
    #[command(flatten)]
    wait: WaitFlags,
}

impl Dispatch {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let idempotency_key = self.idempotency_key.unwrap_or_default();
        let mut wish = model::Dispatch { idempotency_key, ..Default::default() };
        for (key, value) in self.meta {
            if wish.meta.insert(key.clone(), value).is_some() {
                bail!("--meta gives {key:?} twice");
            }
        }
        if let Some(path) = &self.payload {
            wish.set_payload(&read_payload(path).with_context(|| format!("cannot read {}", path.display()))?);
        }
        let write = session.client.dispatch(session.namespace(), &self.job, &wish).await?;
        let done = if write.outcome == ApplyOutcome::Created { "dispatched" } else { "was dispatched before" };
        say!("{} {done}", reference(&write.job))?;
        self.wait.for_jobs(session, &[write.job]).await
    }
}

/// One byte more than the limit is enough for the server to refuse it.
fn read_payload(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_PAYLOAD_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[derive(clap::Args)]
pub(super) struct RunNow {
    /// The periodic job
    #[arg(value_name = "NAME", value_parser = job_name)]
    job: String,
    #[command(flatten)]
    wait: WaitFlags,
}

impl RunNow {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let run = session.client.run_now(session.namespace(), &self.job).await?;
        say!("{} launched", reference(&run))?;
        self.wait.for_jobs(session, &[run]).await
    }
}

fn job_name(word: &str) -> Result<String, String> {
    match word.split_once('/') {
        None => Ok(word.into()),
        Some(("job" | "jobs", name)) => Ok(name.into()),
        Some(_) => Err("write NAME or job/NAME".into()),
    }
}

fn pair(word: &str) -> Result<(String, String), String> {
    word.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or_else(|| "write KEY=VALUE".into())
}
