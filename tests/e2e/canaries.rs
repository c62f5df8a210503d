//! Canaries, their promotion, and going back when a version is bad.

use orch::model::{Allocation, DeploymentPhase, JobVersion, Role, VersionCause};
use serde_json::{Value, json};

use crate::harness::*;
use crate::history::{History, serves};
use crate::scenario::*;

fn two_groups(cluster: &Cluster, edition: u32, update: Value) -> Value {
    with_update(with_groups(cluster.web(edition, 2), &["front", "back"]), update)
}

fn wait_healthy_canaries(cluster: &Cluster, group: &str, count: u32) {
    wait_for(&format!("{count} healthy canaries of {group}"), || cluster.rollout(2).groups[group].healthy == count);
}

#[test]
fn waiting_for_a_person_does_not_count_against_the_progress_deadline() {
    let cluster = Cluster::start(1);
    cluster.roll_out(&two_groups(&cluster, 1, json!({})));
    cluster.hold("2-back");
    cluster.apply(two_groups(&cluster, 2, json!({"canary": 1, "healthyDeadline": "9s", "progressDeadline": "10s"})));
    wait_healthy_canaries(&cluster, "front", 1);
    cluster.release("2-back");
    wait_healthy_canaries(&cluster, "back", 1);
    holds_for(11, "the rollout waits", || cluster.rollout(2).phase == DeploymentPhase::Running);
    assert_eq!(cluster.editions(), [1, 1, 1, 1, 2, 2]);

    cluster.orchctl("rollout promote job/web").ok();
    cluster.wait_rollout(2, DeploymentPhase::Successful);
    cluster.wait_editions(&[2; 4]);
}

#[test]
fn one_group_can_be_promoted_while_another_is_not_ready() {
    let cluster = Cluster::start(1);
    cluster.roll_out(&two_groups(&cluster, 1, json!({})));
    cluster.hold("2-back");
    cluster.apply(two_groups(&cluster, 2, json!({"canary": 1})));
    wait_healthy_canaries(&cluster, "front", 1);
    assert!(cluster.orchctl("rollout promote job/web").err().contains("group back has 0 of 1 canaries healthy"));

    cluster.orchctl("rollout promote job/web --group front").ok();
    cluster.release("2-back");
    wait_healthy_canaries(&cluster, "back", 1);
    cluster.wait_quiet();
    let old: Vec<Process> = cluster.tasks("web").into_iter().filter(|task| task.var("EDITION") == "1").collect();
    assert_eq!(old.iter().map(|task| task.var("ORCH_GROUP_NAME")).collect::<Vec<_>>(), ["back", "back"]);
    assert_eq!(cluster.rollout(2).phase, DeploymentPhase::Running);

    cluster.orchctl("rollout promote job/web --group back").ok();
    cluster.wait_rollout(2, DeploymentPhase::Successful);
    cluster.wait_editions(&[2; 4]);
}

#[test]
fn automatic_promotion_waits_for_the_canaries_of_every_group() {
    let cluster = Cluster::start(1);
    cluster.roll_out(&two_groups(&cluster, 1, json!({})));
    cluster.hold("2-back");
    cluster.apply(two_groups(&cluster, 2, json!({"canary": 1, "autoPromote": true})));
    wait_healthy_canaries(&cluster, "front", 1);
    cluster.release("2-back");
    cluster.wait_rollout(2, DeploymentPhase::Successful);
    cluster.wait_editions(&[2; 4]);

    let history = History::of(&cluster, "web");
    let first_stop = history.first(|moment| moment.count(|one| one.spec.stop.is_some()) > 0);
    assert_eq!(first_stop.count(|one| serves(one) && one.spec.job_ref.version == 2), 2);
}

#[test]
fn a_canary_that_dies_stops_counting_and_is_replaced_or_fails_the_rollout() {
    let cluster = Cluster::start(1);
    cluster.roll_out(&cluster.web(1, 1));
    let old = cluster.pids("web");
    let policies = json!({"restart": {"attempts": 0}, "reschedule": {"attempts": 1, "delay": "100ms"}});
    cluster.roll_out(&with_update(with_group(cluster.web(2, 1), policies), json!({"canary": 1})));
    let first = cluster.holder(Role::Canary);

    cluster.hold("2");
    cluster.kill_task(&first);
    wait_for("another canary", || cluster.holder(Role::Canary).metadata.name != first.metadata.name);
    wait_healthy_canaries(&cluster, "main", 0);
    assert!(cluster.orchctl("rollout status job/web --watch=false").ok().contains("0/1 canaries healthy"));
    assert!(cluster.orchctl("rollout promote job/web").err().contains("0 of 1 canaries healthy"));

    cluster.release("2");
    wait_healthy_canaries(&cluster, "main", 1);
    cluster.kill_task(&cluster.holder(Role::Canary));
    cluster.wait_rollout(2, DeploymentPhase::Failed);
    assert!(cluster.orchctl("rollout promote job/web").err().contains("orchctl rollout undo"));
    assert_eq!(cluster.pids("web"), old);
}

#[test]
fn a_version_that_can_never_start_fails_by_its_deadline_and_reverts_unaided() {
    let cluster = Cluster::start(1);
    let web = with_update(cluster.web(1, 2), json!({"canary": 1, "autoPromote": true, "autoRevert": true}));
    cluster.roll_out(&web);
    let (start, pids) = (cluster.etcd.revision(), cluster.pids("web"));
    let mut broken = with_update(web.clone(), json!({"healthyDeadline": "3s"}));
    group(&mut broken)["tasks"][0]["process"] = json!({"command": "/no/such/program"});
    cluster.apply(broken);

    let message = cluster.wait_rollout(2, DeploymentPhase::Failed).message;
    assert!(message.contains("/no/such/program") && message.contains("reverting to version 1"), "{message}");
    cluster.wait_rollout(3, DeploymentPhase::Successful);
    cluster.assert_settles();
    assert_eq!(cluster.apply(web), "job/web unchanged\n");
    assert_eq!((History::of(&cluster, "web").since(start).fewest(serves), cluster.pids("web")), (2, pids));
    assert!(cluster.orchctl("get events").ok().contains("/no/such/program"));
}

#[test]
fn a_revert_skips_canaries_and_waits_for_nobody() {
    let cluster = Cluster::start(1);
    let web = |edition| with_update(cluster.web(edition, 3), json!({"canary": 1, "autoRevert": true}));
    (1..=2).for_each(|edition| cluster.roll_out(&web(edition)));
    cluster.hold("2-1");
    cluster.orchctl("rollout promote job/web").ok();
    cluster.wait_editions(&[1, 2, 2]);
    let start = cluster.etcd.revision();

    cluster.orchctl("rollout fail job/web").ok();
    cluster.wait_rollout(3, DeploymentPhase::Successful);
    cluster.wait_editions(&[1, 1, 1]);
    let revert = cluster.find::<JobVersion>("web.v3").unwrap().spec;
    assert_eq!((revert.cause, revert.restores), (VersionCause::Revert, Some(1)));
    let history = History::of(&cluster, "web").since(start);
    assert_eq!((history.most(Allocation::should_run), history.fewest(serves)), (3, 2));
}
