//! Other tests trust the harness to really cut links and keep data.

use crate::harness::*;

#[test]
fn etcd_keeps_its_keys_when_it_is_killed() {
    let cluster = Cluster::empty();
    cluster.etcd.put("a/b", "[1]");
    let (pid, revision) = (cluster.etcd.pid(), cluster.etcd.revision());
    cluster.etcd.restart();
    assert!(!is_alive(pid));
    assert_eq!(cluster.etcd.get("a/b"), Some(serde_json::json!([1])));
    assert_eq!(cluster.etcd.revision(), revision);
}

#[test]
fn a_cut_or_stalled_proxy_passes_nothing_until_it_is_reconnected() {
    let cluster = Cluster::empty();
    let link = cluster.etcd_proxy();
    let ask = |seconds| {
        let request = http().get(link.url() + "/version").timeout(std::time::Duration::from_secs(seconds));
        request.send().map(|answer| answer.status().as_u16()).map_err(|error| error.is_timeout())
    };
    assert_eq!(ask(60), Ok(200));
    link.cut();
    assert_eq!(ask(60), Err(false));
    link.stall();
    assert_eq!(ask(1), Err(true));
    link.reconnect();
    assert_eq!(ask(60), Ok(200));
}
