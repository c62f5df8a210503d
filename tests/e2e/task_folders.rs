//! What a task finds when it starts: its folders, its variables, and its predecessor's files.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use orch::model::AllocationPhase::{Complete, Pending};
use serde_json::{Value, json};

use crate::agent_rig::{Rig, group, is_root_for, task};
use crate::harness::{Cluster, Signal, job, run, signal, wait_for};

const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.05; done";

fn sticky(script: &str) -> Value {
    let mut group = group(script);
    group["ephemeralDisk"] = json!({"sticky": true});
    group
}

#[test]
fn meta_and_node_facts_reach_a_task_and_a_sticky_disk_outlives_an_update() {
    let cluster = Cluster::empty();
    cluster.new_controller().start();
    cluster.new_agent("node-1").flag("--meta", "rack=r7").flag("--datacenter", "north").start();
    let said = "$ORCH_META_job $ORCH_META_group $ORCH_META_task $PLACE ${attr.kernel.name} $ORCH_MEMORY_MAX_LIMIT";
    let script = format!(
        "echo {said} >> local/log; echo x >> ../alloc/data/log; echo x >> ../alloc/tmp/log; \
        cat $ORCH_TASK_DIR/log $ORCH_ALLOC_DIR/data/log $ORCH_ALLOC_DIR/tmp/log; echo end; exec sleep 600"
    );
    let mut web = job("web", "service", 1, &script);
    web["spec"]["meta"] = json!({"job": "j", "group": "j", "task": "j"});
    let group = &mut web["spec"]["groups"][0];
    group["meta"] = json!({"group": "g", "task": "g"});
    group["ephemeralDisk"] = json!({"sticky": true});
    group["tasks"][0]["meta"] = json!({"task": "${meta.rack}"});
    group["tasks"][0]["env"] = json!({"PLACE": "${node.name}.${node.datacenter}"});
    group["tasks"][0]["resources"]["memoryMax"] = "1Gi".into();
    let output = |version: u64| {
        let mut text = String::new();
        wait_for("its output", || {
            let running = cluster.wait_running("web", 1).remove(0);
            text = cluster.orchctl(&format!("logs {}", running.metadata.name)).ok();
            running.spec.job_ref.version == version && text.ends_with("end\n")
        });
        text
    };
    cluster.apply(&web);
    let first = cluster.wait_running("web", 1)[0].spec.job_ref.version;
    assert_eq!(output(first), "j g r7 node-1.north linux 1024\nx\nx\nend\n");
    web["spec"]["meta"]["job"] = "k".into();
    cluster.apply(&web);
    assert_eq!(output(first + 1), "j g r7 node-1.north linux 1024\nk g r7 node-1.north linux 1024\nx\nx\nx\nend\n");
}

#[test]
fn sticky_files_move_only_once_their_holder_has_ended_and_pass_along_successors_that_never_ran() {
    let rig = Rig::start();
    let mut old = rig.run("service", &sticky(&format!("trap '' TERM; echo up; {UNTIL_GO}; echo last > local/word")));
    old.wait_output("up");
    let reader = sticky("cat local/word; echo read");
    let beside = rig.run_with("batch", &reader, json!({"replaces": old.id}));
    beside.wait_phase(Complete);
    assert_eq!(beside.log(""), "read\n");

    old.stop();
    let mut brief = rig.run_with("service", &reader, json!({"replaces": old.id}));
    assert_eq!(brief.wait_message(&format!("waiting for allocation {} to end", old.id)).phase, Pending);
    brief.stop();
    rig.agent.kill();
    let unseen = rig.run_with("service", &reader, json!({"replaces": brief.id, "desired": "Stop"}));
    let heir = rig.run_with("batch", &reader, json!({"replaces": unseen.id}));
    old.delete();
    rig.agent.start();
    heir.wait_message(&format!("waiting for allocation {} to end", brief.id));

    fs::write(old.file("go"), "").unwrap();
    assert_eq!(heir.wait_phase(Complete).tasks["main"].events[0].reason, "Inherited");
    assert_eq!(heir.log(""), "last\nread\n");
    assert_eq!(brief.wait_phase(Complete).tasks["main"].started_at, None);
    wait_for("the old folder to go", || !old.folder().exists());
}

#[test]
fn secrets_are_off_the_disk_come_back_after_a_reboot_and_are_wiped_at_the_end() {
    let rig = Rig::start();
    let script = "ls secrets; echo hush > $ORCH_SECRETS_DIR/word; stat -f -c %T secrets/; exec sleep 600";
    let mut work = rig.run("service", &group(script));
    work.wait_run(0);
    let ability = rig.node()["abilities"]["secretsInMemory"].take();
    assert_eq!(work.wait_output("\n") == "tmpfs\n", ability["available"] == true, "{ability}");

    // The task's folders are its own to spoil, and the agent must not be led elsewhere by that.
    let elsewhere = rig.cluster.dir().join("elsewhere");
    fs::create_dir(&elsewhere).unwrap();
    for folder in [work.file("local"), work.shared("data")] {
        fs::remove_dir(&folder).unwrap();
        symlink(&elsewhere, folder).unwrap();
    }
    let root = fs::canonicalize(rig.agent.data_dir.join("secrets")).unwrap();
    rig.agent.kill_machine();
    let _ = fs::remove_dir_all(root);
    rig.agent.start();
    work.wait_run(1);
    wait_for("a new secret", || work.file("secrets/word").exists());
    assert!(!work.log("").contains("word"));
    assert!([work.file("local"), work.shared("data")].iter().all(|it| fs::symlink_metadata(it).unwrap().is_dir()));

    let secrets = fs::canonicalize(work.file("secrets")).unwrap();
    work.stop();
    work.wait_phase(Complete);
    wait_for("the secrets to go", || !secrets.exists());
    assert!(work.file("local").exists());
}

#[test]
fn tasks_of_several_users_share_their_groups_folder_and_see_nothing_else() {
    if !is_root_for("tasks of several users") {
        return;
    }
    let rig = Rig::start();
    let as_user = |name: &str, uid: u32, script: &str| {
        let mut task = task(name, script);
        task["user"] = format!("{uid}:{uid}").into();
        task
    };
    let write = "for folder in . local tmp secrets ../alloc ../alloc/data ../alloc/tmp $ORCH_SECRETS_DIR $ORCH_ALLOC_DIR; \
        do echo x > $folder/$ORCH_TASK_NAME || exit 1; done; echo wrote; exec sleep 600";
    let (mut pair, mut single) = (group(""), sticky(""));
    pair["tasks"] = json!([as_user("main", 61001, write), as_user("other", 61002, write)]);
    single["tasks"] = json!([as_user("main", 61003, write)]);
    let (pair, mut single) = (rig.run("service", &pair), rig.run("service", &single));
    for (work, task) in [(&pair, "main"), (&pair, "other"), (&single, "main")] {
        wait_for("its files", || work.ask_log(&format!("task={task}")).text().is_ok_and(|log| log == "wrote\n"));
    }

    let can_read = |uid: u32, path: &std::path::Path| {
        use std::os::unix::process::CommandExt;
        assert!(path.exists(), "{path:?}");
        let mut cat = std::process::Command::new("sh");
        cat.args(["-c", "cat \"$0\" > /dev/null && echo yes; true"]).arg(path).uid(uid).gid(uid).current_dir("/");
        run(&mut cat, "").ok() == "yes\n"
    };
    let secret = |work: &crate::agent_rig::Work<'_>| fs::canonicalize(work.file("secrets/main")).unwrap();
    for (path, readers) in [
        (pair.shared("data/main"), [true, true, false]),
        (pair.file("local/main"), [true, false, false]),
        (secret(&pair), [true, false, false]),
        (single.shared("data/main"), [false, false, true]),
        (secret(&single), [false, false, true]),
        (pair.folder().join("state.json"), [false; 3]),
        (pair.folder().join("tasks/main/logs/stdout.0"), [false; 3]),
    ] {
        assert_eq!([61001, 61002, 61003].map(|uid| can_read(uid, &path)), readers, "{path:?}");
    }

    single.stop();
    let mut next = sticky("");
    next["tasks"] = json!([as_user("main", 61004, "echo y >> local/main && echo y >> ../alloc/data/main")]);
    let heir = rig.run_with("batch", &next, json!({"replaces": single.id}));
    heir.wait_phase(Complete);
    assert_eq!(fs::read_to_string(heir.file("local/main")).unwrap(), "x\ny\n");
    assert_eq!(fs::metadata(heir.shared("data")).unwrap().uid(), 61004);
}

#[test]
fn a_device_is_named_to_its_task_and_passed_on_only_after_its_holder_has_exited() {
    let rig = Rig::on(Cluster::empty(), |agent| agent.flag("--device", "gpu=a,b,c"));
    let holding = |ids: Value| json!({"pinned": {"main": {"devices": {"gpu": ids}}}});
    let slow_to_stop = group("trap '' TERM; echo $ORCH_DEVICES_gpu; exec sleep 600");
    let mut old = rig.run_with("service", &slow_to_stop, holding(json!(["a", "b"])));
    old.wait_output("a,b\n");
    let pid = old.wait_run(0);
    old.stop();
    let new = rig.run_with("service", &slow_to_stop, holding(json!(["b"])));
    rig.run_with("service", &slow_to_stop, holding(json!(["c"]))).wait_output("c\n");
    assert_eq!(new.wait_message(&format!("device gpu b, which allocation {}", old.id)).phase, Pending);
    signal(pid, Signal::KILL);
    new.wait_output("b\n");
}

#[test]
fn a_host_volume_keeps_what_a_task_wrote_after_its_allocation_is_gone() {
    let cluster = Cluster::empty();
    let volume = cluster.dir().join("volume");
    fs::create_dir(&volume).unwrap();
    fs::write(volume.join("kept"), "before\n").unwrap();
    let rig = Rig::on(cluster, |agent| agent.flag("--host-volume", format!("disk={}", volume.display())));
    let mut group = group("cat store/kept && echo after >> store/kept");
    group["volumes"] = json!([{"name": "data", "source": "disk"}]);
    group["tasks"][0]["volumeMounts"] = json!([{"volume": "data", "destination": "store"}]);
    let work = rig.run("batch", &group);
    work.wait_phase(Complete);
    assert_eq!(work.log(""), "before\n");
    work.delete();
    wait_for("its folder to go", || !work.folder().exists());
    assert_eq!(fs::read_to_string(volume.join("kept")).unwrap(), "before\nafter\n");
}

#[test]
fn a_failing_check_that_prints_a_secret_file_shows_the_secrets_name() {
    let cluster = Cluster::start(1);
    cluster.orchctl("create secret db --from-literal password=correct-horse").ok();
    let mut web = crate::harness::job("web", "service", 1, "exec sleep 600");
    let group = &mut web["spec"]["groups"][0];
    let check = json!({"command": {"command": "sh", "args": ["-c", "cat secrets/db.conf; exit 1"]}});
    group["services"] = json!([{"name": "web", "checks": [check]}]);
    group["tasks"][0]["secrets"] = json!(["db"]);
    let data = "password is {{ secret \"db\" \"password\" }}.";
    group["tasks"][0]["templates"] = json!([{"destination": "secrets/db.conf", "data": data}]);
    cluster.apply(web);
    let why = || cluster.job("web")["status"]["message"].as_str().unwrap_or_default().to_owned();
    crate::harness::wait_for("the check's answer", || why().contains("password is"));
    assert!(why().contains("password is ${db/password}."), "{}", why());
}
