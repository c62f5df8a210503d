//! The autoscaler and the rebalancer of `examples/`, on real clusters.

#[allow(dead_code, reason = "its main")]
#[path = "../../examples/autoscaler.rs"]
mod autoscaler;
#[allow(dead_code, reason = "its main")]
#[path = "../../examples/rebalancer.rs"]
mod rebalancer;

use std::collections::BTreeMap;

use orch::client::Client;
use orch::model::{Allocation, Event, Health, Reason};
use orch::store::EtcdConfig;
use serde_json::{Value, json};

use crate::harness::{Cluster, holds_for, job, wait_for};
use crate::sdk::Running;

#[test]
fn the_autoscaler_follows_real_cpu_use_within_its_limits_and_its_cooldown() {
    const ALL: &str = "/apis/autoscaling.example.com/v1/namespaces/default/autoscalers";
    let cluster = Cluster::start(1);
    let (client, etcd) = (Client::new(&cluster.url()).unwrap(), EtcdConfig::new([cluster.etcd.url()]));
    let _running = Running::start(|stop| autoscaler::run(client, etcd, stop));
    wait_for("it to lead", || cluster.etcd.get("leaders/autoscaler").is_some());
    let apply = |cooldown: &str| {
        let spec = json!({
            "job": "web", "group": "main", "min": 1, "max": 2, "targetCpuPercent": 5, "cooldown": cooldown, "interval": "1s",
        });
        let (version, metadata) = ("autoscaling.example.com/v1", json!({"name": "web"}));
        let object = json!({"apiVersion": version, "kind": "Autoscaler", "metadata": metadata, "spec": spec});
        cluster.api("PUT", &format!("{ALL}/web/apply"), &object);
    };
    let status = || cluster.get(&format!("{ALL}/web"))["status"].take();
    let has_reason = |reason: &str| {
        status()["conditions"].as_array().is_some_and(|all| all.iter().any(|condition| condition["reason"] == reason))
    };
    apply("1h");
    wait_for("it to miss its job", || has_reason("NoGroup"));

    let busy = cluster.dir().join("busy");
    std::fs::write(&busy, "").unwrap();
    cluster.apply(job("web", "service", 1, &format!("while [ -e {} ]; do :; done; exec sleep 600", busy.display())));
    cluster.wait_running("web", 2);
    wait_for("max to hold it back", || has_reason("NeedsMoreThanMax") && status()["replicas"] == 2);

    std::fs::remove_file(&busy).unwrap();
    wait_for("the group to be idle", || {
        status()["cpuPercent"].as_u64().is_some_and(|it| it < 5) && has_reason("WithinLimits")
    });
    holds_for(3, "the cooldown", || cluster.job("web")["status"]["groups"]["main"]["desired"] == 2);
    apply("1s");
    cluster.wait_running("web", 1);

    // It goes on measuring, and writes nothing.
    cluster.assert_settles();
    let mut events = cluster.list::<Event>();
    events.retain(|event| event.spec.regarding.kind == "Autoscaler");
    events.sort_by_key(|event| event.metadata.creation_timestamp);
    let told: Vec<&str> = events.iter().filter_map(|event| event.spec.message.split(':').next()).collect();
    assert_eq!(told, ["scaled web/main from 1 to 2", "scaled web/main from 2 to 1"]);
    assert_eq!(cluster.job("web")["status"]["version"], 1);
}

#[test]
fn the_rebalancer_fills_new_nodes_within_disruption_limits_and_leaves_alone_what_cannot_go() {
    let cluster = Cluster::start(1);
    let service = |name: &str, count: u32, edit: &dyn Fn(&mut Value)| {
        let mut service = job(name, "service", count, "exec sleep 600");
        edit(&mut service["spec"]["groups"][0]);
        cluster.apply(service);
        wait_for("its rollout", || cluster.job(name)["status"]["stable"] == true);
    };
    // An instance is unhealthy for as long as this file is there.
    let sick = cluster.dir().join("sick");
    service("web", 6, &|group| {
        let script = format!(
            "if [ -e {0} ]; then while [ -e {0} ]; do sleep 0.2; done; fi; : >ready; exec sleep 600",
            sick.display()
        );
        group["tasks"][0]["process"]["args"][1] = script.into();
        group["services"] = json!([{"name": "web", "checks": [{"command": {"command": "test", "args": ["-e", "ready"]}, "interval": "1s"}]}]);
    });
    service("tied", 2, &|group| group["constraints"] = json!([{"attribute": "node.name", "value": "node-1"}]));
    service("sticky", 2, &|group| group["ephemeralDisk"] = json!({"sticky": true}));
    let layout = |job: &str| {
        let mut counts = BTreeMap::<String, u32>::new();
        for allocation in cluster.allocations(job).into_iter().filter(Allocation::should_run) {
            *counts.entry(allocation.spec.node_name).or_default() += 1;
        }
        counts.into_values().collect::<Vec<_>>()
    };
    let moves =
        |job: &str| cluster.allocations(job).iter().filter(|it| it.spec.cause.reason == Reason::Requested).count();
    let healthy = || {
        let is_healthy = |it: &&Allocation| it.should_run() && it.status.as_ref().unwrap().health == Health::Healthy;
        cluster.allocations("web").iter().filter(is_healthy).count()
    };

    std::fs::write(&sick, "").unwrap();
    for name in ["node-2", "node-3"] {
        cluster.new_agent(name).start();
        cluster.wait_node(name, orch::model::NodePhase::Ready);
    }
    let etcd = EtcdConfig::new([cluster.etcd.url()]);
    let _running = Running::start(|stop| rebalancer::run(etcd, stop));
    wait_for("the first move", || moves("web") == 1);
    holds_for(3, "no move while one instance is not healthy", || moves("web") == 1);

    std::fs::remove_file(&sick).unwrap();
    wait_for("an even spread", || {
        let healthy = healthy();
        assert!(healthy >= 5, "only {healthy} are healthy");
        healthy == 6 && layout("web") == [2, 2, 2]
    });
    cluster.assert_settles();
    assert_eq!((moves("web"), moves("tied"), moves("sticky")), (4, 0, 0));
}
