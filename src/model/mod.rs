//! The resource types, with their defaults, validation and diff. No I/O and no clock.

mod allocation;
mod decode;
mod deployment;
mod diff;
mod evaluation;
mod event;
mod job;
mod meta;
mod namespace;
mod node;
mod preview;
mod request;
mod spec;
mod status;
mod stored;
mod time;
mod units;

pub use allocation::*;
pub(crate) use decode::*;
pub use deployment::*;
pub use diff::*;
pub use evaluation::*;
pub use event::*;
pub use job::*;
pub use meta::*;
pub use namespace::*;
pub use node::*;
pub use preview::*;
pub use request::*;
pub use spec::*;
pub use status::*;
pub(crate) use stored::*;
pub use time::*;
pub use units::*;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
