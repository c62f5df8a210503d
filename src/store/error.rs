//! How a call to etcd can fail.

/// A failure to use etcd.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// No answer came. A write may have landed all the same.
    #[error("etcd at {endpoints} is unavailable: {cause}")]
    Unavailable {
        /// The addresses that were tried.
        endpoints: String,
        /// The last failure.
        cause: String,
    },
    /// The database is over its quota. The write that crossed it may have landed.
    #[error("etcd is out of space: compact and defragment it, or raise its quota; then run `etcdctl alarm disarm`")]
    Full,
    /// The revision asked for is no longer kept, or not reached yet.
    #[error("etcd does not hold the revision that was asked for")]
    Compacted,
    /// The lease has expired or was revoked.
    #[error("the etcd lease is gone")]
    LeaseGone,
    /// etcd understood the call and declined it. Nothing was written.
    #[error("etcd refused the request: {0}")]
    Refused(String),
    /// etcd holds a part of a backup, on which nothing may act.
    #[error("a backup is being restored; if that was interrupted, run `orchctl restore` again")]
    Restoring,
    /// The settings, or what etcd holds, cannot work with this program.
    #[error("{0}")]
    Unusable(String),
}

impl StoreError {
    pub(crate) fn from_etcd(error: etcd_client::Error, endpoints: &str) -> Self {
        use tonic::Code;

        let etcd_client::Error::GRpcStatus(status) = &error else {
            return Self::unavailable(endpoints, error.to_string());
        };
        let message = status.message();
        match status.code() {
            Code::ResourceExhausted if message.contains("database space exceeded") => Self::Full,
            Code::OutOfRange if message.contains("revision") => Self::Compacted,
            Code::NotFound if message.contains("lease") => Self::LeaseGone,
            Code::ResourceExhausted if message.contains("larger than max") => Self::Refused(message.into()),
            Code::PermissionDenied => Self::Refused(format!(
                "{message}: the common name of the client's certificate must be an etcd user whose role allows it; \
                 `orchd init-etcd` makes orch's for a prefix"
            )),
            Code::InvalidArgument | Code::Unauthenticated => Self::Refused(message.into()),
            _ => Self::unavailable(endpoints, root_cause(status).unwrap_or_else(|| message.into())),
        }
    }

    /// Whether a member answered, but only to say that etcd is between leaders.
    pub(crate) fn is_election(&self) -> bool {
        matches!(self, Self::Unavailable { cause, .. } if cause.ends_with("no leader") || cause.ends_with("leader changed"))
    }

    pub(crate) fn unavailable(endpoints: &str, cause: impl Into<String>) -> Self {
        Self::Unavailable { endpoints: endpoints.into(), cause: cause.into() }
    }
}

fn root_cause(error: &dyn std::error::Error) -> Option<String> {
    std::iter::successors(error.source(), |cause| cause.source()).last().map(ToString::to_string)
}
