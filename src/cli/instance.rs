//! How commands that reach into a task name it.

use anyhow::{Result, bail};

use super::columns::Columns;
use super::kind::{self, Kind};
use super::output;
use super::session::{Session, namespace_flag, some_of};
use super::text::short_id;
use crate::model::{Allocation, AllocationPhase, Desired, Job, TaskState};

#[derive(clap::Args)]
pub(super) struct Instance {
    /// An allocation's ID or a prefix of it, or job/NAME for a running instance
    #[arg(value_name = "ALLOC")]
    name: String,
    /// The task [default: the group's leader, or else its only main task]
    #[arg(short = 'c', long)]
    pub task: Option<String>,
}

/// Which instance `job/NAME` may stand for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Choice {
    AnyRunning,
    /// For a command that changes a task, which must not hit one by chance.
    OnlyRunning,
    AnyRunningOrNewest,
}

impl Instance {
    /// The allocation's whole ID.
    pub async fn id(&self, session: &Session, command: &str, choice: Choice) -> Result<String> {
        let (kind, name) = kind::one_target(std::slice::from_ref(&self.name), command, &[Kind::Allocation, Kind::Job])?;
        if kind == Kind::Allocation {
            return Ok(session.resolve::<Allocation>(&name).await?.metadata.name);
        }
        let job: Job = session.resolve(&name).await?;
        let mut all = session.belonging_to(&job, |allocation: &Allocation| &allocation.spec.job_ref).await?;
        // In a job of several groups, the task says which is meant. If none has it, the agent names those there are.
        let has_task = |it: &Allocation| {
            it.status.as_ref().zip(self.task.as_ref()).is_some_and(|(status, task)| status.tasks.contains_key(task))
        };
        if all.iter().any(has_task) {
            all.retain(has_task);
        }
        let mut running: Vec<_> = all.iter().filter(|it| is_running(it)).collect();
        let is_stopping = |it: &Allocation| it.spec.desired != Desired::Run;
        running.sort_by(|one, other| is_stopping(one).cmp(&is_stopping(other)).then(one.order(other)));

        let (chosen, among) = match (running.as_slice(), all.last()) {
            ([_, _, ..], _) if choice == Choice::OnlyRunning => {
                let ids = some_of(running.iter().map(|it| short_id(&it.metadata.name)));
                bail!("job/{name} has {} running instances; name one of them: {ids}", running.len())
            }
            ([first, ..], _) => (*first, running.len()),
            ([], Some(newest)) if choice == Choice::AnyRunningOrNewest => (newest, all.len()),
            ([], _) => {
                let namespace = namespace_flag(session.namespace());
                bail!("job/{name} has no running instance; `orchctl describe job/{name}{namespace}` says why")
            }
        };
        if among > 1 {
            output::note(&format!("Using allocation {} of job/{name}.", short_id(&chosen.metadata.name)));
        }
        Ok(chosen.metadata.name.clone())
    }
}

/// A task that runs before the main ones counts too.
fn is_running(allocation: &Allocation) -> bool {
    allocation.status.as_ref().is_some_and(|status| {
        matches!(status.phase, AllocationPhase::Pending | AllocationPhase::Running)
            && status.tasks.values().any(|task| task.state == TaskState::Running)
    })
}
