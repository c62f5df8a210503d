//! A driver that starts nothing. A task with work to finish succeeds at once, and any other runs until it is stopped.

use std::time::Duration;

use tokio::sync::watch;

use super::Driver;
use crate::agent::record::{Exit, Part, Started};
use crate::model::{JobType, Task};
use crate::store::clock;

pub(in crate::agent) struct SimulatedTask {
    finishes: bool,
    /// The last run that was told to stop.
    stopped: watch::Sender<Option<u64>>,
}

impl SimulatedTask {
    pub fn new(task: &Task, job_type: JobType) -> Self {
        Self { finishes: Part::of(task).finishes(job_type), stopped: watch::Sender::new(None) }
    }
}

impl Driver for SimulatedTask {
    async fn attach(&self, _run: u64) -> Option<Result<Started, String>> {
        None
    }

    async fn prepare(&self) -> Result<(), String> {
        Ok(())
    }

    async fn start(&self, _run: u64) -> Result<Started, String> {
        Ok(Started { pid: None, at: clock::now() })
    }

    async fn wait(&self, run: u64) -> Exit {
        let _ = self.stopped.subscribe().wait_for(|stopped| self.finishes || *stopped == Some(run)).await;
        Exit::with_code(0, clock::now())
    }

    async fn stop(&self, run: u64, _kill_timeout: Duration) {
        self.stopped.send_replace(Some(run));
    }

    async fn clear(&self, _run: u64) {}
}
