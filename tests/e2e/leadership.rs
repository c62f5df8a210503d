//! The leader and its fence, on an etcd that is late, full or partly away.

use orch::model::Desired;

use crate::harness::*;
use crate::spine::add_vast_node;

const SLEEP: &str = "exec sleep 600";

#[test]
fn a_deposed_leaders_late_transactions_write_nothing() {
    const COUNT: u32 = 3000;
    let cluster = Cluster::empty();
    let link = cluster.etcd_proxy();
    let deposed = cluster.new_controller().flag("--etcd", link.url()).start();
    assert_eq!(cluster.leader().name, deposed.name);
    add_vast_node(&cluster);

    // The apply gets through, and the plan's first transaction is held on its way.
    link.stall_after(200 << 10);
    cluster.apply(job("many", "service", COUNT, SLEEP));
    wait_for("the leader's link to stall", || link.is_stalled());
    deposed.pause();
    let successor = cluster.new_controller().start();
    wait_for("the successor to finish", || cluster.job("many")["status"]["groups"]["main"]["starting"] == COUNT);

    link.reconnect();
    deposed.resume();
    wait_for("the old leader to rejoin", || cluster.etcd.keys("controllers/").len() == 2);
    cluster.assert_settles();
    assert_eq!(cluster.leader().name, successor.name);
    let allocations = cluster.allocations("many");
    assert!(allocations.iter().map(|one| one.spec.index).eq(0..COUNT));
    assert!(allocations.iter().all(|one| one.spec.desired == Desired::Run));
}

#[test]
fn a_leader_hands_over_on_sigterm_without_waiting_for_its_lease() {
    let cluster = Cluster::empty();
    let first = cluster.new_controller().flag("--lease-ttl", "1h").start();
    assert_eq!(cluster.leader().name, first.name);
    let second = cluster.new_controller().start();
    first.terminate().ok();
    assert_eq!(cluster.leader().name, second.name);
}

#[test]
fn a_dead_etcd_address_among_live_ones_holds_nothing_up() {
    let cluster = Cluster::empty();
    let dead = || format!("http://127.0.0.1:{}", cluster.port());
    let addresses = format!("{},{},{}", dead(), cluster.etcd.url(), dead());
    cluster.new_controller().flag("--etcd", &addresses).start();
    cluster.new_agent("ash").flag("--etcd", &addresses).start();
    cluster.orchctl_with("apply --wait -f -", job("web", "service", 2, SLEEP)).ok();
    cluster.assert_settles();
}

#[test]
fn a_full_etcd_stops_no_task_and_work_resumes_once_it_has_room() {
    let cluster = Cluster::stopped(Setup::default());
    cluster.etcd.set_flag("--quota-backend-bytes", 4 << 20);
    cluster.etcd.start();
    cluster.new_controller().flag("--compact-every", "1s").start();
    cluster.start_agents(1);
    cluster.orchctl_with("apply --wait -f -", job("web", "service", 2, SLEEP)).ok();
    cluster.orchctl_with("apply --wait -f -", job("doomed", "service", 1, SLEEP)).ok();
    let pids = cluster.pids("web");

    let (mut written, ballast) = (0, "x".repeat(300 << 10));
    wait_for("etcd to fill up", || {
        written += 1;
        let mut put = cluster.etcd.etcdctl(&["put", &format!("/ballast/{written}")]);
        run(&mut put, &ballast).stderr.contains("space exceeded")
    });
    assert!(cluster.orchctl("scale job/web --count 3").err().contains("out of space"));
    // The delete lands, and the scheduler then finds that it cannot write the stops.
    cluster.orchctl("delete job doomed").ok();
    wait_for("GC to delete what it can", || cluster.etcd.get("jobstatus/default/doomed").is_none());
    assert_eq!(send(http().get(cluster.url() + "/readyz")).code, 200);

    run(&mut cluster.etcd.etcdctl(&["del", "--prefix", "/ballast/"]), "").ok();
    wait_for("compaction to make room", || {
        run(&mut cluster.etcd.etcdctl(&["defrag"]), "");
        std::fs::metadata(cluster.etcd.data_dir.join("member/snap/db")).is_ok_and(|file| file.len() < 1 << 20)
    });
    run(&mut cluster.etcd.etcdctl(&["alarm", "disarm"]), "").ok();
    cluster.orchctl("scale job/web --count 3 --wait").ok();
    wait_for("the deleted job to stop", || cluster.tasks("doomed").is_empty());
    cluster.assert_settles();
    let now = cluster.pids("web");
    assert!(now.len() == 3 && pids.iter().all(|pid| now.contains(pid)), "{pids:?} became {now:?}");
}

#[test]
fn doctor_and_a_new_controller_say_that_etcd_is_full() {
    let cluster = Cluster::stopped(Setup::default());
    cluster.etcd.set_flag("--quota-backend-bytes", 1 << 20);
    cluster.etcd.start();
    let controller = cluster.new_controller().start();
    cluster.orchctl("doctor").ok();
    let ballast = "x".repeat(300 << 10);
    wait_for("etcd to fill up", || {
        run(&mut cluster.etcd.etcdctl(&["put", "/orch/v1/ballast"]), &ballast).stderr.contains("space exceeded")
    });
    assert!(cluster.orchctl("doctor").stdout.contains("out of space"));

    controller.terminate().ok();
    controller.spawn();
    wait_for("the controller to say why it cannot lead", || controller.log().contains("cannot stand for election"));
    wait_for("doctor to say it once", || cluster.orchctl("doctor").stdout.matches("no controller leads").count() == 1);
}

#[test]
fn doctor_names_a_leader_key_written_by_hand_and_finds_the_leader_of_an_emptied_etcd() {
    let cluster = Cluster::start(0);
    cluster.orchctl("doctor").ok();
    cluster.etcd.put("leader", "junk");
    assert!(cluster.orchctl("doctor").stdout.contains("the key leader has no lease"));

    run(&mut cluster.etcd.etcdctl(&["del", "--prefix", "/orch/v1/"]), "").ok();
    wait_for("doctor to find the leader", || cluster.orchctl("doctor").stdout.contains("No problems found"));
}
