//! `config`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::connection::{Connection, variable};
use super::output::{self, Exit, say};
use super::table::{row, table};
use crate::client::kubeconfig::Kubeconfig;
use crate::manifest;

const CURRENT: &str = "current-context";

#[derive(clap::Subcommand)]
pub(super) enum Config {
    /// List the contexts
    GetContexts,
    /// Print the name of the current context
    CurrentContext,
    /// Make a context the current one
    UseContext {
        /// The context
        name: String,
    },
}

impl Config {
    pub fn run(self, connection: &Connection) -> Result<Exit> {
        let file = connection.file()?;
        match self {
            Self::GetContexts => list(&file)?,
            Self::CurrentContext => say!("{}", file.context(None)?.name)?,
            Self::UseContext { name } => {
                file.context(Some(&name))?;
                if file.current_context()?.as_ref() != Some(&name) {
                    let path = file.path.display();
                    let text =
                        with_current(&file, &name).with_context(|| format!("set {CURRENT} in {path} by hand"))?;
                    replace(&file.path, &text).with_context(|| format!("cannot write {path}"))?;
                }
                say!("the current context is {name}")?;
            }
        }
        if variable("ORCH_SERVER").is_some() {
            output::note("ORCH_SERVER is set, so commands use no context unless --context names one");
        }
        Ok(Exit::Success)
    }
}

fn list(file: &Kubeconfig) -> Result<()> {
    let current = file.current_context()?;
    let rows = file.contexts()?.into_iter().map(|context| {
        let mark = if current.as_ref() == Some(&context.name) { "*" } else { "" };
        row![mark, context.name, context.cluster, context.user, context.namespace]
    });
    output::lines(table("CURRENT NAME CLUSTER USER NAMESPACE", rows))
}

/// The file with that one change. In YAML only a line changes, so that comments stay.
fn with_current(file: &Kubeconfig, name: &str) -> Option<String> {
    let text = str::from_utf8(&file.bytes).ok()?;
    if let Ok(Value::Object(mut fields)) = serde_json::from_str(text) {
        fields.insert(CURRENT.into(), name.into());
        return Some(format!("{:#}\n", Value::Object(fields)));
    }
    let setting = format!("{CURRENT}: {}", Value::from(name));
    let is_old = |line: &&str| line.trim_start_matches('\u{feff}').starts_with(CURRENT);
    let edited = match text.lines().find(is_old) {
        Some(old) => {
            let edit = |line: &str| if is_old(&line) { line.replacen(old, &setting, 1) } else { line.to_owned() };
            text.split_inclusive('\n').map(edit).collect()
        }
        None => format!("{}\n{setting}\n", text.trim_end()),
    };
    let mut wanted = file.root.clone();
    wanted.as_object_mut()?.insert(CURRENT.into(), name.into());
    (manifest::read_text_tree("", edited.as_bytes()).ok()? == wanted).then_some(edited)
}

/// All at once, since the file may hold the only copy of a key.
fn replace(path: &Path, text: &str) -> Result<()> {
    let path = path.canonicalize()?;
    let (old, mut new) = (fs::metadata(&path)?, tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?);
    std::os::unix::fs::fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
    new.as_file().set_permissions(old.permissions())?;
    new.write_all(text.as_bytes())?;
    new.as_file().sync_all()?;
    new.persist(&path)?;
    Ok(())
}
