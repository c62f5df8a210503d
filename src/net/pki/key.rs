//! Private keys. rcgen reads only PKCS#8, so rustls reads them and signs.

use std::path::Path;

use anyhow::Context;
use rcgen::{CertificateParams, DistinguishedName, KeyPair, PublicKeyData, SignatureAlgorithm, SigningKey};
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::Signer;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};

use super::files;
use crate::net::tls;

static ALGORITHMS: [(SignatureScheme, &SignatureAlgorithm); 4] = [
    (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
    (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
    (SignatureScheme::ED25519, &rcgen::PKCS_ED25519),
    (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
];

pub(crate) struct Key {
    signer: Box<dyn Signer>,
    algorithm: &'static SignatureAlgorithm,
    public: Vec<u8>,
}

impl Key {
    /// From PKCS#8, PKCS#1 or SEC1.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Self::parse(&files::read(path)?)
            .with_context(|| format!("{} holds no RSA, P-256, P-384 or Ed25519 key in PEM", path.display()))
    }

    /// A new key is on P-256.
    pub fn read_or_make(path: &Path) -> anyhow::Result<Self> {
        if !path.exists() {
            files::write_private(path, &KeyPair::generate()?.serialize_pem())?;
        }
        Self::read(path)
    }

    fn parse(pem: &str) -> Option<Self> {
        let der = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?;
        let key = tls::provider().key_provider.load_private_key(der).ok()?;
        let public = SubjectPublicKeyInfo::from_der(&key.public_key()?).ok()?.1.subject_public_key.data.to_vec();
        let (signer, algorithm) =
            ALGORITHMS.iter().find_map(|(scheme, algorithm)| Some((key.choose_scheme(&[*scheme])?, *algorithm)))?;
        Some(Self { signer, algorithm, public })
    }

    /// A signing request in PEM. It names nobody, as the signer chooses the name.
    pub fn signing_request(&self) -> anyhow::Result<String> {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        Ok(params.serialize_request(self)?.pem()?)
    }
}

impl PublicKeyData for Key {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl SigningKey for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.signer.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}
