//! `orchctl backup` and `restore`, and formats that are too new.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use orch::model::{Node, NodePhase};
use serde_json::{Value, json};

use crate::harness::{Cluster, Output, holds_for, job, run, wait_for};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const SLEEP: &str = "exec sleep 600";

/// With no controller to aim at.
fn orchctl(cluster: &Cluster, line: &str, stdin: &str) -> Output {
    run(Command::new(cluster.binary("orchctl")).args(line.split(' ')).current_dir(cluster.dir()), stdin)
}

fn restore(cluster: &Cluster, text: &str) -> Output {
    orchctl(cluster, &format!("restore - --etcd {}", cluster.etcd.url()), text)
}

/// A backup made from the manual's description.
fn file(header: &Value, entries: &[Value]) -> String {
    let text: String = [header].into_iter().chain(entries).map(|line| format!("{line}\n")).collect();
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    let sha256: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{text}{}\n", json!({"keys": entries.len(), "sha256": sha256}))
}

fn parts(text: &str) -> (Value, Vec<Value>) {
    let mut lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    lines.pop();
    (lines.remove(0), lines)
}

fn first_backup() -> String {
    fs::read_to_string(format!("{FIXTURES}/backups/1.jsonl")).unwrap()
}

#[test]
fn after_etcd_is_lost_a_restore_that_is_interrupted_and_repeated_keeps_the_tasks_that_it_holds() {
    let cluster = Cluster::start(1);
    let done = cluster.dir().join("done");
    cluster.orchctl("create secret db --from-literal password=hunter2").ok();
    cluster.orchctl_with("apply --wait -f -", job("web", "service", 2, SLEEP)).ok();
    cluster.orchctl_with("apply --wait -f -", job("once", "batch", 1, &format!("echo x >> {}", done.display()))).ok();
    // These come last in the restore, and make it take several transactions.
    (0..4).for_each(|number| cluster.etcd.put(&format!("ballast/{number}"), "x".repeat(600_000)));
    cluster.orchctl("backup saved").ok();
    let saved = fs::read_to_string(cluster.dir().join("saved")).unwrap();
    assert_eq!(fs::metadata(cluster.dir().join("saved")).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!saved.contains("nodeleases/") && !saved.contains("aHVudGVyMg") && !saved.contains("hunter2"));
    cluster.orchctl_with("apply --wait -f -", job("newer", "service", 1, SLEEP)).ok();
    let (pids, newer, uid) = (cluster.pids("web"), cluster.pids("newer"), cluster.job("web")["metadata"]["uid"].take());
    let revision = cluster.wait_quiet();
    assert!(restore(&cluster, &saved).err().contains("already holds this very cluster"));
    assert_eq!(cluster.etcd.revision(), revision);

    // The controller founds another cluster in the empty etcd, and the agent joins it.
    cluster.etcd.kill();
    fs::remove_dir_all(&cluster.etcd.data_dir).unwrap();
    cluster.etcd.start();
    wait_for("the node to join", || cluster.etcd.get("nodes/node-1").is_some());
    let link = cluster.etcd_proxy();
    link.stall_after(1_000_000);
    let interrupted = cluster.orchctl_background(&format!("restore saved --etcd {}", link.url()));
    wait_for("the restore to be half done", || link.is_stalled());
    drop(interrupted);
    link.cut();
    assert!(cluster.etcd.get("jobs/default/web").is_some() && cluster.etcd.get("ballast/3").is_none());
    let starting = cluster.new_controller().spawn();
    wait_for("a starting controller to wait", || starting.log().contains("being restored"));
    wait_for("readiness to go", || cluster.api("GET", "/readyz", &Value::Null).code == 503);
    for line in ["get job web", "create secret other --from-literal a=b", "backup half"] {
        assert!(cluster.orchctl(line).err().contains("run `orchctl restore` again"), "{line}");
    }
    holds_for(2, "nothing acts on half a cluster", || {
        cluster.etcd.get("format").is_none()
            && (cluster.pids("web"), cluster.pids("newer")) == (pids.clone(), newer.clone())
    });

    // An agent that is late by far more than the node grace loses nothing.
    cluster.agent("node-1").pause();
    assert!(restore(&cluster, &saved).ok().starts_with("restored "));
    cluster.wait_node("node-1", NodePhase::Unreachable);
    holds_for(5, "the node is waited for", || cluster.find::<Node>("node-1").unwrap().status.phase != NodePhase::Down);
    cluster.agent("node-1").resume();
    wait_for("the newer task to stop", || cluster.pids("newer").is_empty());
    cluster.wait_node("node-1", NodePhase::Ready);
    cluster.assert_settles();
    assert_eq!((cluster.pids("web"), cluster.job("web")["metadata"]["uid"].take()), (pids, uid));
    assert_eq!((cluster.allocations("web").len(), fs::read_to_string(done).unwrap().as_str()), (2, "x\n"));
    assert_eq!(cluster.get("namespaces/default/secrets/db")["data"]["password"], "aHVudGVyMg==");
    cluster.orchctl("scale job/web --count 3 --wait").ok();
}

#[test]
fn the_first_format_of_backup_restores_and_every_byte_of_a_large_one_comes_back() {
    let cluster = Cluster::empty();
    orchctl(&cluster, &format!("restore - --etcd {} --etcd-prefix /beside", cluster.etcd.url()), &first_backup()).ok();
    let (header, mut entries) = parts(&first_backup());
    entries.extend((0..9000).map(|number| json!({"key": format!("zz/{number:05}"), "revision": 1, "value": "é\n"})));
    entries.push(json!({"key": "zz/binary", "revision": 1, "base64": "/wD+"}));
    restore(&cluster, &file(&header, &entries)).ok();

    let key = cluster.dir().join("fixtures.key");
    fs::copy(format!("{FIXTURES}/keys/secrets.key"), &key).unwrap();
    fs::set_permissions(&key, fs::Permissions::from_mode(0o600)).unwrap();
    cluster.new_controller().flag("--secrets-key", key.display()).start();
    assert_eq!(cluster.get("namespaces/default/secrets/db")["data"]["password"], "b3Blbi1zZXNhbWU=");
    assert_eq!(cluster.job("web")["status"]["version"], 1);
    assert_eq!(cluster.get("namespaces/team")["spec"]["quota"]["allocations"], 10);

    let again = cluster.orchctl("backup -").ok();
    let (new_header, new_entries) = parts(&again);
    assert_eq!((file(&new_header, &new_entries), &new_header["cluster"]), (again, &header["cluster"]));
    let added = |entries: Vec<Value>| -> Vec<Value> {
        let added = entries.into_iter().filter(|entry| entry["key"].as_str().unwrap().starts_with("zz/"));
        added.map(|entry| json!([entry["key"], entry["value"], entry["base64"]])).collect()
    };
    assert!(added(new_entries) == added(entries));
    assert!(run(&mut cluster.etcd.etcdctl(&["get", "/beside/jobs/default/web"]), "").ok().contains("web"));
}

#[test]
fn what_is_not_a_whole_backup_is_neither_restored_nor_saved() {
    let (cluster, whole) = (Cluster::empty(), first_backup());
    let (header, entries) = parts(&whole);
    let with = |field: &str, value: u32| {
        let mut header = header.clone();
        header[field] = value.into();
        file(&header, &entries)
    };
    let without_trailer = &whole[..=whole.trim_end().rfind('\n').unwrap()];
    let leased = [entries.clone(), vec![json!({"key": "leader", "revision": 1, "value": "{}"})]].concat();
    let revision = cluster.etcd.revision();
    for (text, cause) in [
        ("", "it is empty"),
        ("kind: Job\n", "not a file that `orchctl backup` wrote"),
        (without_trailer, "cut short"),
        (&whole[..whole.len() / 2], "cut short"),
        (&whole.replace("600", "601"), "checksum"),
        (&whole.repeat(2), "after the end"),
        (&with("version", 2), "version 2 and this orchctl knows only 1"),
        (&with("format", 2), "format 2 and this orchctl knows only 1"),
        (&file(&header, &[]), "no `format` key"),
        (&file(&header, &leased), "a key that no backup holds"),
    ] {
        let said = restore(&cluster, text).err();
        assert!(said.contains(cause), "{cause}: {said}");
    }
    let copied_as_text = format!("\u{feff}{}", whole.replace('\n', "\r\n"));
    assert!(orchctl(&cluster, "restore - --check", &copied_as_text).ok().starts_with("whole"));
    assert_eq!(cluster.etcd.revision(), revision);

    // As through a proxy that ends the answer cleanly when the controller dies.
    let listener = TcpListener::bind(("127.0.0.1", cluster.port())).unwrap();
    let (address, answer) = (listener.local_addr().unwrap(), format!("HTTP/1.0 200 OK\r\n\r\n{without_trailer}"));
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
        stream.write_all(answer.as_bytes()).unwrap();
    });
    let folder = cluster.dir().join("backups");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("last"), &whole).unwrap();
    assert!(orchctl(&cluster, &format!("--server {address} backup backups/last"), "").err().contains("cut short"));
    server.join().unwrap();
    assert_eq!((fs::read_dir(&folder).unwrap().count(), fs::read_to_string(folder.join("last")).unwrap()), (1, whole));
}

#[test]
fn a_controller_ends_on_a_format_that_is_newer_than_it_knows_and_writes_nothing_lasting() {
    let cluster = Cluster::start(0);
    let running = cluster.leader();
    cluster.etcd.put("format", json!({"version": 2, "shape": "unknown"}));
    let starting = cluster.new_controller().spawn();
    for said in [starting.finish().err(), running.finish().err()] {
        assert!(said.contains("etcd holds format 2 and this orchd knows only 1: upgrade it"), "{said}");
    }
    assert!(restore(&cluster, &first_backup()).err().contains("format 2"));
    wait_for("their leases to go", || cluster.etcd.keys("") == ["format", "namespaces/default"]);
}

#[test]
fn with_tls_default_allows_nothing_only_an_admin_backs_up_and_a_restore_in_place_keeps_tasks() {
    let cluster = Cluster::secure_empty();
    cluster.new_controller().start();
    cluster.start_agents(1);
    let web = job("web", "service", 1, SLEEP);
    let refusal = cluster.orchctl_with("apply -f -", &web).err();
    assert!(cluster.etcd.get("namespaces/default").unwrap()["spec"].is_null());
    cluster.apply(&refusal[refusal.find('{').unwrap()..]);
    cluster.orchctl_with("apply --wait -f -", &web).ok();
    let (pids, url) = (cluster.pids("web"), format!("{}/apis/orch.io/v1/backup", cluster.url()));
    let as_monitor = cluster.http_as(Some(&cluster.pki().join("monitor"))).get(url).send().unwrap();
    assert_eq!(as_monitor.status(), 403);
    cluster.orchctl("backup saved").ok();

    // The agent learns of the deletion only when the same cluster is back.
    cluster.agent("node-1").pause();
    run(&mut cluster.etcd.etcdctl(&["del", "--prefix", "/orch/v1/"]), "").ok();
    cluster.orchctl(&format!("restore saved --etcd {} --etcd-tls pki/controller/etcd", cluster.etcd.url())).ok();
    cluster.agent("node-1").resume();
    wait_for("the agent to register", || cluster.etcd.get("nodeleases/node-1").is_some());
    cluster.wait_running("web", 1);
    cluster.assert_settles();
    assert_eq!(cluster.pids("web"), pids);
}

#[test]
fn batch_work_that_was_stopped_after_the_backup_has_failed_after_the_restore() {
    let cluster = Cluster::start(1);
    cluster.apply(job("work", "batch", 1, "trap 'exit 0' TERM; sleep 600 & wait"));
    let id = cluster.wait_running("work", 1).remove(0).metadata.name;
    let saved = cluster.orchctl("backup -").ok();
    let report = || cluster.etcd.get(&format!("allocstatus/node-1/default/{id}")).unwrap_or_default()["status"].take();
    cluster.orchctl("stop job work").ok();
    wait_for("the stop", || report()["phase"] == "Complete");

    // The agent still holds its last report when it finds the restored cluster.
    cluster.agent("node-1").pause();
    run(&mut cluster.etcd.etcdctl(&["del", "--prefix", "/orch/v1/"]), "").ok();
    restore(&cluster, &saved).ok();
    cluster.agent("node-1").resume();
    wait_for("a new report", || report()["phase"] != "Running");
    let status = report();
    assert!(status["phase"] == "Failed" && status["message"].to_string().contains("before its work"), "{status}");
}
