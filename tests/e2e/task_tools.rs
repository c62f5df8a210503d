//! A job's logs, a task's files, `signal`, `restart` and `top`.

use std::fs;

use orch::model::{Allocation, AllocationPhase, AllocationUsage, NodePhase, TaskState, TaskStatus};
use serde_json::{Value, json};

use crate::harness::{Cluster, job, wait_for, wait_some};

/// Adds a task that runs `script` to the job's group, and gives it for more edits.
fn add_task<'a>(job: &'a mut Value, name: &str, script: &str) -> &'a mut Value {
    let tasks = job["spec"]["groups"][0]["tasks"].as_array_mut().unwrap();
    let mut task = tasks[0].clone();
    (task["name"], task["process"]["args"][1]) = (name.into(), script.into());
    tasks.push(task);
    tasks.last_mut().unwrap()
}

/// Starts `web` with one instance on each of two nodes.
fn on_both_nodes(cluster: &Cluster, mut web: Value) -> Vec<Allocation> {
    web["spec"]["groups"][0]["tasks"][0]["resources"]["memory"] = "2100Mi".into();
    web["spec"]["groups"][0]["disconnect"] = json!({"replace": false});
    cluster.orchctl_with("apply --wait -f -", web).ok();
    let mut running = cluster.wait_running("web", 2);
    running.sort_by_key(|allocation| allocation.spec.node_name.clone());
    running
}

fn said(allocation: &Allocation, task: &str, line: &str) -> String {
    format!("[{} main[{}] {task}] {line}\n", &allocation.metadata.name[..8], allocation.spec.index)
}

fn task_of(cluster: &Cluster, id: &str, task: &str) -> TaskStatus {
    cluster.find::<Allocation>(id).unwrap().status.unwrap().tasks.remove(task).unwrap_or_default()
}

#[test]
fn a_jobs_logs_name_each_speaker_and_one_dead_node_does_not_hide_the_rest() {
    let cluster = Cluster::start(2);
    let mut web = job("web", "service", 2, "echo oops >&2; echo one; printf two; exec sleep 600");
    add_task(&mut web, "setup", "echo ready")["lifecycle"] = json!({"hook": "prestart"});
    let running = on_both_nodes(&cluster, web);
    let all_of = |it: &Allocation| said(it, "setup", "ready") + &said(it, "main", "one") + &said(it, "main", "two");
    let for_both =
        |lines: &dyn Fn(&Allocation) -> String| cluster.allocations("web").iter().map(lines).collect::<String>();

    wait_for("every line", || cluster.orchctl("logs job/web").ok() == for_both(&all_of));
    assert_eq!(cluster.orchctl("logs job/web --task main --tail 1").ok(), for_both(&|it| said(it, "main", "two")));
    assert_eq!(cluster.orchctl("logs job/web --stderr").ok(), for_both(&|it| said(it, "main", "oops")));
    assert_eq!(cluster.orchctl(&format!("logs {}", running[0].metadata.name)).ok(), "one\ntwo");

    cluster.agent("node-1").kill_machine();
    let partly = cluster.orchctl("logs job/web");
    assert_eq!((partly.code, partly.stdout), (1, all_of(&running[1])));
    assert!(partly.stderr.contains("node node-1") && partly.stderr.contains(&running[0].metadata.name[..8]));
}

#[test]
fn following_a_job_picks_up_new_instances_and_ends_with_the_job() {
    let cluster = Cluster::start(1);
    let script = "trap 'echo bye; exit' TERM; echo old; echo up; while :; do sleep 0.1; done";
    cluster.apply(job("web", "service", 1, script));
    let first = cluster.wait_running("web", 1).remove(0);
    wait_for("its first lines", || cluster.orchctl("logs job/web").ok() == "old\nup\n");
    let mut following = cluster.orchctl_background("logs -f job/web --tail 1");
    following.wait_for_output(&said(&first, "main", "up"));

    cluster.orchctl("scale job/web --count 2").ok();
    let second = cluster.wait_running("web", 2).remove(1);
    following.wait_for_output(&(said(&second, "main", "old") + &said(&second, "main", "up")));
    cluster.orchctl("stop job web").ok();
    let followed = following.finish().ok();
    assert_eq!(followed.lines().count(), 5, "{followed}");
    for last_words in [said(&first, "main", "bye"), said(&second, "main", "bye")] {
        assert!(followed.contains(&last_words), "{followed}");
        assert!(cluster.orchctl("logs job/web").ok().contains(&last_words));
    }
}

#[test]
fn files_are_read_after_the_end_but_never_secrets_or_what_is_outside() {
    let cluster = Cluster::start(1);
    let (bytes, outside) = ((0..=255).cycle().take(300_000).collect::<Vec<u8>>(), cluster.dir().join("outside"));
    fs::write(&outside, &bytes).unwrap();
    let script = format!(
        r#"set -e; cp {0} local/blob; echo shared >"$ORCH_ALLOC_DIR/note"; echo hunter2 >secrets/key; mkfifo local/pipe
           ln -s {0} local/out; ln -s ../secrets local/hidden; ln -s "$(realpath secrets)/key" local/key
           ln -s blob local/fine; : >"local/$(printf 'a\033[2J\nb')"
           until [ -e {0}.go ]; do sleep 0.1; done"#,
        outside.display()
    );
    cluster.apply(job("once", "batch", 1, &script));
    let id = cluster.wait_running("once", 1).remove(0).metadata.name;
    let files = |path: &str| cluster.orchctl(&format!("files {} {path}", &id[..8]));
    wait_for("the files", || files("local").stdout.contains(r"a\u{1b}[2J\nb"));

    for path in ["secrets", "secrets/key", "/./secrets//key", "local/hidden/key", "local/hidden", "local/key"] {
        let refusal = files(path).err();
        assert!(refusal.contains("never served") || refusal.contains("leads out"), "{path}: {refusal}");
    }
    for (path, why) in [
        ("local/../secrets/key", "without `..`"),
        ("alloc/../state.json", "without `..`"),
        ("local/out", "leads out"),
        ("local/pipe", "FIFO"),
        ("local/none", "No such file"),
        ("alloc --task other", "no task"),
    ] {
        assert!(files(path).err().contains(why), "{path}");
    }

    fs::write(outside.with_extension("go"), "").unwrap();
    wait_for("its end", || !cluster.allocations_in("once", AllocationPhase::Complete).is_empty());
    let (root, local) = (files("").ok(), files("local/").ok());
    assert!(root.contains(" alloc/\n") && root.contains(" local/\n"), "{root}");
    assert!(local.contains(" 300000 ") && local.contains(" fine -> blob\n"), "{local}");
    assert_eq!(cluster.orchctl("files job/once alloc/note").ok(), "shared\n");
    let copy = cluster.orchctl_command(&["files", &id, "local/fine"]).output().unwrap();
    assert!(copy.status.success() && copy.stdout == bytes, "the bytes changed on the way");

    for line in ["exec ID -- true", "signal ID HUP", "restart ID", "top alloc ID"] {
        assert!(cluster.orchctl(&line.replace("ID", &id)).err().contains("has ended"), "{line}");
    }
    assert_eq!(cluster.api("POST", &format!("namespaces/default/allocations/{id}/restart"), &Value::Null).code, 409);
}

#[test]
fn one_task_is_signalled_or_restarted_in_place_without_spending_an_attempt() {
    let cluster = Cluster::start(1);
    let (gate, program) = (cluster.dir().join("gate"), cluster.dir().join("program"));
    std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
    let mut web = job("web", "service", 1, "trap 'echo reloaded' HUP; echo up; while :; do sleep 0.1; done");
    add_task(&mut web, "proxy", "exec sleep 600")["lifecycle"] = json!({"hook": "prestart", "sidecar": true});
    let wait = format!("until [ -e {} ]; do sleep 0.1; done", gate.display());
    add_task(&mut web, "setup", &wait)["lifecycle"] = json!({"hook": "prestart"});
    let main = &mut web["spec"]["groups"][0]["tasks"][0];
    (main["restart"], main["process"]["command"]) = (json!({"attempts": 0, "mode": "fail"}), json!(program));
    cluster.apply(web);
    let id = wait_some("an allocation", || cluster.allocations("web").pop()).metadata.name;
    let orchctl = |line: &str| cluster.orchctl(&line.replace("ID", &id));

    let following = cluster.orchctl_background(&format!("logs -f {id}"));
    wait_for("the prestart task", || task_of(&cluster, &id, "setup").state == TaskState::Running);
    for line in ["exec ID -- true", "signal ID HUP", "restart ID", "logs ID"] {
        assert!(orchctl(line).err().contains(&format!("task main of allocation {id} has not started")), "{line}");
    }
    fs::write(gate, "").unwrap();
    following.wait_for_output("up\n");
    let before = wait_some("the main task", || task_of(&cluster, &id, "main").pid);
    let proxy = task_of(&cluster, &id, "proxy").pid;

    assert_eq!(orchctl("signal job/web hup").ok(), format!("task main of allocation/{} was sent SIGHUP\n", &id[..8]));
    following.wait_for_output("reloaded\n");
    assert!(orchctl("signal ID BOGUS").err().contains("SIGUSR1"));
    assert!(orchctl("restart ID").ok().ends_with("restarted\n"));
    following.wait_for_output("reloaded\nup\n");
    wait_for("the new run", || task_of(&cluster, &id, "main").pid.is_some_and(|pid| pid != before));
    let events = task_of(&cluster, &id, "main").events;
    assert!(events.iter().any(|event| event.reason == "Signalling" && event.message.contains("SIGHUP")), "{events:?}");
    assert!(events.iter().any(|event| event.reason != "Signalling" && event.message.contains("user")), "{events:?}");
    assert_eq!((task_of(&cluster, &id, "proxy").pid, cluster.allocations("web").len()), (proxy, 1));

    fs::remove_file(program).unwrap();
    let complaint = orchctl("restart ID").err();
    assert!(complaint.contains("did not start again") && complaint.contains("program"), "{complaint}");
}

#[test]
fn top_shows_real_usage_and_says_which_nodes_are_silent_or_gone() {
    let cluster = Cluster::start(2);
    cluster.apply(job("busy", "system", 1, "ballast=$(head -c 8000000 /dev/zero | tr '\\0' x); while :; do :; done"));
    let running = on_both_nodes(&cluster, job("web", "service", 2, "exec sleep 600"));
    let usage = |job: &str| -> Vec<AllocationUsage> {
        let path = format!("usage/namespaces/default/allocations?fieldSelector=spec.jobRef.name={job}");
        serde_json::from_value(cluster.get(&path)["items"].take()).unwrap()
    };
    wait_for("the busy tasks to show", || {
        let used: Vec<_> = usage("busy").iter().filter_map(AllocationUsage::used).collect();
        used.len() == 2 && used.iter().all(|it| (1..=1200).contains(&it.cpu.as_millis()) && it.memory.get() > 8_000_000)
    });
    let by_memory = cluster.orchctl("top allocs -A --sort-by memory").ok();
    let jobs: Vec<_> = by_memory.lines().filter_map(|line| line.split_whitespace().nth(2)).collect();
    assert_eq!(jobs, ["JOB", "busy", "busy", "web", "web"], "{by_memory}");
    cluster.orchctl("stop job busy --wait").ok();
    assert_eq!(usage("busy"), []);

    let revision = cluster.wait_quiet();
    let cells = |table: &str, first: &str| -> Vec<String> {
        table.lines().find(|line| line.starts_with(first)).unwrap().split_whitespace().map(Into::into).collect()
    };
    let idle = cells(&cluster.orchctl("top allocs job/web --tasks").ok(), &running[0].metadata.name[..8]);
    assert_eq!([&idle[3], &idle[4], &idle[5], &idle[6], &idle[8]], ["node-1", "main", "0m", "100m", "2.1Gi"]);
    let node = cells(&cluster.orchctl("top nodes").ok(), "node-2");
    assert!(node[1].ends_with('m') && node[5].ends_with('%'), "{node:?}");
    assert_eq!([&node[3], &node[6]], ["100m/4000m", "2.1Gi/4Gi"]);
    assert_eq!(cluster.etcd.revision(), revision, "measuring wrote to etcd");

    cluster.agent("node-1").pause();
    let silent = cluster.orchctl("top nodes").ok();
    assert!(cells(&silent, "node-1")[1] == "-" && silent.contains("node node-1"), "{silent}");
    assert_ne!(cells(&silent, "node-2")[1], "-");
    cluster.wait_node("node-1", NodePhase::Down);
    let gone = cluster.orchctl("top allocs --job web").ok();
    assert!(
        cells(&gone, &running[0].metadata.name[..8]).join(" ").ends_with("- node node-1 is gone or down"),
        "{gone}"
    );
    assert_eq!(cells(&gone, &running[1].metadata.name[..8])[4], "0m");
}
