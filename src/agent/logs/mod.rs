//! Reads tasks' output, from their log files and from Docker.

mod container;
mod copy;
mod files;

use std::path::Path;

use serde::Deserialize;

pub(super) use container::archive;
pub(super) use copy::Copier;

use super::shim::rotation::{Limits, LogFiles};
use crate::model::LogPolicy;

pub(super) fn limits(policy: &LogPolicy) -> Limits {
    Limits { files: policy.max_files.into(), file_size: policy.max_file_size.get() }
}

/// Whether a task has written anything to its log folder.
pub(super) fn exist(folder: &Path) -> bool {
    [Stream::Stdout, Stream::Stderr].iter().any(|stream| !stream.files(folder).numbers().is_empty())
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stream {
    #[default]
    Stdout,
    Stderr,
}

impl Stream {
    fn files(self, folder: &Path) -> LogFiles {
        LogFiles { folder: folder.into(), stream: if self == Self::Stdout { "stdout" } else { "stderr" } }
    }
}
