//! Everything that talks to etcd.

pub(crate) mod backup;
mod channel;
pub(crate) mod clock;
pub(crate) mod codec;
mod committer;
pub(crate) mod compaction;
pub(crate) mod election;
mod error;
mod etcd;
mod follower;
pub(crate) mod format;
mod lease;
mod mirror;
mod retry;
#[cfg(feature = "full")]
pub(crate) mod roles;
mod space;
pub(crate) mod version;
mod watch;

pub(crate) use committer::{Batch, Committer, Released};
pub use error::StoreError;
pub use etcd::EtcdConfig;
pub(crate) use etcd::{Etcd, Raw};
pub(crate) use follower::{Decoded, Following, Interest, follow};
pub(crate) use lease::Lease;
pub(crate) use mirror::Mirror;
pub(crate) use retry::Backoff;
pub(crate) use space::Space;
pub(crate) use watch::RawEvent;
