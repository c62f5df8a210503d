//! Whom a client trusts, and who it says it is.

use std::fmt;
use std::fs;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Certificate, Url};

use super::error::root_cause;
use super::{Client, Error};
use crate::net::tls::{Credentials, Trust};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// The settings of a [`Client`]. It has one identity: the token or certificate given last, or else its folder's.
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    pub(crate) address: String,
    pub(crate) server_name: Option<String>,
    pub(crate) authority: Option<Vec<u8>>,
    pub(crate) identity: Option<Identity>,
    folder: Option<PathBuf>,
}

#[derive(Clone)]
pub(crate) enum Identity {
    Token(String),
    Certificate { certificate: Vec<u8>, key: Vec<u8> },
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("folder", &self.folder).finish_non_exhaustive()
    }
}

impl Client {
    /// A client without credentials for the controller at `address`. It connects on first use.
    pub fn new(address: &str) -> Result<Self, Error> {
        Self::builder(address).build()
    }

    /// Starts on a client for `address`: a URL, or `host:port`, which means HTTPS once anything else is set.
    ///
    /// ```no_run
    /// let client = orch::client::Client::builder("https://orch.example.com:7646").tls_folder("pki/admin").build()?;
    /// # Ok::<(), orch::client::Error>(())
    /// ```
    pub fn builder(address: &str) -> ClientBuilder {
        ClientBuilder { address: address.to_owned(), server_name: None, authority: None, identity: None, folder: None }
    }

    /// The certificate authorities that it was given, in PEM. `None` when it trusts the machine's.
    pub(crate) fn authority_pem(&self) -> Result<Option<Vec<u8>>, Error> {
        self.settings.authority_now()
    }

    pub(crate) fn identity(&self) -> Result<Option<Identity>, Error> {
        self.settings.identity_now()
    }

    pub(crate) fn server_name(&self) -> Option<&str> {
        self.settings.server_name.as_deref()
    }
}

impl ClientBuilder {
    /// Authenticates with a bearer token. It is sent only over TLS or to loopback.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { identity: Some(Identity::Token(token.into().trim().to_owned())), ..self }
    }

    /// Trusts these certificate authorities, in the place of the machine's.
    pub fn authority_pem(self, certificates: impl Into<Vec<u8>>) -> Self {
        Self { authority: Some(certificates.into()), ..self }
    }

    /// Authenticates with a client certificate.
    pub fn identity_pem(self, certificate: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        Self { identity: Some(Identity::Certificate { certificate: certificate.into(), key: key.into() }), ..self }
    }

    /// Trusts the folder's `ca.crt` and authenticates with its `tls.crt` and `tls.key`, and reloads them as they change.
    ///
    /// Beside another identity or authority, it supplies only what is missing, and is read once.
    pub fn tls_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Checks the settings. The client connects on first use.
    pub fn build(self) -> Result<Client, Error> {
        let mut base = self.url()?;
        let address: Arc<str> = base.as_str().trim_end_matches('/').into();
        let mut http = if base.scheme() == "https" { self.with_tls()? } else { self.without_tls(&base)? };
        if let Some(name) = &self.server_name {
            http = http.dns_resolver(Arc::new(RealHost(bare_host(&base).to_owned())));
            if base.set_host(Some(name)).is_err() || base.domain().is_none() || name.contains(':') {
                return Err(bad(format!("tls-server-name must be a host name such as localhost, and is {name:?}")));
            }
        }
        if let Some(Identity::Token(token)) = &self.identity {
            http = http.default_headers(bearer(token)?);
        }
        let http = http.connect_timeout(CONNECT_TIMEOUT).user_agent(concat!("orch/", env!("CARGO_PKG_VERSION")));
        let http = http.build().map_err(|error| bad(format!("cannot use the TLS settings: {}", root_cause(&error))))?;
        Ok(Client { http, base, address, settings: Arc::new(self) })
    }

    fn url(&self) -> Result<Url, Error> {
        let address = &self.address;
        if address.contains('@') {
            return Err(bad("a server address takes no user or password: use a token or a certificate"));
        }
        let scheme = if self.needs_tls() || self.identity.is_some() { "https" } else { "http" };
        let url = if address.contains("://") { address.clone() } else { format!("{scheme}://{address}") };
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
        url.ok_or_else(|| bad(format!("{address:?} is not a server address such as https://orch.example.com:7646")))
    }

    fn needs_tls(&self) -> bool {
        let has_certificate = matches!(self.identity, Some(Identity::Certificate { .. }));
        has_certificate || self.authority.is_some() || self.folder.is_some() || self.server_name.is_some()
    }

    fn without_tls(&self, url: &Url) -> Result<reqwest::ClientBuilder, Error> {
        let (host, address) = (bare_host(url), &self.address);
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if self.needs_tls() {
            Err(bad(format!("certificates were given, but {address} has no TLS: write https://")))
        } else if self.identity.is_some() && !is_loopback {
            Err(bad(format!(
                "a token is not sent to {address}, where anybody on the way could read it: write https://"
            )))
        } else {
            Ok(crate::net::direct_client())
        }
    }

    fn with_tls(&self) -> Result<reqwest::ClientBuilder, Error> {
        if let (Some(folder), None, None) = (&self.folder, &self.authority, &self.identity) {
            let config = Credentials::open(folder).and_then(|credentials| credentials.client_config(Trust::Host));
            let config = config.map_err(|error| bad(error.to_string()))?;
            return Ok(crate::net::direct_client().tls_backend_preconfigured(config));
        }
        let mut http = match self.authority_now()? {
            Some(pem) => {
                let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
                let found = found.ok_or_else(|| bad("the certificate authority is not a certificate in PEM"))?;
                crate::net::direct_client().tls_certs_only(found)
            }
            None => crate::net::web_client().no_proxy().redirect(reqwest::redirect::Policy::none()),
        };
        if let Some(Identity::Certificate { certificate, key }) = self.identity_now()? {
            let identity = reqwest::Identity::from_pem(&[certificate, key].join(&b'\n'));
            http = http
                .identity(identity.map_err(|_| bad("the client certificate and its key must be in PEM, unencrypted"))?);
        }
        Ok(http)
    }

    fn authority_now(&self) -> Result<Option<Vec<u8>>, Error> {
        if self.authority.is_some() { Ok(self.authority.clone()) } else { self.in_folder("ca.crt") }
    }

    fn identity_now(&self) -> Result<Option<Identity>, Error> {
        if self.identity.is_some() {
            return Ok(self.identity.clone());
        }
        let pair = self.in_folder("tls.crt")?.zip(self.in_folder("tls.key")?);
        Ok(pair.map(|(certificate, key)| Identity::Certificate { certificate, key }))
    }

    fn in_folder(&self, file: &str) -> Result<Option<Vec<u8>>, Error> {
        let read =
            |path: PathBuf| fs::read(&path).map_err(|error| bad(format!("cannot read {}: {error}", path.display())));
        self.folder.as_ref().map(|folder| read(folder.join(file))).transpose()
    }
}

/// Connects to this host, while the URL has the name that the server's certificate must have.
struct RealHost(String);

impl Resolve for RealHost {
    fn resolve(&self, _: Name) -> Resolving {
        let host = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}

fn bare_host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

fn bearer(token: &str) -> Result<HeaderMap, Error> {
    let is_word = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    let value = HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| is_word);
    let mut value = value.ok_or_else(|| bad("the token is empty, or has spaces or characters that no token has"))?;
    value.set_sensitive(true);
    Ok(HeaderMap::from_iter([(AUTHORIZATION, value)]))
}

pub(super) fn bad(message: impl Into<String>) -> Error {
    Error::BadArgument(message.into())
}
