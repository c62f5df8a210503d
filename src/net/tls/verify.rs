//! A client's side of the handshake, against a folder as it is at that moment.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{DigitallySignedStruct, Error, SignatureScheme};

use super::{Credentials, Subject, provider};

/// What a server's certificate must say, beside being signed by the folder's authority.
#[derive(Clone, Debug)]
pub(crate) enum Trust {
    /// The host in the URL.
    Host,
    /// This common name. Between orch's own daemons it matters who answers, and not at which address.
    #[allow(dead_code)]
    Name(String),
}

#[derive(Debug)]
pub(super) struct Verifier {
    credentials: Credentials,
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(credentials: Credentials, trust: Trust) -> Self {
        Self { credentials, trust, algorithms: provider().signature_verification_algorithms }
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
        let (parsed, material) = (ParsedCertificate::try_from(leaf)?, self.credentials.current());
        verify_server_cert_signed_by_trust_anchor(&parsed, &material.roots, intermediates, now, self.algorithms.all)?;
        match &self.trust {
            Trust::Host => verify_server_name(&parsed, host)?,
            Trust::Name(wanted) => {
                let shown = Subject::of(leaf).map(|subject| subject.name).unwrap_or_default();
                if shown != *wanted {
                    return Err(Error::General(format!("its certificate is for {shown:?}, not {wanted:?}")));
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
