//! HTTP clients and TLS. Every client is made here, so that each has the same cryptography.

#[cfg(feature = "full")]
pub(crate) mod pki;
pub(crate) mod tls;

use reqwest::{ClientBuilder, RequestBuilder, Response, Upgraded, header};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

/// For orch's own servers: it uses no proxy, follows no redirect and loads no certificate authority.
pub(crate) fn direct_client() -> ClientBuilder {
    web_client().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([])
}

/// The same over TLS. It keeps no connection, so every request is checked against the certificates of that moment.
pub(crate) fn tls_client(config: rustls::ClientConfig) -> ClientBuilder {
    let direct = web_client().no_proxy().redirect(reqwest::redirect::Policy::none());
    direct.tls_backend_preconfigured(config).https_only(true).pool_max_idle_per_host(0)
}

/// For other people's servers: it trusts the machine's certificate authorities and obeys the proxy variables.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds with any C compiler")]
pub(crate) fn web_client() -> ClientBuilder {
    // It fails when the program has chosen a provider already, and that one is then used.
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
}

/// Makes a GET request ask for a WebSocket. Give an answer of 101 to [`websocket`].
pub(crate) fn ask_for_websocket(request: RequestBuilder, protocol: &str) -> RequestBuilder {
    request
        .header(header::CONNECTION, "upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(header::SEC_WEBSOCKET_KEY, generate_key())
        .header(header::SEC_WEBSOCKET_PROTOCOL, protocol)
}

pub(crate) async fn websocket(answer: Response) -> reqwest::Result<WebSocketStream<Upgraded>> {
    Ok(WebSocketStream::from_raw_socket(answer.upgrade().await?, Role::Client, None).await)
}

/// Reads a flag that names a server, and gives it without a slash at the end.
pub(crate) fn server_url(text: &str) -> Result<String, &'static str> {
    let is_bare = |url: &reqwest::Url| url.as_str().trim_end_matches('/') == url.origin().ascii_serialization();
    let url =
        reqwest::Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_bare(url));
    url.map(|url| url.origin().ascii_serialization()).ok_or("write https://HOST:PORT")
}

pub(crate) fn https_url(text: &str) -> Result<String, &'static str> {
    server_url(text).ok().filter(|url| url.starts_with("https://")).ok_or("write https://HOST:PORT")
}
