//! Connections, with or without TLS, that a handler can break off. Ending a response does not close one whose client
//! has stopped reading.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::net::tls::{Credentials, Subject};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Strangers who connect and say nothing can hold no more descriptors than this.
const MOST_HANDSHAKES: usize = 512;
const TLS_HANDSHAKE_RECORD: u8 = 22;
const USE_HTTPS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nContent-Length: 36\r\nConnection: close\r\n\r\nthis port speaks TLS: use https://.\n";

/// The other end of a connection.
#[derive(Clone, Debug)]
pub(crate) struct Peer {
    pub address: SocketAddr,
    /// Whom its certificate names, if it showed one. It was valid when the connection began.
    pub subject: Option<Arc<Subject>>,
    cut: CancellationToken,
}

impl Peer {
    pub fn cut_off(&self) {
        self.cut.cancel();
    }
}

impl Connected<IncomingStream<'_, Listener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        let chain = match &stream.io().stream {
            Either::Left(_) => None,
            Either::Right(tls) => tls.get_ref().1.peer_certificates(),
        };
        let subject = chain.and_then(|chain| Subject::of(chain.first()?)).map(Arc::new);
        Self { address: *stream.remote_addr(), subject, cut: stream.io().cut.clone() }
    }
}

type Secured = Box<TlsStream<TcpStream>>;

pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<Credentials>,
    /// They run beside each other, so that a slow client holds up nobody.
    handshakes: JoinSet<Option<(Secured, SocketAddr)>>,
}

impl Listener {
    pub fn new(socket: TcpListener, tls: Option<Credentials>) -> Self {
        Self { socket, tls, handshakes: JoinSet::new() }
    }

    pub fn tls(&self) -> Option<&Credentials> {
        self.tls.as_ref()
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        loop {
            let has_room = self.handshakes.len() < MOST_HANDSHAKES;
            let (stream, address) = tokio::select! {
                accepted = axum::serve::Listener::accept(&mut self.socket), if has_room => accepted,
                Some(ended) = self.handshakes.join_next() => match ended {
                    Ok(Some((stream, address))) => return (Connection::new(Either::Right(stream)), address),
                    _ => continue,
                },
            };
            // Small answers, watch events and a terminal's echo must not wait for an acknowledgement.
            let _ = stream.set_nodelay(true);
            let Some(tls) = &self.tls else { return (Connection::new(Either::Left(stream)), address) };
            let handshake = shake_hands(TlsAcceptor::from(tls.server_config()), stream);
            self.handshakes.spawn(async move {
                let secured = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await.ok()?;
                secured.inspect_err(|error| tracing::debug!("no TLS with {address}: {error}")).ok().zip(Some(address))
            });
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.address()
    }
}

async fn shake_hands(acceptor: TlsAcceptor, mut stream: TcpStream) -> io::Result<Secured> {
    let mut first = [0];
    if stream.peek(&mut first).await? == 1 && first != [TLS_HANDSHAKE_RECORD] {
        stream.write_all(USE_HTTPS).await?;
        stream.shutdown().await?;
        // Closing with the request unread would reset the connection, and lose the answer.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
        return Err(io::Error::other("it spoke plain text"));
    }
    acceptor.accept(stream).await.map(Box::new)
}

pub(crate) struct Connection {
    stream: Either<TcpStream, Secured>,
    cut: CancellationToken,
    when_cut: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl Connection {
    fn new(stream: Either<TcpStream, Secured>) -> Self {
        let cut = CancellationToken::new();
        Self { stream, when_cut: Box::pin(cut.clone().cancelled_owned()), cut }
    }

    fn unless_cut<T>(&mut self, context: &mut Context<'_>, poll: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        match poll {
            Poll::Pending => self.when_cut.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into())),
            ready => ready,
        }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.unless_cut(context, poll)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_flush(context);
        self.unless_cut(context, poll)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_shutdown(context);
        self.unless_cut(context, poll)
    }
}
