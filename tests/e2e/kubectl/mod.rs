//! Unmodified kubectl, configured by `orchctl kubeconfig`.

mod applying;
mod built_in;
mod custom;
mod reference;
pub mod tool;
