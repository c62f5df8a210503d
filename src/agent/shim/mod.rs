//! What the agent and `orch-shim` have in common. The shim compiles this folder by path instead of
//! linking the library, so nothing here may name anything else in the crate.

pub mod procfs;
pub mod protocol;
pub mod rotation;
