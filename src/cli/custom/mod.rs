//! Kinds that only the server knows: definitions, leases and custom kinds.

mod calls;
mod catalogue;
mod written;

pub(super) use calls::{Form, Item};
pub(super) use catalogue::{AnyKind, ApiKind, Catalogue, any_targets};
pub(super) use written::{Bound, Written, bind, check_together};
