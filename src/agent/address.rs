//! Where other machines reach an agent.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::anyhow;
use tokio::net::{UdpSocket, lookup_host};

/// `bound`, unless that stands for all of the machine's addresses.
pub(super) async fn reachable(
    bound: SocketAddr,
    advertised: Option<IpAddr>,
    etcd: &[String],
) -> anyhow::Result<SocketAddr> {
    if !bound.ip().is_unspecified() {
        return Ok(bound);
    }
    if let Some(ip) = advertised {
        return Ok(SocketAddr::new(ip, bound.port()));
    }
    let mut failures = Vec::new();
    for member in etcd {
        match towards(member, bound).await {
            Ok(ip) => return Ok(SocketAddr::new(ip, bound.port())),
            Err(error) => failures.push(format!("{member}: {error}")),
        }
    }
    Err(anyhow!(
        "cannot tell this machine's address from its route to etcd, so pass --advertise: {}",
        failures.join("; ")
    ))
}

/// Connecting a UDP socket chooses a route, and sends nothing.
async fn towards(url: &str, bound: SocketAddr) -> io::Result<IpAddr> {
    let url = reqwest::Url::parse(url).map_err(io::Error::other)?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let mut found = lookup_host((host, url.port_or_known_default().unwrap_or(2379))).await?;
    let target =
        found.find(|it| it.is_ipv4() || bound.is_ipv6()).ok_or_else(|| io::Error::other("it has no IPv4 address"))?;
    let any: IpAddr = if target.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(target).await?;
    Ok(socket.local_addr()?.ip())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_unspecified_address_gives_way_to_the_advertised_one_or_the_route_to_etcd() {
        let etcd = ["https://[::1]:2379".to_owned(), "https://127.0.0.1:2379".to_owned()];
        let of = async |bound: &str, advertised: Option<&str>| {
            reachable(bound.parse().unwrap(), advertised.map(|ip| ip.parse().unwrap()), &etcd)
                .await
                .unwrap()
                .to_string()
        };
        assert_eq!(of("127.0.0.2:1", Some("127.0.0.3")).await, "127.0.0.2:1");
        assert_eq!(of("0.0.0.0:1", Some("127.0.0.3")).await, "127.0.0.3:1");
        assert_eq!(of("0.0.0.0:1", None).await, "127.0.0.1:1");
    }
}
