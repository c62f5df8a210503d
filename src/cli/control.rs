//! `signal` and `restart`.

use anyhow::Result;
use serde::Deserialize;
use serde::de::{IntoDeserializer, value};

use super::instance::{Choice, Instance};
use super::output::{Exit, say};
use super::session::Session;
use super::text::short_id;
use crate::model::Signal;

#[derive(clap::Args)]
pub(super) struct SendSignal {
    #[command(flatten)]
    instance: Instance,
    /// A name such as SIGHUP or hup
    #[arg(value_parser = signal)]
    signal: Signal,
}

impl SendSignal {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let id = self.instance.id(session, "signal", Choice::OnlyRunning).await?;
        let task = session.client.signal(session.namespace(), &id, self.instance.task.as_deref(), self.signal).await?;
        say!("task {task} of allocation/{} was sent {}", short_id(&id), self.signal)?;
        Ok(Exit::Success)
    }
}

fn signal(word: &str) -> Result<Signal, String> {
    let upper = word.to_ascii_uppercase();
    let name = format!("SIG{}", upper.strip_prefix("SIG").unwrap_or(&upper));
    Signal::deserialize(name.into_deserializer())
        .map_err(|error: value::Error| error.to_string().replace("variant", "signal"))
}

#[derive(clap::Args)]
pub(super) struct Restart {
    #[command(flatten)]
    instance: Instance,
}

impl Restart {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let id = self.instance.id(session, "restart", Choice::OnlyRunning).await?;
        let task = session.client.restart_task(session.namespace(), &id, self.instance.task.as_deref()).await?;
        say!("task {task} of allocation/{} restarted", short_id(&id))?;
        Ok(Exit::Success)
    }
}
