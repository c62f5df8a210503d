//! Connections, with or without TLS, that a handler can break off. Ending a response does not close one whose client
//! has stopped reading.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Sleep, sleep};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::net::tls::{ClientChain, Credentials, Subject};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Strangers who connect and say nothing can hold no more descriptors than this. The oldest makes room.
const MOST_HANDSHAKES: usize = 512;
/// How long a TLS connection lasts if it shows neither a certificate nor a token.
const STRANGERS_TIME: Duration = Duration::from_secs(20);
/// A peer whose machine has vanished is found out after four times this.
const KEEPALIVE: Duration = Duration::from_secs(30);
const TLS_HANDSHAKE_RECORD: u8 = 22;
const USE_HTTPS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nContent-Length: 36\r\nConnection: close\r\n\r\nthis port speaks TLS: use https://.\n";

/// The other end of a connection.
#[derive(Clone, Debug)]
pub(crate) struct Peer {
    pub address: SocketAddr,
    /// Whom its certificate names, if it showed one. It was valid when the connection began.
    pub subject: Option<Arc<Subject>>,
    chain: Option<Arc<ClientChain>>,
    is_known: Arc<AtomicBool>,
    cut: CancellationToken,
}

impl Peer {
    pub fn cut_off(&self) {
        self.cut.cancel();
    }

    /// Whether it showed a certificate that `ca.crt`, as it is now, stands for.
    pub fn is_trusted(&self) -> bool {
        self.chain.as_ref().is_some_and(|chain| chain.is_trusted())
    }

    /// Whether its connection may stay: it has shown a credential, or none is asked for.
    pub fn is_known(&self) -> bool {
        self.is_known.load(Ordering::Relaxed)
    }

    pub fn mark_known(&self) {
        self.is_known.store(true, Ordering::Relaxed);
    }
}

impl Connected<IncomingStream<'_, Listener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        stream.io().peer.clone()
    }
}

type Secured = Box<TlsStream<TcpStream>>;

pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<Credentials>,
    /// They run beside each other, so that a slow client holds up nobody.
    handshakes: JoinSet<Option<(Secured, SocketAddr)>>,
    oldest_first: VecDeque<AbortHandle>,
}

impl Listener {
    pub fn new(socket: TcpListener, tls: Option<Credentials>) -> Self {
        Self { socket, tls, handshakes: JoinSet::new(), oldest_first: VecDeque::new() }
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
            let (stream, address) = tokio::select! {
                accepted = axum::serve::Listener::accept(&mut self.socket) => accepted,
                Some(ended) = self.handshakes.join_next() => match ended {
                    Ok(Some((stream, address))) => {
                        return (Connection::new(Either::Right(stream), address, self.tls()), address);
                    }
                    _ => continue,
                },
            };
            // Failing only costs latency, or the time for which a dead peer's connection is kept.
            let _ = tune(&stream);
            let Some(tls) = &self.tls else { return (Connection::new(Either::Left(stream), address, None), address) };
            self.oldest_first.retain(|handshake| !handshake.is_finished());
            if self.oldest_first.len() >= MOST_HANDSHAKES
                && let Some(oldest) = self.oldest_first.pop_front()
            {
                oldest.abort();
            }
            let handshake = shake_hands(TlsAcceptor::from(tls.server_config()), stream);
            self.oldest_first.push_back(self.handshakes.spawn(async move {
                let secured = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await.ok()?;
                secured.inspect_err(|error| tracing::debug!("no TLS with {address}: {error}")).ok().zip(Some(address))
            }));
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.address()
    }
}

fn tune(stream: &TcpStream) -> io::Result<()> {
    // Small answers, watch events and a terminal's echo must not wait for an acknowledgement.
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, KEEPALIVE)?;
    sockopt::set_tcp_keepintvl(stream, KEEPALIVE)?;
    Ok(sockopt::set_tcp_keepcnt(stream, 3)?)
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
    peer: Peer,
    when_cut: Pin<Box<WaitForCancellationFutureOwned>>,
    strangers_end: Pin<Box<Sleep>>,
}

impl Connection {
    fn new(stream: Either<TcpStream, Secured>, address: SocketAddr, tls: Option<&Credentials>) -> Self {
        let shown = match &stream {
            Either::Left(_) => None,
            Either::Right(secured) => secured.get_ref().1.peer_certificates(),
        };
        let subject = shown.and_then(|chain| Subject::of(chain.first()?)).map(Arc::new);
        let chain = shown.zip(tls).map(|(chain, tls)| Arc::new(ClientChain::new(tls.clone(), chain.to_vec())));
        let (cut, is_known) = (CancellationToken::new(), Arc::new(AtomicBool::new(tls.is_none() || chain.is_some())));
        let (when_cut, strangers_end) = (Box::pin(cut.clone().cancelled_owned()), Box::pin(sleep(STRANGERS_TIME)));
        Self { stream, peer: Peer { address, subject, chain, is_known, cut }, when_cut, strangers_end }
    }

    fn check_welcome(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        let has_overstayed = !self.peer.is_known() && self.strangers_end.as_mut().poll(context).is_ready();
        if has_overstayed { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    }

    fn unless_cut<T>(&mut self, context: &mut Context<'_>, poll: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        self.check_welcome(context)?;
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
        self.check_welcome(context)?;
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
