//! Finding services: through the API, `orchctl`, DNS and Prometheus.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::process::Command;

use hickory_server::proto::op::{Message, Query, ResponseCode};
use hickory_server::proto::rr::{Name, RData, RecordType};
use orch::model::{Allocation, Endpoints, ServiceInstance};
use serde_json::{Value, json};

use crate::harness::{Cluster, DEADLINE, job, run, wait_for, wait_some};

/// Instances of the service `web`, each ready while the cluster's folder has a file `ready-SLOT`.
fn web(cluster: &Cluster, count: u32) -> Value {
    let mut web = job("web", "service", count, "exec sleep 600");
    let flag = format!("{}/ready-${{ORCH_ALLOC_INDEX}}", cluster.dir().display());
    let check = json!({"command": {"command": "test", "args": ["-e", flag]}, "interval": "200ms", "timeout": "30s"});
    let group = &mut web["spec"]["groups"][0];
    group["ports"] = json!([{"name": "http"}]);
    group["services"] =
        json!([{"name": "web", "port": "http", "tags": ["live"], "canaryTags": ["trial"], "checks": [check]}]);
    web
}

fn make_ready(cluster: &Cluster, slots: impl IntoIterator<Item = u32>) {
    slots.into_iter().for_each(|slot| fs::write(cluster.dir().join(format!("ready-{slot}")), "").unwrap());
}

fn instances(cluster: &Cluster, query: &str) -> Vec<ServiceInstance> {
    let found: Option<Endpoints> =
        serde_json::from_value(cluster.get(&format!("namespaces/default/endpoints/web?{query}"))).unwrap();
    found.map(|endpoints| endpoints.instances).unwrap_or_default()
}

#[track_caller]
fn wait_instances(cluster: &Cluster, query: &str, count: usize) -> Vec<ServiceInstance> {
    wait_some(&format!("{count} instances for {query:?}"), || {
        Some(instances(cluster, query)).filter(|it| it.len() == count)
    })
}

#[test]
fn discovery_lists_ready_instances_and_one_leaves_before_it_is_stopped() {
    let cluster = Cluster::start(1);
    let mut web = web(&cluster, 2);
    web["spec"]["update"]["canary"] = 1.into();
    web["spec"]["groups"][0]["tasks"][0]["shutdownDelay"] = "10m".into();
    make_ready(&cluster, [0]);
    cluster.apply(&web);
    let running = cluster.wait_running("web", 2);
    let ready = wait_instances(&cluster, "", 1).remove(0);
    assert_eq!((&ready.allocation, ready.port), (&running[0].metadata.name, Some(running[0].spec.ports["http"])));
    assert_eq!(instances(&cluster, "all=true").iter().map(|it| it.ready).collect::<Vec<_>>(), [true, false]);
    assert!(cluster.orchctl("services").ok().contains("1/2"));
    let listed = cluster.orchctl("services web").ok();
    assert!(listed.lines().count() == 2 && listed.contains(&format!("127.0.0.1:{}", ready.port.unwrap())), "{listed}");
    assert_eq!(cluster.orchctl("services web --all").ok().lines().count(), 3);
    assert!(cluster.orchctl("services wob").err().contains("\"wob\""));
    assert_eq!(cluster.api("GET", "namespaces/default/endpoints/wob", &Value::Null).code, 404);
    assert_eq!(cluster.api("GET", "endpoints?watch=true", &Value::Null).code, 400);

    make_ready(&cluster, [1]);
    wait_instances(&cluster, "tag=live", 2);
    cluster.orchctl("rollout status job/web").ok();
    web["spec"]["groups"][0]["tasks"][0]["env"] = json!({"NEW": "1"});
    cluster.apply(&web);
    assert!(wait_instances(&cluster, "tag=trial", 1)[0].canary);
    assert_eq!(instances(&cluster, "tag=live").len(), 2);

    let pids = cluster.pids("web");
    cluster.orchctl("stop job web").ok();
    wait_instances(&cluster, "", 0);
    assert_eq!((instances(&cluster, "all=true").len(), cluster.pids("web")), (3, pids));
}

#[test]
fn a_service_outlives_its_agent_and_leaves_with_its_node() {
    let cluster = Cluster::empty();
    let controller = cluster.new_controller().flag("--node-grace", "10m").start();
    cluster.start_agents(1);
    make_ready(&cluster, [0]);
    cluster.apply(web(&cluster, 1));
    wait_instances(&cluster, "", 1);
    cluster.agent("node-1").kill();
    cluster.wait_node("node-1", orch::model::NodePhase::Unreachable);
    assert_eq!(instances(&cluster, "").len(), 1);
    controller.set_flag("--node-grace", "1s");
    controller.restart();
    wait_instances(&cluster, "all=true", 0);
}

fn question(name: &str, wanted: RecordType) -> Vec<u8> {
    let mut message = Message::query();
    message.add_query(Query::query(Name::from_ascii(name).unwrap(), wanted));
    message.to_vec().unwrap()
}

fn over_udp(port: u16, name: &str, wanted: RecordType) -> Message {
    let (socket, mut buffer) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [0; 4096]);
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket.send_to(&question(name, wanted), ("127.0.0.1", port)).unwrap();
    let length = socket.recv(&mut buffer).unwrap();
    Message::from_vec(&buffer[..length]).unwrap()
}

fn over_tcp(port: u16, name: &str, wanted: RecordType) -> Message {
    let (mut stream, question, mut length) =
        (TcpStream::connect(("127.0.0.1", port)).unwrap(), question(name, wanted), [0; 2]);
    stream.write_all(&[&u16::try_from(question.len()).unwrap().to_be_bytes()[..], &question].concat()).unwrap();
    stream.read_exact(&mut length).unwrap();
    let mut answer = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut answer).unwrap();
    Message::from_vec(&answer).unwrap()
}

fn ports(answer: &Message) -> BTreeSet<u16> {
    answer
        .answers
        .iter()
        .map(|record| if let RData::SRV(srv) = &record.data { srv.port } else { panic!("{record}") })
        .collect()
}

#[test]
fn dns_gives_the_addresses_and_ports_of_ready_instances_also_without_etcd() {
    let cluster = Cluster::empty();
    let dns = cluster.port();
    cluster.new_controller().flag("--dns-listen", format!("127.0.0.1:{dns}")).start();
    cluster.new_agent("ash").flag("--advertise", "127.0.0.9").start();
    cluster.apply(web(&cluster, 20));
    let running = cluster.wait_running("web", 20);
    let ports_of = |slots: &[Allocation]| slots.iter().map(|it| it.spec.ports["http"]).collect::<BTreeSet<_>>();
    let none = over_udp(dns, "web.default.orch.", RecordType::A);
    assert_eq!(
        (none.metadata.response_code, none.answers.len(), none.authorities.len()),
        (ResponseCode::NoError, 0, 1)
    );

    make_ready(&cluster, 0..2);
    wait_instances(&cluster, "", 2);
    for name in ["web.default.orch.", "WEB.Default.ORCH.", "_web._tcp.default.orch.", "live.web.default.orch."] {
        assert_eq!(ports(&over_udp(dns, name, RecordType::SRV)), ports_of(&running[..2]), "{name}");
    }
    let glue = over_udp(dns, "web.default.orch.", RecordType::SRV).additionals.remove(0);
    assert_eq!(glue.data.to_string(), "127.0.0.9");
    assert_eq!(over_udp(dns, &glue.name.to_string(), RecordType::A).answers, [glue]);
    let server = format!("127.0.0.1:{dns}");
    let looked_up = run(Command::new("busybox").args(["nslookup", "-type=a", "web.default.orch", &server]), "").ok();
    assert_eq!(looked_up.matches("127.0.0.9").count(), 1, "{looked_up}");
    for (name, code) in [
        ("other.web.default.orch.", ResponseCode::NoError),
        ("default.orch.", ResponseCode::NoError),
        ("wob.default.orch.", ResponseCode::NXDomain),
        ("web.elsewhere.orch.", ResponseCode::NXDomain),
        ("example.com.", ResponseCode::Refused),
    ] {
        let answer = over_udp(dns, name, RecordType::A);
        assert_eq!((answer.metadata.response_code, answer.answers.len()), (code, 0), "{name}");
    }
    let noise = UdpSocket::bind("127.0.0.1:0").unwrap();
    for length in [0, 5, 12, 600] {
        noise.send_to(&vec![0x3f; length], &server).unwrap();
    }

    make_ready(&cluster, 2..20);
    wait_instances(&cluster, "", 20);
    cluster.etcd.kill();
    wait_for("the controller to miss etcd", || cluster.api("GET", "/readyz", &Value::Null).code != 200);
    assert!(over_udp(dns, "web.default.orch.", RecordType::SRV).metadata.truncation);
    assert_eq!(ports(&over_tcp(dns, "web.default.orch.", RecordType::SRV)), ports_of(&running));
}

#[test]
fn prometheus_finds_ready_instances() {
    let cluster = Cluster::start(1);
    make_ready(&cluster, [0]);
    cluster.apply(web(&cluster, 2));
    cluster.wait_running("web", 2);
    let port = wait_instances(&cluster, "", 1)[0].port.unwrap();
    let url = format!("{}/apis/orch.io/v1/prometheus-targets?tag=live", cluster.url());
    let config = cluster.dir().join("prometheus.yml");
    fs::write(
        &config,
        json!({"scrape_configs": [{"job_name": "orch", "http_sd_configs": [{"url": url}]}]}).to_string(),
    )
    .unwrap();
    let targets = wait_some("promtool to find targets", || {
        let mut promtool = Command::new("promtool");
        promtool.args(["check", "service-discovery", "--timeout=2s"]).arg(&config).arg("orch");
        serde_json::from_str::<Vec<Value>>(&run(&mut promtool, "").ok()).ok().filter(|found| !found.is_empty())
    });
    let [target] = targets.as_slice() else { panic!("{targets:?}") };
    assert_eq!(target["labels"]["instance"], format!("127.0.0.1:{port}"));
    assert_eq!(target["discoveredLabels"]["__meta_orch_service"], "web");
    assert_eq!(cluster.get("namespaces/default/prometheus-targets?tag=other"), json!([]));
}
