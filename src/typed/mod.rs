//! Objects as Rust types: kinds of your own, reading any kind from the mirror, and writing your own.
//!
//! The methods are on [`Cluster`](crate::state::Cluster), [`Observed`](crate::state::Observed) and
//! [`Context`](crate::state::Context). No I/O and no clock.

mod custom;
mod definition;
mod kinds;
mod read;
mod write;

pub use custom::{Custom, CustomKind};
pub use definition::Column;
pub use kinds::Kinds;

use crate::model::Resource;
use crate::state::ObjectKey;

/// An object that is there and cannot be read, or that cannot be written as it is.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{kind} {key} {why}")]
pub struct ObjectError {
    kind: &'static str,
    key: ObjectKey,
    why: String,
}

impl ObjectError {
    fn new<R: Resource>(namespace: &str, name: &str, why: String) -> Self {
        Self { kind: R::KIND, key: ObjectKey::new(namespace, name), why }
    }
}
