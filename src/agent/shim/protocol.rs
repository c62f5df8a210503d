//! How the agent and a shim talk. A shim outlives upgrades of the agent, so these shapes only grow.
//!
//! A shim serves one run of one task. Its standard output is a socket from which it reads a
//! [`Launch`], and which it closes once the task has started or failed to. Its standard input is a
//! FIFO of [`Order`]s; that the FIFO has a reader is how any agent knows, without trusting a process
//! ID, that the shim lives. What became of the task is in a journal of [`Entry`] lines.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::rotation::Limits;

#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub journal: PathBuf,
    pub logs: PathBuf,
    pub log_limits: Limits,
    pub kill_timeout_ms: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    SetKillTimeout { ms: u64 },
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Entry {
    Started {
        pid: u32,
        /// With `pid`, tells the process from any other, across reboots too.
        birth: String,
        unix_ms: i64,
    },
    StartFailed {
        why: String,
    },
    /// The main process ended.
    Exited {
        code: Option<i32>,
        signal: Option<i32>,
        unix_ms: i64,
    },
    /// Every other process has ended too, and all output is written.
    Cleared,
}

/// A value as one line, to be written in one call.
pub fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).unwrap_or_default();
    line.push(b'\n');
    line
}
