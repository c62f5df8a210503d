//! System jobs roll out as services do, one instance to a node.

use orch::model::{DeploymentPhase, JobVersion};
use serde_json::json;

use crate::harness::*;
use crate::history::{History, serves};
use crate::scenario::*;

#[test]
fn a_system_job_tries_a_canary_and_then_rolls_node_by_node() {
    let cluster = Cluster::start(3);
    cluster.roll_out(&cluster.system_web(1));
    let start = cluster.etcd.revision();
    cluster.roll_out(&with_update(cluster.system_web(2), json!({"canary": 1})));
    cluster.wait_quiet();
    assert_eq!(cluster.editions(), [1, 1, 2]);

    cluster.orchctl("rollout promote job/web").ok();
    cluster.wait_rollout(2, DeploymentPhase::Successful);
    cluster.roll_out(&with_update(cluster.system_web(3), json!({"canary": 1, "autoPromote": true})));
    cluster.wait_editions(&[3, 3, 3]);
    let history = History::of(&cluster, "web").since(start);
    assert_eq!(history.fewest(serves), 2);
}

#[test]
fn a_system_jobs_new_process_starts_only_when_the_old_one_has_exited() {
    let cluster = Cluster::start(1);
    cluster.roll_out(&lingering(&cluster, cluster.system_web(1)));
    cluster.apply(cluster.system_web(2));
    wait_for("the new one to say why it waits", || {
        assert_eq!(cluster.editions(), [1]);
        cluster.rollout(2).message.contains("of the same group to end")
    });
    holds_for(1, "only the old one runs", || cluster.editions() == [1]);
    cluster.let_exit();
    cluster.wait_rollout(2, DeploymentPhase::Successful);
    assert_eq!(cluster.editions(), [2]);
}

#[test]
fn a_bad_version_of_a_system_job_reaches_max_parallel_nodes_and_is_reverted() {
    let cluster = Cluster::start(3);
    cluster.roll_out(&cluster.system_web(1));
    let (start, pids) = (cluster.etcd.revision(), cluster.pids("web"));
    cluster.hold("2");
    let update = json!({"maxParallel": 2, "healthyDeadline": "1s", "autoRevert": true});
    cluster.apply(with_update(cluster.system_web(2), update));
    cluster.wait_rollout(2, DeploymentPhase::Failed);
    cluster.wait_rollout(3, DeploymentPhase::Successful);
    cluster.wait_editions(&[1, 1, 1]);
    assert_eq!(pids.into_iter().filter(|pid| is_alive(*pid)).count(), 1);
    assert_eq!(History::of(&cluster, "web").since(start).fewest(serves), 1);
}

#[test]
fn a_cordoned_node_keeps_its_version_as_the_diff_says_and_catches_up_later() {
    let cluster = Cluster::start(2);
    let web = |edition| {
        with_group(
            cluster.system_web(edition),
            json!({"constraints": [{"attribute": "attr.kernel.name", "value": "linux"}]}),
        )
    };
    cluster.roll_out(&web(1));
    cluster.orchctl("cordon node-2").ok();
    let diff = cluster.orchctl_with("diff -f -", web(2));
    assert!(diff.code == 1 && diff.stdout.contains("main: 1 to replace"), "{diff:?}");
    assert!(diff.stdout.lines().any(|line| line.contains("node-2") && line.contains("stays at version 1")), "{diff:?}");

    cluster.roll_out(&web(2));
    cluster.assert_settles();
    assert_eq!(cluster.editions(), [1, 2]);
    assert!(
        cluster
            .tasks("web")
            .iter()
            .all(|task| (task.var("EDITION") == "1") == (task.var("ORCH_NODE_NAME") == "node-2"))
    );
    cluster.orchctl("uncordon node-2").ok();
    cluster.wait_editions(&[2, 2]);
    assert_eq!(cluster.job("web")["status"]["version"], 2);
}

#[test]
fn a_constrained_system_job_differs_neither_from_its_file_nor_from_its_export() {
    let cluster = Cluster::start(2);
    let web =
        with_group(cluster.system_web(1), json!({"constraints": [{"attribute": "node.name", "value": "node-1"}]}));
    cluster.roll_out(&web);
    let (revision, pids) = (cluster.wait_quiet(), cluster.pids("web"));
    let exports = ["get job web -o yaml", "get job web --version 1 -o json"].map(|line| cluster.orchctl(line).ok());
    for copy in exports.into_iter().chain([web.to_string()]) {
        assert_eq!(cluster.orchctl_with("diff -f -", &copy).ok(), "");
        assert_eq!(cluster.apply(&copy), "job/web unchanged\n");
    }
    assert_eq!((cluster.etcd.revision(), cluster.pids("web")), (revision, pids));
    assert_eq!((cluster.list::<JobVersion>().len(), cluster.hosts("web")), (1, vec!["node-1".to_owned()]));
}

#[test]
fn a_version_that_the_nodes_cannot_run_blocks_says_why_and_fails() {
    let cluster = Cluster::start(2);
    cluster.roll_out(&cluster.system_web(1));
    let pids = cluster.pids("web");
    let misspelt = with_group(cluster.system_web(2), json!({"volumes": [{"name": "v", "source": "dtaa"}]}));
    let why = "a missing host volume dtaa ruled out 2 of 2 nodes";
    assert!(cluster.orchctl_with("diff -f -", &misspelt).stdout.contains(why));
    cluster.apply(&misspelt);
    wait_for("the rollout to say why it waits", || cluster.rollout(2).message.contains(why));

    let deadlines = json!({"healthyDeadline": "1s", "progressDeadline": "3s"});
    cluster.apply(with_update(misspelt, deadlines));
    let failed = cluster.wait_rollout(3, DeploymentPhase::Failed);
    assert!(failed.message.contains(why), "{failed:?}");
    cluster.assert_settles();
    assert_eq!((cluster.pids("web"), cluster.job("web")["status"]["stableVersion"].take()), (pids, json!(1)));
}
