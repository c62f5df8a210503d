//! The fleet that the benchmarks use.

use std::collections::BTreeSet;
use std::process::Command;

use orch::model::{AllocationPhase, Health, NodePhase};
use serde_json::json;

use crate::harness::{Background, Cluster, Signal, job, run, wait_for};

#[test]
fn simulated_agents_take_a_job_through_its_life_and_start_nothing() {
    let cluster = Cluster::start(0);
    let (home, mark) = (cluster.dir().join("fleet"), cluster.dir().join("ran"));
    std::fs::create_dir(&home).unwrap();
    let mut command = Command::new(cluster.binary("orchd"));
    command.args(["simulate-agents", "--agents", "3", "--etcd", &cluster.etcd.url()]).current_dir(&home);
    let mut fleet = Background::start(&mut command, "");
    (1..=3).for_each(|number| cluster.wait_node(&format!("simulated-{number}"), NodePhase::Ready));
    let refusal = run(&mut command, "").err();
    assert!(refusal.contains("is held by another agent"), "{refusal}");

    let script = format!("touch {}; exec sleep 600", mark.display());
    let mut web = job("web", "service", 4, &script);
    let group = &mut web["spec"]["groups"][0];
    group["ports"] = json!([{"name": "http"}]);
    group["services"] = json!([{"name": "web", "port": "http", "checks": [{"http": {"path": "/"}}]}]);
    let healthy = || -> BTreeSet<_> {
        let running = cluster.allocations_in("web", AllocationPhase::Running).into_iter();
        running.filter(|it| it.status.as_ref().unwrap().health == Health::Healthy).map(|it| it.metadata.name).collect()
    };
    cluster.apply(&web);
    wait_for("four healthy instances", || healthy().len() == 4);
    let first = healthy();

    web["spec"]["groups"][0]["tasks"][0]["env"] = json!({"EDITION": "2"});
    cluster.apply(&web);
    wait_for("four new healthy instances", || healthy().difference(&first).count() == 4);

    // More jobs than an agent caches versions of, arriving together.
    fleet.signal(Signal::STOP);
    let names: Vec<_> = (0..30).map(|number| format!("once-{number}")).collect();
    cluster
        .apply(names.iter().map(|name| job(name, "batch", 1, &script).to_string()).collect::<Vec<_>>().join("\n---\n"));
    fleet.signal(Signal::CONT);
    for name in &names {
        wait_for("the batch job to complete", || cluster.allocations_in(name, AllocationPhase::Complete).len() == 1);
    }

    assert!(cluster.processes().iter().all(|process| process.pid == fleet.pid()));
    cluster.orchctl("stop job web").ok();
    wait_for("all to be complete", || cluster.allocations_in("web", AllocationPhase::Complete).len() == 8);
    cluster.assert_settles();
    assert!(!mark.exists() && home.read_dir().unwrap().next().is_none());

    fleet.signal(Signal::TERM);
    let log = fleet.finish();
    assert!(log.code == 0 && !log.stderr.contains("WARN"), "{}", log.stderr);
}
