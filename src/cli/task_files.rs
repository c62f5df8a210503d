//! `files`.

use anyhow::Result;
use futures::TryStreamExt;

use super::instance::{Choice, Instance};
use super::output::{self, Exit};
use super::session::Session;
use super::table::{row, table};
use super::text::age;
use crate::client::Contents;
use crate::model::{EntryType, FolderEntry};

#[derive(clap::Args)]
pub(super) struct TaskFiles {
    #[command(flatten)]
    instance: Instance,
    /// From the task's working folder, such as local/app.conf; alloc/ is what its group shares
    #[arg(default_value = ".")]
    path: String,
}

impl TaskFiles {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let id = self.instance.id(session, "files", Choice::AnyRunningOrNewest).await?;
        match session.client.files(session.namespace(), &id, self.instance.task.as_deref(), &self.path).await? {
            Contents::File(mut chunks) => {
                while !output::reader_left()
                    && let Some(chunk) = chunks.try_next().await?
                {
                    output::raw(&chunk)?;
                }
            }
            Contents::Folder(folder) if folder.entries.is_empty() => output::note("The folder is empty."),
            Contents::Folder(folder) => {
                output::lines(table("MODE SIZE AGE NAME", folder.entries.iter().map(cells)))?;
                if folder.truncated {
                    output::note(&format!("The folder holds more than these {} entries.", folder.entries.len()));
                }
            }
        }
        Ok(Exit::Success)
    }
}

fn cells(entry: &FolderEntry) -> Vec<String> {
    let (size, suffix) = match entry.entry_type {
        EntryType::File => (entry.size.to_string(), String::new()),
        EntryType::Folder => ("-".into(), "/".into()),
        EntryType::Link => ("-".into(), format!(" -> {}", entry.target.as_deref().unwrap_or_default())),
        EntryType::Special => ("-".into(), " (special)".into()),
    };
    row![format!("{:04o}", entry.mode), size, age(entry.modified), format!("{}{suffix}", entry.name)]
}
