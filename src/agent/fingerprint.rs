//! What this machine offers, found out without the network.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;

use anyhow::{Context, anyhow};

use super::options::{AgentOptions, node_name};
use crate::model::{Bytes, Cpu, NodeInfo, Resources};

pub(super) fn name(options: &AgentOptions) -> anyhow::Result<String> {
    let name = options.name.clone().unwrap_or_else(|| hostname().to_ascii_lowercase());
    node_name(&name).map_err(|why| anyhow!("the host name cannot be the node's, so pass --name: {why}"))
}

/// Everything but the drivers, whose state can change.
pub(super) fn info(options: &AgentOptions, id: &str, address: SocketAddr) -> anyhow::Result<NodeInfo> {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let memory = options.memory.or_else(total_memory).context("cannot read /proc/meminfo: pass --memory")?;
    Ok(NodeInfo {
        id: id.into(),
        datacenter: options.datacenter.clone(),
        address: address.to_string(),
        capacity: Resources { cpu: options.cpu.unwrap_or(Cpu::from_millis(cores * 1000)), memory },
        port_range: options.port_range,
        drivers: BTreeMap::new(),
        attributes: attributes(cores),
        meta: options.meta.iter().cloned().collect(),
    })
}

fn attributes(cores: u64) -> BTreeMap<String, String> {
    let uname = rustix::system::uname();
    let os_release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let os = |key| field(&os_release, key).unwrap_or_default().trim_matches(['"', '\'']).to_owned();
    let arch = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let attributes = [
        ("kernel.name", uname.sysname().to_string_lossy().to_lowercase()),
        ("kernel.version", uname.release().to_string_lossy().into_owned()),
        ("cpu.arch", arch.into()),
        ("cpu.cores", cores.to_string()),
        ("os.name", os("ID=")),
        ("os.version", os("VERSION_ID=")),
        ("hostname", hostname()),
        ("orch.version", env!("CARGO_PKG_VERSION").into()),
    ];
    attributes.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.into(), value)).collect()
}

fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn total_memory() -> Option<Bytes> {
    let meminfo = fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes: u64 = field(&meminfo, "MemTotal:")?.split_whitespace().next()?.parse().ok()?;
    Some(Bytes::from_mib(kibibytes / 1024))
}

fn field<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(prefix))
}
