//! Readiness tells the truth, and a controller leaves in good order.

use super::*;

fn probe(cluster: &Cluster, daemon: &Daemon) -> Output {
    cluster.orchd(&format!("probe {}/readyz --timeout 1m", daemon.url()))
}

#[track_caller]
fn wait_unready(cluster: &Cluster, daemon: &Daemon, why: &str) {
    wait_for(&format!("{} to be unready because {why:?}", daemon.name), || {
        let answer = probe(cluster, daemon);
        answer.code == 1 && answer.stderr.contains("503") && answer.stderr.contains(why)
    });
}

#[test]
fn neither_daemon_is_ready_without_etcd_and_both_still_show_metrics() {
    let cluster = Cluster::stopped(Setup::default());
    let link = cluster.etcd_proxy();
    let controller = cluster.new_controller().flag("--etcd", link.url()).spawn();
    let agent = cluster.new_agent("ash").flag("--etcd", link.url()).spawn();
    wait_unready(&cluster, &controller, "etcd");
    wait_unready(&cluster, &agent, "not registered");

    cluster.etcd.start();
    for fail in [Proxy::cut, Proxy::stall] {
        wait_for("both to be ready", || [&controller, &agent].iter().all(|daemon| probe(&cluster, daemon).code == 0));
        wait_metrics(&controller, &[("orch_etcd_up", 1.0), ("orch_nodes", 1.0)]);
        fail(&link);
        wait_unready(&cluster, &controller, "etcd");
        wait_unready(&cluster, &agent, "");
        let scrape = wait_metrics(&controller, &[("orch_etcd_up", 0.0), ("orch_controller_ready", 0.0)]);
        assert_eq!([scrape.get("orch_etcd_size_bytes"), scrape.get("orch_watch_lag_seconds")], [None; 2]);
        scrape.assert_well_formed();
        wait_metrics(&agent, &[("orch_agent_ready", 0.0)]).assert_positive(&["orch_agent_etcd_silence_seconds"]);
        cluster.orchd(&format!("probe {}/healthz --timeout 1m", controller.url())).ok();
        link.reconnect();
    }

    controller.pause();
    let silent = cluster.orchd(&format!("probe {}/healthz --timeout 200ms", controller.url()));
    assert!(silent.err().contains("did not answer within 200ms"));
    controller.kill();
    assert!(probe(&cluster, &controller).err().contains("cannot reach"));
}

#[test]
fn a_full_etcd_shows_in_the_metrics_and_leaves_a_controller_ready() {
    let cluster = Cluster::stopped(Setup::default());
    cluster.etcd.set_flag("--quota-backend-bytes", 1 << 20);
    cluster.etcd.start();
    let controller = cluster.new_controller().flag("--etcd-quota", "1Mi").start();
    wait_metrics(&controller, &[("orch_etcd_full", 0.0), ("orch_etcd_quota_bytes", f64::from(1 << 20))]);
    let ballast = "x".repeat(300 << 10);
    wait_for("etcd to fill up", || {
        run(&mut cluster.etcd.etcdctl(&["put", "/ballast"]), &ballast).stderr.contains("space exceeded")
    });
    let scrape = wait_metrics(&controller, &[("orch_etcd_full", 1.0), ("orch_controller_ready", 1.0)]);
    assert!(scrape.get("orch_etcd_size_bytes") > Some(f64::from(300 << 10)));
    probe(&cluster, &controller).ok();
}

#[test]
fn a_leader_hands_over_at_once_and_serves_unready_through_its_delay() {
    let cluster = Cluster::empty();
    // Only giving the lease up can let another lead within a test's deadline, and the first is still there to see it.
    let first = cluster.new_controller().flag("--lease-ttl", "1h").flag("--shutdown-delay", "1h").start();
    assert_eq!(cluster.leader().name, first.name);
    let second = cluster.new_controller().flag("--lease-ttl", "1h").start();
    let watch = cluster.orchctl_background("get jobs -w");
    cluster.apply(job("early", "service", 1, SLEEP));
    watch.wait_for_output("early");

    signal(first.pid(), Signal::TERM);
    wait_metrics(&second, &[("orch_leader", 1.0)]);
    wait_metrics(&first, &[("orch_leader", 0.0), ("orch_controller_ready", 0.0)]);
    wait_unready(&cluster, &first, "shutting down");
    assert_eq!(cluster.etcd.keys("controllers/").len(), 1);
    assert_eq!(cluster.url(), first.url());
    cluster.apply(job("late", "service", 1, SLEEP));
    assert!(cluster.orchctl("get jobs").ok().contains("late"));
    first.kill();

    // Without a delay it ends, though one client watches and another has sent half a request.
    let third = cluster.new_controller().start();
    let watch = cluster.request("GET", "jobs?watch=true").send().unwrap();
    assert_eq!(watch.url().port(), Some(second.port));
    let mut half = std::net::TcpStream::connect(("127.0.0.1", second.port)).unwrap();
    std::io::Write::write_all(&mut half, b"GET /healthz HTTP/1.1\r\n").unwrap();
    second.terminate().ok();
    wait_metrics(&third, &[("orch_leader", 1.0)]);
    assert!(watch.text().unwrap().contains("late"), "the watch was not ended in good order");
}

#[test]
fn a_controller_whose_watch_alone_has_stalled_is_not_ready() {
    let cluster = Cluster::start(0);
    let (watched, spare) = (cluster.etcd_proxy(), cluster.etcd_proxy());
    // The controller notices by itself in the end and lists again, and on a slow machine that can come first.
    wait_some("a probe to catch the stall", || {
        watched.reconnect();
        spare.cut();
        let controller = cluster.new_controller().flag("--etcd", format!("{},{}", watched.url(), spare.url())).start();
        let lists = Scrape::of(&controller).get("orch_watch_lists_total");
        spare.reconnect();
        watched.stall();
        cluster.etcd.put("sync", "{}");
        let is_caught = wait_some("the controller to notice", || match probe(&cluster, &controller) {
            answer if answer.stderr.contains("behind etcd") => Some(true),
            _ => (Scrape::of(&controller).get("orch_watch_lists_total") > lists).then_some(false),
        });
        wait_for("it to recover", || probe(&cluster, &controller).code == 0);
        controller.kill();
        is_caught.then_some(())
    });
}
