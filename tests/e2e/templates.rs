//! Templates: what they render, and what a change to their inputs does to a task.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use orch::model::{Allocation, AllocationPhase, Event};
use serde_json::{Value, json};

use crate::harness::*;
use crate::history::{History, serves, writes};
use crate::scenario::{SLEEP, Scenario, group, set, with_group, with_update};

fn start(agents: usize, node_grace: &str) -> Cluster {
    let cluster = Cluster::empty();
    let key = cluster.dir().join("secrets.key");
    fs::write(&key, "A".repeat(43) + "=").unwrap();
    fs::set_permissions(&key, fs::Permissions::from_mode(0o600)).unwrap();
    cluster.new_controller().flag("--secrets-key", key.display()).flag("--node-grace", node_grace).start();
    cluster.start_agents(agents);
    cluster
}

fn put_secret(cluster: &Cluster, name: &str, value: &str) {
    cluster.orchctl_with(&format!("create secret {name} --from-file key=- --replace"), value).ok();
}

/// The job `web`, which may read the secrets `db` and `extra`.
fn web(kind: &str, count: u32, script: &str, templates: Value) -> Value {
    let mut web = job("web", kind, count, script);
    let fields =
        json!({"secrets": ["db", "extra"], "templates": templates, "restart": {"delay": "100ms", "attempts": 9}});
    set(&mut group(&mut web)["tasks"][0], fields);
    web
}

fn password_as_variable() -> Value {
    json!({"env": true, "data": r#"PASSWORD={{ secret "db" "key" | toJSON }}"#})
}

fn refusing_bad_password(job: Value) -> Value {
    let command = json!({"command": "sh", "args": ["-c", "test $PASSWORD != bad"]});
    let check = json!({"command": command, "interval": "300ms", "timeout": "1m"});
    with_group(job, json!({"services": [{"name": "web", "checks": [check]}]}))
}

fn passwords(cluster: &Cluster) -> Vec<String> {
    let mut passwords: Vec<String> = cluster.tasks("web").iter().map(|task| task.var("PASSWORD").into()).collect();
    passwords.sort();
    passwords
}

#[track_caller]
fn wait_passwords(cluster: &Cluster, expected: &[&str]) {
    wait_for(&format!("tasks with {expected:?}"), || passwords(cluster) == expected);
}

/// The working folder of `web`'s only task.
fn folder(cluster: &Cluster) -> PathBuf {
    wait_some("the task", || fs::read_link(format!("/proc/{}/cwd", cluster.pids("web").first()?)).ok())
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

#[track_caller]
fn wait_message(cluster: &Cluster, text: &str) {
    let message = |one: &Allocation| one.status.as_ref().map(|status| status.message.clone()).unwrap_or_default();
    let is_shown = |message: String| if text.is_empty() { message.is_empty() } else { message.contains(text) };
    wait_for(&format!("the message {text:?}"), || cluster.allocations("web").iter().map(message).any(is_shown));
}

fn wait_no_wish(cluster: &Cluster) {
    let is_done = |one: &Allocation| serves(one) && one.status.as_ref().is_some_and(|it| it.restart_wish.is_none());
    wait_for("the roll to end", || cluster.allocations("web").iter().all(is_done));
}

fn files_holding(folder: &Path, text: &str) -> Vec<PathBuf> {
    let search = |entry: fs::DirEntry| match entry.file_type().unwrap() {
        kind if kind.is_dir() => files_holding(&entry.path(), text),
        kind if kind.is_file() && read(entry.path()).contains(text) => vec![entry.path()],
        _ => Vec::new(),
    };
    fs::read_dir(folder).unwrap().flatten().flat_map(search).collect()
}

#[test]
fn a_broken_template_is_refused_at_apply() {
    let cluster = Cluster::start(0);
    for (data, why) in [
        ("fine\n{{ if true }}", "line 2: this block has no `end`"),
        ("{{ toJson 1 }}", r#"did you mean "toJSON"?"#),
        (r#"{{ secret "theirs" }}"#, r#"secret "theirs" is not in the task's `secrets`"#),
        (r#"{{ regexMatch "(" "a" }}"#, "not a regular expression"),
    ] {
        let job = web("service", 1, SLEEP, json!([{"destination": "local/a", "data": data}]));
        let refusal = cluster.orchctl_with("apply -f -", &job).err();
        assert!(refusal.contains(why) && refusal.contains("templates[0]"), "{refusal}");
        assert_eq!(cluster.api("POST", "namespaces/default/jobs", &job).code, 422);
    }
    assert!(cluster.job("web").is_null());
}

#[test]
fn a_missing_secret_holds_a_new_task_and_never_stops_a_running_one() {
    let cluster = start(1, "10m");
    let facts = r#"[[ env "ORCH_JOB_NAME" ]] [[ env "attr.kernel.name" ]] {{ [[ secretExists "extra" ]]"#;
    let templates = json!([
        password_as_variable(),
        {"destination": "secrets/deep/key", "perms": "0400", "data": r#"{{ (secret "db").key }}"#},
        {"destination": "local/facts", "data": facts, "leftDelimiter": "[[", "rightDelimiter": "]]", "changeMode": "noop"},
    ]);
    cluster.apply(web("service", 1, SLEEP, templates));
    let missing = r#"line 1: secret "db" does not exist"#;
    wait_for("the job to say why", || cluster.job("web")["status"]["message"].as_str().unwrap_or("").contains(missing));
    assert_eq!(cluster.allocations_in("web", AllocationPhase::Pending).len(), 1);
    assert!(cluster.tasks("web").is_empty());

    let password = "hunter2 \"#'\n$HOME é";
    put_secret(&cluster, "db", password);
    wait_passwords(&cluster, &[password]);
    cluster.wait_serving(1);
    let (folder, pids) = (folder(&cluster), cluster.pids("web"));
    let mode = |path| fs::metadata(folder.join(path)).unwrap().permissions().mode() & 0o7777;
    assert_eq!((read(folder.join("secrets/deep/key")), mode("secrets/deep/key")), (password.into(), 0o400));
    assert_eq!((read(folder.join("local/facts")), mode("local/facts")), ("web linux {{ false".into(), 0o644));

    // The other templates go on, and a link in a file's place leads nowhere.
    cluster.orchctl("delete secret db").ok();
    wait_message(&cluster, missing);
    let outside = cluster.dir().join("outside");
    fs::remove_file(folder.join("local/facts")).unwrap();
    std::os::unix::fs::symlink(&outside, folder.join("local/facts")).unwrap();
    put_secret(&cluster, "extra", "x");
    wait_for("the rewritten file", || read(folder.join("local/facts")) == "web linux {{ true");
    assert!(!outside.exists());
    assert_eq!(read(folder.join("secrets/deep/key")), password);

    put_secret(&cluster, "db", password);
    wait_message(&cluster, "");
    cluster.assert_settles();
    assert_eq!(cluster.pids("web"), pids);
    assert_eq!(files_holding(&cluster.dir().join("node-1/allocations"), "hunter2"), [""; 0].map(PathBuf::from));
    assert!(writes(&cluster).iter().flat_map(|write| &write.value).all(|it| !it.to_string().contains("hunter2")));
    assert!(!(cluster.agent("node-1").log() + &cluster.controller().log()).contains("hunter2"));
}

#[test]
fn a_template_changed_while_the_agent_was_down_restarts_its_task_once() {
    let cluster = start(1, "10m");
    let agent = cluster.agent("node-1");
    let starts = cluster.dir().join("starts");
    put_secret(&cluster, "db", "one");
    let template = json!([{"destination": "local/value", "data": "{{ secret \"db\" \"key\" }}\n"}]);
    cluster.roll_out(&web("service", 1, &format!("cat local/value >> {}; {SLEEP}", starts.display()), template));
    wait_for("the first start", || read(&starts) == "one\n");

    agent.kill();
    put_secret(&cluster, "db", "two");
    agent.start();
    wait_for("the second start", || read(&starts) == "one\ntwo\n");
    wait_no_wish(&cluster);
    let pids = cluster.pids("web");
    agent.restart();
    cluster.assert_settles();
    assert_eq!((read(&starts), cluster.pids("web")), ("one\ntwo\n".into(), pids.clone()));

    // Without a controller it runs on, and after a crash starts with what it had.
    cluster.controller().kill();
    let is_stale = |report: &Value| report.to_string().contains("templates may be out of date");
    wait_for("the reason", || cluster.etcd.entries("allocstatus/").values().any(is_stale));
    assert_eq!(cluster.pids("web"), pids);
    signal(pids[0], Signal::KILL);
    wait_for("the third start", || read(&starts) == "one\ntwo\ntwo\n");

    // With that gone too, it waits.
    fs::remove_file(folder(&cluster).join("local/value")).unwrap();
    signal(cluster.pids("web")[0], Signal::KILL);
    let is_held = |report: &Value| report.to_string().contains("templates wait for a controller");
    wait_for("the task to be held", || cluster.etcd.entries("allocstatus/").values().any(is_held));
    cluster.controller().start();
    wait_for("the fourth start", || read(&starts) == "one\ntwo\ntwo\ntwo\n");
    wait_message(&cluster, "");
}

#[test]
fn a_changed_secret_rolls_under_the_update_policy_and_a_bad_one_stops_the_roll() {
    let cluster = start(2, "10m");
    put_secret(&cluster, "db", "one");
    let job = refusing_bad_password(web("service", 5, SLEEP, json!([password_as_variable()])));
    cluster.roll_out(&with_update(job, json!({"maxParallel": 2, "minHealthyTime": "500ms"})));
    let began = cluster.etcd.revision();

    put_secret(&cluster, "db", "two");
    wait_passwords(&cluster, &["two"; 5]);
    wait_no_wish(&cluster);
    assert_eq!(cluster.list::<Event>().iter().filter(|event| event.spec.reason == "RestartTurn").count(), 5);

    put_secret(&cluster, "db", "bad");
    wait_passwords(&cluster, &["bad", "bad", "two", "two", "two"]);
    wait_for("the job to say why it is stuck", || {
        let message = cluster.job("web")["status"]["message"].to_string();
        message.contains("3 instances wait to restart") && message.contains("fails")
    });
    cluster.wait_quiet();
    assert_eq!(passwords(&cluster), ["bad", "bad", "two", "two", "two"]);

    // Going back restarts only those that went ahead.
    let spared: Vec<u32> =
        cluster.tasks("web").iter().filter(|task| task.var("PASSWORD") == "two").map(|task| task.pid).collect();
    put_secret(&cluster, "db", "two");
    wait_passwords(&cluster, &["two"; 5]);
    wait_no_wish(&cluster);
    assert!(spared.iter().all(|pid| is_alive(*pid)));

    put_secret(&cluster, "db", "bad");
    wait_passwords(&cluster, &["bad", "bad", "two", "two", "two"]);
    put_secret(&cluster, "db", "three");
    wait_passwords(&cluster, &["three"; 5]);
    wait_no_wish(&cluster);
    cluster.assert_settles();

    let history = History::of(&cluster, "web").since(began);
    let is_ready = |one: &Allocation| one.status.as_ref().is_some_and(|status| !status.ready_services.is_empty());
    assert_eq!((history.fewest(serves), history.fewest(is_ready), history.created().len()), (3, 3, 5));
    assert_eq!(cluster.job("web")["status"]["version"], 1);
}

#[test]
fn a_system_job_rolls_with_its_stagger_past_a_dead_node() {
    let cluster = start(3, "3s");
    put_secret(&cluster, "db", "one");
    let mut job = web("system", 0, &format!("test $PASSWORD != bad && {SLEEP}"), json!([password_as_variable()]));
    group(&mut job)["tasks"][0]["restart"] = json!({"attempts": 0, "mode": "fail"});
    cluster.roll_out(&with_update(refusing_bad_password(job), json!({"stagger": "2s"})));
    wait_passwords(&cluster, &["one"; 3]);
    cluster.agent("node-1").kill_machine();
    put_secret(&cluster, "db", "two");
    wait_passwords(&cluster, &["two"; 2]);
    let restarts = wait_some("both to be reported", || {
        let restarted = cluster.allocations("web").into_iter().filter(|one| one.spec.restart_turn > 0);
        let done = restarted.filter_map(|one| one.status).filter(|status| status.restart_wish.is_none());
        <[_; 2]>::try_from(done.filter_map(|status| status.tasks["main"].started_at).collect::<Vec<_>>()).ok()
    });
    assert!(restarts[0].unix_millis().abs_diff(restarts[1].unix_millis()) >= 2000, "{restarts:?}");

    // One that a bad secret ends for good holds the roll until it is replaced.
    put_secret(&cluster, "db", "bad");
    wait_for("the advice", || cluster.job("web")["status"]["message"].to_string().contains("orchctl stop alloc"));
    cluster.wait_quiet();
    assert_eq!(passwords(&cluster), ["two"]);
    put_secret(&cluster, "db", "three");
    let failed = cluster.allocations_in("web", AllocationPhase::Failed).remove(0);
    cluster.orchctl(&format!("stop alloc {}", failed.metadata.name)).ok();
    wait_passwords(&cluster, &["three"; 2]);
}

#[test]
fn a_proxy_is_signalled_once_for_each_change_of_its_upstreams() {
    let cluster = start(1, "10m");
    let agent = cluster.agent("node-1");
    let (reloads, go) = (cluster.dir().join("reloads"), cluster.dir().join("go"));
    let script = format!(
        "until test -e {}; do sleep 0.1; done; trap 'cat local/conf/a local/conf/b >> {}' HUP; while :; do sleep 0.1; done",
        go.display(),
        reloads.display()
    );
    let on_change = |destination: &str, data: &str| json!({"destination": destination, "data": data, "changeMode": "signal", "changeSignal": "SIGHUP"});
    let templates = json!([
        on_change(
            "local/conf/a",
            r#"{{ range service (secret "db" "key") }}{{ .Address }}:{{ .Port }}{{ else }}none{{ end }}"#
        ),
        on_change("local/conf/b", " {{ len (service \"live.api\") }}\n"),
    ]);
    put_secret(&cluster, "db", "api");
    cluster.roll_out(&web("service", 1, &script, templates));
    let (folder, pids) = (folder(&cluster), cluster.pids("web"));
    assert_eq!(read(folder.join("local/conf/a")), "none");

    let services = json!([{"name": "api", "port": "http", "tags": ["live"]}]);
    cluster
        .apply(with_group(job("api", "service", 1, SLEEP), json!({"ports": [{"name": "http"}], "services": services})));
    let upstream = format!("127.0.0.1:{} 1\n", cluster.wait_running("api", 1)[0].spec.ports["http"]);
    wait_for("the files", || read(folder.join("local/conf/a")) + &read(folder.join("local/conf/b")) == upstream);

    // The signal waits for a handler, and outlives the agent that owed it.
    agent.kill();
    fs::write(&go, "").unwrap();
    agent.start();
    wait_for("the first reload", || read(&reloads) == upstream);

    put_secret(&cluster, "db", "other");
    wait_for("the second reload", || read(&reloads) == format!("{upstream}none 1\n"));
    cluster.orchctl("stop job api").ok();
    let all = format!("{upstream}none 1\nnone 0\n");
    wait_for("the third reload", || read(&reloads) == all);
    cluster.wait_quiet();
    agent.restart();
    cluster.assert_settles();
    assert_eq!((read(&reloads), cluster.pids("web")), (all, pids));
}

#[test]
fn a_sandboxed_task_owns_its_files_and_gets_its_signal() {
    let cluster = start(1, "10m");
    if cluster.etcd.get("nodeleases/node-1").unwrap()["spec"]["abilities"]["sandbox"]["available"] != true {
        // Past the test runner, which hides what a passing test prints.
        return std::io::stderr().write_all(b"SKIPPED templates in a sandbox: this agent cannot make one\n").unwrap();
    }
    let template = json!({"destination": "secrets/tls/key", "perms": "0400", "changeMode": "signal",
        "changeSignal": "SIGUSR1", "data": "{{ secret \"db\" \"key\" }}\n"});
    let script = "trap 'cat /secrets/tls/key' USR1; cat /secrets/tls/key; while :; do sleep 0.1; done";
    let mut job = web("service", 1, script, json!([template]));
    group(&mut job)["tasks"][0]["process"]["sandbox"] = true.into();
    put_secret(&cluster, "db", "one");
    cluster.roll_out(&job);
    let logs = format!("logs {}", cluster.wait_running("web", 1)[0].metadata.name);
    wait_for("the first value", || cluster.orchctl(&logs).ok() == "one\n");
    put_secret(&cluster, "db", "two");
    wait_for("the second value", || cluster.orchctl(&logs).ok() == "one\ntwo\n");
    assert_eq!(cluster.wait_running("web", 1)[0].status.as_ref().unwrap().tasks["main"].restarts, 0);
}
