//! Logs for machines.

use serde_json::Value;

use super::*;

#[track_caller]
fn lines(log: &str) -> Vec<Value> {
    let line = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("this line is not JSON: {line}"));
    let lines: Vec<Value> = log.lines().map(line).collect();
    assert!(!lines.is_empty());
    for line in &lines {
        assert!(["timestamp", "level", "target", "message"].iter().all(|key| line[key].is_string()), "{line}");
    }
    lines
}

#[test]
fn every_line_is_json_even_for_a_bad_setting_a_fatal_error_or_a_panic() {
    let cluster = Cluster::empty();
    let controller = cluster.new_controller().flag("--log-format", "json").env("RUST_LOG", "info,=nonsense=").start();
    let agent = cluster.new_agent("ash").env("ORCHD_LOG_FORMAT", "json").start();
    cluster.etcd.put("nodes/bad\n\u{1b}[31m", "junk");
    wait_for("the damage to be logged", || controller.log().contains("cannot be read"));
    assert!(controller.log().contains("RUST_LOG has"));

    let last_words = |launch: Launch<'_>| {
        let ended = launch.flag("--log-format", "json").env("RUST_LOG", "off").spawn().finish();
        (ended.code, lines(&ended.stderr).pop().unwrap())
    };
    for (launch, code, target, words) in [
        (cluster.new_controller().flag("--secrets-key", "absent"), 1, "orch::fatal", "absent"),
        (cluster.new_controller().flag("--no-such", "1"), 2, "orch::fatal", "--no-such"),
        (cluster.new_controller().env("ORCHD_GC_AGE", "soon"), 2, "orch::fatal", "ORCHD_GC_AGE"),
        // tokio panics at this.
        (cluster.new_controller().env("TOKIO_WORKER_THREADS", "0"), 101, "orch::panic", "TOKIO_WORKER_THREADS"),
    ] {
        let (exit, line) = last_words(launch);
        assert_eq!((exit, &line["level"], &line["target"]), (code, &"ERROR".into(), &target.into()), "{line}");
        assert!(line["message"].as_str().unwrap().contains(words), "{line}");
    }
    for daemon in [agent, controller] {
        assert!(lines(&daemon.terminate().stderr).iter().any(|line| line["message"] == "shutting down"));
    }
}

#[test]
fn changes_are_logged_whatever_the_level() {
    let cluster = Cluster::empty();
    let controller = cluster.new_controller().flag("--log-format", "json").env("RUST_LOG", "off").start();
    cluster.apply(job("web", "service", 1, SLEEP));
    wait_for("the change to be logged", || controller.log().contains("web"));
    assert!(lines(&controller.terminate().stderr).iter().all(|line| line["target"] == "orch::audit"));
}
