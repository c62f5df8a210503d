//! Eleven hosts on one bridge, and the partitions between them. The harness is on the bridge and reaches them all.

use std::fmt;
use std::os::fd::AsFd;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::sandbox::tool;

/// Frames for this address reach nobody, so the sender sees silence and no error.
const NOBODY: &str = "02:00:00:00:00:ff";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    Etcd(u8),
    Controller(u8),
    Node(u8),
}

pub const MEMBERS: [Host; 3] = [Host::Etcd(1), Host::Etcd(2), Host::Etcd(3)];
pub const CONTROLLERS: [Host; 3] = [Host::Controller(1), Host::Controller(2), Host::Controller(3)];
pub const NODES: [Host; 5] = [Host::Node(1), Host::Node(2), Host::Node(3), Host::Node(4), Host::Node(5)];

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Etcd(number) => write!(out, "etcd-{number}"),
            Self::Controller(number) => write!(out, "controller-{number}"),
            Self::Node(number) => write!(out, "node-{number}"),
        }
    }
}

impl Host {
    pub fn all() -> Vec<Self> {
        [&MEMBERS[..], &CONTROLLERS, &NODES].concat()
    }

    pub fn ip(self) -> String {
        match self {
            Self::Etcd(number) => format!("10.77.0.1{number}"),
            Self::Controller(number) => format!("10.77.0.2{number}"),
            Self::Node(number) => format!("10.77.0.3{number}"),
        }
    }

    pub fn address(self) -> String {
        let port = match self {
            Self::Etcd(_) => 2379,
            Self::Controller(_) => 7646,
            Self::Node(_) => 7647,
        };
        format!("{}:{port}", self.ip())
    }

    pub fn url(self) -> String {
        format!("http://{}", self.address())
    }

    /// Moves the calling thread, and those that it starts, to this host.
    pub fn enter(self) {
        let namespace = std::fs::File::open(format!("/run/netns/{self}")).unwrap();
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    }

    pub fn pids(self) -> Vec<u32> {
        tool(&format!("ip netns pids {self}")).lines().flat_map(str::parse).collect()
    }
}

pub struct Network {
    /// Senders, and whom they cannot reach.
    cuts: Vec<(Host, Host)>,
}

impl Network {
    pub fn build() -> Self {
        tool("ip link set lo up");
        // Without an address of its own, a bridge takes a new one as ports join.
        tool("ip link add hub address 02:00:00:00:00:01 type bridge");
        tool("ip address add 10.77.0.1/24 dev hub");
        tool("ip link set hub up");
        for host in Host::all() {
            tool(&format!("ip netns add {host}"));
            tool(&format!("ip link add {host} type veth peer name eth0 netns {host}"));
            tool(&format!("ip link set {host} master hub up"));
            tool(&format!("ip -n {host} address add {}/24 dev eth0", host.ip()));
            tool(&format!("ip -n {host} link set eth0 up"));
            tool(&format!("ip -n {host} link set lo up"));
        }
        Self { cuts: Vec::new() }
    }

    /// Drops every packet between the two sides.
    pub fn cut(&mut self, these: &[Host], those: &[Host]) {
        let pairs = these.iter().flat_map(|this| those.iter().map(move |that| (*this, *that)));
        for (from, to) in pairs.filter(|(this, that)| this != that).flat_map(|(a, b)| [(a, b), (b, a)]) {
            if !self.cuts.contains(&(from, to)) {
                tool(&format!("ip -n {from} neighbour replace {} lladdr {NOBODY} dev eth0 nud permanent", to.ip()));
                self.cuts.push((from, to));
            }
        }
    }

    pub fn heal(&mut self) {
        for (from, to) in self.cuts.drain(..) {
            tool(&format!("ip -n {from} neighbour delete {} dev eth0", to.ip()));
        }
    }
}
