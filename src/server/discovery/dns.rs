//! Serves the zone over UDP and TCP.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hickory_server::Server;
use hickory_server::net::runtime::Time;
use hickory_server::proto::op::{Edns, Header, HeaderCounts, Metadata, OpCode, ResponseCode};
use hickory_server::proto::rr::{DNSClass, Name};
use hickory_server::server::{Request, RequestHandler, ResponseHandler, ResponseInfo};
use hickory_server::zone_handler::MessageResponseBuilder;
use tokio::net::{TcpListener, UdpSocket};

use super::zone::{Answer, Zone};
use crate::server::Api;

const TCP_IDLE: Duration = Duration::from_secs(5);
const TCP_ANSWERS_QUEUED: usize = 32;
/// The largest datagram that no common network splits.
const LARGEST_DATAGRAM: u16 = 1232;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct DnsOptions {
    /// Answer DNS questions about services here, over UDP and TCP; a loopback address, unless --dns-insecure is given
    #[arg(long, value_name = "ADDR")]
    dns_listen: Option<SocketAddr>,
    /// Let --dns-listen be beyond loopback: DNS has no authentication, and shows the services of every namespace
    #[arg(long, requires = "dns_listen")]
    dns_insecure: bool,
    /// The domain under which services have their names
    #[arg(long, value_name = "NAME", default_value = "orch", value_parser = domain, requires = "dns_listen")]
    dns_domain: Name,
}

fn domain(text: &str) -> Result<Name, String> {
    let name = Name::from_ascii(text).and_then(|name| name.to_lowercase().append_domain(&Name::root()));
    name.ok().filter(|name| !name.is_root()).ok_or_else(|| "write a domain name, such as orch.internal".into())
}

/// Serves in the background until the API shuts down.
pub(in crate::server) async fn start_dns(api: &Arc<Api>, options: &DnsOptions) -> anyhow::Result<()> {
    let Some(address) = options.dns_listen else { return Ok(()) };
    anyhow::ensure!(
        address.ip().is_loopback() || options.dns_insecure,
        "cannot listen on {address}: DNS has no authentication, so it listens on loopback only; --dns-insecure lets \
         whoever reaches the port see the services of every namespace"
    );
    let tcp = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let address = tcp.local_addr()?;
    let udp = UdpSocket::bind(address).await.with_context(|| format!("cannot listen on {address} for UDP"))?;
    let mut server = Server::new(Responder { api: api.clone(), zone: Zone::new(options.dns_domain.clone()) });
    server.register_socket(udp);
    server.register_listener(tcp, TCP_IDLE, TCP_ANSWERS_QUEUED);
    tracing::info!("serving DNS for {} at {address}", options.dns_domain);
    let shutdown = api.shutdown.clone();
    tokio::spawn(async move {
        if let Some(Err(error)) = shutdown.run_until_cancelled(server.block_until_done()).await {
            tracing::error!("serving DNS failed: {error}");
        }
    });
    Ok(())
}

struct Responder {
    api: Arc<Api>,
    zone: Zone,
}

impl Responder {
    /// From the mirror as it is. Tasks outlive etcd, so the last known answer is better than none.
    fn answer(&self, request: &Request) -> Answer {
        let cluster = self.api.mirror.cluster.read();
        match request.request_info().map(|info| info.query.original()) {
            _ if request.metadata.op_code != OpCode::Query => Answer::failure(ResponseCode::NotImp),
            Err(_) => Answer::failure(ResponseCode::FormErr),
            Ok(query) if query.query_class() != DNSClass::IN => Answer::failure(ResponseCode::Refused),
            Ok(query) => self.zone.answer(&cluster, query.name(), query.query_type()),
        }
    }
}

#[async_trait::async_trait]
impl RequestHandler for Responder {
    async fn handle_request<R: ResponseHandler, T: Time>(&self, request: &Request, mut client: R) -> ResponseInfo {
        let Answer { code, records, authority, additional } = self.answer(request);
        let mut metadata = Metadata::response_from_request(&request.metadata);
        metadata.response_code = code;
        metadata.authoritative = matches!(code, ResponseCode::NoError | ResponseCode::NXDomain);
        let edns = request.edns.as_ref().map(|theirs| {
            let mut ours = Edns::new();
            ours.set_max_payload(theirs.max_payload().min(LARGEST_DATAGRAM));
            ours
        });
        let builder = MessageResponseBuilder::new(&request.queries, edns.as_ref());
        let sent = client.send_response(builder.build(metadata, &records, [], &authority, &additional)).await;
        sent.unwrap_or_else(|_| Header { metadata, counts: HeaderCounts::default() }.into())
    }
}
