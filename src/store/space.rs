//! How much of etcd's room is taken.

use super::etcd::CALL_TIMEOUT;
use super::{Etcd, StoreError};

/// What one member says of its database, in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Space {
    /// The file, which is what counts against the quota.
    pub size: i64,
    /// What would be left after defragmenting.
    pub used: i64,
    /// etcd tells it from 3.6 on.
    pub quota: Option<i64>,
    pub is_full: bool,
}

impl Etcd {
    /// Some releases of etcd refuse this to all but root.
    pub async fn space(&self) -> Result<Space, StoreError> {
        let status = self.call(CALL_TIMEOUT, async |mut client| client.status().await).await?;
        Ok(Space {
            size: status.db_size(),
            used: status.raft_used_db_size(),
            quota: Some(status.db_size_quota()).filter(|quota| *quota > 0),
            is_full: status.errors().iter().any(|error| error.contains("NOSPACE")),
        })
    }
}
