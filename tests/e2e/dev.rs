//! `orchd dev`, and how `orchd` treats its flags.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::harness::*;

fn machine() -> Cluster {
    Cluster::stopped(Setup::default())
}

fn run_sleepers(machine: &Cluster, dev: &Dev) -> Vec<u32> {
    dev.orchctl("apply --wait -f -", job("nap", "service", 2, "sleep 600 & wait")).ok();
    wait_some("two tasks", || Some(machine.pids("nap")).filter(|pids| pids.len() == 2))
}

#[test]
fn ctrl_c_leaves_no_task_no_etcd_and_no_data() {
    let machine = machine();
    // Settings meant for another etcd must not reach the private one.
    let mut dev = Dev::start(&machine, machine.dev_command().env("ETCD_DATA_DIR", machine.dir().join("other")));
    run_sleepers(&machine, &dev);
    let keys = run(Command::new("etcdctl").args(["--endpoints", &dev.etcd, "get", "--prefix", "/orch/v1/jobs/"]), "");
    assert!(keys.ok().contains("/orch/v1/jobs/default/nap"));
    let etcd = dev.etcd_pid();

    dev.ctrl_c().ok();
    assert!(machine.processes().is_empty(), "{:?}", machine.processes());
    assert!(!is_alive(etcd));
    assert_eq!(std::fs::read_dir(machine.dir()).unwrap().count(), 0);
}

#[test]
fn state_lasts_in_a_data_dir_which_only_one_may_use() {
    let machine = machine();
    let mut dev = Dev::start(&machine, machine.dev_command().args(["--data-dir", "kept"]));
    run_sleepers(&machine, &dev);
    let uid = dev.orchctl("get job nap -o json", "").json()["metadata"]["uid"].clone();
    dev.orchctl("create secret db --from-literal a=b", "").ok();
    assert_eq!(std::fs::metadata(dev.data.join("secrets.key")).unwrap().permissions().mode() & 0o777, 0o600);
    let refusal = run(machine.dev_command().args(["--data-dir", "kept"]), "").err();
    assert!(refusal.contains("another `orchd dev` is using it"), "{refusal}");
    dev.ctrl_c().ok();
    assert!(machine.processes().is_empty());

    let dev = Dev::start(&machine, machine.dev_command().args(["--data-dir", "kept"]));
    assert_eq!(dev.orchctl("get job nap -o json", "").json()["metadata"]["uid"], uid);
    assert_eq!(dev.orchctl("get secret db -o json", "").json()["data"]["a"], "Yg==");
    wait_for("the tasks to run again", || machine.tasks("nap").len() == 2);
}

#[test]
fn kill_9_takes_etcd_along_and_the_next_run_takes_over_the_tasks() {
    let machine = machine();
    let mut dev = Dev::start(&machine, machine.dev_command().args(["--data-dir", "kept"]));
    let (tasks, etcd) = (run_sleepers(&machine, &dev), dev.etcd_pid());
    dev.process.signal(Signal::KILL);
    dev.process.finish();
    wait_for("etcd to end", || !is_alive(etcd));

    let mut dev = Dev::start(&machine, machine.dev_command().args(["--data-dir", "kept"]));
    dev.orchctl("apply --wait -f -", job("proof", "batch", 1, "true")).ok();
    assert_eq!(machine.pids("nap"), tasks);
    dev.ctrl_c().ok();
    assert!(machine.processes().is_empty());
}

#[test]
fn when_its_etcd_dies_it_stops_the_tasks_and_says_why() {
    let machine = machine();
    let mut dev = Dev::start(&machine, &mut machine.dev_command());
    run_sleepers(&machine, &dev);
    signal(dev.etcd_pid(), Signal::KILL);
    let error = dev.process.finish().err();
    assert!(error.lines().last().unwrap().starts_with("orchd: etcd ended unexpectedly (signal: 9"), "{error}");
    assert!(machine.processes().is_empty());
}

#[test]
fn without_a_working_etcd_it_says_what_is_wrong() {
    let machine = machine();
    let error = run(machine.dev_command().env("PATH", machine.dir()), "").err();
    assert!(error.contains("no etcd on PATH") && error.contains("apt-get install etcd-server"), "{error}");

    symlink("/bin/false", machine.dir().join("etcd")).unwrap();
    let error = run(machine.dev_command().env("PATH", machine.dir()), "").err();
    assert!(error.contains("etcd ended unexpectedly (exit status: 1)"), "{error}");
}

#[test]
fn a_web_page_cannot_write_to_its_etcd() {
    let machine = machine();
    let dev = Dev::start(&machine, &mut machine.dev_command());
    let put = http().post(format!("{}/v3/kv/put", dev.etcd)).body(r#"{"key": "YQ==", "value": "YQ=="}"#);
    assert_eq!(send(put).code, 404);
}

#[test]
fn a_port_in_use_is_named_in_one_line() {
    let cluster = Cluster::empty();
    let taken = format!("127.0.0.1:{}", cluster.etcd.port);
    let error = cluster.new_controller().flag("--listen", &taken).spawn().finish().err();
    assert!(error.starts_with(&format!("orchd: cannot listen on {taken}: ")) && error.lines().count() == 1, "{error}");
}

#[test]
fn clusters_with_different_prefixes_share_an_etcd_and_nothing_else() {
    let cluster = Cluster::start(0);
    // The first address has nothing behind it.
    let members = format!("http://127.0.0.1:{},{}", cluster.port(), cluster.etcd.url());
    let other = cluster.new_controller().flag("--etcd", members).flag("--etcd-prefix", "/other").start();
    cluster.apply(job("web", "service", 1, "exec sleep 600"));
    let answer = || send(http().get(other.url() + "/apis/orch.io/v1/jobs"));
    let jobs = wait_some("the other cluster's jobs", || Some(answer()).filter(|reply| reply.code == 200));
    assert_eq!(jobs.body["items"], serde_json::json!([]));
    assert!(run(&mut cluster.etcd.etcdctl(&["get", "/other/format"]), "").ok().contains("Format"));
}
