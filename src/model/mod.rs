//! The resource types, with their defaults, validation and diff. No I/O and no clock.

mod allocation;
mod custom;
mod decode;
mod deployment;
mod diff;
mod discovery;
mod dispatch;
mod enrolment;
mod evaluation;
mod event;
mod exec;
pub(crate) mod identity;
mod inputs;
mod job;
mod meta;
mod namespace;
mod node;
mod policy;
mod preview;
mod request;
mod role;
mod schedule;
mod scheduler_config;
mod secret;
mod spec;
mod status;
mod stored;
mod task_files;
mod template;
mod time;
mod token;
mod units;
mod usage;
mod version_range;

pub use allocation::*;
pub(crate) use custom::*;
pub(crate) use decode::*;
pub use deployment::*;
pub use diff::*;
pub use discovery::*;
pub use dispatch::*;
pub(crate) use enrolment::*;
pub use evaluation::*;
pub use event::*;
pub use exec::*;
pub(crate) use inputs::*;
pub use job::*;
pub use meta::*;
pub use namespace::*;
pub use node::*;
pub use preview::*;
pub use request::*;
pub use role::*;
pub(crate) use schedule::*;
pub use scheduler_config::*;
pub use secret::*;
pub use spec::*;
pub use status::*;
pub(crate) use stored::*;
pub use task_files::*;
pub(crate) use template::*;
pub use time::*;
pub use token::*;
pub use units::*;
pub use usage::*;
pub(crate) use version_range::*;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
