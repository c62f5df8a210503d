//! The certificates that a client showed, which count only for as long as their CA is in `ca.crt`.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, UnixTime};

use super::Credentials;
use super::material::Material;

#[derive(Debug)]
pub(crate) struct ClientChain {
    credentials: Credentials,
    chain: Vec<CertificateDer<'static>>,
    /// The files under which it last passed, so that it is checked once for each change of them.
    passed: Mutex<Weak<Material>>,
}

impl ClientChain {
    pub fn new(credentials: Credentials, chain: Vec<CertificateDer<'static>>) -> Self {
        Self { credentials, chain, passed: Mutex::default() }
    }

    pub fn is_trusted(&self) -> bool {
        let (material, mut passed) = (self.credentials.current(), self.passed.lock());
        let current = Arc::downgrade(&material);
        let Some((own, others)) = self.chain.split_first() else { return false };
        let is_trusted =
            passed.ptr_eq(&current) || material.clients.verify_client_cert(own, others, UnixTime::now()).is_ok();
        if is_trusted {
            *passed = current;
        }
        is_trusted
    }
}
