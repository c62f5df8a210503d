//! Stands before each etcd member for the controllers, and can catch a transaction on its way.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{sleep, spawn};
use std::time::Duration;

use parking_lot::Mutex;

use super::network::{Host, MEMBERS};

const PORT: u16 = 2479;

#[derive(Clone, Copy, PartialEq)]
pub enum Trap {
    /// etcd gets the request, and the connection breaks before any answer has passed.
    DropReply,
    /// etcd gets the request only after [`Relay::release`].
    Hold,
}

#[derive(Default)]
struct State {
    armed: Option<(Trap, String)>,
    held: Option<String>,
}

#[derive(Clone, Default)]
pub struct Relay(Arc<Mutex<State>>);

impl Relay {
    pub fn start() -> Self {
        let relay = Self::default();
        for member in MEMBERS {
            let relay = relay.clone();
            spawn(move || {
                member.enter();
                for client in TcpListener::bind((member.ip(), PORT)).unwrap().incoming().flatten() {
                    let relay = relay.clone();
                    spawn(move || relay.serve(&client, member));
                }
            });
        }
        relay
    }

    pub fn url(member: Host) -> String {
        format!("http://{}:{PORT}", member.ip())
    }

    /// Catches the next request that has `text` in it.
    pub fn arm(&self, trap: Trap, text: &str) {
        self.0.lock().armed = Some((trap, text.into()));
    }

    pub fn has_caught(&self) -> bool {
        self.0.lock().armed.is_none()
    }

    /// Gives the request that was held.
    pub fn release(&self) -> String {
        self.0.lock().held.take().unwrap()
    }

    fn catch(&self, bytes: &[u8]) -> Option<Trap> {
        let mut state = self.0.lock();
        let (trap, _) = state.armed.take_if(|(_, text)| String::from_utf8_lossy(bytes).contains(text.as_str()))?;
        state.held = (trap == Trap::Hold).then(|| String::from_utf8_lossy(bytes).into());
        Some(trap)
    }

    fn serve(&self, client: &TcpStream, member: Host) -> io::Result<()> {
        let server = TcpStream::connect(member.address())?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let is_mute = AtomicBool::new(false);
        let close = |_: io::Result<()>| [client, &server].map(|stream| stream.shutdown(Shutdown::Both).is_ok());
        std::thread::scope(|scope| {
            scope.spawn(|| close(pass_replies(&server, client, &is_mute)));
            close(self.pass_requests(client, &server, &is_mute));
        });
        Ok(())
    }

    fn pass_requests(&self, mut client: &TcpStream, mut server: &TcpStream, is_mute: &AtomicBool) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = client.read(&mut buffer)? {
            let is_caught = self.catch(&buffer[..length]).is_some();
            is_mute.store(is_caught, Ordering::SeqCst);
            while is_caught && self.0.lock().held.is_some() {
                sleep(Duration::from_millis(20));
            }
            server.write_all(&buffer[..length])?;
            if is_caught {
                // etcd abandons a request whose connection has closed.
                sleep(Duration::from_secs(1));
                break;
            }
        }
        Ok(())
    }
}

fn pass_replies(mut server: &TcpStream, mut client: &TcpStream, is_mute: &AtomicBool) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = server.read(&mut buffer)? {
        if !is_mute.load(Ordering::SeqCst) {
            client.write_all(&buffer[..length])?;
        }
    }
    Ok(())
}
