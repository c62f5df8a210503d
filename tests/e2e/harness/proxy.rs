//! A TCP proxy on loopback that can be cut.

use std::net::{Ipv4Addr, TcpListener};

use tokio::net::TcpStream;
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Open,
    Cut,
    Stalled,
}

/// Forwards to one port until it is dropped.
pub struct Proxy {
    port: u16,
    link: watch::Sender<Link>,
}

impl Proxy {
    pub fn start(port: u16, target: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (link, state) = watch::channel(Link::Open);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        std::thread::spawn(move || runtime.block_on(accept(listener, target, state)));
        Self { port, link }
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

    /// Forwards again, beginning with whatever a stall held back.
    pub fn reconnect(&self) {
        self.link.send_replace(Link::Open);
    }
}

async fn accept(listener: TcpListener, target: u16, mut link: watch::Receiver<Link>) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    loop {
        tokio::select! {
            Ok((client, _)) = listener.accept() => drop(tokio::spawn(forward(client, target, link.clone()))),
            changed = link.changed() => if changed.is_err() { return },
        }
    }
}

async fn forward(mut client: TcpStream, target: u16, mut link: watch::Receiver<Link>) -> std::io::Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut copy = std::pin::pin!(tokio::io::copy_bidirectional(&mut client, &mut server));
    loop {
        let now = *link.borrow_and_update();
        if now == Link::Cut {
            return Ok(());
        }
        tokio::select! {
            biased;
            changed = link.changed() => if changed.is_err() { return Ok(()) },
            copied = &mut copy, if now == Link::Open => return copied.map(drop),
        }
    }
}
