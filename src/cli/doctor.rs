//! `doctor`.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::output::{self, Exit, say};
use super::session::Session;
use super::table::{row, table};
use super::text::{counted, joined, or_none};
use crate::model::{Diagnosis, Finding};

/// How long the loops get to mend what is promised only once the cluster has settled.
const SETTLING_TIME: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(250);

pub(super) async fn run(session: &Session) -> Result<Exit> {
    let give_up = Instant::now() + SETTLING_TIME;
    let mut diagnosis = session.client.diagnosis().await?;
    while may_mend(&diagnosis) && Instant::now() < give_up {
        tokio::time::sleep(PAUSE).await;
        let earlier = std::mem::replace(&mut diagnosis, session.client.diagnosis().await?).findings;
        // One that has only just appeared has not had its time.
        // Without a leader nothing mends, so then all of them stand.
        if diagnosis.leader.is_some() {
            let is_old = |now: &Finding| earlier.iter().any(|then| then.invariant == now.invariant);
            diagnosis.findings.retain(|now| !now.once_settled || is_old(now));
        }
    }
    let Diagnosis { leader, controllers, findings } = diagnosis;
    say!("Leader:       {}", or_none(leader.as_ref()))?;
    say!("Controllers:  {}", joined(&controllers, ", "))?;
    let problems: Vec<_> = findings.iter().map(|Finding { invariant, message, .. }| row![invariant, message]).collect();
    if problems.is_empty() {
        say!("No problems found.")?;
        return Ok(Exit::Success);
    }
    say!("Found {}:", counted(problems.len(), "problem"))?;
    output::lines(table("INVARIANT FINDING", problems))?;
    Ok(Exit::Failure)
}

fn may_mend(Diagnosis { findings, .. }: &Diagnosis) -> bool {
    !findings.is_empty() && findings.iter().all(|finding| finding.once_settled)
}
