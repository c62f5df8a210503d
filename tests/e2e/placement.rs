//! Where work goes: constraints, pools, preferences, and what a node has to offer.

use std::collections::BTreeMap;

use orch::model::{Evaluation, EvaluationPhase, Node};
use serde_json::{Value, json};

use crate::harness::*;
use crate::scenario::*;

pub fn small(name: &str, count: u32, fields: Value) -> Value {
    with_resources(with_group(job(name, "service", count, SLEEP), fields), json!({"cpu": "10m", "memory": "32Mi"}))
}

pub fn with_resources(mut job: Value, resources: Value) -> Value {
    group(&mut job)["tasks"][0]["resources"] = resources;
    job
}

pub fn with_spec(mut job: Value, fields: Value) -> Value {
    set(&mut job["spec"], fields);
    job
}

pub fn configure(cluster: &Cluster, settings: Value) {
    let config = json!({"apiVersion": "orch.io/v1", "kind": "SchedulerConfig", "metadata": {"name": "default"}, "spec": settings});
    let reply = cluster.api("PUT", "schedulerconfigs/default/apply", &config);
    assert!(reply.code < 300, "{reply:?}");
}

/// Waits until a job is blocked, with these reasons and numbers of nodes.
#[track_caller]
pub fn wait_blocked(cluster: &Cluster, job: &str, reasons: Value) {
    let says_so = |it: &Evaluation| {
        let is_blocked = it.spec.job_ref.name == job && it.status.phase == EvaluationPhase::Blocked;
        is_blocked && it.status.unplaced.values().any(|unplaced| json!(unplaced.ruled_out) == reasons)
    };
    wait_for(&format!("{job} to be blocked by {reasons}"), || cluster.list().iter().any(says_so));
}

/// Waits until a job's processes run on these nodes, in order of name.
#[track_caller]
pub fn wait_hosts(cluster: &Cluster, job: &str, hosts: &str) {
    wait_for(&format!("{job} to run on {hosts}"), || cluster.hosts(job).join(" ") == hosts);
}

fn wait_nodes(cluster: &Cluster, count: usize) {
    wait_for("the nodes", || cluster.list::<Node>().len() == count);
}

#[test]
fn constraints_pools_and_volumes_choose_the_node_or_say_why_none_will_do() {
    let cluster = Cluster::start(0);
    let volume = |suffix| format!("data={}{suffix}", cluster.dir().display());
    let agent = |name, version: &str, disks: &str| {
        let agent = cluster.new_agent(name).repeat_flag("--meta", format!("v={version}"));
        agent.repeat_flag("--meta", format!("disks={disks}"))
    };
    agent("a", "1.10", "hdd,ssd").flag("--node-class", "spot").flag("--host-volume", volume(":ro")).start();
    agent("b", "2.0.0-rc.1", "nvme").start();
    agent("c", "1.10", "hdd,ssd").flag("--node-pool", "edge").flag("--host-volume", volume("")).start();
    wait_nodes(&cluster, 3);

    let cases = [
        ("version", "meta.v", "version", "> 1.9", "a"),
        ("semver", "meta.v", "semver", ">= 2.0.0-beta", "b"),
        ("all", "meta.disks", "setContains", "ssd,hdd", "a"),
        ("any", "meta.disks", "setContainsAny", "nvme,tape", "b"),
        ("class", "node.class", "=", "spot", "a"),
    ];
    for (name, attribute, operator, value, node) in cases {
        let constraint = json!({"attribute": attribute, "operator": operator, "value": value});
        cluster.apply(small(name, 2, json!({"constraints": [constraint]})));
        wait_hosts(&cluster, name, &format!("{node} {node}"));
    }
    let broken = json!({"constraints": [{"attribute": "meta.v", "operator": "version", "value": "^1"}]});
    assert!(cluster.orchctl_with("apply -f -", small("broken", 1, broken)).err().contains("version range"));

    let everywhere = |pool| with_spec(job("system", "system", 0, SLEEP), json!({"nodePool": pool}));
    for (pool, hosts) in [("default", "a b"), ("all", "a b c"), ("edge", "c")] {
        cluster.apply(everywhere(pool));
        wait_hosts(&cluster, "system", hosts);
    }

    let writer = small("writer", 1, json!({"volumes": [{"name": "v", "source": "data"}]}));
    cluster.apply(&writer);
    let reasons = json!({"a read-only host volume data": 1, "a missing host volume data": 1, "node pool default": 1});
    wait_blocked(&cluster, "writer", reasons);
    cluster.apply(with_spec(writer, json!({"nodePool": "all"})));
    wait_hosts(&cluster, "writer", "c");
    cluster.assert_settles();
}

#[test]
fn distinct_constraints_move_what_runs_let_canaries_through_and_wake_for_a_new_rack() {
    let cluster = Cluster::start(0);
    cluster.new_agent("a1").flag("--meta", "rack=a").start();
    cluster.roll_out(&cluster.web(1, 2));
    cluster.new_agent("a2").flag("--meta", "rack=a").start();
    wait_nodes(&cluster, 2);

    let web = |edition, constraint: &Value| with_spec(cluster.web(edition, 2), json!({"constraints": [constraint]}));
    let (hosts, before) = (json!({"operator": "distinctHosts"}), cluster.pids("web"));
    cluster.roll_out(&web(1, &hosts));
    wait_hosts(&cluster, "web", "a1 a2");
    assert_eq!(before.into_iter().filter(|pid| is_alive(*pid)).count(), 1, "only the surplus moves");

    cluster.roll_out(&with_update(web(2, &hosts), json!({"canary": 1, "autoPromote": true})));
    cluster.wait_editions(&[2, 2]);
    assert_eq!(cluster.hosts("web"), ["a1", "a2"]);

    cluster.apply(web(2, &json!({"attribute": "meta.rack", "operator": "distinctProperty"})));
    wait_blocked(&cluster, "web", json!({"constraint meta.rack distinctProperty": 2}));
    cluster.new_agent("b1").flag("--meta", "rack=b").start();
    wait_hosts(&cluster, "web", "a1 b1");
    cluster.assert_settles();
}

#[test]
fn spreads_affinities_stickiness_and_the_algorithm_steer_work() {
    let cluster = Cluster::start(0);
    cluster.new_agent("a").start();
    cluster.new_agent("b").flag("--datacenter", "edge").start();
    wait_nodes(&cluster, 2);

    let targets = json!([{"value": "dc1", "percent": 70}, {"value": "edge", "percent": 30}]);
    cluster.apply(small("shares", 10, json!({"spreads": [{"attribute": "node.datacenter", "targets": targets}]})));
    wait_hosts(&cluster, "shares", "a a a a a a a b b b");
    cluster.apply(small("drawn", 2, json!({"affinities": [{"attribute": "node.name", "value": "b"}]})));
    wait_hosts(&cluster, "drawn", "b b");

    let sticky = json!({"ephemeralDisk": {"sticky": true}, "restart": {"attempts": 0}, "reschedule": {"delay": "1s"}});
    cluster.roll_out(&with_group(cluster.web(1, 1), sticky));
    let first = cluster.wait_running("web", 1).remove(0);
    assert_eq!(first.spec.node_name, "a", "the fullest node");

    configure(&cluster, json!({"algorithm": "spread"}));
    cluster.apply(small("lonely", 1, json!({})));
    wait_hosts(&cluster, "lonely", "b");

    cluster.kill_task(&first);
    let successor =
        wait_some("a successor", || cluster.allocations("web").into_iter().find(|it| it.spec.replaces.is_some()));
    assert_eq!((successor.spec.node_name.as_str(), successor.spec.replaces), ("a", Some(first.metadata.name)));
    cluster.assert_settles();
}

#[test]
fn devices_cores_and_what_is_not_reserved_are_given_out_once() {
    let cluster = Cluster::start(0);
    let agent = cluster.new_agent("a").flag("--device", "gpu=x,y,z").flag("--cpu", "2");
    agent.flag("--reserved-cpu", "500m").flag("--reserved-memory", "3Gi").start();
    wait_nodes(&cluster, 1);
    let needing = |name, count, resources| with_resources(small(name, count, json!({})), resources);

    // All at once, so that decisions overlap with changes that are still pending.
    let gpu = json!({"cpu": "10m", "memory": "32Mi", "devices": {"gpu": 1}});
    let names = ["one", "two", "three", "four"];
    cluster.apply(names.map(|name| needing(name, 1, gpu.clone()).to_string()).join("\n---\n"));
    let holders = || -> BTreeMap<String, &str> {
        let all = names.iter().flat_map(|name| cluster.allocations(name).into_iter().map(move |it| (it, *name)));
        all.filter(|(it, _)| it.should_run())
            .map(|(it, name)| (it.spec.pinned["main"].devices["gpu"][0].clone(), name))
            .collect()
    };
    let before = wait_some("three holders", || Some(holders()).filter(|holders| holders.len() == 3));
    let waiting = names.into_iter().find(|name| before.values().all(|holder| holder != name)).unwrap();
    wait_blocked(&cluster, waiting, json!({"insufficient free gpu devices": 1}));
    cluster.orchctl(&format!("stop job {}", before["y"])).ok();
    cluster.wait_running(waiting, 1);
    assert_eq!(holders()["y"], waiting);

    cluster.apply(needing("cpu", 1, json!({"cpu": "1600m", "memory": "32Mi"})));
    wait_blocked(&cluster, "cpu", json!({"insufficient cpu": 1}));
    cluster.apply(needing("memory", 1, json!({"cpu": "10m", "memory": "1Gi"})));
    wait_blocked(&cluster, "memory", json!({"insufficient memory": 1}));

    let info = cluster.find::<Node>("a").unwrap().status.info;
    cluster.apply(needing("pinned", 2, json!({"cores": 1, "memory": "32Mi"})));
    let ability = &info.abilities["cores"];
    if ability.available {
        wait_blocked(&cluster, "pinned", json!({"insufficient free cores": 1}));
        assert_eq!(cluster.wait_running("pinned", 1)[0].spec.pinned["main"].cores, info.cores);
    } else {
        eprintln!("SKIPPED whole cores, which this agent cannot enforce: {}", ability.message);
        wait_blocked(&cluster, "pinned", json!({format!("a missing cores ability ({:.200})", ability.message): 1}));
    }
    cluster.assert_settles();
}

#[test]
fn describe_shows_what_a_job_asks_for_and_nothing_that_is_not_set() {
    let cluster = Cluster::start(0);
    cluster.apply(small("plain", 1, json!({})));
    assert!(!cluster.orchctl("describe job plain").ok().contains("Settings:"));

    let fields = json!({
        "affinities": [{"attribute": "meta.rack", "value": "a", "weight": -20}],
        "spreads": [{"attribute": "node.datacenter", "targets": [{"value": "dc1", "percent": 70}]}],
        "timeLimit": "1h",
        "ports": [{"name": "http"}],
        "services": [{"name": "progress", "port": "http", "tags": ["x", "y"]}],
        "volumes": [{"name": "v", "source": "data", "readOnly": true}],
    });
    let resources = json!({"cores": 2, "memory": "32Mi", "memoryMax": "64Mi", "devices": {"gpu": 1}});
    let mut rich = with_resources(with_group(job("rich", "batch", 1, SLEEP), fields), resources);
    let template = json!({"data": "text", "destination": "secrets/db"});
    set(&mut group(&mut rich)["tasks"][0], json!({"secrets": ["db"], "templates": [template]}));
    cluster.apply(with_spec(rich, json!({"constraints": [{"attribute": "node.class", "value": "spot"}]})));
    let page = cluster.orchctl("describe job rich").ok();
    let section = page.lines().skip_while(|line| *line != "Settings:").skip(2).take_while(|line| !line.is_empty());
    let rows: Vec<String> = section.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let expected = [
        "job constraint node.class = spot",
        "group main affinity meta.rack = a, weight -20",
        "group main spread node.datacenter, dc1 70%, weight 50",
        "group main timeLimit 1h",
        "group main service progress, port http, tags x,y",
        "group main volume v, from data, read-only",
        "task main/main cores 2",
        "task main/main devices gpu=1",
        "task main/main memoryMax 64Mi",
        "task main/main secrets db",
    ];
    assert_eq!(rows, expected, "{page}");
}
