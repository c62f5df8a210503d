//! Never too many instances and never too few, whatever a rollout is doing.

use orch::model::{Allocation, AllocationPhase, DeploymentPhase, NodePhase, Role};
use serde_json::{Value, json};

use crate::harness::*;
use crate::history::History;
use crate::scenario::*;

#[test]
fn old_failures_earn_no_further_replacements_in_a_canary_rollout() {
    let cluster = Cluster::start(2);
    let web = |edition| {
        let policies =
            json!({"restart": {"attempts": 0}, "reschedule": {"delay": "100ms", "delayFunction": "constant"}});
        with_update(with_group(cluster.web(edition, 2), policies), json!({"canary": 2, "autoPromote": true}))
    };
    cluster.roll_out(&web(1));
    for failures in 1..=4 {
        cluster.kill_task(&cluster.wait_running("web", 2)[failures % 2]);
        wait_for("the failure", || cluster.allocations_in("web", AllocationPhase::Failed).len() == failures);
        cluster.wait_serving(2);
    }
    cluster.roll_out(&web(2));
    cluster.assert_settles();
    let history = History::of(&cluster, "web");
    assert_eq!((history.most(Allocation::should_run), history.created().len()), (4, 2 + 4 + 2));
    assert_eq!(cluster.editions(), [2, 2]);
}

/// Kills the node of the one instance that is not updated yet. It must come back as it was.
fn assert_repaired_and_not_upgraded(cluster: &Cluster, phase: DeploymentPhase) {
    cluster.wait_rollout(2, phase);
    cluster.wait_editions(&[1, 2]);
    let old = cluster.tasks("web").into_iter().find(|task| task.var("EDITION") == "1").unwrap();
    let victim = old.var("ORCH_NODE_NAME");
    cluster.agent(victim).kill_machine();
    cluster.expire(victim);
    cluster.wait_node(victim, NodePhase::Down);
    cluster.wait_editions(&[1, 2]);
    cluster.assert_settles();
    assert_eq!((cluster.editions(), cluster.rollout(2).phase), (vec![1, 2], phase));
}

#[test]
fn a_failed_rollout_stops_the_upgrade_and_not_the_repair() {
    let cluster = Cluster::start(3);
    cluster.roll_out(&cluster.web(1, 2));
    cluster.hold("2");
    cluster.apply(with_update(cluster.web(2, 2), json!({"healthyDeadline": "1s"})));
    assert_repaired_and_not_upgraded(&cluster, DeploymentPhase::Failed);
}

#[test]
fn a_paused_rollout_stops_the_upgrade_and_not_the_repair_until_it_is_resumed() {
    let cluster = Cluster::start(3);
    cluster.roll_out(&cluster.web(1, 2));
    cluster.hold("2");
    cluster.apply(cluster.web(2, 2));
    cluster.wait_editions(&[1, 2]);
    cluster.orchctl("rollout pause job/web").ok();
    cluster.release("2");
    assert_repaired_and_not_upgraded(&cluster, DeploymentPhase::Paused);

    cluster.orchctl("rollout resume job/web").ok();
    cluster.wait_rollout(2, DeploymentPhase::Successful);
    cluster.wait_editions(&[2, 2]);
}

#[test]
fn a_frozen_view_revives_no_instance_and_gives_no_stale_answer() {
    let cluster = Cluster::start(1);
    cluster.leader();
    let link = cluster.etcd_proxy();
    let frozen = cluster.new_controller().flag("--etcd", link.url()).start();
    cluster.roll_out(&cluster.web(1, 1));
    link.stall();

    cluster.new_agent("node-2").start();
    cluster.orchctl("drain node-1").ok();
    cluster.roll_out(&cluster.web(2, 1));
    let agent = cluster.agent("node-1");
    agent.kill();
    agent.set_flag("--etcd", link.url());
    agent.spawn();

    // By the replica's view, the instance is on node-1 and the old job is unchanged.
    let url = frozen.url() + "/apis/orch.io/v1/namespaces/default";
    let requests = [
        http().get(format!("{url}/allocations")),
        http().put(format!("{url}/jobs/web/apply")).json(&cluster.web(1, 1)),
    ];
    std::thread::scope(|scope| {
        for request in requests {
            scope.spawn(|| assert_eq!(send(request).code, 503));
        }
        holds_for(4, "one copy runs", || cluster.hosts("web") == ["node-2"]);
    });

    link.reconnect();
    cluster.wait_node("node-1", NodePhase::Ready);
    cluster.assert_settles();
    assert_eq!((cluster.hosts("web"), cluster.editions()), (vec!["node-2".to_owned()], vec![2]));
}

#[test]
fn scaling_during_a_rollout_makes_no_version_and_upgrades_nothing_before_promotion() {
    let cluster = Cluster::start(1);
    let web = |edition| -> Value { with_update(cluster.web(edition, 2), json!({"canary": 1})) };
    cluster.roll_out(&web(1));
    cluster.roll_out(&web(2));
    cluster.orchctl("scale job/web --count 4").ok();
    cluster.wait_serving(5);
    assert_eq!(cluster.editions(), [1, 1, 1, 1, 2]);

    cluster.hold("2-1");
    cluster.orchctl("rollout promote job/web").ok();
    cluster.wait_editions(&[1, 1, 2, 2]);
    cluster.orchctl("scale job/web --count 3").ok();
    cluster.wait_editions(&[1, 2, 2]);
    cluster.release("2-1");
    cluster.wait_rollout(2, DeploymentPhase::Successful);
    cluster.assert_settles();
    assert_eq!((cluster.editions(), &cluster.job("web")["status"]["version"]), (vec![2, 2, 2], &json!(2)));
    assert_eq!(History::of(&cluster, "web").most(|one| one.should_run() && one.spec.role == Role::Primary), 4);
}

#[test]
fn rollouts_on_a_full_port_range_wait_for_each_port_and_never_fail_to_bind() {
    let cluster = Cluster::start(0);
    let first: u16 = cluster.port_range().split('-').next().unwrap().parse().unwrap();
    cluster.new_agent("node-1").flag("--port-range", format!("{first}-{}", first + 1)).start();
    let script = "import os, signal, socket, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
listener = socket.create_server(('127.0.0.1', int(os.environ['ORCH_PORT_http'])), backlog=1000)
signal.sigwait([signal.SIGTERM])
time.sleep(1)";
    for edition in 1..=3 {
        let services = json!([{"name": "web", "port": "http", "checks": [{"tcp": {}, "interval": "300ms"}]}]);
        let fields = json!({"ports": [{"name": "http"}], "services": services, "restart": {"attempts": 0}});
        let mut web = with_group(cluster.web(edition, 2), fields);
        group(&mut web)["tasks"][0]["process"] = json!({"command": "python3", "args": ["-c", script]});
        cluster.roll_out(&web);
    }
    cluster.assert_settles();
    let history = History::of(&cluster, "web");
    assert_eq!((history.created().len(), cluster.editions()), (6, vec![3, 3]));
    assert_eq!(cluster.allocations_in("web", AllocationPhase::Failed), []);
}
