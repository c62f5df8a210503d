//! Container tasks, on a real engine.

use std::fs;
use std::io::Read;

use orch::model::AllocationPhase::{Complete, Failed, Running};
use orch::model::{Allocation, Health};
use serde_json::{Value, json};

use crate::agent_rig::{Rig, Work, assert_counts_up_to, group};
use crate::docker_engine::{Engine, skip, start_registry};
use crate::harness::{Cluster, Signal, holds_for, http_get, is_alive, signal, wait_for};

/// As process 1, a shell ignores SIGTERM unless it has a trap.
pub const IDLE: &str = "trap exit TERM; busybox sleep 600 & wait";

fn rig(host: &str) -> Rig {
    Rig::on(Cluster::empty(), |agent| agent.flag("--drivers", "docker").env("DOCKER_HOST", host))
}

fn container(image: &str, script: &str) -> Value {
    let mut group = group("");
    let task = group["tasks"][0].as_object_mut().unwrap();
    task.remove("process");
    task.insert("docker".into(), json!({"image": image, "command": "busybox", "args": ["sh", "-c", script]}));
    group
}

#[test]
fn the_example_container_job_answers_http_and_a_purge_leaves_no_container() {
    let Some(mut engine) = Engine::find() else { return };
    let (image, cluster) = (engine.import_busybox(""), Cluster::start(0));
    cluster.new_agent("ash").flag("--drivers", "process,docker").env("DOCKER_HOST", &engine.host).start();
    let example = include_str!("../../examples/container.yaml");
    let public_image = example.lines().find_map(|line| line.trim().strip_prefix("image: ")).unwrap();
    cluster.orchctl_with("apply --wait -f -", example.replace(public_image, &image)).ok();

    let allocations = cluster.list::<Allocation>();
    assert!(!allocations.is_empty() && engine.containers().len() == allocations.len());
    for allocation in &allocations {
        assert!(http_get(allocation.spec.ports["http"]).is_some());
    }
    cluster.orchctl_with("delete -f -", example).ok();
    wait_for("the allocations to be collected", || cluster.list::<Allocation>().is_empty());
    assert!(engine.containers().is_empty());
    cluster.assert_settles();
}

#[test]
fn a_container_answers_http_on_its_allocated_port_and_leaves_only_its_logs() {
    let Some(mut engine) = Engine::find() else { return };
    let (image, rig) = (engine.import_busybox(""), rig(&engine.host));
    let serve =
        "echo $GREETING $ORCH_PORT_http | busybox tee index.html; echo err >&2; busybox httpd -p $ORCH_PORT_http";
    let mut group = container(&image, &format!("{serve}; busybox sleep 600"));
    group["ports"] = json!([{"name": "http", "to": 8080}]);
    let inside = json!({"command": "busybox", "args": ["grep", "${GREETING}", "/index.html"]});
    group["services"] = json!([{"name": "web", "port": "http", "checks": [{"http": {}}, {"command": inside}]}]);
    let task = &mut group["tasks"][0];
    (task["docker"]["ports"], task["env"]) = (json!(["http"]), json!({"GREETING": "hello"}));
    (task["resources"], task["killTimeout"]) = (json!({"cpu": "500m", "memory": "32Mi"}), "200ms".into());
    let port = rig.cluster.port();
    let mut work = rig.run_with("service", &group, json!({"ports": {"http": port}}));

    work.wait_health(Health::Healthy);
    assert_eq!(http_get(port).as_deref(), Some("hello 8080\n"));
    let limits = engine.containers().remove(0).host_config.unwrap();
    assert_eq!((limits.cpu_shares, limits.memory), (Some(512), Some(32 << 20)));
    let logs = |work: &Work| [work.log("tail=1"), work.log("stream=stderr")];
    assert_eq!(logs(&work), ["hello 8080\n", "err\n"]);

    work.stop();
    assert_eq!(work.wait_phase(Complete).tasks["main"].exit_code, Some(137));
    assert!(engine.containers().is_empty());
    assert_eq!(logs(&work), ["hello 8080\n", "err\n"]);
}

#[test]
fn an_image_is_pulled_when_it_is_missing_and_a_failed_pull_says_why() {
    let Some(mut engine) = Engine::find() else { return };
    let rig = rig(&engine.host);
    let Some((_registry, address)) = start_registry(&rig.cluster, json!({})) else { return };
    let image = engine.import_busybox(&format!("{address}/"));
    engine.move_to_registry(&image, None);

    let pulled = rig.run("batch", &container(&image, "echo pulled"));
    pulled.wait_phase(Complete);
    assert_eq!(pulled.log(""), "pulled\n");
    let message = rig.run("batch", &container(&format!("{image}:absent"), "")).wait_phase(Failed).message;
    assert!(message.contains("cannot pull") && message.contains("manifest unknown"), "{message}");
}

#[test]
fn running_out_of_memory_and_a_missing_program_are_reported_as_such() {
    let Some(mut engine) = Engine::find() else { return };
    let (image, rig) = (engine.import_busybox(""), rig(&engine.host));
    // The shell outlives the kill for a moment, as Docker can miss an OOM that ends a container at once.
    let mut greedy =
        container(&image, "busybox dd if=/dev/zero of=/dev/null bs=200M count=1; busybox sleep 2; exit 137");
    greedy["tasks"][0]["resources"] = json!({"memory": "32Mi"});
    greedy["tasks"][0]["restart"]["attempts"] = 0.into();
    let mut missing = container(&image, "");
    missing["tasks"][0]["docker"]["command"] = "no-such-program".into();
    for (group, why) in [(greedy, "out of memory (OOM) at its limit of 32Mi"), (missing, "no-such-program")] {
        let message = rig.run("batch", &group).wait_phase(Failed).message;
        assert!(message.contains(why), "{message}");
    }
    assert!(engine.containers().is_empty());
}

#[test]
fn after_kill_9_containers_are_adopted_and_only_own_orphans_removed() {
    let Some(mut engine) = Engine::find() else { return };
    let (image, rig) = (engine.import_busybox(""), rig(&engine.host));
    let [survivor, removed, exited] = [(); 3].map(|()| rig.run("service", &container(&image, IDLE)));
    let [pid, _, exited_pid] = [&survivor, &removed, &exited].map(|work| work.wait_run(0));
    let node_id = rig.node()["id"].as_str().unwrap().to_owned();

    rig.agent.kill();
    engine.remove(&format!("orch-{}-main-0", removed.id));
    signal(exited_pid, Signal::KILL);
    let (own, foreign) = (engine.create_orphan(&image, &node_id), engine.create_orphan(&image, "another node"));
    rig.agent.start();
    removed.wait_run(1);
    exited.wait_run(1);
    assert_eq!(exited.status().tasks["main"].exit_code, Some(137));
    assert!(survivor.wait_run(0) == pid && is_alive(pid));
    let ids = || engine.containers().into_iter().filter_map(|container| container.id).collect::<Vec<_>>();
    wait_for("the orphan to go", || !ids().contains(&own));

    [&survivor, &removed, &exited].iter().for_each(|work| work.delete());
    wait_for("only the other node's container", || ids() == [foreign.clone()]);
}

#[test]
fn an_unreachable_engine_means_unknown_and_not_dead() {
    let Some(mut engine) = Engine::find() else { return };
    let Some(socket) = engine.host.strip_prefix("unix://").map(str::to_owned) else {
        return skip("DOCKER_HOST is not a socket");
    };
    let (image, folder) = (engine.import_busybox(""), tempfile::tempdir().unwrap());
    let link = folder.path().join("docker.sock");
    let rig = rig(&format!("unix://{}", link.display()));
    let wait_available =
        |wanted: bool| wait_for("the driver", || rig.node()["drivers"]["docker"]["available"] == wanted);
    let mut work = rig.run("service", &container(&image, IDLE));
    work.wait_message("cannot reach Docker");
    std::os::unix::fs::symlink(&socket, &link).unwrap();
    wait_available(true);
    let pid = work.wait_run(0);

    fs::remove_file(&link).unwrap();
    wait_available(false);
    assert_eq!(work.wait_message("cannot reach Docker").phase, Running);
    rig.agent.restart();
    std::os::unix::fs::symlink(&socket, &link).unwrap();
    work.wait("the engine's return", |status| status.message.is_empty());
    assert_eq!((work.wait_run(0), engine.containers().len()), (pid, 1));

    fs::remove_file(&link).unwrap();
    work.stop();
    holds_for(2, "it is not reported as stopped", || work.status().phase == Running);
    std::os::unix::fs::symlink(&socket, &link).unwrap();
    work.wait_phase(Complete);
    assert!(engine.containers().is_empty());
}

#[test]
fn a_containers_rotated_logs_have_no_gaps() {
    let Some(mut engine) = Engine::find() else { return };
    let (image, rig) = (engine.import_busybox(""), rig(&engine.host));
    let mut group = container(&image, &format!("busybox seq 30000; {IDLE}"));
    group["tasks"][0]["logs"] = json!({"maxFiles": 3, "maxFileSize": "64Ki"});
    let mut work = rig.run("service", &group);
    work.wait_output("30000\n");
    let live = work.log("");
    assert_counts_up_to(&live, 30_000);
    assert!(live.len() < 3 << 16);
    assert_eq!(work.log("tail=2"), "29999\n30000\n");

    work.stop();
    work.wait_phase(Complete);
    assert_eq!(work.log(""), live);
}

#[test]
fn following_a_containers_log_goes_across_restarts_and_ends_with_the_task() {
    let Some(mut engine) = Engine::find() else { return };
    let (image, rig) = (engine.import_busybox(""), rig(&engine.host));
    let work = rig.run("batch", &container(&image, "echo begin; busybox sleep 1; echo end; exit 1"));
    work.wait_output("begin");
    let mut followed = String::new();
    work.ask_log("follow=true").read_to_string(&mut followed).unwrap();
    assert_eq!(followed, "begin\nend\n".repeat(3));
    assert_eq!(work.log(""), followed);
}
