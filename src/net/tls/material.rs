//! From a TLS folder's files to what rustls needs.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};

use super::{AUTHORITIES_FILE, CERTIFICATE_FILE, KEY_FILE, Subject, provider, sha256};

#[derive(PartialEq)]
pub(super) struct Files {
    authorities: Vec<u8>,
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl Files {
    pub fn read(folder: &Path) -> Result<Self, String> {
        let read =
            |name: &str| std::fs::read(folder.join(name)).map_err(|error| format!("cannot read {name}: {error}"));
        Ok(Self { authorities: read(AUTHORITIES_FILE)?, chain: read(CERTIFICATE_FILE)?, key: read(KEY_FILE)? })
    }
}

pub(super) struct Material {
    pub roots: Arc<RootCertStore>,
    /// Of the first certificate in `ca.crt`.
    pub authority_hash: String,
    /// All of them in PEM, without anything else that the file may hold.
    pub authorities: String,
    pub own: Arc<CertifiedKey>,
    pub subject: Subject,
    pub authorities_expire: i64,
    pub server: Arc<ServerConfig>,
    pub clients: Arc<dyn ClientCertVerifier>,
}

impl Material {
    pub fn parse(files: &Files) -> Result<Self, String> {
        let (mut roots, trusted) = (RootCertStore::empty(), certificates("ca.crt", &files.authorities)?);
        let authority_hash = trusted.first().map(|first| sha256(first)).unwrap_or_default();
        let authorities = trusted.iter().map(|authority| to_pem(authority)).collect();
        let authorities_expire = trusted.iter().filter_map(|it| Some(Subject::of(it)?.not_after)).max().unwrap_or(0);
        for authority in trusted {
            roots.add(authority).map_err(|error| format!("ca.crt: {error}"))?;
        }
        let roots = Arc::new(roots);
        let chain = certificates("tls.crt", &files.chain)?;
        let subject = chain.first().and_then(|leaf| Subject::of(leaf)).ok_or("tls.crt is no X.509 certificate")?;
        let key = PrivateKeyDer::from_pem_slice(&files.key).map_err(|_| "tls.key holds no unencrypted key in PEM")?;
        let own = Arc::new(CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => "tls.key is not the key of tls.crt".to_owned(),
            error => format!("tls.key: {error}"),
        })?);

        let clients = WebPkiClientVerifier::builder_with_provider(Arc::clone(&roots), provider());
        let clients = clients.allow_unauthenticated().build().map_err(|error| format!("ca.crt: {error}"))?;
        let mut server = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_client_cert_verifier(Arc::clone(&clients))
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(Arc::clone(&own))));
        server.alpn_protocols = vec![b"http/1.1".into()];
        // Every connection shows its certificate afresh, so an expired one cannot live on in a ticket.
        server.session_storage = Arc::new(NoServerSessionStorage {});
        server.send_tls13_tickets = 0;
        Ok(Self {
            roots,
            authority_hash,
            authorities,
            own,
            subject,
            authorities_expire,
            server: Arc::new(server),
            clients,
        })
    }
}

fn certificates(name: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Vec<_> =
        CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().map_err(|error| format!("{name}: {error}"))?;
    if all.is_empty() { Err(format!("{name} holds no certificate in PEM")) } else { Ok(all) }
}

fn to_pem(certificate: &[u8]) -> String {
    let lines: Vec<_> = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}
