//! `cordon`, `uncordon` and `drain`.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::kind::{self, Kind};
use super::output::{Exit, say};
use super::session::Session;
use super::text::{counted, joined};
use super::wait::{Deadline, Progress, until_done, wakeups};
use crate::client::{Client, Query};
use crate::model::{self, Allocation, Drain, DrainPhase, Node, NodePhase, NodeSpec};
use crate::store::{Backoff, clock};

const ATTEMPTS_ON_CONFLICT: usize = 10;

#[derive(clap::Args)]
pub(super) struct Nodes {
    /// The nodes
    #[arg(required = true, value_name = "NODE")]
    words: Vec<String>,
}

impl Nodes {
    pub async fn cordon(self, session: &Session) -> Result<Exit> {
        self.edit_each(session, "cordon", |spec| spec.unschedulable = true).await
    }

    pub async fn uncordon(self, session: &Session) -> Result<Exit> {
        self.edit_each(session, "uncordon", |spec| (spec.unschedulable, spec.drain) = (false, None)).await
    }

    async fn edit_each(self, session: &Session, command: &str, change: impl Fn(&mut NodeSpec)) -> Result<Exit> {
        let mut exit = Exit::Success;
        for word in self.words.chunks(1) {
            let (_, name) = kind::one_target(word, command, &[Kind::Node])?;
            if let Some(changed) = exit.tolerate(edit(&session.client, &name, &change).await)? {
                say!("node/{name} {}{command}ed", if changed { "" } else { "already " })?;
            }
        }
        Ok(exit)
    }
}

#[derive(clap::Args)]
pub(super) struct DrainNode {
    /// The node
    #[arg(required = true, value_name = "NODE")]
    words: Vec<String>,
    /// Stop whatever is left after this long
    #[arg(long, default_value = "1h", value_name = "DURATION")]
    deadline: model::Duration,
    /// Start the drain and return at once
    #[arg(long)]
    detach: bool,
}

impl DrainNode {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let client = &session.client;
        let (_, name) = kind::one_target(&self.words, "drain", &[Kind::Node])?;
        let drain = Drain { deadline: clock::now() + self.deadline };
        edit(client, &name, |spec| (spec.unschedulable, spec.drain) = (true, Some(drain))).await?;
        say!("node/{name} draining; whatever is left after {} is stopped", self.deadline)?;
        if !self.detach {
            let wakeups = vec![
                wakeups::<Node>(client, &Query::all().name(&name)),
                wakeups::<Allocation>(client, &on_node(&name)),
            ];
            let look = async || drain_progress(client, &name).await;
            until_done(&format!("node/{name}"), wakeups, Deadline::after(None), look).await?;
        }
        Ok(Exit::Success)
    }
}

pub(super) fn on_node(name: &str) -> Query {
    Query::all().field("spec.nodeName", name)
}

pub(super) fn has_ended(allocation: &Allocation) -> bool {
    allocation.status.as_ref().is_some_and(|status| status.phase.is_terminal())
}

/// Changes a node's spec without undoing anybody else's write, and says whether it differed.
async fn edit(client: &Client, name: &str, change: impl Fn(&mut NodeSpec)) -> Result<bool> {
    let (mut backoff, mut attempts) = (Backoff::reconnect(), 0);
    loop {
        let mut node: Node = client.get("", name).await?;
        let before = node.spec.clone();
        change(&mut node.spec);
        if node.spec == before {
            return Ok(false);
        }
        attempts += 1;
        match client.update(&node).await {
            Err(error) if error.code() == Some(409) && attempts < ATTEMPTS_ON_CONFLICT => backoff.wait().await,
            updated => return Ok(updated.map(|_| true)?),
        }
    }
}

async fn drain_progress(client: &Client, name: &str) -> Result<Progress> {
    let Some(node) = client.find::<Node>("", name).await? else {
        bail!("node/{name} was deleted, so its processes cannot be confirmed gone");
    };
    if node.status.phase == NodePhase::Down {
        bail!("node/{name} is down, so its processes cannot be confirmed gone; the drain stays in force");
    }
    if node.spec.drain.is_none() {
        bail!("the drain of node/{name} was called off");
    }
    if node.status.drain == Some(DrainPhase::Complete) {
        return Ok(Progress::Done("drained".to_owned()));
    }
    if node.status.phase == NodePhase::Unreachable {
        return Ok(Progress::Waiting("its agent is unreachable".to_owned()));
    }
    let mut left: BTreeMap<String, usize> = BTreeMap::new();
    for allocation in client.list::<Allocation>(&on_node(name)).await?.items {
        if !has_ended(&allocation) {
            *left.entry(allocation.spec.job_ref.name).or_default() += 1;
        }
    }
    let jobs = joined(left.iter().map(|(job, count)| format!("{count} of job/{job}")), ", ");
    Ok(match left.values().sum() {
        0 => Progress::Stale,
        count => Progress::Waiting(format!("{} left: {jobs}", counted(count, "allocation"))),
    })
}
