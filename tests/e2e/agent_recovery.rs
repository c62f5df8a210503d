//! The agent's own restarts, its node's key, and life without etcd.

use std::fs;
use std::process::Command;

use orch::model::AllocationPhase::{Complete, Failed};
use orch::model::Health;
use serde_json::json;

use crate::agent_rig::{Rig, found_cluster, group, task};
use crate::harness::{Cluster, Process, Signal, holds_for, http, is_alive, run, send, signal, wait_for};

const SLEEP: &str = "exec sleep 600";

#[test]
fn after_kill_9_the_agent_reattaches_and_learns_of_exits_that_it_missed() {
    let rig = Rig::start();
    let mut checked = group("while :; do echo more; sleep 0.05; done");
    checked["services"] = json!([{"name": "s", "checks": [{"command": {"command": "true"}, "timeout": "1m"}]}]);
    let mut survivor = rig.run("service", &checked);
    let finisher = rig.run("batch", &group("echo once; until [ -e go ]; do sleep 0.05; done"));
    let crasher = rig.run("service", &group(SLEEP));
    signal(crasher.wait_run(0), Signal::KILL);
    let (finisher_pid, crasher_pid) = (finisher.wait_run(0), crasher.wait_run(1));
    survivor.wait_health(Health::Healthy);
    let report = format!("/orch/v1/allocstatus/node/default/{}", survivor.id);
    let stored = || run(&mut rig.cluster.etcd.etcdctl(&["get", &report, "-w", "json"]), "").json()["kvs"].clone();
    let before = stored();

    rig.agent.kill();
    fs::write(finisher.file("go"), "").unwrap();
    signal(crasher_pid, Signal::KILL);
    wait_for("two exits", || !is_alive(finisher_pid) && !is_alive(crasher_pid));
    rig.agent.start();

    assert_eq!(finisher.wait_phase(Complete).tasks["main"].exit_code, Some(0));
    assert_eq!(finisher.log(""), "once\n");
    crasher.wait_run(2);
    let (pid, logged) = (survivor.wait_run(0), survivor.log("").len());
    wait_for("more output", || survivor.log("").len() > logged);
    assert!(is_alive(pid));
    assert_eq!(stored(), before, "the survivor's report was written again");

    survivor.stop();
    survivor.wait_phase(Complete);
    assert!(!is_alive(pid));
}

#[test]
fn an_agent_adopts_the_tasks_that_survived_its_absence_and_restarts_the_one_that_vanished() {
    let rig = Rig::start();
    let mut three = group(SLEEP);
    three["tasks"].as_array_mut().unwrap().extend([task("second", SLEEP), task("third", SLEEP)]);
    let work = rig.run("service", &three);
    let before = work.wait_health(Health::Healthy).tasks;

    rig.agent.terminate().ok();
    let pid = before["main"].pid.unwrap();
    signal(Process::read(pid).unwrap().parent, Signal::KILL);
    signal(pid, Signal::KILL);
    wait_for("the process to go", || !is_alive(pid));
    rig.agent.start();

    assert_ne!(work.wait_run(1), pid);
    let after = work.wait_health(Health::Healthy).tasks;
    assert_eq!([&after["second"], &after["third"]], [&before["second"], &before["third"]]);
    assert!(after["main"].events.iter().any(|event| event.message.contains("was lost")), "{after:?}");
    assert_eq!(rig.cluster.pids("job").len(), 3);
}

#[test]
fn agents_killed_in_the_middle_of_starting_work_start_nothing_twice() {
    let rig = Rig::start();
    rig.agent.kill();
    let batch: Vec<_> = (0..30).map(|_| rig.run("batch", &group("echo ran"))).collect();
    // As an agent leaves it that dies before its first write.
    fs::create_dir(batch[0].folder()).unwrap();
    let begun = || batch.iter().filter(|work| work.file("").exists()).count();
    for goal in [1, 8, 16, 24] {
        rig.agent.spawn();
        wait_for("more starts", || {
            assert!(rig.agent.is_running(), "{}", rig.agent.log());
            begun() >= goal
        });
        rig.agent.kill();
    }
    rig.agent.start();
    for work in &batch {
        assert_eq!((work.wait_phase(Complete).tasks["main"].restarts, work.log("").as_str()), (0, "ran\n"));
    }
}

#[test]
fn a_task_whose_shim_is_killed_is_ended_before_it_starts_again() {
    let rig = Rig::start();
    let work = rig.run("service", &group("(setsid sleep 600 &); exec env -i sleep 600"));
    let pid = work.wait_run(0);
    wait_for("two sleepers", || rig.cluster.processes().iter().filter(|it| it.name == "sleep").count() == 2);
    let tree = rig.cluster.processes();

    signal(Process::read(pid).unwrap().parent, Signal::KILL);
    work.wait_run(1);
    assert!(tree.iter().all(|process| !is_alive(process.pid)));
}

#[test]
fn after_a_reboot_only_system_jobs_restart_before_etcd_has_said_that_the_work_is_still_here() {
    let rig = Rig::start();
    let (stays, mut moves) =
        (rig.run("service", &group(SLEEP)), rig.run("service", &group("echo ran; exec sleep 600")));
    stays.wait_run(0);
    moves.wait_output("ran");
    moves.wait_run(0);
    rig.agent.kill_machine();
    moves.stop();
    rig.agent.start();
    moves.wait_phase(Complete);
    assert_eq!(moves.log(""), "ran\n");
    stays.wait_run(1);

    let system = rig.run("system", &group(SLEEP));
    system.wait_run(0);
    rig.agent.kill_machine();
    rig.cluster.etcd.kill();
    rig.agent.spawn();
    wait_for("a restart without etcd", || !rig.cluster.pids("job").is_empty());
    holds_for(2, "the service waits for etcd", || rig.cluster.pids("job").len() == 1);
    let without_etcd = rig.cluster.pids("job");
    rig.cluster.etcd.start();
    assert_eq!([system.wait_run(1)], *without_etcd);
    assert!(is_alive(stays.wait_run(2)));
}

#[test]
fn work_of_which_the_record_is_lost_is_ended_and_failed_instead_of_run_again() {
    let rig = Rig::start();
    let [intact, damaged, wiped] = [(); 3].map(|()| rig.run("service", &group(SLEEP)));
    let finished = rig.run("batch", &group("true"));
    let ([pid, ..], done) = ([&intact, &damaged, &wiped].map(|work| work.wait_run(0)), finished.wait_phase(Complete));

    rig.agent.kill();
    fs::write(damaged.folder().join("state.json"), "{\"assign").unwrap();
    fs::remove_dir_all(wiped.folder()).unwrap();
    fs::remove_dir_all(finished.folder()).unwrap();
    rig.agent.start();
    for work in [&damaged, &wiped] {
        assert!(work.wait_phase(Failed).message.contains("no record"));
    }
    assert_eq!(rig.cluster.pids("job"), [pid]);
    assert_eq!((finished.status(), finished.folder().exists()), (done, false));
    damaged.delete();
    wait_for("the damaged folder to go", || !damaged.folder().exists());
}

#[test]
fn a_key_that_went_while_the_agent_was_away_stops_its_task_and_an_undecodable_one_does_not() {
    let rig = Rig::start();
    let [deleted, garbled] = [(); 2].map(|()| rig.run("service", &group(SLEEP)));
    let [_, pid] = [&deleted, &garbled].map(|work| work.wait_run(0));
    rig.agent.terminate().ok();
    deleted.delete();
    rig.cluster.etcd.put(&garbled.key(), "not JSON");
    rig.agent.start();
    wait_for("the folder to go", || !deleted.folder().exists());
    holds_for(1, "the other task runs", || rig.cluster.pids("job") == [pid]);
}

#[test]
fn an_emptied_etcd_or_another_cluster_stops_no_task() {
    let rig = Rig::start();
    let work = rig.run("service", &group(SLEEP));
    let pid = work.wait_run(0);
    run(&mut rig.cluster.etcd.etcdctl(&["del", "--prefix", "/orch/"]), "").ok();
    wait_for("the agent to notice", || rig.agent.log().contains("etcd holds no cluster"));
    found_cluster(&rig.cluster, "second");
    wait_for("the agent to say why", || rig.agent.log().contains("another cluster"));
    rig.run("batch", &group("true")).wait_phase(Complete);
    holds_for(1, "the task runs", || is_alive(pid));
}

#[test]
fn after_etcd_is_restored_newer_work_stops_and_older_work_is_reported_as_it_now_is() {
    let rig = Rig::start();
    let (etcd, backup) = (&rig.cluster.etcd, rig.cluster.dir().join("backup"));
    let older = rig.run("service", &group(SLEEP));
    let pid = older.wait_run(0);
    etcd.kill();
    run(Command::new("cp").arg("-r").arg(&etcd.data_dir).arg(&backup), "").ok();
    etcd.start();
    signal(pid, Signal::KILL);
    let newer = rig.run("service", &group(SLEEP));
    let (pid, _) = (older.wait_run(1), newer.wait_run(0));

    etcd.kill();
    fs::remove_dir_all(&etcd.data_dir).unwrap();
    fs::rename(backup, &etcd.data_dir).unwrap();
    etcd.start();
    wait_for("the newer work to go", || !newer.folder().exists());
    assert_eq!((older.wait_run(1), rig.cluster.pids("job")), (pid, vec![pid]));
}

#[test]
fn a_node_name_is_refused_to_another_id_and_a_data_folder_to_another_agent() {
    let rig = Rig::start();
    let (node, folder) = (rig.node(), rig.cluster.dir().join("impostor"));
    let refusal = rig.cluster.new_agent("node").flag("--data-dir", folder.display()).spawn().finish().err();
    assert!(refusal.contains("\"node\" is held by another agent") && refusal.contains(node["id"].as_str().unwrap()));
    let refusal =
        rig.cluster.new_agent("other").flag("--data-dir", rig.agent.data_dir.display()).spawn().finish().err();
    assert!(refusal.contains("another agent is using the data folder"), "{refusal}");
    assert_eq!(rig.node(), node);
}

#[test]
fn the_nodes_key_comes_back_after_a_delete_or_a_revoke_and_outlives_sigterm() {
    let rig = Rig::on(Cluster::empty(), |agent| agent.flag("--lease-ttl", "10m"));
    let (node, etcd) = (rig.node(), &rig.cluster.etcd);
    etcd.delete("nodeleases/node");
    assert_eq!(rig.node(), node);

    let stored = run(&mut etcd.etcdctl(&["get", "/orch/v1/nodeleases/node", "-w", "json"]), "").json();
    run(&mut etcd.etcdctl(&["lease", "revoke", &format!("{:x}", stored["kvs"][0]["lease"].as_i64().unwrap())]), "")
        .ok();
    assert_eq!(rig.node(), node);

    rig.agent.terminate().ok();
    assert!(etcd.get("nodeleases/node").is_some());
    rig.agent.set_flag("--datacenter", "moved");
    rig.agent.start();
    wait_for("the same ID to take its key back", || rig.node()["datacenter"] == "moved");
}

#[test]
fn without_an_engine_the_agent_runs_and_the_node_says_why() {
    let cluster = Cluster::empty();
    let host = format!("unix://{}/missing.sock", cluster.dir().display());
    let rig = Rig::on(cluster, |agent| {
        agent.flag("--drivers", "process,docker").env("DOCKER_HOST", &host).flag("--meta", "rack=a=1")
    });
    let node = rig.node();
    assert_eq!(node["drivers"]["process"], json!({"available": true}));
    assert_eq!(node["drivers"]["docker"]["available"], false);
    assert!(node["drivers"]["docker"]["message"].as_str().unwrap().contains(&host), "{node}");
    assert_eq!((&node["attributes"]["kernel.name"], &node["meta"]["rack"]), (&json!("linux"), &json!("a=1")));
    rig.run("batch", &group("true")).wait_phase(Complete);
}

#[test]
fn the_agent_serves_only_this_machine() {
    let rig = Rig::start();
    for (header, value) in [("Host", "example.com"), ("Origin", "http://example.com")] {
        let request = http().get(rig.agent.url() + "/v1/allocations/x/log").header(header, value);
        assert_eq!(send(request).code, 403);
    }
    let refusal = rig.cluster.new_agent("open").flag("--listen", "0.0.0.0:0").spawn().finish().err();
    assert!(refusal.contains("beyond loopback orch needs TLS"), "{refusal}");
}

#[test]
fn a_cut_off_agent_stops_only_the_work_that_asks_for_it_and_says_so_on_return() {
    let cluster = Cluster::empty();
    let link = cluster.etcd_proxy();
    let rig = Rig::on(cluster, |agent| agent.flag("--etcd", link.url()));
    let mut careful = group(SLEEP);
    careful["disconnect"] = json!({"stopAfter": "8s"});
    let (stops, stays) = (rig.run("service", &careful), rig.run("service", &group(SLEEP)));
    let pids = [stops.wait_run(0), stays.wait_run(0)];
    holds_for(9, "a connected agent stops nothing", || is_alive(pids[0]));

    link.stall();
    wait_for("the careful one to stop", || !is_alive(pids[0]));
    link.reconnect();
    assert!(stops.wait_phase(Failed).message.contains("cut off from etcd for 8s"));
    assert_eq!(rig.cluster.pids("job"), [pids[1]]);
}
