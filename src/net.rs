//! HTTP clients. Every one is made here, so that each has the same cryptography.

use reqwest::ClientBuilder;

/// For orch's own servers: it uses no proxy, follows no redirect and loads no certificate authority.
pub(crate) fn direct_client() -> ClientBuilder {
    web_client().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([])
}

/// For other people's servers: it trusts the machine's certificate authorities and obeys the proxy variables.
pub(crate) fn web_client() -> ClientBuilder {
    // It fails when the program has chosen a provider already, and that one is then used.
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
}
