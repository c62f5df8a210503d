//! The names of services, and the records that each has.
//!
//! `[TAG.]SERVICE.NAMESPACE.DOMAIN` and `_SERVICE._tcp.NAMESPACE.DOMAIN` name a service's ready instances, and
//! `ADDRESS._ip.DOMAIN`, in hexadecimal digits, is where an SRV record points.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use hickory_server::proto::op::ResponseCode;
use hickory_server::proto::rr::rdata::{SOA, SRV};
use hickory_server::proto::rr::{Name, RData, Record, RecordType};

use crate::model::{Revision, ServiceInstance};
use crate::state::{Cluster, ObjectKey};

/// An instance leaves before it is stopped, which is of use only if nobody remembers it.
const TTL: u32 = 0;
/// More would not fit in one message over TCP.
const MOST_RECORDS: usize = 256;
const ADDRESSES: &str = "_ip";

pub(super) struct Zone {
    domain: Name,
}

pub(super) struct Answer {
    pub code: ResponseCode,
    pub records: Vec<Record>,
    pub authority: Vec<Record>,
    pub additional: Vec<Record>,
}

impl Answer {
    pub fn failure(code: ResponseCode) -> Self {
        Self { code, records: Vec::new(), authority: Vec::new(), additional: Vec::new() }
    }
}

impl Zone {
    pub fn new(domain: Name) -> Self {
        Self { domain }
    }

    pub fn answer(&self, cluster: &Cluster, name: &Name, wanted: RecordType) -> Answer {
        if !self.domain.zone_of(name) {
            return Answer::failure(ResponseCode::Refused);
        }
        if cluster.revision() == Revision::ABSENT {
            return Answer::failure(ResponseCode::ServFail);
        }
        let own = name.iter().take(name.iter().len().saturating_sub(self.domain.iter().len()));
        let labels: Vec<_> = own.map(|label| String::from_utf8_lossy(label).to_ascii_lowercase()).collect();
        let Some(mut found) = self.look_up(cluster, &labels.iter().map(String::as_str).collect::<Vec<_>>()) else {
            return Answer { authority: vec![self.authority()], ..Answer::failure(ResponseCode::NXDomain) };
        };
        found.retain(|data| data.record_type() == wanted);
        // Most clients take the first.
        fastrand::shuffle(&mut found);
        found.truncate(MOST_RECORDS);
        let targets: BTreeSet<&Name> =
            found.iter().filter_map(|data| if let RData::SRV(srv) = data { Some(&srv.target) } else { None }).collect();
        let glue = |target: &Name| {
            let address = parse_address(std::str::from_utf8(target.iter().next()?).ok()?)?;
            Some(Record::from_rdata(target.clone(), TTL, address.into()))
        };
        Answer {
            code: ResponseCode::NoError,
            additional: targets.into_iter().filter_map(glue).collect(),
            authority: found.is_empty().then(|| self.authority()).into_iter().collect(),
            records: found.into_iter().map(|data| Record::from_rdata(name.clone(), TTL, data)).collect(),
        }
    }

    /// Every record of a name, or `None` if there is no such name. One that has names below it exists.
    fn look_up(&self, cluster: &Cluster, labels: &[&str]) -> Option<Vec<RData>> {
        let (tag, service, namespace) = match *labels {
            [] => return Some(vec![self.start_of_authority()]),
            [address, ADDRESSES] => return Some(vec![parse_address(address)?.into()]),
            [_] | ["_tcp" | "_udp", _] => return Some(Vec::new()),
            [service, "_tcp" | "_udp", namespace] => (None, service.strip_prefix('_')?, namespace),
            [service, namespace] => (None, service, namespace),
            [tag, service, namespace] => (Some(tag), service, namespace),
            _ => return None,
        };
        let key = Some(ObjectKey::new(namespace, service)).filter(|key| cluster.has_service(key))?;
        let has_tag =
            |it: &ServiceInstance| tag.is_none_or(|tag| it.tags.iter().any(|own| own.eq_ignore_ascii_case(tag)));
        let ready: Vec<_> = cluster.instances(&key).into_iter().filter(|it| it.ready && has_tag(it)).collect();
        let addresses: BTreeSet<IpAddr> = ready.iter().map(|instance| instance.address).collect();
        let ports = ready.iter().filter_map(|it| Some(RData::SRV(SRV::new(1, 1, it.port?, self.name_of(it.address)?))));
        Some(addresses.into_iter().map(RData::from).chain(ports).collect())
    }

    fn name_of(&self, address: IpAddr) -> Option<Name> {
        let digits = match address {
            IpAddr::V4(address) => format!("{:08x}", address.to_bits()),
            IpAddr::V6(address) => format!("{:032x}", address.to_bits()),
        };
        Name::from_labels([digits.as_bytes(), ADDRESSES.as_bytes()]).ok()?.append_domain(&self.domain).ok()
    }

    fn start_of_authority(&self) -> RData {
        RData::SOA(SOA::new(self.domain.clone(), self.domain.clone(), 1, 3600, 600, 86400, TTL))
    }

    /// Tells resolvers not to remember that there was no answer.
    fn authority(&self) -> Record {
        Record::from_rdata(self.domain.clone(), TTL, self.start_of_authority())
    }
}

fn parse_address(digits: &str) -> Option<IpAddr> {
    match digits.len() {
        8 => Some(Ipv4Addr::from_bits(u32::from_str_radix(digits, 16).ok()?).into()),
        32 => Some(Ipv6Addr::from_bits(u128::from_str_radix(digits, 16).ok()?).into()),
        _ => None,
    }
}
