//! What is put in a task's folders: templates, artifacts and volumes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Signal;
use crate::model::is_default;

/// A Go template, fed by the environment, secrets and services.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Template {
    /// Its text.
    pub data: String,
    /// The file to write, under `local/`, `secrets/` or `alloc/`. Only a template with `env` can do without.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
    /// Reads the result as `NAME=value` lines, and adds them to the task's environment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: bool,
    /// The file's mode in octal digits, such as `"0600"`. Absent means `"0644"`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub perms: Option<String>,
    /// What happens when the result changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub change_mode: ChangeMode,
    /// The signal for `changeMode: signal`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change_signal: Option<Signal>,
    /// Stands for `{{`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_delimiter: Option<String>,
    /// Stands for `}}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub right_delimiter: Option<String>,
}

/// What happens when a template's result changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ChangeMode {
    /// The task restarts with the new result, when the group's update policy gives its instance a turn.
    #[default]
    Restart,
    /// The file is rewritten and the task gets `changeSignal`.
    Signal,
    /// The file is rewritten.
    Noop,
}

/// A download.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Artifact {
    /// An `http` or `https` URL. `${NAME}` is replaced in it, as in arguments.
    pub source: String,
    /// The folder to put or unpack it in, under `local/`, `secrets/` or `alloc/`. With `mode: file`, the file.
    #[serde(default = "local")]
    pub destination: String,
    /// Whether it is unpacked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: ArtifactMode,
    /// What it must have: `sha256:` or `sha512:`, then hexadecimal digits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// Lets a file that is not unpacked be run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub executable: bool,
    /// Sent with the request, and not to another server that it redirects to. `${NAME}` is replaced in the values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
}

impl Artifact {
    /// The last part of a URL's path, as it is written there.
    pub(crate) fn file_name(url: &str) -> &str {
        let url = url.split(['?', '#']).next().unwrap_or_default();
        let place = url.split_once("://").map_or(url, |(_, place)| place);
        place.rsplit_once('/').map_or("", |(_, name)| name)
    }
}

fn local() -> String {
    "local".into()
}

/// Whether a download is unpacked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ArtifactMode {
    /// If its name ends in `.tar`, `.tar.gz`, `.tgz` or `.zip`.
    #[default]
    Auto,
    /// Never.
    File,
    /// As a tar archive, with or without gzip.
    Tar,
    /// As a zip archive.
    Zip,
}

impl ArtifactMode {
    /// What is done with a download of that name: never `Auto`.
    pub(crate) fn resolve(self, name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        match self {
            Self::Auto if [".tar", ".tar.gz", ".tgz"].iter().any(|ending| name.ends_with(ending)) => Self::Tar,
            Self::Auto if name.ends_with(".zip") => Self::Zip,
            Self::Auto => Self::File,
            chosen => chosen,
        }
    }
}

/// Where a task sees one of its group's volumes.
#[derive(Clone, PartialOrd, Ord, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct VolumeMount {
    /// The volume's name in the group.
    pub volume: String,
    /// An absolute path in the container or sandbox. For any other process, a relative one in the task's folder.
    pub destination: String,
    /// This task may not write to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
}
