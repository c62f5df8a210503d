//! Why a call failed.

use rustls::{AlertDescription, CertificateError};

use crate::model::Status;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address, the credentials or a name cannot be used. Nothing was sent.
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
    /// One side does not accept the other's certificate, or only one speaks TLS.
    #[error("no secure connection to {address}: {cause}")]
    Tls {
        /// The server's address.
        address: String,
        /// What went wrong, and what to do about it.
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

pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    innermost(error).to_string()
}

fn innermost<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    // The `source` of an I/O error skips the error that it wraps.
    match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        Some(wrapped) => innermost(wrapped),
        None => error.source().map_or(error, innermost),
    }
}

/// What to do, if TLS is why a request failed.
pub(super) fn tls_trouble(error: &reqwest::Error, is_https: bool) -> Option<String> {
    let cause = innermost(error);
    if !is_https {
        // That is how a TLS alert reads as HTTP.
        let is_alert = cause.to_string().contains("invalid HTTP version");
        return is_alert.then(|| "it does not speak plain HTTP; if it has TLS, write https://".into());
    }
    Some(match cause.downcast_ref::<rustls::Error>()? {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            "its certificate is from an unknown authority; use this cluster's ca.crt, by a TLS folder or a context"
                .into()
        }
        rustls::Error::InvalidCertificate(
            why @ (CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. }),
        ) => format!(
            "{why}; use one of those names, set tls-server-name in the context, or add the host with `orchd init --renew --host`"
        ),
        rustls::Error::InvalidCertificate(why) => format!("its certificate is refused: {why}"),
        rustls::Error::AlertReceived(AlertDescription::CertificateExpired) => {
            "it says that the client certificate has expired or is not valid yet; get a new one".into()
        }
        rustls::Error::AlertReceived(
            AlertDescription::UnknownCA | AlertDescription::BadCertificate | AlertDescription::DecryptError,
        ) => "it refuses the client certificate; use one from this cluster's authority".into(),
        rustls::Error::InvalidMessage(_) => {
            "it does not speak TLS; if it was started without --tls, write http://".into()
        }
        other => other.to_string(),
    })
}
