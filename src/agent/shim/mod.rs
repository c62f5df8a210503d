//! What the agent and `orch-shim` have in common. The shim compiles this folder by path instead of
//! linking the library, so nothing here may name anything else in the crate.

pub mod mount_table;
#[allow(dead_code, reason = "a part of it is for the shim alone")]
pub mod procfs;
pub mod protocol;
pub mod rotation;
