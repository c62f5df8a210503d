//! Nodes that are cut off while their tasks go on, and come back.

use orch::model::{Allocation, AllocationPhase, DeploymentPhase, Duration, Node, NodePhase};
use serde_json::{Value, json};

use crate::harness::*;
use crate::history::{History, is_live, writes};
use crate::scenario::*;

/// One instance of `web` on the node `far`, which is cut off and `Down`. The node `near` is empty and connected.
struct Outage {
    link: Proxy,
    original: String,
    pid: u32,
    cluster: Cluster,
}

impl Outage {
    fn start(fields: &Value) -> Self {
        let cluster = Cluster::start(0);
        let link = cluster.etcd_proxy();
        cluster.new_agent("far").flag("--etcd", link.url()).start();
        cluster.roll_out(&with_group(cluster.web(1, 1), fields.clone()));
        cluster.new_agent("near").start();
        let (original, pid) = (cluster.allocations("web").remove(0).metadata.name, cluster.pids("web")[0]);
        link.cut();
        cluster.wait_node("far", NodePhase::Down);
        Self { link, original, pid, cluster }
    }

    #[track_caller]
    fn wait_original(&self, phase: AllocationPhase) -> Allocation {
        let original = || self.cluster.find::<Allocation>(&self.original).unwrap();
        wait_for(&format!("the original to be {phase:?}"), || original().status.unwrap().phase == phase);
        original()
    }

    #[track_caller]
    fn wait_hosts(&self, hosts: &[&str]) {
        wait_for(&format!("processes on {hosts:?}"), || self.cluster.hosts("web") == hosts);
    }

    /// Reconnects, and asserts that one process stays, on `host`.
    #[track_caller]
    fn end(&self, host: &str) {
        self.link.reconnect();
        self.cluster.wait_node("far", NodePhase::Ready);
        self.wait_hosts(&[host]);
        self.cluster.assert_settles();
        assert_eq!((self.cluster.hosts("web"), is_alive(self.pid)), (vec![host.to_owned()], host == "far"));
    }
}

#[test]
fn by_default_a_cut_off_instance_is_lost_and_runs_beside_its_replacement_until_its_node_returns() {
    let outage = Outage::start(&json!({}));
    outage.wait_original(AllocationPhase::Lost);
    outage.wait_hosts(&["far", "near"]);
    outage.end("near");
    outage.wait_original(AllocationPhase::Lost);
}

#[test]
fn the_original_stays_when_its_node_returns_and_then_takes_the_next_version() {
    let policy = json!({"disconnect": {"lostAfter": "1h"}});
    let outage = Outage::start(&policy);
    outage.wait_original(AllocationPhase::Unknown);
    outage.wait_hosts(&["far", "near"]);
    outage.end("far");
    outage.wait_original(AllocationPhase::Running);

    outage.cluster.roll_out(&with_group(outage.cluster.web(2, 1), policy));
    outage.cluster.wait_editions(&[2]);
    let history = History::of(&outage.cluster, "web");
    let success = history.first(|moment| moment.rollouts.get(&2) == Some(&DeploymentPhase::Successful));
    assert_eq!(success.count(|one| one.should_run() && one.spec.job_ref.version == 1), 0);
}

#[test]
fn the_replacement_stays_when_the_policy_keeps_it() {
    let outage = Outage::start(&json!({"disconnect": {"lostAfter": "1h", "keep": "replacement"}}));
    outage.wait_original(AllocationPhase::Unknown);
    outage.wait_hosts(&["far", "near"]);
    outage.end("near");
    assert_eq!(History::of(&outage.cluster, "web").created().len(), 2);
}

#[test]
fn an_original_that_missed_a_version_gives_way_when_it_returns() {
    let policy = json!({"disconnect": {"lostAfter": "1h", "keep": "original"}});
    let outage = Outage::start(&policy);
    outage.cluster.roll_out(&with_group(outage.cluster.web(2, 1), policy));
    outage.cluster.wait_editions(&[1, 2]);
    outage.end("near");
    assert_eq!(outage.cluster.editions(), [2]);
}

#[test]
fn a_pinned_instance_goes_on_and_no_second_one_starts_even_briefly() {
    let pin = json!([{"attribute": "node.name", "value": "far"}]);
    let outage = Outage::start(&json!({"disconnect": {"lostAfter": "1h"}, "constraints": pin}));
    outage.wait_original(AllocationPhase::Unknown);
    outage.end("far");
    assert_eq!(History::of(&outage.cluster, "web").created().len(), 1);
    assert_eq!(outage.cluster.job("web")["status"]["groups"]["main"]["healthy"], 1);
}

#[test]
fn an_unknown_instance_is_lost_for_good_after_its_time() {
    let outage = Outage::start(&json!({"disconnect": {"lostAfter": "2s"}}));
    let lost_at = outage.wait_original(AllocationPhase::Lost).spec.stop.unwrap().at;
    let history = History::of(&outage.cluster, "web");
    let unknown_at = history.0.iter().find_map(|moment| moment.allocations.get(&outage.original)?.spec.disconnected_at);
    assert!(lost_at.since(unknown_at.unwrap()) >= Duration::from_secs(2));
    outage.end("near");
}

#[test]
fn an_instance_that_must_not_run_twice_is_replaced_only_when_its_node_is_deleted() {
    let outage = Outage::start(&json!({"disconnect": {"replace": false}}));
    let cluster = &outage.cluster;
    outage.wait_original(AllocationPhase::Unknown);
    cluster.orchctl("gc").ok();
    cluster.orchctl("rollout restart job/web").ok();
    cluster.wait_quiet();
    assert_eq!(History::of(cluster, "web").created().len(), 1);

    cluster.agent("far").kill_machine();
    cluster.orchctl("delete node far").ok();
    outage.wait_hosts(&["near"]);
    assert_eq!(History::of(cluster, "web").most(is_live), 1);
}

#[test]
fn purging_a_job_that_waits_for_a_node_leaves_no_evaluation_and_no_writes() {
    let outage = Outage::start(&json!({"disconnect": {"lostAfter": "4s"}}));
    let cluster = &outage.cluster;
    wait_for("the wait to begin", || cluster.allocations("web").len() == 2);
    cluster.orchctl("delete job web").ok();
    let purged = cluster.etcd.revision();
    let quiet = cluster.wait_quiet();
    holds_for(3, "nothing is written when the wait would have ended", || cluster.etcd.revision() == quiet);
    let mut later = writes(cluster).into_iter().filter(|write| write.revision > purged && write.value.is_some());
    assert!(later.all(|write| !write.key.starts_with("evaluations/")));
    assert_eq!(cluster.etcd.keys("evaluations/"), [""; 0]);

    outage.link.reconnect();
    wait_for("the cut-off process to end", || cluster.processes().is_empty());
}

#[test]
fn most_nodes_vanishing_together_slows_replacement_and_says_why() {
    let cluster = Cluster::empty();
    cluster.new_controller().flag("--node-grace", "6s").start();
    let (link, far) = (cluster.etcd_proxy(), ["far-1", "far-2", "far-3"]);
    far.iter().for_each(|name| drop(cluster.new_agent(name).flag("--etcd", link.url()).start()));
    cluster.roll_out(&cluster.web(1, 3));
    cluster.new_agent("near").start();
    let pids = cluster.pids("web");

    link.cut();
    run(&mut cluster.etcd.etcdctl(&["del", "--prefix", "/orch/v1/nodeleases/far-"]), "").ok();
    for name in far {
        let page = || cluster.orchctl(&format!("describe node {name}")).ok();
        wait_for("the reason", || page().contains("most nodes lost their leases together"));
    }
    holds_for(7, "no node is given up after the usual grace", || {
        cluster.list::<Node>().iter().all(|node| node.status.phase != NodePhase::Down)
    });
    link.reconnect();
    far.iter().for_each(|name| cluster.wait_node(name, NodePhase::Ready));
    cluster.assert_settles();
    assert_eq!((cluster.pids("web"), History::of(&cluster, "web").created().len()), (pids, 3));
}
