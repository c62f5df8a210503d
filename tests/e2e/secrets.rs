//! Secrets, the scheduler's settings, and how agents get secrets and services.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::*;

const DB: &str = "namespaces/default/secrets/db";
/// Every value in these tests has it.
const MARK: &str = "hunter2-correct-horse";

fn key_file(cluster: &Cluster, keys: &[u8]) -> PathBuf {
    let path = cluster.dir().join(format!("keys{keys:?}"));
    fs::write(&path, keys.iter().map(|byte| BASE64_STANDARD.encode([*byte; 32]) + "\n").collect::<String>()).unwrap();
    path
}

fn controller<'a>(cluster: &'a Cluster, keys: &[u8]) -> Launch<'a> {
    cluster.new_controller().flag("--secrets-key", key_file(cluster, keys).display()).env("RUST_LOG", "debug")
}

fn cluster_with_key() -> (Cluster, Arc<Daemon>) {
    let cluster = Cluster::empty();
    let controller = controller(&cluster, &[1]).start();
    (cluster, controller)
}

fn secret(name: &str, values: Value) -> Value {
    json!({"apiVersion": "orch.io/v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values})
}

fn password(version: u32) -> Value {
    secret("db", json!({"password": format!("{MARK}-{version}")}))
}

fn values(cluster: &Cluster, path: &str) -> Value {
    let text = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap();
    cluster.get(path)["data"].as_object().unwrap().iter().map(|(key, value)| (key, text(value))).collect()
}

/// Looks for the mark as text, and in base64 at each of its three alignments.
#[track_caller]
fn assert_hidden(place: &str, text: &str) {
    let encoded = (0..3).map(|skip| BASE64_STANDARD.encode(&MARK[skip..skip + 12]));
    for form in encoded.chain(["hunter2".into()]) {
        assert!(!text.contains(&form), "{place} shows a value as {form}:\n{text}");
    }
}

/// Every value that etcd has ever held.
fn history(cluster: &Cluster) -> String {
    cluster.etcd.put("end-of-history", "reached");
    let watch = Background::start(&mut cluster.etcd.etcdctl(&["watch", "--prefix", "--rev=1", "/"]), "");
    watch.wait_for_output("end-of-history");
    watch.stdout()
}

/// A service whose one task keeps `secrets/password` up to date.
fn reader(name: &str, count: u32) -> Value {
    let mut job = job(name, "service", count, "exec sleep 600");
    job["spec"]["groups"][0]["services"] = json!([{"name": name}]);
    let task = &mut job["spec"]["groups"][0]["tasks"][0];
    task["secrets"] = json!(["db", "optional"]);
    task["templates"] =
        json!([{"data": r#"{{ secret "db" "password" }}"#, "destination": "secrets/password", "changeMode": "noop"}]);
    job
}

#[track_caller]
fn wait_for_password(cluster: &Cluster, version: u32) {
    let is_given = |task: &Process| {
        let text = fs::read_to_string(Path::new(&task.var("ORCH_SECRETS_DIR")).join("password"));
        text.is_ok_and(|text| text == format!("{MARK}-{version}"))
    };
    wait_for(&format!("the task to have password {version}"), || cluster.tasks("app").iter().any(is_given));
}

#[test]
fn a_secret_is_written_once_and_only_a_read_of_it_shows_its_values() {
    let (cluster, controller) = cluster_with_key();
    let watch = cluster.orchctl_background("get secrets -w -o json");
    let first = secret("db", json!({"user": "shop", "password": MARK, "old": MARK}));
    assert_eq!(cluster.apply(&first), "secret/db created\n");
    watch.wait_for_output("password");
    let revision = cluster.wait_quiet();
    assert_eq!(cluster.apply(&first), "secret/db unchanged\n");
    assert_eq!(cluster.orchctl_with("diff -f -", &first).ok(), "");
    assert_eq!(values(&cluster, DB), first["stringData"]);

    // What a read or a list gives can be sent back, and changes nothing.
    let listed = cluster.get("secrets")["items"][0].clone();
    assert_eq!((&listed["keys"], &listed["data"]), (&json!(["old", "password", "user"]), &Value::Null));
    assert_eq!(cluster.api("PUT", DB, &listed).headers["Orch-Outcome"], "unchanged");
    for line in ["get secrets -o yaml", "get secret db -o yaml"] {
        assert_eq!(cluster.apply(cluster.orchctl(line).ok()), "secret/db unchanged\n", "{line}");
    }
    let mut copy = listed.clone();
    copy["metadata"] = json!({"name": "copy"});
    assert!(cluster.orchctl_with("apply -f -", copy).err().contains("no stored value to keep"));
    assert_eq!(cluster.etcd.revision(), revision);

    let second = secret("db", json!({"user": "shop", "password": format!("{MARK}!"), "token": MARK}));
    let diff = cluster.orchctl_with("diff -f -", &second);
    let expected =
        "secret/db would be configured\n  - data.old (removed)\n  ~ data.password (changed)\n  + data.token (added)\n";
    assert_eq!((diff.code, diff.stdout.as_str()), (1, expected));
    assert_hidden("a preview", &cluster.api("POST", &format!("{DB}/preview"), &second).body.to_string());
    let updated = cluster.api("PUT", DB, &second);
    assert_eq!((updated.code, values(&cluster, DB)), (200, second["stringData"].clone()));
    assert_hidden("the answer to a write", &updated.body.to_string());
    assert_eq!(cluster.api("PUT", DB, &listed).code, 409);
    let mut stale = listed.clone();
    stale["keys"] = json!(["password", "user"]);
    assert!(cluster.orchctl_with("apply -f -", stale).err().contains("would lose token"));
    assert_eq!(cluster.api("POST", "namespaces/default/secrets", &second).code, 409);

    let head = "apiVersion: orch.io/v1\nkind: Secret\nmetadata: {name: db}\n";
    for body in ["data: {a: @}", "stringData: {a:@}", "stringData:\n  a: \"@", "stringData:\n  a: !@", "stringData: @"]
    {
        let refusal = cluster.orchctl_with("validate -f -", head.to_owned() + &body.replace('@', MARK)).err();
        assert!(refusal.contains("<stdin>:"), "{refusal}");
        assert_hidden("an error", &refusal);
    }
    let refusal = cluster.api("PUT", DB, &secret("db", json!({"a": [MARK]})));
    assert_eq!(refusal.code, 422);
    assert_hidden("an error", &refusal.body.to_string());

    for line in ["get secrets -o wide", "get secret db", "describe secret db"] {
        let shown = cluster.orchctl(line).ok();
        assert!(shown.contains("token"), "{shown}");
        assert_hidden(line, &shown);
    }
    watch.wait_for_output("token");
    assert_eq!(cluster.orchctl("delete secret db").ok(), "secret/db deleted\n");
    assert!(cluster.get(DB).is_null());
    assert_hidden("a watch", &watch.stdout());
    let history = history(&cluster);
    assert!(history.contains("sealedWith"));
    assert_hidden("etcd", &history);
    assert_hidden("the controller's log", &controller.log());
}

#[test]
fn secrets_are_made_from_literals_files_and_folders_and_keep_their_namespace() {
    let (cluster, _) = cluster_with_key();
    let file = |name: &str, content: &[u8]| {
        fs::create_dir_all(cluster.dir().join(name).parent().unwrap()).unwrap();
        fs::write(cluster.dir().join(name), content).unwrap();
    };
    file("tls/cert.pem", b"cert\n");
    file("binary", &[0, 255, 10]);
    let line =
        "create secret generic db --from-literal a=b=c --from-file tls --from-file k=tls/cert.pem --from-file in=-";
    assert_eq!(cluster.orchctl_with(line, "piped").ok(), "secret/db created\n");
    assert_eq!(values(&cluster, DB), json!({"a": "b=c", "cert.pem": "cert\n", "k": "cert\n", "in": "piped"}));
    assert!(cluster.orchctl("create secret db --from-file binary").err().contains("--replace"));
    for outcome in ["configured", "unchanged"] {
        assert_eq!(
            cluster.orchctl("create secret db --from-file binary --replace").ok(),
            format!("secret/db {outcome}\n")
        );
    }
    assert_eq!(cluster.get(DB)["data"], json!({"binary": "AP8K"}));

    file("largest", &vec![255; (512 << 10) - 1]);
    cluster.orchctl("create secret big --from-file a=largest").ok();
    for (flags, advice) in [
        ("--from-file a=largest --from-file binary", "limit of 512 KiB"),
        ("--from-literal hunter2", "KEY=VALUE"),
        ("--from-literal a= hunter2", "one name"),
        ("--from-literal a=1 --from-literal a=hunter2", "given twice"),
        ("--from-literal hunter2/x=", "may have only"),
        ("--from-file a=hunter2", "No such file"),
        ("--from-literal a=hunter2 -n nowhere", "apply a Namespace"),
        ("", "at least one value"),
    ] {
        let refusal = cluster.orchctl(&format!("create secret new {flags}")).err();
        assert!(refusal.contains(advice), "{flags}: {refusal}");
        assert_hidden(flags, &refusal);
    }

    let (mut web, mut db) = (job("web", "service", 0, "true"), password(1));
    (web["metadata"]["namespace"], db["metadata"]["namespace"]) = ("shop".into(), "shop".into());
    let shop = crate::harness::open_namespace("shop");
    for (name, object) in [("a", web), ("b", db), ("c", shop)] {
        file(&format!("shop/{name}.json"), object.to_string().as_bytes());
    }
    assert!(cluster.orchctl("diff -f shop").stdout.contains("+ data.password (added)"));
    assert_eq!(cluster.orchctl("apply -f shop").ok(), "namespace/shop created\nsecret/db created\njob/web created\n");
    assert!(cluster.orchctl("delete ns shop").err().contains("still holds jobs and secrets"));
    cluster.orchctl("delete job web -n shop").ok();
    assert!(cluster.orchctl("delete ns shop").err().contains("still holds secrets"));
    assert_eq!(
        cluster.orchctl("delete -f shop --ignore-not-found").ok(),
        "secret/db deleted\nnamespace/shop deleted\n"
    );
}

#[test]
fn keys_can_be_rotated_and_a_wrong_one_is_named_as_the_cause() {
    let (cluster, controller) = cluster_with_key();
    let restart_with = |keys: &[u8]| {
        controller.set_flag("--secrets-key", key_file(&cluster, keys).display());
        controller.terminate().ok();
        controller.start();
    };
    cluster.apply(password(1));
    let stored = || cluster.etcd.get("secrets/default/db").unwrap();
    let first = stored();

    let mut copied = stored();
    copied["metadata"]["name"] = "copy".into();
    cluster.etcd.put("secrets/default/copy", copied);
    assert!(cluster.orchctl("get secret copy").err().contains("copied from another name"));
    cluster.orchctl("delete secret copy").ok();

    restart_with(&[2]);
    let cause = format!("is sealed with key {}", first["sealedWith"].as_str().unwrap());
    assert_eq!(cluster.api("GET", DB, &Value::Null).code, 500);
    assert!(cluster.orchctl("get secret db").err().contains(&cause));
    assert!(cluster.orchctl_with("apply -f -", password(2)).err().contains(&cause));
    assert!(cluster.orchctl("doctor").stdout.contains(&cause));
    assert!(cluster.orchctl("get secrets").ok().contains("password"));

    restart_with(&[1, 2]);
    assert_eq!((cluster.apply(password(1)).as_str(), stored()), ("secret/db unchanged\n", first));
    restart_with(&[2, 1]);
    let all = cluster.orchctl("get secrets -A -o yaml").ok();
    assert!(cluster.orchctl_with("diff -f -", &all).stdout.contains("sealed again"));
    assert_eq!([cluster.apply(&all), cluster.apply(&all)], ["secret/db configured\n", "secret/db unchanged\n"]);
    restart_with(&[2]);
    assert_eq!(values(&cluster, DB), password(1)["stringData"]);

    let address = format!("127.0.0.1:{}", cluster.port());
    let mut command = Command::new(cluster.binary("orchd"));
    command.args(["controller", "--etcd", &cluster.etcd.url(), "--listen", &address]);
    let keyless = Background::start(&mut command, "");
    keyless.wait_for_output("serving the API");
    let refusal = cluster.orchctl(&format!("--server {address} create secret new --from-literal a=b")).err();
    assert!(refusal.contains("openssl rand -base64 32") && refusal.contains("--secrets-key"), "{refusal}");
    assert!(cluster.orchctl(&format!("--server {address} get secret db")).err().contains("without --secrets-key"));

    let malformed = key_file(&cluster, &[]);
    fs::write(&malformed, MARK).unwrap();
    let refusal = cluster.new_controller().flag("--secrets-key", malformed.display()).spawn().finish().err();
    assert!(refusal.contains("line 1 is not 32 bytes in base64"), "{refusal}");
    assert_hidden("an error", &refusal);
}

#[test]
fn the_schedulers_settings_are_applied_like_any_other_object() {
    let cluster = Cluster::start(0);
    let config = |name: &str, spec: &str| {
        format!("apiVersion: orch.io/v1\nkind: SchedulerConfig\nmetadata: {{name: {name}}}\nspec: {spec}\n")
    };
    assert!(cluster.orchctl_with("validate -f -", config("mine", "{}")).err().contains("must be \"default\""));
    assert!(cluster.orchctl_with("validate -f -", config("default", "{algorithm: sprad}")).err().contains("spread"));
    assert_eq!(cluster.apply(config("default", "{}")), "schedulerconfig/default created\n");
    assert_eq!(cluster.apply(config("default", "{algorithm: binpack}")), "schedulerconfig/default unchanged\n");

    let changed = config("default", "{algorithm: spread, preemption: {batch: true}}");
    let diff = cluster.orchctl_with("diff -f -", &changed).stdout;
    assert!(
        diff.contains(r#"spec.algorithm: "binpack" -> "spread""#) && diff.contains("batch: false -> true"),
        "{diff}"
    );
    assert_eq!(cluster.apply(&changed), "schedulerconfig/default configured\n");
    let table = cluster.orchctl("get schedulerconfig").ok();
    assert!(table.contains("spread") && table.contains("system,batch"), "{table}");
    assert_eq!(cluster.orchctl_with("delete -f -", &changed).ok(), "schedulerconfig/default deleted\n");
    assert!(cluster.get("schedulerconfigs/default").is_null());
}

#[test]
fn an_allocation_is_streamed_what_it_names_and_refused_the_rest() {
    let (cluster, _) = cluster_with_key();
    cluster.start_agents(1);
    cluster.apply(password(1));
    cluster.apply(secret("other", json!({"a": MARK})));
    cluster.apply(reader("app", 1));
    let id = cluster.wait_running("app", 1).remove(0).metadata.name;
    let node_id = cluster.get("nodes/node-1")["status"]["info"]["id"].clone();
    let path = format!("namespaces/default/allocations/{id}/inputs");
    let asking = |node: &str, node_id: &Value, secrets: &[&str]| json!({"node": node, "nodeId": node_id, "wanted": {"secrets": secrets, "services": ["web"]}});

    for (body, why) in [
        (asking("node-1", &node_id, &["db", "other"]), "names the secret \"other\""),
        (asking("node-2", &node_id, &["db"]), "is not on node node-2"),
        (asking("node-1", &"another".into(), &["db"]), "with that ID"),
    ] {
        let Reply { code, body, .. } = cluster.api("POST", &path, &body);
        assert!(code == 403 && body["message"].as_str().unwrap().contains(why), "{code} {body}");
    }
    let rightful = asking("node-1", &node_id, &["db", "optional"]);
    assert_eq!(cluster.api("POST", &path.replace("default", "shop"), &rightful).code, 404);

    let response = cluster.request("POST", &path).json(&rightful).send().unwrap();
    let mut lines = BufReader::new(response).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let mut next = || {
        wait_some("news", || Some(lines.next().unwrap()).filter(|line| line["type"] != "HEARTBEAT"))["object"].take()
    };
    let present = |version: u32| json!({"present": {"password": BASE64_STANDARD.encode(format!("{MARK}-{version}"))}});
    assert_eq!(next(), json!({"secrets": {"db": present(1), "optional": "missing"}, "services": {"web": []}}));
    // Neither this nor an instance that is not ready yet makes a line.
    cluster.apply(secret("other", json!({"a": "changed"})));
    cluster.apply(reader("web", 1));
    assert_eq!(next()["services"]["web"][0]["ready"], true);
    cluster.orchctl("stop job web").ok();
    assert_eq!(next()["services"]["web"], json!([]));
    cluster.apply(password(2));
    assert_eq!(next()["secrets"]["db"], present(2));
    cluster.etcd.put("secrets/default/optional", "{");
    assert_eq!(next()["secrets"]["optional"], json!({"unavailable": "secrets/default/optional is damaged in etcd"}));
    cluster.orchctl("delete secret db").ok();
    assert_eq!(next()["secrets"]["db"], "missing");
    cluster.orchctl("stop job app").ok();
    assert_eq!(next(), format!("allocation {id} has ended"));
}

#[test]
fn a_task_follows_its_secret_past_controllers_that_die_freeze_lose_etcd_or_lack_the_key() {
    let cluster = Cluster::empty();
    let link = cluster.etcd_proxy();
    let first = controller(&cluster, &[1]).flag("--etcd", link.url()).start();
    let agent = cluster.new_agent("node-1").env("RUST_LOG", "debug").start();
    cluster.apply(password(1));
    cluster.apply(reader("app", 1));
    wait_for_password(&cluster, 1);
    let pids = cluster.pids("app");
    let (second, wrong) = (controller(&cluster, &[1]).start(), controller(&cluster, &[9]).start());
    let rotate_through = |controller: &Daemon, version: u32| {
        let apply = || cluster.orchctl_with(&format!("--server {} apply -f -", controller.url()), password(version));
        wait_for("the controller to take a write", || apply().code == 0);
        wait_for_password(&cluster, version);
    };

    // Each fault hits the only controller that the agent can have been following.
    link.stall();
    rotate_through(&second, 2);
    link.reconnect();
    second.pause();
    rotate_through(&first, 3);
    second.resume();
    first.kill();
    rotate_through(&second, 4);
    assert_eq!(cluster.pids("app"), pids);

    // With only the wrong key left, new work waits and says why.
    second.kill();
    cluster.apply(reader("late", 1));
    wait_for("the reason", || cluster.get("allocations").to_string().contains("is sealed with key"));
    first.start();
    cluster.wait_running("late", 1);

    assert_hidden("etcd", &history(&cluster));
    for line in ["get jobs,allocs,events,evals,deployments -o json", "describe job app", "describe allocs"] {
        assert_hidden(line, &cluster.orchctl(line).ok());
    }
    for daemon in [&first, &second, &wrong, &agent] {
        assert!(daemon.log().contains("DEBUG"));
        assert_hidden(&daemon.name, &daemon.log());
    }
}
