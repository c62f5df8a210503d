//! A TCP proxy on loopback that can be cut.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Open { bytes_left: usize },
    Cut,
    Stalled,
}

const OPEN: Link = Link::Open { bytes_left: usize::MAX };

/// Forwards to one port until it is dropped.
pub struct Proxy {
    port: u16,
    link: watch::Sender<Link>,
    _runtime: Runtime,
}

impl Proxy {
    pub fn start(port: u16, target: u16) -> Self {
        Self::between((Ipv4Addr::LOCALHOST, port).into(), (Ipv4Addr::LOCALHOST, target).into())
    }

    /// For a network that the test has made.
    pub fn between(address: SocketAddr, target: SocketAddr) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        listener.set_nonblocking(true).unwrap();
        let link = watch::Sender::new(OPEN);
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
        runtime.spawn(accept(listener, target, link.clone()));
        Self { port: address.port(), link, _runtime: runtime }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Closes every connection, and new ones as they come.
    pub fn cut(&self) {
        self.link.send_replace(Link::Cut);
    }

    /// Keeps connections open and passes nothing on, as a network that drops packets does.
    pub fn stall(&self) {
        self.link.send_replace(Link::Stalled);
    }

    /// Stalls once clients have sent about that much more, to stop one at a known point of its work.
    pub fn stall_after(&self, bytes: usize) {
        self.link.send_replace(Link::Open { bytes_left: bytes });
    }

    pub fn is_stalled(&self) -> bool {
        *self.link.borrow() == Link::Stalled
    }

    /// Forwards again, beginning with whatever a stall held back.
    pub fn reconnect(&self) {
        self.link.send_replace(OPEN);
    }
}

async fn accept(listener: TcpListener, target: SocketAddr, link: watch::Sender<Link>) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    loop {
        if let Ok((client, _)) = listener.accept().await {
            tokio::spawn(forward(client, target, link.clone()));
        }
    }
}

async fn forward(mut client: TcpStream, target: SocketAddr, link: watch::Sender<Link>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let mut state = link.subscribe();
    tokio::select! {
        _ = state.wait_for(|link| *link == Link::Cut) => Ok(()),
        ended = pump(from_client, to_server, &link, true) => ended,
        ended = pump(from_server, to_client, &link, false) => ended,
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    link: &watch::Sender<Link>,
    counts: bool,
) -> std::io::Result<()> {
    let (mut state, mut buffer) = (link.subscribe(), vec![0; 16 << 10]);
    loop {
        let length = from.read(&mut buffer).await?;
        let _ = state.wait_for(|link| matches!(link, Link::Open { .. })).await;
        if length == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..length]).await?;
        link.send_modify(|link| match *link {
            Link::Open { bytes_left } if counts => {
                *link = bytes_left.checked_sub(length).map_or(Link::Stalled, |bytes_left| Link::Open { bytes_left });
            }
            _ => {}
        });
    }
}
