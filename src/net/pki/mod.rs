//! Makes keys and certificates, and keeps them in files.

mod authority;
pub(crate) mod files;
mod key;

use anyhow::Context;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::tls::Subject;
pub(crate) use authority::{Authority, Profile, Usage, hosts_of};
pub(crate) use key::Key;

/// At least one.
pub(crate) fn certificates(pem: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    all.ok().filter(|all| !all.is_empty()).context("it holds no certificate in PEM")
}

/// Whom the first certificate names.
pub(crate) fn subject_of(pem: &str) -> Option<Subject> {
    Subject::of(certificates(pem).ok()?.first()?)
}
