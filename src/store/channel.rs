//! The connection to one etcd member, with or without TLS.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use etcd_client::{Channel, Client, ConnectOptions};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::AsyncBufReadExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::transport::{Endpoint, Uri};

use crate::net::tls::{Credentials, Trust};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// After etcd restarts, every agent shakes hands with it at once.
const TLS_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// etcd speaks first, though a proxy before it may not.
const GREETING_TIME: Duration = Duration::from_millis(250);

/// Nothing is sent until the first call.
pub(super) async fn open(url: &str, tls: Option<&Credentials>) -> Result<Client, String> {
    let (scheme, address) = url.split_once("://").unwrap_or((if tls.is_some() { "https" } else { "http" }, url));
    // tonic refuses https unless it does the TLS itself, and then it could not reload certificates.
    let endpoint = Endpoint::from_shared(format!("http://{address}")).map_err(|error| error.to_string())?;
    // etcd hangs up on pings that are under 5 s apart or sent with no stream open.
    let endpoint = endpoint
        .http2_keep_alive_interval(Duration::from_secs(10))
        .keep_alive_timeout(Duration::from_secs(5))
        .keep_alive_while_idle(false);
    let channel = match (scheme, tls) {
        ("http", None) => endpoint.connect_timeout(CONNECT_TIMEOUT).connect_lazy(),
        ("https", Some(credentials)) => {
            let mut config = credentials.client_config(Trust::Host).map_err(|error| error.0)?;
            config.alpn_protocols = vec![b"h2".into()];
            let connector = TlsConnector::from(Arc::new(config));
            let connect = tower::service_fn(move |uri| shake_hands(connector.clone(), uri));
            endpoint.connect_timeout(TLS_CONNECT_TIMEOUT).connect_with_connector_lazy(connect)
        }
        ("http", Some(_)) => return Err("with a TLS folder for etcd, its URLs must begin with https://".into()),
        ("https", None) => return Err("https needs a TLS folder for etcd, as --etcd-tls gives".into()),
        _ => return Err("write http://HOST:PORT or https://HOST:PORT".into()),
    };
    let options = ConnectOptions::new().with_require_leader(true);
    Client::from_channel(Channel::Tonic(channel), Some(options)).await.map_err(|error| error.to_string())
}

async fn shake_hands(
    connector: TlsConnector,
    uri: Uri,
) -> io::Result<TokioIo<tokio_rustls::client::TlsStream<TcpStream>>> {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let stream = TcpStream::connect((host.as_str(), uri.port_u16().unwrap_or(443))).await?;
    stream.set_nodelay(true)?;
    let name = ServerName::try_from(host).map_err(io::Error::other)?;
    let mut stream = connector.connect(name, stream).await?;
    // In TLS 1.3 a refusal of the client comes after the handshake. Writing first would turn it into a broken pipe.
    match tokio::time::timeout(GREETING_TIME, stream.fill_buf()).await {
        Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
            return Err(io::Error::other(format!("it does not accept this client's certificate: {error}")));
        }
        Ok(Err(error)) => return Err(error),
        Ok(Ok(_)) | Err(_) => {}
    }
    Ok(TokioIo::new(stream))
}
