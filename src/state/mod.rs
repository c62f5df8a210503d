//! The cluster at one revision, the changes that loops ask for, and the audit. No I/O and no clock.

mod record;

pub(crate) use record::{Key, Record, Table};
