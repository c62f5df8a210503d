//! `orchd simulate-agents`: a fleet in one process, for benchmarks. Work that is placed on it does not run.

use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::{JoinSet, LocalSet};
use tokio_util::sync::CancellationToken;

use crate::agent;
use crate::store::EtcdConfig;

/// The time from one agent's start to the next one's.
const STAGGER: Duration = Duration::from_millis(5);
/// Its two connections and what its keepalive thread polls with, and some to spare.
const DESCRIPTORS_PER_AGENT: u64 = 8;
const OTHER_DESCRIPTORS: u64 = 64;

#[derive(clap::Args)]
pub(super) struct Fleet {
    /// How many nodes, named simulated-1 and so on
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    agents: u32,
}

impl Fleet {
    pub async fn run(self, config: EtcdConfig, shutdown: CancellationToken) -> anyhow::Result<()> {
        self.raise_descriptor_limit()?;
        let (local, mut agents) = (LocalSet::new(), JoinSet::new());
        for index in 0..self.agents {
            let agent = agent::simulated::run(config.clone(), format!("simulated-{}", index + 1));
            let staggered = async move {
                tokio::time::sleep(STAGGER * index).await;
                agent.await
            };
            agents.spawn_local_on(staggered, &local);
        }
        let first_to_end = local.run_until(shutdown.run_until_cancelled(agents.join_next())).await;
        first_to_end.flatten().map_or(Ok(()), |ended| ended?)
    }

    fn raise_descriptor_limit(&self) -> anyhow::Result<()> {
        let needed = u64::from(self.agents) * DESCRIPTORS_PER_AGENT + OTHER_DESCRIPTORS;
        let maximum = getrlimit(Resource::Nofile).maximum;
        let allowed = maximum.unwrap_or(needed);
        ensure!(needed <= allowed, "{} agents need {needed} open files, and `ulimit -Hn` is {allowed}", self.agents);
        setrlimit(Resource::Nofile, Rlimit { current: Some(allowed), maximum })
            .context("cannot raise the limit on open files")
    }
}
