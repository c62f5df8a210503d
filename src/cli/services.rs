//! `services`.

use anyhow::Result;

use super::output::Exit;
use super::session::Session;

#[derive(clap::Args)]
pub(super) struct Services {}

impl Services {
    pub async fn run(self, _session: &Session) -> Result<Exit> {
        anyhow::bail!("SKELETON")
    }
}
