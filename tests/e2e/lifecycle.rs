//! The order of a group's tasks, leaving discovery, deliberate restarts and time limits.

use std::fs;

use orch::model::AllocationPhase::{Complete, Failed, Pending, Running};
use orch::model::{AllocationStatus, Health, TaskState};
use serde_json::{Value, json};

use crate::agent_rig::{Rig, Work, group, task};
use crate::harness::{Cluster, Dev, Signal, holds_for, is_alive, job, signal, wait_for, wait_some};

const SLEEP: &str = "exec sleep 600";

fn note(text: &str) -> String {
    format!("echo {text} >> ../alloc/notes")
}

fn notes(work: &Work<'_>) -> Vec<String> {
    fs::read_to_string(work.shared("notes")).unwrap_or_default().lines().map(Into::into).collect()
}

fn until(file: &str) -> String {
    format!("until [ -e ../alloc/{file} ]; do sleep 0.05; done")
}

/// Notes its start and its SIGTERM, after which it stays until the file `NAME-may-go` exists.
fn lingering(name: &str) -> String {
    let (stopping, may_go) = (note(&format!("{name}-stopping")), until(&format!("{name}-may-go")));
    format!("trap '{stopping}; {may_go}; exit 0' TERM; {}; while :; do sleep 0.05; done", note(name))
}

fn hooked(name: &str, hook: &str, sidecar: bool, script: &str) -> Value {
    let mut task = task(name, script);
    task["lifecycle"] = json!({"hook": hook, "sidecar": sidecar});
    task
}

fn with(mut group: Value, tasks: impl IntoIterator<Item = Value>) -> Value {
    group["tasks"].as_array_mut().unwrap().extend(tasks);
    group
}

fn has_event(status: &AllocationStatus, reason: &str, text: &str) -> bool {
    let mut events = status.tasks.values().flat_map(|task| &task.events);
    events.any(|event| event.reason == reason && event.message.contains(text))
}

#[test]
fn tasks_start_and_stop_in_the_order_of_their_hooks_across_agent_restarts() {
    let rig = Rig::start();
    let mut group = with(
        group(&lingering("main")),
        [
            hooked("setup", "prestart", false, &format!("{}; {}", until("go"), note("setup"))),
            hooked("proxy", "prestart", true, &lingering("proxy")),
            hooked(
                "warm",
                "poststart",
                false,
                &format!("until grep -q main ../alloc/notes; do sleep 0.05; done; {}", note("warm")),
            ),
            hooked("clean", "poststop", false, &note("clean")),
        ],
    );
    let check = json!({"command": {"command": "touch", "args": ["../alloc/checked"]}, "timeout": "1m"});
    group["services"] = json!([{"name": "web", "checks": [check]}]);
    let mut work = rig.run("service", &group);
    let release = |work: &Work<'_>, file: &str| fs::write(work.shared(file), "").unwrap();

    work.wait_message("waiting for prestart task setup to finish");
    wait_for("the sidecar", || notes(&work) == ["proxy"]);
    rig.agent.restart();
    holds_for(1, "the others wait", || notes(&work) == ["proxy"] && !work.shared("checked").exists());
    assert_eq!(work.status().tasks["warm"].started_at, None);
    release(&work, "go");
    let up = work.wait("health", |it| it.health == Health::Healthy && it.tasks["warm"].state == TaskState::Dead);
    assert_eq!((up.message.as_str(), up.tasks["clean"].state), ("", TaskState::Pending));
    assert_eq!(notes(&work), ["proxy", "setup", "main", "warm"]);

    rig.agent.restart();
    signal(work.wait_run(0), Signal::KILL);
    work.wait_run(1);
    wait_for("only the main task to run again", || notes(&work)[4..] == ["main"]);

    work.stop();
    wait_for("the main task's signal", || notes(&work)[5..] == ["main-stopping"]);
    rig.agent.restart();
    holds_for(1, "the sidecar waits", || notes(&work)[5..] == ["main-stopping"]);
    release(&work, "main-may-go");
    wait_for("the sidecar's signal", || notes(&work)[6..] == ["proxy-stopping"]);
    assert_eq!(work.status().tasks["clean"].started_at, None);
    release(&work, "proxy-may-go");
    assert_eq!(work.wait_phase(Complete).message, "");
    assert_eq!(notes(&work)[7..], ["clean"]);
}

#[test]
fn poststop_follows_success_and_failure_and_cannot_hold_a_stop_for_ever() {
    let rig = Rig::start();
    let clean = |script: &str| hooked("clean", "poststop", false, script);
    let mut endless = clean(SLEEP);
    endless["killTimeout"] = "1s".into();
    let mut stuck = rig.run("service", &with(group(SLEEP), [endless]));
    stuck.wait_run(0);
    stuck.stop();

    let sidecars = ["prestart", "poststart"].map(|hook| hooked(hook, hook, true, SLEEP));
    let done = rig.run("batch", &with(with(group(&note("main")), sidecars), [clean(&note("clean"))]));
    let setup = hooked("setup", "prestart", false, &format!("{}; exit 3", note("setup")));
    let failed = rig.run("service", &with(group(&note("main")), [setup, clean(&note("clean"))]));
    let untidy = rig.run("batch", &with(group("true"), [clean("exit 4")]));
    let too_large = json!({"resources": {"memory": "5Gi"}});
    let mut unstarted = rig.run_with("service", &with(group(SLEEP), [clean("true")]), too_large);

    assert_eq!(done.wait_phase(Complete).tasks["prestart"].exit_code, Some(143));
    assert_eq!(notes(&done), ["main", "clean"]);
    assert_eq!(failed.wait_phase(Failed).message, "task setup exited with code 3, and has no restart left");
    assert_eq!(notes(&failed), ["setup", "setup", "setup", "clean"]);
    assert_eq!(untidy.wait_phase(Failed).message, "task clean exited with code 4, and has no restart left");
    unstarted.wait_message("waiting for 5Gi");
    unstarted.stop();
    assert_eq!(unstarted.wait_phase(Complete).tasks["clean"].started_at, None);

    // Half of its minute, so that the wait below has room on a slow machine.
    let began = stuck.wait("poststop", |it| it.tasks["clean"].started_at.is_some()).tasks["clean"].started_at.unwrap();
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    wait_for("half a minute", || now() > began.unix_millis() + 30_000);
    assert_eq!(stuck.wait_phase(Complete).message, "task clean did not finish within 1m");
    assert!(rig.cluster.tasks("job").is_empty());
}

#[test]
fn a_batch_whose_leader_succeeded_stays_complete_when_its_node_is_drained() {
    let cluster = Cluster::start(1);
    let runs = cluster.dir().join("runs");
    let mut batch = job("led", "batch", 1, &format!("{}; echo ran >> '{}'", until("helping"), runs.display()));
    batch["spec"]["groups"][0]["tasks"][0]["leader"] = true.into();
    let helper = task("helper", "touch ../alloc/helping; exec sleep 600");
    batch["spec"]["groups"][0]["tasks"].as_array_mut().unwrap().push(helper);
    cluster.apply(&batch);
    let finished = wait_some("its end", || cluster.allocations_in("led", Complete).pop());
    assert_eq!(finished.status.unwrap().tasks["helper"].exit_code, Some(143));
    let status =
        wait_some("the job's end", || Some(cluster.job("led")["status"].take()).filter(|it| it["phase"] == "Dead"));

    cluster.new_agent("node-2").start();
    cluster.orchctl("drain node-1").ok();
    cluster.assert_settles();
    assert_eq!((cluster.job("led")["status"].take(), cluster.allocations("led").len()), (status, 1));
    assert_eq!(fs::read_to_string(runs).unwrap(), "ran\n");
}

#[test]
fn a_time_limit_counts_from_admission_whatever_the_agent_does_and_changes_in_place() {
    let rig = Rig::start();
    let limited = |limit: &str, script: &str| {
        let mut group = group(script);
        group["timeLimit"] = limit.into();
        group
    };
    let obliging = "trap 'exit 0' TERM; echo up; while :; do sleep 0.05; done";
    let (mut lowered, quick) = (rig.run("batch", &limited("1h", obliging)), rig.run("batch", &limited("1h", "true")));
    let unwatched = rig.run("batch", &limited("4s", SLEEP));
    lowered.wait_output("up");
    unwatched.wait("its start", |status| status.phase != Pending);
    rig.agent.restart();

    assert_eq!(unwatched.wait_phase(Failed).message, "it exceeded its timeLimit of 4s");
    assert_eq!((quick.wait_phase(Complete).message.as_str(), lowered.status().phase), ("", Running));
    lowered.update(&limited("1s", obliging));
    let status = lowered.wait_phase(Failed);
    assert_eq!((status.message.as_str(), status.tasks["main"].exit_code), ("it exceeded its timeLimit of 1s", Some(0)));
    assert!(rig.cluster.tasks("job").is_empty());
}

#[test]
fn each_service_is_ready_by_its_own_checks_and_leaves_before_its_task_is_stopped() {
    let rig = Rig::start();
    let check = |script: &str, restart_after: u32| {
        let command = json!({"command": "sh", "args": ["-c", script]});
        json!([{"command": command, "interval": "200ms", "timeout": "1m", "restartAfter": restart_after}])
    };
    let mut group = group(SLEEP);
    group["update"]["minHealthyTime"] = "1h".into();
    group["tasks"][0]["shutdownDelay"] = "1h".into();
    group["services"] = json!([
        {"name": "admin", "checks": check("test -e open", 0)},
        {"name": "plain"},
        {"name": "web", "checks": check("test ! -e broken", 1)},
    ]);
    let mut work = rig.run("service", &group);
    work.wait("two services", |status| status.ready_services == ["plain", "web"]);
    fs::write(work.file("open"), "").unwrap();
    let ready = work.wait("all services", |status| status.ready_services.len() == 3);
    let pid = work.wait_run(0);
    rig.agent.restart();
    holds_for(2, "the report stays", || work.status() == ready);

    fs::write(work.file("broken"), "").unwrap();
    assert!(has_event(&work.wait("it to leave", |it| it.ready_services.is_empty()), "Stopping", "kept failing"));
    fs::remove_file(work.file("broken")).unwrap();
    rig.agent.restart();
    holds_for(2, "it runs on, out of discovery", || is_alive(pid) && work.status().ready_services.is_empty());
    group["tasks"][0]["shutdownDelay"] = "1s".into();
    work.update(&group);
    work.wait_run(1);
    work.wait("its return", |status| status.ready_services.len() == 3);

    work.stop();
    let status = work.wait_phase(Complete);
    let [.., stopping, exited] = &status.tasks["main"].events[..] else { panic!("{status:?}") };
    assert!(exited.time.since(stopping.time).as_millis() >= 1000 && status.ready_services.is_empty(), "{status:?}");
}

#[test]
fn a_restart_that_has_its_turn_happens_once_although_the_agent_dies_in_the_middle_of_it() {
    let cluster = Cluster::start(1);
    let put = |value: &str| cluster.orchctl_with("create secret db --from-file key=- --replace", value).ok();
    let mut web = job("web", "service", 1, "echo ${WORD}; exec sleep 600");
    web["spec"]["groups"][0]["services"] = json!([{"name": "web"}]);
    let task = &mut web["spec"]["groups"][0]["tasks"][0];
    task["secrets"] = json!(["db"]);
    task["templates"] = json!([{"env": true, "data": r#"WORD={{ secret "db" "key" }}"#}]);
    task["restart"] = json!({"attempts": 0, "delay": "1h"});
    task["shutdownDelay"] = "1h".into();
    let wait = |what: &str, holds: &dyn Fn(&AllocationStatus) -> bool| {
        wait_some(what, || cluster.allocations("web").pop()?.status.filter(holds))
    };
    put("first");
    cluster.apply(&web);
    let pid = wait("health", &|it| it.health == Health::Healthy).tasks["main"].pid.unwrap();
    cluster.orchctl("rollout status job/web").ok();

    put("second");
    wait("it to leave for its turn", &|it| it.ready_services.is_empty() && it.restart_wish.is_some());
    cluster.agent("node-1").restart();
    assert!(is_alive(pid));
    web["spec"]["groups"][0]["tasks"][0]["shutdownDelay"] = "0s".into();
    cluster.apply(&web);
    wait_for("the old process to go", || !is_alive(pid));
    cluster.agent("node-1").restart();

    wait("the turn to be given back", &|it| it.restart_wish.is_none() && it.health == Health::Healthy);
    cluster.assert_settles();
    let status = wait("its report", &|_| true);
    assert!(status.tasks["main"].restarts == 1 && has_event(&status, "Restarting", "template"), "{status:?}");
    let id = cluster.allocations("web").remove(0).metadata.name;
    assert_eq!(cluster.orchctl(&format!("logs {id}")).ok(), "first\nsecond\n");
}

#[test]
fn orchd_dev_gives_its_tasks_their_shutdown_delay_and_order() {
    let cluster = Cluster::stopped(Default::default());
    let mut dev = Dev::start(&cluster, &mut cluster.dev_command());
    let log = cluster.dir().join("log");
    let script = format!(
        "say() {{ echo $ORCH_TASK_NAME $1 >> '{}'; }}; trap 'say down; exit' TERM; say up; while :; do sleep 0.05; done",
        log.display()
    );
    let mut web = job("web", "service", 1, &script);
    let group = &mut web["spec"]["groups"][0];
    group["services"] = json!([{"name": "web"}]);
    group["tasks"][0]["shutdownDelay"] = "2s".into();
    group["tasks"].as_array_mut().unwrap().push(hooked("side", "prestart", true, &script));
    dev.orchctl("apply -f -", &web).ok();
    let said = || fs::read_to_string(&log).unwrap_or_default();
    wait_for("both tasks", || said().lines().count() == 2);
    wait_for("discovery", || dev.orchctl("services web", "").ok().contains("127.0.0.1"));
    let secrets = fs::read_link(dev.data.join("agent/secrets")).ok();

    let asked = std::time::Instant::now();
    dev.ctrl_c().ok();
    assert!(asked.elapsed().as_secs() >= 2 && said().ends_with("main down\nside down\n"), "{}", said());
    assert!(!secrets.is_some_and(|folder| folder.exists()));
}
