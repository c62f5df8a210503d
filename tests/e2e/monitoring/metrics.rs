//! The metrics agree with the API.

use serde_json::json;

use super::*;

const MIB: f64 = 1024.0 * 1024.0;

#[test]
fn counts_follow_the_cluster_and_agree_with_a_controller_that_has_just_listed_it() {
    let cluster = Cluster::start(2);
    let leader = cluster.leader();
    cluster.apply(job("web", "service", 3, SLEEP));
    cluster.apply(job("once", "batch", 2, "true"));
    cluster.apply(job("purged", "service", 2, SLEEP));
    let mut huge = job("huge", "service", 4, SLEEP);
    huge["spec"]["groups"][0]["tasks"][0]["resources"]["memory"] = json!("64Gi");
    cluster.apply(huge);
    cluster.wait_running("purged", 2);
    cluster.orchctl("delete job purged").ok();
    cluster.etcd.put("nodes/junk", "not JSON");
    let counts = [
        ("orch_nodes phase=Ready", 2.0),
        ("orch_nodes", 2.0),
        ("orch_jobs phase=Running", 1.0),
        ("orch_jobs phase=Pending", 1.0),
        ("orch_jobs phase=Dead", 1.0),
        ("orch_allocations phase=Running", 3.0),
        ("orch_allocations phase=Complete", 2.0),
        ("orch_allocations", 5.0),
        ("orch_slots state=running", 3.0),
        ("orch_slots state=queued", 4.0),
        ("orch_slots", 7.0),
        ("orch_blocked_jobs", 1.0),
        ("orch_damaged_keys", 1.0),
        ("orch_cluster_offered_cpu_cores", 8.0),
        ("orch_cluster_reserved_cpu_cores", 0.3),
        ("orch_cluster_reserved_memory_bytes", 192.0 * MIB),
        ("orch_controller_ready", 1.0),
        ("orch_queue_depth", 0.0),
        ("orch_commit_pending_decisions", 0.0),
    ];
    wait_metrics(&leader, &counts);
    let follower = cluster.new_controller().start();
    let scrape = wait_metrics(&follower, &counts);
    assert_eq!([scrape.get("orch_leader"), scrape.get("orch_reconcile_duration_seconds_count")], [Some(0.0); 2]);

    let before = Scrape::of(&leader).series.len();
    for number in 0..20 {
        for path in ["/x", "/apis/orch.io/v1/x", "/apis/orch.io/v1/namespaces/default/jobs/x", "/apis/x"] {
            send(cluster.request(&format!("M{number}"), &format!("{path}{number}")));
        }
    }
    let scrape = Scrape::of(&leader);
    scrape.assert_well_formed();
    assert_eq!(scrape.get("orch_api_requests_total method=other"), Some(80.0));
    assert!(scrape.series.len() - before < 25, "requests chose their own labels:\n{}", scrape.text);
    scrape.assert_positive(&[
        "orch_leader",
        "orch_reconcile_duration_seconds_sum loop=scheduler",
        "orch_commit_duration_seconds_sum",
        "orch_commit_changes_total",
        "orch_api_requests_total method=PUT resource=jobs code=201",
        "orch_etcd_size_bytes",
        "orch_watch_lag_seconds",
        "process_resident_memory_bytes",
    ]);

    cluster.agent("node-2").kill_machine();
    let after =
        [("orch_nodes phase=Down", 1.0), ("orch_cluster_offered_cpu_cores", 4.0), ("orch_slots state=running", 3.0)];
    wait_metrics(&follower, &after);
}

#[test]
fn an_agent_shows_what_its_tasks_use_and_forgets_those_that_have_ended() {
    let cluster = Cluster::start(1);
    let agent = cluster.agent("node-1");
    let busy = "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; exec sleep 600";
    cluster.apply(job("web", "service", 1, busy));
    let id = cluster.wait_running("web", 1).remove(0).metadata.name;
    cluster.orchctl(&format!("restart {id}")).ok();
    let own = format!("node=node-1 job_namespace=default job_name=web group=main task=main allocation={id}");
    let [restarts, running] = ["orch_task_restarts_total", "orch_task_running"].map(|name| format!("{name} {own}"));
    let reserved = [("orch_task_reserved_cpu_cores", 0.1), ("orch_node_reserved_memory_bytes", 64.0 * MIB)];
    wait_metrics(&agent, &[(&restarts, 1.0), (&running, 1.0), ("orch_agent_unsent_reports", 0.0)]);
    wait_for("the task's CPU time", || Scrape::of(&agent).get("orch_task_cpu_seconds_total") > Some(0.0));
    let scrape = wait_metrics(&agent, &reserved);
    scrape.assert_well_formed();
    scrape.assert_positive(&[
        "orch_task_used_memory_bytes",
        "orch_node_used_memory_bytes",
        "orch_node_cpu_seconds_total",
    ]);
    assert_eq!(scrape.get("orch_agent_driver_available"), Some(1.0));

    cluster.orchctl("stop job web").ok();
    let scrape = wait_metrics(&agent, &[("orch_node_reserved_memory_bytes", 0.0)]);
    assert!(!scrape.text.contains(&id), "{}", scrape.text);
}

#[test]
fn a_decision_that_loses_a_race_is_counted() {
    let cluster = Cluster::start(0);
    let (leader, mut attempts) = (cluster.leader(), 0);
    crate::spine::add_vast_node(&cluster);
    // A large plan takes several transactions, each guarded on the job as it was.
    wait_for("a conflict", || {
        attempts += 1;
        cluster.apply(job(&format!("many-{attempts}"), "service", 5000, SLEEP));
        let key = format!("jobs/default/many-{attempts}");
        let stored = cluster.etcd.get(&key).unwrap();
        (0..20).for_each(|_| cluster.etcd.put(&key, &stored));
        Scrape::of(&leader).get("orch_reconcile_conflicts_total loop=scheduler") > Some(0.0)
    });
}
