//! Health checks.

use std::fs;

use orch::model::{AllocationPhase, Health};
use serde_json::{Value, json};

use crate::agent_rig::{Rig, group};
use crate::harness::{holds_for, is_alive, wait_for};

const SERVE: &str = "exec busybox httpd -f -p 127.0.0.1:${ORCH_PORT_http}";

fn checked(script: &str, mut check: Value) -> Value {
    check["interval"] = "100ms".into();
    check["timeout"] = check.get("timeout").cloned().unwrap_or("1m".into());
    let mut group = group(script);
    group["services"] = json!([{"name": "web", "port": "http", "checks": [check]}]);
    group
}

fn command(script: &str) -> Value {
    json!({"command": {"command": "sh", "args": ["-c", script]}})
}

#[test]
fn health_follows_an_http_check_and_says_what_it_answered() {
    let rig = Rig::start();
    let ports = json!({"ports": {"http": rig.cluster.port()}});
    let mut work = rig.run_with("service", &checked(SERVE, json!({"http": {"path": "/ready"}})), ports);
    assert_eq!(work.wait_message("check \"web: GET /ready\" fails: HTTP 404: ").health, Health::Pending);

    fs::write(work.file("ready"), "yes").unwrap();
    let healthy = work.wait_health(Health::Healthy);
    assert_eq!((healthy.message.as_str(), healthy.checks[0].output.as_str()), ("", ""));

    // httpd redirects a folder's name to the same with a slash, where the page is.
    fs::create_dir(work.file("moved")).unwrap();
    fs::write(work.file("moved/index.html"), "yes").unwrap();
    work.update(&checked(SERVE, json!({"http": {"path": "/moved"}})));
    let updated = work.wait_message("HTTP 302");
    assert_eq!((updated.health, updated.observed_version), (Health::Pending, 2));
    assert_eq!(updated.tasks, healthy.tasks);
}

#[test]
fn a_tcp_check_that_misses_the_deadline_is_unhealthy_and_can_still_recover() {
    let rig = Rig::start();
    let mut group = checked(&format!("until [ -e go ]; do sleep 0.05; done; {SERVE}"), json!({"tcp": {}}));
    group["update"]["healthyDeadline"] = "300ms".into();
    let work = rig.run_with("service", &group, json!({"ports": {"http": rig.cluster.port()}}));
    work.wait_message("Connection refused");
    assert_eq!(work.wait_health(Health::Unhealthy).phase, AllocationPhase::Running);

    fs::write(work.file("go"), "").unwrap();
    assert_eq!(work.wait_health(Health::Healthy).tasks["main"].restarts, 0);
}

#[test]
fn a_command_check_that_keeps_failing_restarts_its_task() {
    let rig = Rig::start();
    let mut check = command("test ! -e sick-${ORCH_TASK_NAME} || { echo unwell; exit 2; }");
    check["restartAfter"] = 2.into();
    let work = rig.run("service", &checked("exec sleep 600", check));
    let pid = work.wait_health(Health::Healthy).tasks["main"].pid.unwrap();

    fs::write(work.file("sick-main"), "").unwrap();
    let status = work.wait_phase(AllocationPhase::Failed);
    assert!(status.message.contains("check \"web: run sh\" kept failing: exit code 2: unwell"), "{}", status.message);
    assert_eq!(status.tasks["main"].restarts, 2);
    assert!(!is_alive(pid));
}

#[test]
fn failures_within_the_grace_restart_nothing_and_varying_answers_write_nothing() {
    let rig = Rig::start();
    let mut check = command("echo $$; exit 1");
    (check["restartAfter"], check["grace"]) = (1.into(), "1h".into());
    let work = rig.run("service", &checked("exec sleep 600", check));
    let (first, revision) = (work.wait_message("exit code 1: "), rig.cluster.etcd.revision());
    holds_for(2, "nothing is written", || rig.cluster.etcd.revision() == revision);
    assert_eq!(work.status(), first);
}

#[test]
fn a_command_check_that_hangs_times_out_and_leaves_no_process() {
    let rig = Rig::start();
    let mut check = command("sleep 600 & wait");
    check["timeout"] = "200ms".into();
    let mut work = rig.run("service", &checked("exec sleep 600", check));
    work.wait_message("no answer within 200ms");
    work.stop();
    work.wait_phase(AllocationPhase::Complete);
    wait_for("no process", || rig.cluster.processes().is_empty());
}
