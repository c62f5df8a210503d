//! Connections that outlast their welcome.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::{ClientConnection, StreamOwned};

use super::*;

type Secured = StreamOwned<ClientConnection, TcpStream>;

fn connect(cluster: &Cluster) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", cluster.controller().port)).unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    stream
}

fn secure(cluster: &Cluster, showing: Option<&str>) -> Secured {
    let config = tls_config(&cluster.pki().join("admin"), showing.map(|name| cluster.pki().join(name)).as_deref());
    StreamOwned::new(
        ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap(),
        connect(cluster),
    )
}

/// The status of one more request on that very connection.
fn ask(stream: &mut Secured, headers: &str) -> String {
    write!(stream, "HEAD /apis/orch.io/v1/whoami HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n").unwrap();
    let mut answer = String::new();
    while !answer.ends_with("\r\n\r\n") {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        answer.push(byte[0].into());
    }
    answer[9..12].into()
}

#[test]
fn silent_strangers_keep_nobody_out_and_are_sent_away() {
    let cluster = Cluster::secure(0);
    let bearer = format!("Authorization: Bearer {}\r\n", User::new(&cluster, "ann", "default", &[]).token);
    let (mut ann, mut stranger) = (secure(&cluster, None), secure(&cluster, None));
    assert_eq!(ask(&mut ann, &bearer), "200");
    stranger.write_all(b"GET /healthz HTTP/1.1\r\n").unwrap();

    let mut silent: Vec<_> = (0..520).map(|_| connect(&cluster)).collect();
    assert_eq!(ask(&mut secure(&cluster, Some("admin")), ""), "200");
    // The oldest has made room, and nobody had to wait for the others to time out.
    silent[300].set_nonblocking(true).unwrap();
    assert_eq!(silent[300].read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(silent[0].read(&mut [0]).unwrap(), 0);
    drop(silent);

    let end = stranger.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(end, Ok(0) | Err(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset)), "{end:?}");
    assert_eq!(ask(&mut ann, &bearer), "200");
}

#[test]
fn a_certificate_goes_with_its_ca_also_on_a_connection_that_is_open() {
    let cluster = Cluster::secure(0);
    let mut admin = secure(&cluster, Some("admin"));
    assert_eq!(ask(&mut admin, ""), "200");
    let watch = cluster.request("GET", "jobs?watch=true").send().unwrap();
    cluster.orchd("init next").ok();
    std::fs::copy(cluster.dir().join("next/admin/ca.crt"), cluster.pki().join("controller/tls/ca.crt")).unwrap();
    wait_for("the certificate to be refused", || ask(&mut admin, "") == "401");
    assert!(!watch.text().unwrap_err().is_timeout());
    assert_says(&cluster.controller().log(), &[r#"outcome="cut off""#]);
}
