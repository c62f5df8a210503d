//! The cluster at one revision, the changes that loops ask for, and the audit. No I/O and no clock.

pub(crate) mod access;
pub(crate) mod audit;
mod change;
mod cluster;
mod context;
mod deletion;
mod dependencies;
pub(crate) mod edit;
mod events;
mod job;
mod namespaces;
mod node;
mod owners;
mod record;
mod reference;
mod relations;
mod runs;
mod services;
mod slots;
mod view;

pub use change::Change;
pub(crate) use change::{Claim, Write};
pub(crate) use cluster::Stored;
pub use cluster::{Cluster, ObjectKey, Observed};
pub use context::Context;
pub(crate) use events::Events;
pub(crate) use job::{Alloc, Current, JobState};
pub(crate) use node::{NodeState, Presence};
pub(crate) use owners::Owner;
pub(crate) use record::{Key, Record, Table};
pub(crate) use reference::locate;
pub(crate) use relations::Relation;
pub(crate) use runs::{Ending, digest};
pub(crate) use slots::{Slot, SlotId, Slots};
pub(crate) use view::View;
