//! `create secret`. A slip on the command line can put a value anywhere, so messages quote as little as they can.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::output::{Exit, say};
use super::session::Session;
use crate::client::{self, Query};
use crate::model::{
    ApplyOutcome, MAX_SECRET_BYTES, ObjectMeta, Resource, Secret, SecretData, Status, check_secret_key,
};

#[derive(clap::Args)]
pub(super) struct CreateSecret {
    /// The secret's name; as in kubectl, `generic` may come before it
    #[arg(required = true, value_name = "NAME")]
    words: Vec<String>,
    /// A key and its value, which other users of this machine can see while the command runs; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    from_literal: Vec<String>,
    /// A file, under its own name or KEY; a folder, for each file in it; or KEY=- for standard input; may be repeated
    #[arg(long, value_name = "[KEY=]PATH")]
    from_file: Vec<String>,
    /// If the secret exists, give it exactly these keys and values
    #[arg(long)]
    replace: bool,
}

impl CreateSecret {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let (name, client) = (self.name()?, &session.client);
        let written = Secret::holding(ObjectMeta::named(session.namespace(), name), &self.values()?);
        let mut secret = Secret::decode(serde_json::to_value(written)?)
            .map_err(|mistakes| anyhow!(Status::invalid(Secret::KIND, name, mistakes).message))?;
        let outcome = if self.replace {
            if let Some(old) =
                client.list::<Secret>(&Query::namespace(session.namespace()).name(name)).await?.items.pop()
            {
                secret.metadata = old.metadata;
            }
            client.apply_object(&secret).await?
        } else {
            match client.create(&secret).await {
                Err(client::Error::Api(status)) if status.reason == "AlreadyExists" => {
                    bail!("{}; --replace gives it new values", status.message)
                }
                created => created.map(|_| ApplyOutcome::Created)?,
            }
        };
        say!("secret/{name} {outcome}")?;
        Ok(Exit::Success)
    }

    fn name(&self) -> Result<&str> {
        match self.words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["generic"] => bail!("name the secret: orchctl create secret generic NAME"),
            [name] | ["generic", name] => Ok(name),
            [kind @ ("docker-registry" | "tls"), _] => {
                bail!(
                    "secrets have no type, so leave out `{kind}`; a registry login has the keys username and password"
                )
            }
            _ => bail!("create secret takes one name; put a value that has spaces in quotes"),
        }
    }

    fn values(&self) -> Result<SecretData> {
        let mut values = Values::default();
        for (number, literal) in (1..).zip(&self.from_literal) {
            let added = literal
                .split_once('=')
                .context("write KEY=VALUE")
                .and_then(|(key, text)| values.add(key, text.as_bytes()));
            added.with_context(|| format!("--from-literal number {number}"))?;
        }
        let from_stdin =
            self.from_file.iter().filter(|source| source.split_once('=').is_some_and(|(_, path)| path == "-"));
        ensure!(from_stdin.count() <= 1, "only one key can come from standard input");
        for (number, source) in (1..).zip(&self.from_file) {
            values.add_source(source).with_context(|| format!("--from-file number {number}"))?;
        }
        ensure!(
            !values.0.is_empty(),
            "give at least one value, with --from-literal KEY=VALUE or --from-file [KEY=]PATH"
        );
        Ok(values.0)
    }
}

#[derive(Default)]
struct Values(SecretData);

impl Values {
    fn add_source(&mut self, source: &str) -> Result<()> {
        match source.split_once('=') {
            Some((key, "-")) => self.add(key, io::stdin()),
            Some((key, path)) => self.add(key, File::open(path).context("cannot open the file")?),
            None if source == "-" => bail!("standard input needs a key: write KEY=-"),
            None if Path::new(source).is_dir() => {
                let paths = fs::read_dir(source)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
                let add = |path: &std::path::PathBuf| self.add_file(path).with_context(|| path.display().to_string());
                paths.iter().filter(|path| path.is_file()).try_for_each(add)
            }
            None => self.add_file(Path::new(source)),
        }
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let file = File::open(path).context("cannot open the file")?;
        self.add(&path.file_name().unwrap_or_default().to_string_lossy(), file)
    }

    fn add(&mut self, key: &str, source: impl Read) -> Result<()> {
        check_secret_key(key).map_err(|why| anyhow!("its key {why}"))?;
        let room = MAX_SECRET_BYTES.saturating_sub(self.0.values().map(Vec::len).sum());
        let mut value = Vec::new();
        source.take(room as u64 + 1).read_to_end(&mut value).context("cannot read it")?;
        ensure!(value.len() <= room, "it takes the secret over the limit of {} KiB", MAX_SECRET_BYTES >> 10);
        ensure!(self.0.insert(key.into(), value).is_none(), "the key {key} is given twice");
        Ok(())
    }
}
