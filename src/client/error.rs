//! Why a call failed.

use crate::model::Status;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address or a name cannot be put in a URL. Nothing was sent.
    #[error("{0}")]
    BadArgument(String),
    /// The server is down or silent, or the connection broke. A write may have landed or not.
    #[error("cannot reach the server at {address}: {cause}")]
    Unreachable {
        /// The server's address.
        address: String,
        /// What went wrong.
        cause: String,
    },
    /// The server refused, and said why.
    #[error("{}", .0.message)]
    Api(Box<Status>),
    /// A command in a task was cut off, so that nobody knows how it would have ended.
    #[error("the command was cut off: {0}")]
    CutOff(String),
    /// The answer was not one that orch's API gives.
    #[error("unexpected answer from {address}: {cause}")]
    BadAnswer {
        /// The server's address.
        address: String,
        /// What was wrong with it.
        cause: String,
    },
}

impl Error {
    /// What the server said, if it refused.
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Api(status) => Some(status),
            _ => None,
        }
    }

    /// The HTTP status code, if the server refused.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Whether the server or its etcd is out of reach, so that the same call may work later.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable { .. }) || self.code() == Some(503)
    }
}
