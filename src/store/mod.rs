//! Everything that talks to etcd.

pub(crate) mod clock;
pub(crate) mod codec;
mod error;
mod etcd;
pub(crate) mod format;
mod lease;
mod retry;
mod watch;

pub use error::StoreError;
pub use etcd::EtcdConfig;
pub(crate) use etcd::{Etcd, Raw};
pub(crate) use lease::Lease;
pub(crate) use retry::Backoff;
pub(crate) use watch::RawEvent;
