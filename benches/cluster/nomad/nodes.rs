//! Simulated nodes. Only Nomad's RPC can register one, so this speaks enough of it.

use std::io::{BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::harness::DEADLINE;
use crate::nodes::RACKS;

/// A node holds 320 of these, as one of orch's 8 cores holds 320 tasks of 25m.
pub const TASK_MEGAHERTZ: u32 = 100;
const CORE_MEGAHERTZ: u32 = 4000;
/// The first byte of a connection chooses its protocol.
const PLAIN_RPC: u8 = 1;

/// Registers the nodes with these numbers and marks them ready.
pub fn register(port: u16, version: &str, numbers: impl Iterator<Item = u32>) {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    stream.write_all(&[PLAIN_RPC]).unwrap();
    let mut connection = BufReader::new(stream);
    for node in numbers.map(|number| node(number, version)) {
        call(&mut connection, "Node.Register", &json!({"Region": "global", "Node": node}));
        let ready = json!({"Region": "global", "AuthToken": node["SecretID"], "NodeID": node["ID"], "Status": "ready"});
        call(&mut connection, "Node.UpdateStatus", &ready);
    }
}

/// A request and its answer are each two MessagePack values: a header and a body.
fn call(connection: &mut BufReader<TcpStream>, method: &str, body: &Value) {
    let request = [&json!({"ServiceMethod": method, "Seq": 0}), body].map(|part| rmp_serde::to_vec(part).unwrap());
    connection.get_mut().write_all(&request.concat()).unwrap();
    let header: Value = rmp_serde::from_read(&mut *connection).unwrap();
    assert_eq!(header["Error"], "", "Nomad refused {method}");
    let IgnoredAny = rmp_serde::from_read(connection).unwrap();
}

fn node(number: u32, version: &str) -> Value {
    let cores: Vec<_> = (0..8).map(|id| json!({"ID": id, "BaseSpeed": CORE_MEGAHERTZ, "Grade": true})).collect();
    let loopback = json!({"Mode": "host", "Device": "lo", "IP": "127.0.0.1", "CIDR": "127.0.0.1/32", "MBits": 1000});
    json!({
        "ID": Uuid::new_v4().to_string(),
        "SecretID": Uuid::new_v4().to_string(),
        "Name": format!("node-{number}"),
        "Datacenter": "dc1",
        "Meta": {"rack": format!("rack-{}", number % RACKS)},
        "Attributes": {"kernel.name": "linux", "driver.raw_exec": "1", "nomad.version": version},
        "Drivers": {"raw_exec": {"Detected": true, "Healthy": true}},
        "NodeResources": {
            "Processors": {"Topology": {"Nodes": [0], "Cores": cores}},
            "Memory": {"MemoryMB": 64 << 10},
            "Disk": {"DiskMB": 1 << 20},
            "Networks": [loopback],
        },
        "ReservedResources": {},
    })
}
