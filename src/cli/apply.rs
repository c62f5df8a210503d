//! `apply` and `diff`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};

use super::diff::preview_lines;
use super::files::{Files, Objects};
use super::output::{self, Exit, say};
use super::session::Session;
use super::text::{joined, reference};
use super::wait::WaitFlags;
use crate::client::Client;
use crate::model::{ApplyOutcome, Job, Namespace, Preview, Resource, dependencies_first};

#[derive(clap::Args)]
pub(super) struct Apply {
    #[command(flatten)]
    files: Files,
    /// Show what would change and what the scheduler would do, and write nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Refuse unless the job is at this version; 0 means that it must not exist
    #[arg(long, value_name = "N")]
    if_version: Option<u64>,
    #[command(flatten)]
    wait: WaitFlags,
}

impl Apply {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let client = &session.client;
        let objects = self.files.read(session.chosen_namespace.as_deref())?;
        if self.if_version.is_some() && objects.jobs.len() != 1 {
            bail!("--if-version needs exactly one job, and the files hold {}", objects.jobs.len());
        }
        let new_namespaces = namespaces_to_create(client, &objects).await?;
        if self.dry_run {
            let exit = preview_all(client, &objects, &new_namespaces, self.if_version, Style::DryRun).await?;
            return Ok(if exit == Exit::Failure { exit } else { Exit::Success });
        }
        // Jobs rely on these, so a failure here stops the rest.
        apply_plain(client, &objects.namespaces).await?;
        apply_plain(client, &objects.scheduler_configs).await?;
        apply_plain(client, &objects.secrets).await?;
        let (mut exit, mut applied) = (Exit::Success, Vec::new());
        for job in dependencies_first(&objects.jobs) {
            let write = client.apply(job, self.if_version).await.with_context(|| reference(job));
            if let Some(write) = exit.tolerate(write)? {
                say!("{} {}", reference(job), write.outcome)?;
                applied.push(write.job);
            }
        }
        Ok(exit.max(self.wait.for_jobs(session, &applied).await?))
    }
}

pub(super) async fn diff(session: &Session, files: &Files) -> Result<Exit> {
    let objects = files.read(session.chosen_namespace.as_deref())?;
    let new_namespaces = namespaces_to_create(&session.client, &objects).await?;
    preview_all(&session.client, &objects, &new_namespaces, None, Style::Diff).await
}

/// Those of the jobs' and secrets' namespaces that do not exist yet. It is an error unless the files hold them.
async fn namespaces_to_create<'a>(client: &Client, objects: &'a Objects) -> Result<Vec<&'a str>> {
    let mut absent = Vec::new();
    let namespaced = objects.jobs.iter().map(Job::metadata).chain(objects.secrets.iter().map(Resource::metadata));
    for name in namespaced.map(|metadata| metadata.namespace.as_str()).collect::<BTreeSet<_>>() {
        if client.find::<Namespace>("", name).await?.is_none() {
            absent.push(name);
        }
    }
    let given = |name: &str| objects.namespaces.iter().any(|namespace| namespace.metadata.name == name);
    let missing = joined(absent.iter().filter(|name| !given(name)).map(|name| format!("{name:?}")), " or ");
    if !missing.is_empty() {
        bail!("there is no namespace {missing}; add a document of kind Namespace with that name to the files");
    }
    Ok(absent)
}

async fn apply_plain<R: Resource>(client: &Client, objects: &[R]) -> Result<()> {
    for object in objects {
        let outcome = client.apply_plain(object).await.with_context(|| reference(object))?;
        say!("{} {outcome}", reference(object))?;
    }
    Ok(())
}

async fn preview_plain<R: Resource>(client: &Client, objects: &[R], style: Style) -> Result<Exit> {
    let mut exit = Exit::Success;
    for object in objects {
        if let Some(preview) = exit.tolerate(client.preview_plain(object).await.with_context(|| reference(object)))? {
            exit = exit.max(show(&reference(object), &preview, style)?);
        }
    }
    Ok(exit)
}

async fn preview_job(client: &Client, job: &Job, new_namespaces: &[&str], if_version: Option<u64>) -> Result<Preview> {
    let namespace = job.metadata.namespace.as_str();
    match client.preview(job, if_version).await {
        Err(error) if error.code() == Some(404) && new_namespaces.contains(&namespace) => Ok(Preview {
            outcome: ApplyOutcome::Created,
            notes: vec![format!("there is no plan until namespace {namespace:?} exists")],
            ..Preview::default()
        }),
        preview => preview.with_context(|| reference(job)),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Silent about what is unchanged.
    Diff,
    DryRun,
}

async fn preview_all(
    client: &Client,
    objects: &Objects,
    new_namespaces: &[&str],
    if_version: Option<u64>,
    style: Style,
) -> Result<Exit> {
    let mut exit = preview_plain(client, &objects.namespaces, style).await?;
    exit = exit.max(preview_plain(client, &objects.scheduler_configs, style).await?);
    exit = exit.max(preview_plain(client, &objects.secrets, style).await?);
    for job in &objects.jobs {
        if let Some(preview) = exit.tolerate(preview_job(client, job, new_namespaces, if_version).await)? {
            exit = exit.max(show(&reference(job), &preview, style)?);
        }
    }
    Ok(exit)
}

fn show(name: &str, preview: &Preview, style: Style) -> Result<Exit> {
    let Preview { outcome, current_version, .. } = preview;
    let unchanged = *outcome == ApplyOutcome::Unchanged;
    let now = if *current_version > 0 { format!(" (now at version {current_version})") } else { String::new() };
    match style {
        Style::Diff if unchanged => return Ok(Exit::Success),
        Style::Diff => say!("{name} would be {outcome}{now}")?,
        Style::DryRun => say!("{name} {outcome} (dry run)")?,
    }
    output::lines(preview_lines(preview))?;
    Ok(if unchanged { Exit::Success } else { Exit::Differences })
}
