//! Enrolment, and the trust between controllers and agents.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use orch::model::AllocationPhase::Complete;
use serde_json::json;

use super::{reader, run_a_reader, text};
use crate::harness::{Background, Cluster, job, run, send, wait_for};

#[test]
fn a_node_joins_and_then_serves_only_controllers() {
    let cluster = Cluster::secure_empty();
    // Agents are told of an address that works, as the advertised one does not.
    let nowhere = format!("https://127.0.0.1:{}", cluster.port());
    let controller = cluster.new_controller().flag("--advertise-url", nowhere).flag("--agent-server", cluster.url());
    let join = |rest: &str| cluster.orchd_command(&format!("join --server {} {rest}", cluster.url()));
    let mut early = Background::start(&mut join("--tls pki/enroller --name node-1 --data-dir node-1"), "");
    early.wait_for_output("waiting");
    controller.start();
    cluster.allow_everything();
    assert!(early.finish().ok().contains("joined as node node-1"));
    assert!(run(&mut join("--data-dir node-1"), "").ok().contains("already"));
    let credentials = cluster.dir().join("node-1/credentials");
    assert_eq!(fs::metadata(&credentials).unwrap().permissions().mode() & 0o777, 0o700);

    cluster.orchd("init other").ok();
    for (rest, cause) in [
        ("--tls pki/enroller --name node-1 --data-dir twin", "is taken"),
        ("--tls pki/enroller --name node-2 --data-dir node-1", "has joined as node node-1"),
        ("--tls node-1/credentials/tls --name node-2 --data-dir twin", "says"),
        ("--tls pki/monitor --name node-2 --data-dir twin", "says"),
        ("--tls other/enroller --name node-2 --data-dir twin", "UnknownIssuer"),
        (&format!("--token t --ca-hash sha256:{:064} --name node-2 --data-dir twin", 0), "the token was not sent"),
        ("--token t --name node-2 --data-dir twin", "--ca-hash"),
    ] {
        let error = run(&mut join(rest), "").err();
        assert!(error.contains(cause), "{rest}: {error}");
    }
    assert_eq!(cluster.api("POST", "nodes/node-2/enrol", &json!({"csr": "none"})).code, 400);
    assert_eq!(cluster.etcd.keys("enrolments/"), ["enrolments/node-1"]);
    assert_eq!(cluster.etcd.get("enrolments/node-1").unwrap()["keyHash"].as_str().unwrap().len(), "sha256:".len() + 64);
    assert!(cluster.orchd("agent --data-dir twin").err().contains("run `orchd join`"));
    assert!(cluster.orchd("agent --data-dir node-1 --name b --listen 127.0.0.1:0").err().contains("orch:node:b"));

    let agent = cluster.new_agent("node-1").flag("--host-volume", format!("all={}", cluster.dir().display())).start();
    run_a_reader(&cluster, "app");
    assert_eq!(cluster.orchctl("exec job/app -- echo inside").ok(), "inside\n");
    assert_eq!(cluster.orchctl("files job/app local").ok(), "");
    cluster.orchctl("signal job/app cont").ok();
    assert!(cluster.get("usage/nodes")["items"][0]["machine"].is_object());

    let code = |folder: Option<&str>, path: &str| {
        let http = cluster.http_as(folder.map(|folder| cluster.dir().join(folder)).as_deref());
        send(http.get(format!("https://agent.orch:{}{path}", agent.port))).code
    };
    let log = format!("/v1/allocations/{}/log", cluster.allocations("app")[0].metadata.name);
    let callers = [None, Some("pki/admin"), Some("node-1/credentials/tls"), Some("pki/controller/tls")];
    assert_eq!(callers.map(|caller| code(caller, &log)), [401, 403, 403, 200]);
    assert_eq!(code(None, "/healthz"), 200);

    if cluster.get("nodes/node-1")["status"]["info"]["abilities"]["sandbox"]["available"] == true {
        fs::set_permissions(cluster.dir(), fs::Permissions::from_mode(0o755)).unwrap();
        let mut peek = job("peek", "batch", 1, "test -d /all/pki && ls -A /all/node-1 && echo empty");
        peek["spec"]["groups"][0]["volumes"] = json!([{"name": "all", "source": "all"}]);
        let task = &mut peek["spec"]["groups"][0]["tasks"][0];
        task["process"]["sandbox"] = true.into();
        task["volumeMounts"] = json!([{"volume": "all", "destination": "/all"}]);
        cluster.apply(peek);
        wait_for("the sandbox to end", || cluster.allocations_in("peek", Complete).len() == 1);
        assert_eq!(cluster.orchctl("logs job/peek").ok(), "empty\n");
    }
    cluster.assert_settles();
}

#[test]
fn a_node_cannot_stand_in_for_another_or_outlast_its_deletion() {
    let cluster = Cluster::secure(1);
    run_a_reader(&cluster, "app");
    let (first, second) = (cluster.agent("node-1"), cluster.new_agent("node-2").start());
    let lease = cluster.etcd.get("nodeleases/node-1").unwrap();
    let inputs = |caller: &str| {
        let id = cluster.allocations("app").remove(0).metadata.name;
        let url = format!("{}/apis/orch.io/v1/namespaces/default/allocations/{id}/inputs", cluster.url());
        let request = json!({"node": "node-1", "nodeId": lease["spec"]["id"], "wanted": {"secrets": ["db"]}});
        cluster.http_as(Some(&cluster.dir().join(caller))).post(url).json(&request).send().unwrap().status().as_u16()
    };
    assert_eq!(["node-1/credentials/tls", "node-2/credentials/tls", "pki/admin"].map(inputs), [200, 403, 403]);

    // The second node's agent now answers at the address of the first, whose key no longer runs out.
    first.kill();
    cluster.etcd.put("nodeleases/node-1", &lease);
    second.kill();
    second.set_flag("--listen", format!("127.0.0.1:{}", first.port));
    second.spawn();
    let refusal = r#"its certificate is for "orch:node:node-2", not "orch:node:node-1""#;
    wait_for("the refusal", || cluster.orchctl("logs job/app").stderr.contains(refusal));
    second.kill();

    // An admin gives the name to another machine, and the old certificate counts no more.
    cluster.orchd(&format!("join --server {} --tls pki/admin --name node-1 --data-dir heir", cluster.url())).ok();
    assert_eq!(["node-1/credentials/tls", "heir/credentials/tls"].map(inputs), [403, 200]);
    first.spawn();
    wait_for("the refusal", || cluster.orchctl("logs job/app").stderr.contains("an earlier key"));
    first.kill();

    cluster.orchctl("delete node node-1").ok();
    cluster.orchctl("delete node node-2").ok();
    assert!(cluster.etcd.keys("enrolments/").is_empty());
    second.spawn();
    let advice = "node node-2 was deleted";
    wait_for("renewal to be refused", || second.log().contains(advice));
    cluster.apply(reader(&cluster, "late"));
    wait_for("secrets to be refused", || cluster.get("allocations").to_string().contains(advice));

    // A name whose node never registered can be freed too.
    cluster.orchd(&format!("join --server {} --tls pki/enroller --name idle --data-dir idle", cluster.url())).ok();
    assert!(text(cluster.dir().join("idle/credentials/cluster.json")).contains(&cluster.etcd.url()));
    cluster.orchctl("delete node idle").ok();
    assert!(cluster.orchctl("delete node idle").err().contains("not found"));
}

#[test]
fn the_printed_command_enrols_a_node_and_only_a_bound_token_takes_a_name_over() {
    let cluster = Cluster::secure(0);
    let command = |flags: &str| {
        let printed = cluster.orchctl(&format!("create token --enrol {flags}")).ok();
        printed.trim().strip_prefix("orchd ").unwrap().to_owned()
    };
    let (any, bound) = (command(""), command("--node node-1"));
    cluster.orchd(&format!("{any} --name node-1 --data-dir first")).ok();
    assert!(cluster.orchd(&format!("{any} --name node-1 --data-dir node-1")).err().contains("is taken"));
    let for_another = bound.replace("--name node-1", "--name node-2");
    assert!(cluster.orchd(&format!("{for_another} --data-dir node-2")).err().contains("may not enrol"));

    let token = bound.split(' ').skip_while(|word| *word != "--token").nth(1).unwrap();
    let without_token = bound.replace(&format!("--token {token}"), "--data-dir node-1");
    assert!(run(cluster.orchd_command(&without_token).env("ORCH_TOKEN", "wrong"), "").err().contains("says"));
    run(cluster.orchd_command(&without_token).env("ORCH_TOKEN", token), "").ok();
    let agent = cluster.new_agent("node-1").start();
    run_a_reader(&cluster, "app");
    assert!(!(cluster.controller().log() + &agent.log()).contains(token));
}

#[test]
fn a_node_that_is_newer_than_a_restored_backup_is_told_how_to_enrol_again() {
    let cluster = Cluster::secure(0);
    cluster.orchctl("backup saved").ok();
    let agent = cluster.new_agent("node-1").start();
    run(&mut cluster.etcd.etcdctl(&["del", "--prefix", "/orch/v1/"]), "").ok();
    cluster.orchctl(&format!("restore saved --etcd {} --etcd-tls pki/etcd-root", cluster.etcd.url())).ok();
    wait_for("the controller", || cluster.api("GET", "/readyz", &json!(null)).code == 200);
    wait_for("the node to be back", || cluster.etcd.get("nodeleases/node-1").is_some());

    let (file, command) = ("credentials/cluster.json", "create token --enrol --node node-1");
    let has_remedy = |said: &str| said.contains(file) && said.contains(command);
    cluster.apply(reader(&cluster, "app"));
    wait_for("secrets to be refused", || has_remedy(&cluster.get("allocations").to_string()));
    let doctor = cluster.orchctl("doctor");
    assert!(doctor.code == 1 && has_remedy(&format!("{}{}", doctor.stdout, doctor.stderr)), "{doctor:?}");

    fs::remove_file(cluster.dir().join("node-1").join(file)).unwrap();
    let printed = cluster.orchctl(command).ok();
    cluster.orchd(&format!("{} --data-dir node-1", printed.trim().strip_prefix("orchd ").unwrap())).ok();
    run_a_reader(&cluster, "app");
    cluster.assert_settles();
    assert!(agent.is_running());
}
