//! `dispatch` and `run`.

use anyhow::Result;

use super::output::Exit;
use super::session::Session;

#[derive(clap::Args)]
pub(super) struct Dispatch {}

impl Dispatch {
    pub async fn run(self, _session: &Session) -> Result<Exit> {
        anyhow::bail!("SKELETON")
    }
}

#[derive(clap::Args)]
pub(super) struct RunNow {}

impl RunNow {
    pub async fn run(self, _session: &Session) -> Result<Exit> {
        anyhow::bail!("SKELETON")
    }
}
