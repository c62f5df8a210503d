//! etcd's users and roles.

use std::fs;

use orch::client::Client;
use orch::store::EtcdConfig;
use serde_json::json;

use crate::harness::{Background, Cluster, run, wait_for};
use crate::sdk::{Running, worker};

#[test]
fn each_role_reaches_its_own_keys_and_no_others() {
    let cluster = Cluster::secure_stopped();
    let line = format!("init-etcd --etcd {} --etcd-tls pki/etcd-root", cluster.etcd.url());
    let mut several = [(); 3].map(|()| Background::start(&mut cluster.orchd_command(&line), ""));
    several.iter().for_each(|one| one.wait_for_output("waiting"));
    cluster.etcd.start();
    several.iter_mut().for_each(|one| assert!(one.finish().ok().contains("authentication is on")));
    assert_eq!(cluster.orchd(&line).ok().lines().count(), 1);
    assert!(cluster.orchd(&line.replace("etcd-root", "controller/etcd")).err().contains("only its user root"));

    let may = |folder: &str, call: &str| {
        let call = call.replace('@', "/orch/v1/");
        let words: Vec<_> = call.split(' ').collect();
        let output = run(&mut cluster.etcd.etcdctl_as(Some(&cluster.pki().join(folder)), &words), "");
        assert!(output.code == 0 || output.stderr.contains("permission denied"), "{call}: {output:?}");
        output.code == 0
    };
    let (agent, extension, controller) = ("controller/agent-etcd", "etcd-extension", "controller/etcd");
    for (call, expected) in [
        ("put @nodeleases/a x", [true, false, true]),
        ("put @allocstatus/a/b/c x", [true, false, true]),
        ("get --prefix @allocations/", [true, true, true]),
        ("get --prefix @secrets/", [false, true, true]),
        ("get --prefix @tokens/", [false, true, true]),
        ("get --prefix @", [false, true, true]),
        ("put @allocations/a/b/c x", [false, false, true]),
        ("put @controllers/a x", [false, false, true]),
        ("put @enrolments/a x", [false, false, true]),
        ("del @jobs/a/b", [false, false, true]),
        ("put @leader x", [false, false, true]),
        ("put @leaders/a x", [false, true, true]),
        ("put @custom/a/B/_/c x", [false, true, true]),
        ("get /elsewhere", [false, false, false]),
        ("user list", [false, false, false]),
    ] {
        assert_eq!([agent, extension, controller].map(|folder| may(folder, call)), expected, "{call}");
    }

    let widen = ["role", "grant-permission", "orch-agent", "--prefix", "read", "/orch/v1/secrets/"];
    run(&mut cluster.etcd.etcdctl(&widen), "").ok();
    assert!(cluster.orchd(&line).ok().contains("took \"/orch/v1/secrets/\" from the role orch-agent"));
    assert!(!may(agent, "get --prefix @secrets/"));
}

#[test]
fn a_controller_says_what_is_wrong_with_its_way_to_etcd() {
    let cluster = Cluster::secure_empty();
    cluster.orchd("init other").ok();
    fs::copy(cluster.pki().join("etcd/ca.crt"), cluster.dir().join("other/controller/etcd/ca.crt")).unwrap();
    for (folder, cause) in [
        ("other/etcd-root", "UnknownIssuer"),
        ("other/controller/etcd", "certificate"),
        ("pki/controller/agent-etcd", "orchd init-etcd"),
    ] {
        let controller = cluster.new_controller().flag("--etcd-tls", folder).spawn();
        wait_for(cause, || controller.log().lines().any(|line| line.contains("WARN etcd") && line.contains(cause)));
        controller.kill();
    }
    let generous = cluster.new_controller().flag("--agent-etcd-tls", "pki/etcd-root").spawn();
    assert!(generous.finish().err().contains("whose rights no agent may have"));

    let controller = cluster.new_controller().flag("--compact-every", "200ms").start();
    cluster.orchctl("doctor").ok();
    let is_compacted = || run(&mut cluster.etcd.etcdctl(&["get", "--rev=1", "x"]), "").stderr.contains("compacted");
    wait_for("compaction, or word that it is root's", || {
        is_compacted() || controller.log().contains("only root compact")
    });

    let status = run(&mut cluster.etcd.etcdctl(&["endpoint", "status", "-w", "json"]), "").json();
    let version = semver::Version::parse(status[0]["Status"]["version"].as_str().unwrap()).unwrap();
    let warning = format!("is version {version}: before 3.5.30 and 3.6.11");
    if ["~3.5.30", ">=3.6.11"].iter().any(|sound| semver::VersionReq::parse(sound).unwrap().matches(&version)) {
        assert!(!controller.log().contains("3.6.11 an agent"), "{}", controller.log());
    } else {
        wait_for("the warning", || controller.log().contains(&warning));
    }
}

#[test]
fn a_reconciler_runs_as_the_extension_user() {
    let cluster = Cluster::secure(1);
    let client = Client::builder(&cluster.url()).tls_folder(cluster.pki().join("admin")).build().unwrap();
    let etcd = EtcdConfig::new([cluster.etcd.url()]).with_tls(cluster.pki().join("etcd-extension"));
    let _running = Running::start(|stop| worker::run(client, etcd, cluster.dir().into(), stop));
    let spec = json!({"replicas": 1, "command": "exec sleep 600"});
    let api_version = <worker::WorkerSpec as orch::typed::CustomKind>::API_VERSION;
    let worker = json!({"apiVersion": api_version, "kind": "Worker", "metadata": {"name": "one"}, "spec": spec});
    wait_for("the kind", || cluster.orchctl_with("apply -f -", &worker).code == 0);
    let path = format!("/apis/{api_version}/namespaces/default/workers/one");
    wait_for("its status", || cluster.get(&path)["status"]["running"] == 1);
    wait_for("its event", || cluster.etcd.entries("events/").values().any(|it| it["spec"]["reason"] == "Applied"));
    cluster.orchctl("delete worker one").ok();
    wait_for("its finalizer to let go", || cluster.get(&path).is_null());
}
