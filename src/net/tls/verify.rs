//! A client's side of the handshake, against a folder as it is at that moment.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::{Credentials, Subject, provider};

/// What a server's certificate must say, beside being signed by the folder's authority.
#[derive(Clone, Debug)]
pub(crate) enum Trust {
    /// The host in the URL.
    Host,
    /// This common name. Between orch's own daemons it matters who answers, and not at which address.
    Name(String),
    /// This common name, and the key with this hash.
    Key(String, String),
}

#[derive(Debug)]
pub(super) enum Roots {
    Folder(Credentials),
    Fixed(Arc<RootCertStore>),
    /// Any server will do.
    Unknown,
}

#[derive(Debug)]
pub(super) struct Verifier {
    roots: Roots,
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(roots: Roots, trust: Trust) -> Self {
        Self { roots, trust, algorithms: provider().signature_verification_algorithms }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let roots = match &self.roots {
            Roots::Folder(credentials) => Arc::clone(&credentials.current().roots),
            Roots::Fixed(roots) => Arc::clone(roots),
            Roots::Unknown => return Ok(ServerCertVerified::assertion()),
        };
        let parsed = ParsedCertificate::try_from(leaf)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, self.algorithms.all)?;
        match &self.trust {
            Trust::Host => verify_server_name(&parsed, host)?,
            Trust::Name(wanted) | Trust::Key(wanted, _) => {
                let (shown, key) = Subject::of(leaf).map(|it| (it.name, it.key_hash)).unwrap_or_default();
                if shown != *wanted {
                    return Err(Error::General(format!("its certificate is for {shown:?}, not {wanted:?}")));
                }
                if matches!(&self.trust, Trust::Key(_, current) if *current != key) {
                    return Err(Error::General(format!("its certificate is for an earlier key of {wanted:?}")));
                }
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, leaf, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl ResolvesClientCert for Credentials {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(Arc::clone(&self.current().own))
    }

    fn has_certs(&self) -> bool {
        true
    }
}
