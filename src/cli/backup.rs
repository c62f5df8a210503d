//! `backup` and `restore`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use futures::TryStreamExt;

use super::output::{self, Exit, say};
use super::session::Session;
use crate::store::backup::{self, Entry, Header, Reader};
use crate::store::{Etcd, EtcdConfig};

const STANDARD_STREAM: &str = "-";

#[derive(clap::Args)]
pub(super) struct Backup {
    /// The file to write, which is replaced only by a whole backup; - is standard output
    file: PathBuf,
}

impl Backup {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        if self.file == Path::new(STANDARD_STREAM) {
            let summary = download(session, &mut io::stdout()).await?;
            output::note(&format!("saved {summary}"));
            return Ok(Exit::Success);
        }
        let name = self.file.display();
        let cannot_write = || format!("cannot write {name}");
        // Renaming would put a file in the place of a device or a pipe.
        ensure!(!self.file.exists() || self.file.is_file(), "{name} is not a plain file; - is standard output");
        let folder = self.file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Only its owner can read it.
        let mut draft = tempfile::NamedTempFile::with_prefix_in(".orch-backup-", folder).with_context(cannot_write)?;
        let summary = tokio::select! {
            summary = download(session, draft.as_file_mut()) => summary,
            _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
        };
        let summary = summary.with_context(|| format!("{name} was not written"))?;
        draft.as_file().sync_all().with_context(cannot_write)?;
        draft.persist(&self.file).with_context(cannot_write)?;
        File::open(folder).and_then(|folder| folder.sync_all()).with_context(cannot_write)?;
        say!("saved {summary} to {name}")?;
        Ok(Exit::Success)
    }
}

async fn download(session: &Session, sink: &mut impl Write) -> Result<String> {
    let unusable = |why| anyhow!("the server's backup cannot be used: {why}");
    let (mut chunks, mut reader) = (session.client.backup().await?, Reader::new());
    while let Some(chunk) = chunks.try_next().await.context("the backup was cut short")? {
        reader.feed(&chunk).map_err(unusable)?;
        sink.write_all(&chunk)?;
    }
    sink.flush()?;
    let (header, keys) = reader.finish().map_err(unusable)?;
    Ok(summary(&header, keys))
}

fn summary(Header { cluster, revision, taken_at, .. }: &Header, keys: u64) -> String {
    format!("{keys} keys of cluster {cluster} as of {taken_at} (revision {revision})")
}

#[derive(clap::Args)]
pub(super) struct Restore {
    /// A file that `orchctl backup` wrote; - is standard input
    file: PathBuf,
    /// etcd's client URLs, joined by commas
    #[arg(long, value_name = "URLS", value_delimiter = ',', required_unless_present = "check")]
    etcd: Vec<String>,
    /// A folder with ca.crt, tls.crt and tls.key for etcd, as its root or as a controller
    #[arg(long, value_name = "DIR")]
    etcd_tls: Option<PathBuf>,
    /// What the cluster's keys in etcd are to start with
    #[arg(long, value_name = "PREFIX", default_value = EtcdConfig::DEFAULT_PREFIX)]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    etcd_prefix: String,
    /// Only check that the file is a whole backup which this release can restore
    #[arg(long, conflicts_with_all = ["etcd", "etcd_tls", "etcd_prefix"])]
    check: bool,
}

impl Restore {
    pub async fn run(self) -> Result<Exit> {
        let name = self.file.display();
        let (header, entries) = read(&self.file).with_context(|| format!("{name} cannot be restored"))?;
        let summary = summary(&header, entries.len() as u64);
        if self.check {
            say!("whole, with {summary}")?;
            return Ok(Exit::Success);
        }
        let config = EtcdConfig::new(self.etcd.iter().map(|url| url.trim())).with_prefix(&self.etcd_prefix);
        let config = self.etcd_tls.iter().fold(config, |config, folder| config.with_tls(folder));
        let etcd = Etcd::connect(&config).await?;
        backup::restore(&etcd, &header, entries).await.with_context(|| format!("{name} was not restored"))?;
        say!("restored {summary}")?;
        Ok(Exit::Success)
    }
}

fn read(path: &Path) -> Result<(Header, Vec<Entry>)> {
    let mut source: Box<dyn Read> =
        if path == Path::new(STANDARD_STREAM) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let (mut reader, mut entries, mut buffer) = (Reader::new(), Vec::new(), vec![0; 1 << 16]);
    while let length @ 1.. = source.read(&mut buffer)? {
        entries.extend(reader.feed(&buffer[..length]).map_err(anyhow::Error::msg)?);
    }
    Ok((reader.finish().map_err(anyhow::Error::msg)?.0, entries))
}
