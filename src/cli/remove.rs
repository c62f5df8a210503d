//! `stop` and `gc`.

use anyhow::{Result, bail};

use super::kind::{self, Kind};
use super::output::{Exit, say};
use super::session::Session;
use super::text::{reference, with_detail, word};
use super::wait::{Deadline, Progress, WaitFlags, until_done, wakeups};
use crate::client::Query;
use crate::model::{Action, Allocation, AllocationPhase, ApplyOutcome, Job, RequestSpec};

#[derive(clap::Args)]
pub(super) struct Stop {
    /// job NAME... or alloc ID...
    #[arg(required = true, value_name = "KIND NAME")]
    words: Vec<String>,
    #[command(flatten)]
    wait: WaitFlags,
}

impl Stop {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let (mut exit, mut jobs, mut allocations) = (Exit::Success, Vec::new(), Vec::new());
        for (kind, name) in kind::named_targets(&self.words, "stop", &[Kind::Job, Kind::Allocation])? {
            match kind {
                Kind::Job => jobs.extend(exit.tolerate(stop_job(session, &name).await)?),
                _ => allocations.extend(exit.tolerate(stop_allocation(session, &name).await)?),
            }
        }
        let deadline = Deadline::after(self.wait.timeout);
        exit = exit.max(self.wait.for_jobs(session, &jobs).await?);
        for allocation in allocations.iter().filter(|_| self.wait.wait) {
            exit.tolerate(until_ended(session, allocation, deadline).await)?;
        }
        Ok(exit)
    }
}

async fn stop_job(session: &Session, name: &str) -> Result<Job> {
    let write = session.client.stop(session.namespace(), name).await?;
    say!("job/{name} {}", if write.outcome == ApplyOutcome::Unchanged { "already stopped" } else { "stopped" })?;
    Ok(write.job)
}

async fn stop_allocation(session: &Session, name: &str) -> Result<Allocation> {
    let allocation: Allocation = session.resolve(name).await?;
    let name = Some(allocation.metadata.name.clone());
    session.request(RequestSpec { allocation: name, ..RequestSpec::new(Action::StopAllocation) }).await?;
    say!("{} stopped", reference(&allocation))?;
    Ok(allocation)
}

async fn until_ended(session: &Session, allocation: &Allocation, deadline: Deadline) -> Result<()> {
    let (client, meta, name) = (&session.client, &allocation.metadata, reference(allocation));
    let wakeups = vec![wakeups::<Allocation>(client, &Query::namespace(&meta.namespace).name(&meta.name))];
    let look = async || match client.find::<Allocation>(&meta.namespace, &meta.name).await?.and_then(|it| it.status) {
        Some(status) if status.phase == AllocationPhase::Lost => {
            bail!("{name} was lost with its node, so its processes cannot be confirmed gone")
        }
        Some(status) if !status.phase.is_terminal() => {
            Ok(Progress::Waiting(with_detail(format!("still {}", word(status.phase)), &status.message)))
        }
        _ => Ok(Progress::Done("has stopped".to_owned())),
    };
    until_done(&name, wakeups, deadline, look).await
}

pub(super) async fn collect_garbage(session: &Session) -> Result<Exit> {
    session.request(RequestSpec::new(Action::CollectGarbage)).await?;
    say!("garbage collected")?;
    Ok(Exit::Success)
}
