//! Describing a secret, without its values.

use anyhow::{Result, bail};

use super::Page;
use crate::cli::session::Session;
use crate::cli::table::row;
use crate::cli::text::counted;
use crate::client::Query;
use crate::model::{Job, JobSpec, Secret};

/// It is read from a list, so that no value leaves the server.
pub(super) async fn describe(session: &Session, name: &str) -> Result<Page> {
    let everything = Query::namespace(session.namespace());
    let mut found = session.client.list::<Secret>(&everything.clone().name(name)).await?.items;
    let Some(secret) = found.pop() else { bail!("secret {name:?} not found") };
    let mut page = Page::new(&secret.metadata, counted(secret.keys.len(), "key"), []);
    page.section("Keys", "KEY", secret.keys.iter().map(|key| row![key]));

    let mut readers = Vec::new();
    let jobs = match session.client.list::<Job>(&everything).await {
        Err(error) if error.code() == Some(403) => Vec::new(),
        listed => listed?.items,
    };
    for job in jobs {
        for group in JobSpec::decode(&job.spec).into_iter().flat_map(|spec| spec.groups) {
            let tasks = group.tasks.iter().filter(|task| task.secret_names().any(|it| it == name));
            readers.extend(tasks.map(|task| row![job.metadata.name, group.name, task.name]));
        }
    }
    page.section("Read by", "JOB GROUP TASK", readers);
    Ok(page)
}
