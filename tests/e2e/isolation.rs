//! How process tasks are limited, confined and stopped.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use orch::model::AllocationPhase::{Complete, Failed};
use orch::model::Health;
use serde_json::{Value, json};

use crate::agent_rig::{Rig, Work, group};
use crate::harness::{Background, Cluster, Process, Setup, Signal, is_alive, job, run, signal, wait_for};

const NOBODY: u32 = 65534;
const SLEEP: &str = "exec sleep 600";

/// Whether the agent has these abilities. Where it lacks one, as without root, the test is skipped loudly.
fn can(rig: &Rig, abilities: &[&str]) -> bool {
    let node = rig.node();
    let lacking = abilities.iter().map(|name| (name, &node["abilities"][name])).find(|(_, it)| it["available"] != true);
    lacking.inspect(|(name, it)| skip(&format!("this machine lacks the ability {name}: {}", it["message"]))).is_none()
}

/// Past the test runner, which hides what a passing test prints.
fn skip(why: &str) {
    let line = format!("SKIPPED {}: {why}\n", std::thread::current().name().unwrap_or_default());
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
}

/// A group whose task has `fields` too, and is not restarted.
fn with(script: &str, fields: Value) -> Value {
    let mut group = group(script);
    group["tasks"][0]["restart"] = json!({"attempts": 0, "mode": "fail"});
    group["tasks"][0].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    group
}

fn sandboxed(script: &str, fields: Value) -> Value {
    let mut group = with(script, fields);
    group["tasks"][0]["process"]["sandbox"] = true.into();
    group
}

/// Mounts the agent's volume `source` once for each destination, read-only or not.
fn mounting(mut group: Value, source: &str, mounts: &[(&str, bool)]) -> Value {
    let mount = |(path, read_only): &(&str, bool)| json!({"volume": "v", "destination": path, "readOnly": read_only});
    group["volumes"] = json!([{"name": "v", "source": source}]);
    group["tasks"][0]["volumeMounts"] = mounts.iter().map(mount).collect();
    group
}

fn checked_by(mut group: Value, script: &str) -> Value {
    let check = json!({"command": {"command": "sh", "args": ["-c", script]}, "interval": "200ms", "timeout": "1m"});
    group["services"] = json!([{"name": "web", "checks": [check]}]);
    group
}

/// An agent whose volume `all` is the cluster's folder. That has the agent's own data, and `open`, which all may write.
fn rig_with_volume(cluster: Cluster) -> Rig {
    fs::create_dir(cluster.dir().join("open")).unwrap();
    fs::set_permissions(cluster.dir().join("open"), fs::Permissions::from_mode(0o777)).unwrap();
    let volume = format!("all={}", cluster.dir().display());
    Rig::on(cluster, |agent| agent.flag("--host-volume", volume))
}

/// The node's parent cgroup for a controller.
fn parent(rig: &Rig, controller: &str) -> PathBuf {
    let layout: Value = serde_json::from_slice(&fs::read(rig.agent.data_dir.join("cgroups.json")).unwrap()).unwrap();
    layout[controller].as_str().unwrap().into()
}

/// Reads the first of these files that a run's cgroup has. They differ between v1 and v2.
fn setting(work: &Work, rig: &Rig, controller: &str, files: [&str; 2]) -> String {
    let cgroup = parent(rig, controller).join(format!("{}.main.0", work.id));
    files.iter().find_map(|file| fs::read_to_string(cgroup.join(file)).ok()).unwrap().trim().into()
}

fn status_of(pid: u32, field: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)).unwrap().trim().into()
}

fn has_no_cgroup(rig: &Rig) -> bool {
    ["memory", "cpu"].iter().all(|controller| !parent(rig, controller).exists())
}

#[test]
fn the_kill_signal_reaches_a_server_through_its_wrapper_and_spares_its_workers() {
    let rig = Rig::start();
    let worker =
        "trap 'echo worker signalled' USR1 TERM; echo up; until [ -e done ]; do sleep 0.05; done; echo drained";
    let server = "trap 'echo server signalled; : > done' USR1; sh -c \"$WORKER\" & wait; wait";
    let mut group = with("sh -c \"$SERVER\"; echo never", json!({"env": {"WORKER": worker, "SERVER": server}}));
    let mut work = rig.run("service", &group);
    work.wait_output("up");
    group["tasks"][0]["killSignal"] = "SIGUSR1".into();
    work.update(&group);
    work.wait("version 2", |status| status.observed_version == 2);

    work.stop();
    assert_eq!(work.wait_phase(Complete).tasks["main"].exit_code, Some(128 + Signal::USR1.as_raw()));
    assert_eq!(work.log(""), "up\nserver signalled\ndrained\n");

    // A shell's background job ignores SIGINT, and must still not be left to the kill timeout.
    let script = "sh -c 'echo up; exec sleep 600' & exec sleep 600";
    let mut deaf = rig.run("service", &with(script, json!({"killSignal": "SIGINT"})));
    deaf.wait_output("up");
    deaf.stop();
    assert_eq!(deaf.wait_phase(Complete).tasks["main"].exit_code, Some(130));
}

#[test]
fn memory_is_limited_and_running_out_is_reported_even_if_no_agent_saw_it() {
    let rig = Rig::start();
    if !can(&rig, &["limits"]) {
        return;
    }
    let resources = json!({"resources": {"cpu": "500m", "memory": "16Mi", "memoryMax": "64Mi"}});
    let take = |size| format!("dd if=/dev/zero of=/dev/null bs={size} count=1");
    let script = format!("{} && echo fits; until [ -e go ]; do sleep 0.05; done; exec {}", take("32M"), take("128M"));
    let work = rig.run("service", &with(&script, resources));
    let pid = work.wait_run(0);
    work.wait_output("fits");
    let soft = || setting(&work, &rig, "memory", ["memory.soft_limit_in_bytes", "memory.low"]);
    if soft() != (16 << 20).to_string() {
        let file = parent(&rig, "memory").join(format!("{}.main.0/memory.soft_limit_in_bytes", work.id));
        fs::write(file, "16M").unwrap();
        assert_ne!(soft(), (16 << 20).to_string(), "the agent did not set the soft limit");
        skip("in part, as this kernel ignores the soft limit of cgroups v1");
    }
    assert!(["512", "50"].contains(&&*setting(&work, &rig, "cpu", ["cpu.shares", "cpu.weight"])));
    let shim = Process::read(pid).unwrap().parent;
    assert!(!fs::read_to_string(format!("/proc/{shim}/cgroup")).unwrap().contains(&work.id));

    rig.agent.kill();
    fs::write(work.file("go"), "").unwrap();
    wait_for("the task and its shim to end", || !is_alive(shim));
    fs::create_dir(parent(&rig, "memory").join("stale.main.0")).unwrap();
    rig.agent.start();
    let status = work.wait_phase(Failed);
    assert!(status.message.contains("task main ran out of memory (OOM) at its limit of 64Mi"), "{}", status.message);
    assert_eq!(status.tasks["main"].exit_code, Some(137));
    assert!(has_no_cgroup(&rig));
}

#[test]
fn nothing_is_left_in_a_cgroup_after_a_killed_shim_or_a_lost_record() {
    let rig = Rig::start();
    if !can(&rig, &["limits"]) {
        return;
    }
    // Without its shim, only its cgroup tells whose this daemon is.
    let start = || {
        let work = rig.run("service", &with("(env -i setsid sleep 600 & echo $!); exec sleep 600", json!({})));
        let daemon: u32 = work.wait_output("\n").trim().parse().unwrap();
        wait_for("the daemon", || Process::read(daemon).is_some_and(|it| it.name == "sleep"));
        let shim = Process::read(work.wait_run(0)).unwrap().parent;
        (work, daemon, shim)
    };
    let (work, daemon, shim) = start();
    signal(shim, Signal::KILL);
    work.wait_phase(Failed);
    assert!(!is_alive(daemon) && has_no_cgroup(&rig));

    let (work, daemon, shim) = start();
    rig.agent.kill();
    signal(shim, Signal::KILL);
    fs::remove_file(work.folder().join("state.json")).unwrap();
    rig.agent.start();
    work.wait_phase(Failed);
    assert!(!is_alive(daemon) && has_no_cgroup(&rig));
}

#[test]
fn a_pinned_core_is_kept_from_other_tasks_across_an_agents_restart() {
    let rig = Rig::start();
    let cores = rig.node()["cores"].as_array().cloned().unwrap_or_default();
    if !can(&rig, &["cores"]) {
        return;
    } else if cores.len() < 2 {
        return skip("it needs two cores");
    }
    let (core, allowed) = (&cores[0], |pid| status_of(pid, "Cpus_allowed_list:"));
    let may_use_core = |pid: u32| {
        let set = rustix::thread::sched_getaffinity(rustix::process::Pid::from_raw(pid.cast_signed())).unwrap();
        set.is_set(core.as_u64().unwrap().try_into().unwrap())
    };
    let earlier = rig.run("service", &group(SLEEP)).wait_run(0);
    assert!(may_use_core(earlier));
    let group_with_core = with(SLEEP, json!({"resources": {"cores": 1}}));
    let mut pinned = rig.run_with("service", &group_with_core, json!({"pinned": {"main": {"cores": [core]}}}));
    assert_eq!(allowed(pinned.wait_run(0)), core.to_string());

    rig.agent.restart();
    let later = rig.run("service", &group(SLEEP)).wait_run(0);
    assert!(!may_use_core(earlier) && !may_use_core(later));
    pinned.stop();
    pinned.wait_phase(Complete);
    assert!(may_use_core(earlier) && may_use_core(later));
}

#[test]
fn a_task_and_its_checks_run_as_its_user_with_its_volumes() {
    let rig = rig_with_volume(Cluster::empty());
    if !can(&rig, &["user", "sandbox"]) {
        return;
    }
    let script = "echo $(id -u) $(id -G) $USER ${HOME:+home} > /dev/stdout; echo made > data/rw/open/file; \
        cat ro/open/file; touch ro/open/other 2>&1 | grep -o Read-only; echo end; exec sleep 600";
    let group = mounting(with(script, json!({"user": "nobody"})), "all", &[("data/rw", false), ("ro", true)]);
    let work =
        rig.run("service", &checked_by(group, "[ $USER = $(id -un) ] && [ -e ro/open/file ] && ! touch ro/open/x"));
    assert_eq!(work.wait_output("end"), "65534 65534 nobody home\nmade\nRead-only\nend\n");
    work.wait_health(Health::Healthy);
    assert_eq!(status_of(work.wait_run(0), "CapPrm:"), "0000000000000000");
    assert!(!work.file("ro/open").exists(), "the mount reached the node");

    let numbers = rig.run("batch", &with("echo $(id -u) $(id -G)", json!({"user": "4321:8765"})));
    assert_eq!(numbers.wait_output("\n"), "4321 8765\n");
    rig.run("batch", &with("true", json!({"user": "no-such"}))).wait_message("this node has no user \"no-such\"");

    work.delete();
    wait_for("its folder to go", || !work.folder().exists());
    assert!(rig.cluster.dir().join("open/file").exists());
}

#[test]
fn a_sandboxed_task_sees_only_its_own_and_so_do_its_checks() {
    let rig = rig_with_volume(Cluster::empty());
    if !can(&rig, &["sandbox", "limits"]) {
        return;
    }
    rig.run("service", &group(SLEEP)).wait_run(0);
    let script = format!(
        "exec 2>&1; echo $(id -u) $$ $PWD $HOME
        echo $(cat /proc/[0-9]*/comm 2> /dev/null | grep -c sleep) sleepers
        for folder in / /usr /etc /dev /sys /ro/open; do touch $folder/x 2>&1 | grep -q Read-only || echo $folder; done
        echo data: $(ls /rw/node) $(ls -d {} /root /home /sys/fs/cgroup/* 2> /dev/null)
        echo own | tee /tmp/own /dev/shm/own local/own secrets/own alloc/own /rw/open/own > /dev/null
        cat /ro/open/own; [ -r /etc/resolv.conf ] && head -c 4 /dev/urandom | wc -c
        (sleep 600 &); echo end; exec sleep 600",
        rig.cluster.dir().display()
    );
    let group = mounting(sandboxed(&script, json!({})), "all", &[("/ro", true), ("/rw", false)]);
    let check = "[ -e /tmp/own ] && (sleep 601 &) && [ $(id -u) = 65534 ] && [ $(cat /proc/2/comm) = sleep ] \
        && grep -q $ORCH_ALLOC_ID /proc/self/cgroup";
    let mut work = rig.run("service", &checked_by(group.clone(), check));
    assert_eq!(work.wait_output("end"), "65534 2 / /local\n0 sleepers\ndata:\nown\n4\nend\n");
    work.wait_health(Health::Healthy);

    let pid = work.wait_run(0);
    assert_eq!(status_of(pid, "NoNewPrivs:"), "1");
    for set in ["CapInh:", "CapPrm:", "CapEff:", "CapBnd:", "CapAmb:"] {
        assert_eq!(status_of(pid, set), "0000000000000000", "{set}");
    }
    for kind in ["mnt", "pid", "ipc"] {
        let of = |process: &str| fs::read_link(format!("/proc/{process}/ns/{kind}")).unwrap();
        assert_ne!(of(&pid.to_string()), of("self"));
    }
    assert!(work.file("local/own").exists() && work.file("../alloc/own").exists());

    rig.agent.restart();
    work.update(&group);
    assert_eq!(work.wait("version 2", |status| status.observed_version == 2).tasks["main"].pid, Some(pid));
    let left_by_checks = |process: &Process| process.args == ["sleep", "601"];
    wait_for("what the checks started to end", || !rig.cluster.processes().iter().any(left_by_checks));
    work.stop();
    assert_eq!(work.wait_phase(Complete).tasks["main"].exit_code, Some(143));
    wait_for("only the other task to be left", || rig.cluster.processes().len() == 2);

    let orphaned = rig.run("service", &sandboxed("(env -i sleep 600 &); echo up; exec sleep 600", json!({})));
    orphaned.wait_output("up");
    let shim = Process::read(orphaned.wait_run(0)).unwrap().parent;
    let init = rig.cluster.processes().into_iter().find(|it| it.parent == shim && it.is_shim()).unwrap();
    signal(shim, Signal::KILL);
    orphaned.wait_phase(Failed);
    wait_for("the sandbox to end without its shim", || !is_alive(init.pid));

    rig.run("batch", &sandboxed("true", json!({"user": "root"})))
        .wait_message("a sandboxed task cannot run as \"root\"");
}

#[test]
fn exec_enters_the_sandbox_and_ends_with_the_task() {
    let cluster = Cluster::empty();
    cluster.new_controller().start();
    let rig = Rig { agent: cluster.new_agent("node").start(), cluster };
    if !can(&rig, &["sandbox"]) {
        return;
    }
    let cluster = &rig.cluster;
    let mut web = job("web", "service", 1, "echo inside > /tmp/mark; echo up; exec sleep 600");
    web["spec"]["groups"][0]["tasks"][0]["process"]["sandbox"] = true.into();
    cluster.apply(web);
    wait_for("the task", || cluster.orchctl("logs job/web").stdout.contains("up"));
    let exec = |flag, script| cluster.orchctl_command(&["exec", flag, "job/web", "--", "sh", "-c", script]);

    let piped = run(&mut exec("-i", "echo $(id -u) $(cat /tmp/mark /proc/1/comm /dev/stdin); exit 3"), "input");
    assert_eq!((piped.code, &*piped.stdout), (3, "65534 inside orch-shim input\n"), "{piped:?}");
    assert_eq!(run(&mut exec("-t", "tty > /dev/tty"), "").ok().trim(), "/dev/pts/0");

    let mut session = Background::start(&mut exec("-i", "trap '' TERM; echo started; exec sleep 601"), "");
    session.wait_for_output("started");
    cluster.orchctl("stop job web").ok();
    assert_eq!(session.finish().code, 137);
    wait_for("the sandbox to end", || cluster.processes().is_empty());
}

#[test]
fn a_link_that_a_task_left_does_not_lead_its_next_mount_elsewhere() {
    let rig = rig_with_volume(Cluster::empty());
    if !can(&rig, &["sandbox"]) {
        return;
    }
    let elsewhere = rig.cluster.dir().join("open");
    let script = format!("mv local/a local/b && ln -s {} local/a", elsewhere.display());
    let group = sandboxed(&script, json!({"restart": {"attempts": 1, "delay": "0s", "mode": "fail"}}));
    let work = rig.run("service", &mounting(group, "all", &[("/local/a/volume", true)]));
    let message = work.wait_phase(Failed).message;
    assert!(message.contains("\"a\" is a link or a file"), "{message}");
    assert!(!elsewhere.join("volume").exists());
}

/// A folder of binaries whose `orchd` runs as `nobody`, who may not be able to reach the build folder.
fn unprivileged_binaries() -> tempfile::TempDir {
    let (folder, built) = (tempfile::tempdir().unwrap(), Setup::default().binaries);
    let place = |name: &str, to: &Path| {
        fs::hard_link(built.join(name), to).or_else(|_| fs::copy(built.join(name), to).map(drop)).unwrap();
    };
    let real = folder.path().join("real");
    fs::create_dir(&real).unwrap();
    ["orchd", "orch-shim"].iter().for_each(|name| place(name, &real.join(name)));
    let script =
        format!("#!/bin/sh\nexec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups {real:?}/orchd \"$@\"");
    // Written by another process: a fork of this one could still hold it open for writing when it is run.
    let write = format!("printf '%s\\n' \"$0\" > {0:?} && chmod 755 {0:?}", folder.path().join("orchd"));
    assert!(std::process::Command::new("sh").args(["-c", &write, &script]).status().unwrap().success());
    symlink(built.join("orchctl"), folder.path().join("orchctl")).unwrap();
    folder
}

#[test]
fn an_agent_without_root_says_what_it_cannot_enforce_and_never_drops_a_sandbox() {
    let binaries = rustix::process::geteuid().is_root().then(unprivileged_binaries);
    let setup = binaries.as_ref().map(|it| Setup { binaries: it.path().into(), ..Setup::default() });
    let cluster = Cluster::stopped(setup.unwrap_or_default());
    cluster.etcd.start();
    if binaries.is_some() {
        fs::create_dir(cluster.dir().join("node")).unwrap();
        chown(cluster.dir().join("node"), Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let rig = rig_with_volume(cluster);
    let abilities = &rig.node()["abilities"];
    for ability in ["sandbox", "user"] {
        assert_eq!(abilities[ability], json!({"available": false, "message": "the agent does not run as root"}));
    }
    // A developer's own session may have been given cgroups.
    for ability in ["limits", "cores"].iter().filter(|_| binaries.is_some()) {
        assert!(abilities[ability]["message"].as_str().unwrap().contains("Permission denied"), "{abilities}");
    }

    let plain = mounting(with("touch data/open/plain; exec sleep 600", json!({})), "all", &[("data", false)]);
    rig.run("service", &checked_by(plain, "test -e data/open/plain")).wait_health(Health::Healthy);
    let ran = rig.cluster.dir().join("open/ran");
    let touch = format!("touch {}", ran.display());
    for (group, why) in [
        (sandboxed(&touch, json!({})), "cannot sandbox a process"),
        (with(&touch, json!({"user": "4321"})), "cannot run a process as \"4321\""),
        (mounting(with(&touch, json!({})), "all", &[("data", true)]), "cannot make the volume at \"data\" read-only"),
    ] {
        rig.run("batch", &group).wait_message(&format!("this agent {why}: the agent does not run as root"));
    }
    assert!(!ran.exists());
}
