//! Process tasks from start to end.

use std::fs;
use std::io::Read;

use orch::model::AllocationPhase::{Complete, Failed, Pending, Running};
use orch::model::{Health, TaskState};
use serde_json::{Value, json};

use crate::agent_rig::{Rig, assert_counts_up_to, group, task};
use crate::harness::{Process, holds_for, http_get, is_alive, wait_for};

const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.05; done";

#[test]
fn a_task_gets_a_clean_environment_and_a_folder_of_its_own() {
    let rig = Rig::start();
    let mut group = group("pwd; x=shell; echo '${URL}' ${x}; exec sleep 600");
    group["tasks"][0]["env"] = json!({"URL": "http://here:${ORCH_PORT_http}"});
    let work = rig.run_with("service", &group, json!({"ports": {"http": 1234}}));

    assert_eq!(
        work.wait_output("shell"),
        format!("{}\nhttp://here:1234 shell\n", work.file("x").parent().unwrap().display())
    );
    let pid = work.wait_run(0);
    wait_for("the exec", || Process::read(pid).is_some_and(|it| it.name == "sleep" && !it.env.is_empty()));
    let mut env = Process::read(pid).unwrap().env;
    env.retain(|name, _| !["PWD", "SHLVL", "_"].contains(&name.as_str()));
    let expected = json!({
        "ORCH_ALLOC_ID": work.id, "ORCH_ALLOC_INDEX": "7", "ORCH_GROUP_NAME": "main", "ORCH_JOB_NAME": "job",
        "ORCH_NAMESPACE": "default", "ORCH_NODE_NAME": "node", "ORCH_PORT_http": "1234", "ORCH_TASK_NAME": "main",
        "PATH": std::env::var("PATH").unwrap(), "URL": "http://here:1234",
        "ORCH_DATACENTER": "dc1", "ORCH_CPU_LIMIT": "100", "ORCH_MEMORY_LIMIT": "300",
        "ORCH_IP_http": "127.0.0.1", "ORCH_HOST_PORT_http": "1234", "ORCH_ADDR_http": "127.0.0.1:1234",
        "ORCH_ALLOC_DIR": work.folder().join("files/alloc"), "ORCH_TASK_DIR": work.file("local"),
        "ORCH_SECRETS_DIR": fs::read_link(work.file("secrets")).unwrap(),
    });
    assert_eq!(json!(env), expected);
}

#[test]
fn the_whole_process_tree_stops_with_the_task() {
    let rig = Rig::start();
    let mut work = rig.run("service", &group("sleep 600 & (setsid env -i sleep 600 &); setsid sleep 600 & wait"));
    wait_for("three sleepers", || rig.cluster.processes().iter().filter(|it| it.name == "sleep").count() == 3);
    let tree = rig.cluster.processes();

    work.stop();
    let status = work.wait_phase(Complete);
    assert_eq!((status.tasks["main"].state, status.tasks["main"].exit_code), (TaskState::Dead, Some(143)));
    assert!(tree.iter().all(|process| process.is_shim() || !is_alive(process.pid)));

    work.delete();
    wait_for("the folder and the shim to go", || !work.folder().exists() && rig.cluster.processes().is_empty());
}

#[test]
fn what_a_task_leaves_behind_is_ended_before_it_counts_as_complete() {
    let rig = Rig::start();
    let mut group = group("trap '' TERM; setsid sleep 600 & echo $!");
    group["tasks"][0]["killTimeout"] = "200ms".into();
    let work = rig.run("batch", &group);
    assert_eq!(work.wait_phase(Complete).tasks["main"].exit_code, Some(0));
    assert!(!is_alive(work.log("").trim().parse().unwrap()));
}

#[test]
fn a_task_that_outlasts_sigterm_is_killed_after_its_current_kill_timeout() {
    let rig = Rig::start();
    let mut group = group("trap 'echo asked' TERM; echo up; while :; do sleep 0.05; done");
    let mut work = rig.run("service", &group);
    work.wait_output("up");
    let pid = work.wait_run(0);
    group["tasks"][0]["killTimeout"] = "3s".into();
    work.update(&group);
    let updated = work.wait("version 2", |status| status.observed_version == 2);
    assert_eq!((updated.tasks["main"].pid, updated.health), (Some(pid), Health::Healthy));

    work.stop();
    assert_eq!(work.wait_phase(Complete).tasks["main"].exit_code, Some(137));
    assert_eq!(work.log(""), "up\nasked\n");
}

#[test]
fn a_task_out_of_restarts_fails_its_allocation_and_stops_its_sibling() {
    let rig = Rig::start();
    let mut group = group("echo run; exit 3");
    group["tasks"].as_array_mut().unwrap().push(task("helper", "exec sleep 600"));
    let work = rig.run("service", &group);

    let status = work.wait_phase(Failed);
    assert_eq!(status.message, "task main exited with code 3, and has no restart left");
    assert_eq!((status.tasks["main"].restarts, status.health), (2, Health::Unhealthy));
    assert!(rig.cluster.tasks("job").is_empty());
    assert_eq!(work.log("task=main"), "run\nrun\nrun\n");
    for (query, code, why) in [("", 400, "main, helper"), ("task=x", 404, "main, helper"), ("tail=-1", 400, "tail")] {
        let refusal: Value = work.ask_log(query).json().unwrap();
        assert!(refusal["code"] == code && refusal["message"].as_str().unwrap().contains(why), "{refusal}");
    }
}

#[test]
fn a_missing_program_is_named() {
    let rig = Rig::start();
    let mut group = group("");
    group["tasks"][0]["process"]["command"] = "no-such-program".into();
    let message = rig.run("batch", &group).wait_phase(Failed).message;
    assert!(message.contains("could not start: cannot run \"no-such-program\": No such file"), "{message}");
}

#[test]
fn a_task_that_waits_to_restart_obeys_a_new_restart_policy() {
    let rig = Rig::start();
    let mut group = group("exit 1");
    group["tasks"][0]["restart"] = json!({"attempts": 1, "interval": "1h", "delay": "0s", "mode": "delay"});
    let mut work = rig.run("service", &group);
    work.wait("a long delay", |status| status.message.contains("it restarts at") && status.tasks["main"].restarts == 1);

    group["tasks"][0]["restart"]["mode"] = "fail".into();
    work.update(&group);
    let status = work.wait_phase(Failed);
    assert_eq!((status.observed_version, status.tasks["main"].restarts), (2, 1));
}

#[test]
fn a_port_and_memory_are_reused_only_after_their_old_holder_has_exited() {
    let rig = Rig::start();
    let port = rig.cluster.port();
    let serve = "echo ${ORCH_ALLOC_ID} > index.html; busybox httpd -f -p 127.0.0.1:${ORCH_PORT_http}";
    let slow_to_stop = group(&format!("trap '' TERM; {serve} & {UNTIL_GO}; kill -KILL $!"));
    let holding = |memory| json!({"ports": {"http": port}, "resources": {"memory": memory}});
    let mut old = rig.run_with("service", &slow_to_stop, holding("3Gi"));
    wait_for("the old server", || http_get(port).is_some());

    old.stop();
    let new = rig.run_with("service", &slow_to_stop, holding("1Mi"));
    let large = rig.run_with("service", &group("exec sleep 600"), json!({"resources": {"memory": "2Gi"}}));
    let mut called_off = rig.run_with("service", &slow_to_stop, holding("1Mi"));
    assert_eq!(new.wait_message(&format!("port {port}, which allocation {}", old.id)).phase, Pending);
    assert_eq!(large.wait_message("waiting for 2Gi of the node's 4Gi of memory").phase, Pending);
    called_off.wait_message("waiting for port");
    called_off.stop();
    assert_eq!(called_off.wait_phase(Complete).tasks["main"].started_at, None);
    holds_for(1, "the old one is still running", || old.status().phase == Running && new.status().phase == Pending);

    fs::write(old.file("go"), "").unwrap();
    wait_for("the new server", || http_get(port).is_some_and(|page| page.trim() == new.id));
    large.wait_run(0);
    assert_eq!(new.log("stream=stderr"), "");
}

#[test]
fn rotated_logs_have_no_gaps_and_stay_under_their_cap() {
    let rig = Rig::start();
    let mut group = group("seq 200000; echo oops >&2; exec sleep 600");
    group["tasks"][0]["logs"] = json!({"maxFiles": 3, "maxFileSize": "16Ki"});
    let work = rig.run("service", &group);

    work.wait_output("200000\n");
    assert_counts_up_to(&work.log(""), 200_000);
    assert_eq!(work.log("tail=2"), "199999\n200000\n");
    wait_for("stderr", || work.log("stream=stderr") == "oops\n");
    let files = fs::read_dir(work.folder().join("tasks/main/logs")).unwrap();
    let used: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!((2 * 16384..=3 * 16384 + 5).contains(&used), "{used}");
}

#[test]
fn following_a_log_goes_across_rotation_and_restarts_and_ends_with_the_task() {
    let rig = Rig::start();
    let mut group = group(&format!("echo begin; {UNTIL_GO}; seq 1000; exit 1"));
    group["tasks"][0]["logs"] = json!({"maxFiles": 100, "maxFileSize": "1Ki"});
    let work = rig.run("batch", &group);
    work.wait_output("begin");

    let (mut follower, mut followed) = (work.ask_log("follow=true"), String::new());
    fs::write(work.file("go"), "").unwrap();
    follower.read_to_string(&mut followed).unwrap();
    let one_run = format!("begin\n{}", (1..=1000).map(|number| format!("{number}\n")).collect::<String>());
    assert_eq!(followed, one_run.repeat(3));
}

#[test]
fn output_that_the_disk_cannot_take_does_not_hold_the_task_up() {
    let rig = Rig::start();
    let work =
        rig.run("batch", &group("ln -s /dev/full ../../tasks/main/logs/stdout.0 && seq 200000 && echo done >&2"));
    assert_eq!(work.wait_phase(Complete).tasks["main"].restarts, 0);
    assert_eq!(work.log("stream=stderr"), "done\n");
}
