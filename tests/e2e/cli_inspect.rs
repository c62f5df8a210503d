//! orchctl's commands that look: get, describe, logs and doctor. Also what all commands do in an outage.

use std::process::{Command, Stdio};

use orch::model::Job;
use serde_json::{Value, json};

use crate::harness::{Cluster, Proxy, job, wait_for, wait_some};

fn service(name: &str, count: u32) -> Value {
    job(name, "service", count, "exec sleep 600")
}

/// The cells of a table's column. Those before it must hold no space.
fn column<'a>(table: &'a str, heading: &str) -> Vec<&'a str> {
    let mut lines = table.lines().map(str::split_whitespace);
    let position = lines.next().unwrap().position(|cell| cell == heading).unwrap();
    lines.map(|mut cells| cells.nth(position).unwrap()).collect()
}

#[track_caller]
fn wait_described(cluster: &Cluster, what: &str, text: &str) -> String {
    wait_some(&format!("{text:?} in the description of {what}"), || {
        Some(cluster.orchctl(&format!("describe {what}")).stdout).filter(|page| page.contains(text))
    })
}

#[test]
fn get_selects_by_name_label_namespace_job_and_node() {
    let cluster = Cluster::start(1);
    let empty = cluster.orchctl("get jobs");
    assert_eq!((empty.code, &*empty.stdout, &*empty.stderr), (0, "", "No resources found in default namespace.\n"));
    assert_eq!(cluster.orchctl("get jobs -o json").json()["items"], json!([]));

    let mut web = service("web", 2);
    web["metadata"]["labels"] = json!({"tier": "front"});
    cluster.orchctl_with("apply --wait -f -", json!([web, service("db", 1)])).ok();
    cluster.apply(crate::harness::open_namespace("team"));
    cluster.orchctl_with("apply -n team -f -", service("idle", 0)).ok();

    let get = |line: &str| cluster.orchctl(&format!("get {line}")).ok();
    let jobs = get("jobs");
    assert_eq!(column(&jobs, "NAME"), ["db", "web"]);
    assert_eq!(column(&jobs, "READY"), ["1/1", "2/2"]);
    assert_eq!(column(&jobs, "STABLE"), ["yes", "yes"]);
    assert_eq!(column(&get("job/web -o wide"), "LABELS"), ["tier=front"]);
    assert_eq!(column(&get("jobs -A"), "NAMESPACE"), ["default", "default", "team"]);
    assert_eq!(get("jobs -n team -o name"), "job/idle\n");
    assert_eq!(get("jobs -l tier!=front -o name"), "job/db\n");
    assert_eq!(get("job/web no/node-1 -o name"), "job/web\nnode/node-1\n");
    assert_eq!(column(&get("allocs --job web"), "SLOT"), ["main[0]", "main[1]"]);
    assert_eq!(column(&get("allocs --node node-1"), "JOB"), ["db", "web", "web"]);
    assert_eq!(get("allocs --node node-2"), "");
    assert_eq!(column(&get("deploy --job db"), "STATUS"), ["Successful"]);
    assert_eq!(column(&get("evals --job db"), "JOB")[0], "db");
    assert_eq!(cluster.orchctl("get job web -o json").json()["kind"], "Job");
    assert_eq!(cluster.orchctl("get job web db -o json").json()["kind"], "List");

    let partly = cluster.orchctl("get job we db -o name");
    assert_eq!((partly.code, partly.stdout.as_str()), (1, "job/db\n"));
    assert!(partly.stderr.contains("\"we\" not found"), "{partly:?}");
    assert!(cluster.orchctl("get ndoes").err().contains("did you mean \"nodes\""));
    assert!(cluster.orchctl("get jobs --node node-1").err().contains("--node selects"));
}

#[test]
fn a_prefix_names_an_allocation_unless_it_is_ambiguous() {
    let cluster = Cluster::start(1);
    // Two of 17 IDs share their first hexadecimal digit.
    cluster.apply(service("web", 17));
    let mut ids: Vec<_> = cluster.wait_running("web", 17).into_iter().map(|it| it.metadata.name).collect();
    ids.sort();
    let shared = &ids.windows(2).find(|pair| pair[0][..1] == pair[1][..1]).unwrap()[0][..1];

    assert_eq!(
        cluster.orchctl(&format!("get alloc {} -o name", &ids[0][..8])).ok(),
        format!("allocation/{}\n", ids[0])
    );
    assert!(cluster.orchctl(&format!("stop alloc {shared}")).err().contains(&format!("\"{shared}\" is the start of")));
    assert!(cluster.orchctl("get alloc xyz").err().contains("not found"));
    assert_eq!(cluster.allocations("web").len(), 17);
}

#[test]
fn a_watch_prints_changes_and_outlasts_a_broken_connection() {
    let cluster = Cluster::start(0);
    let link = Proxy::start(cluster.port(), cluster.controller().port);
    cluster.apply(service("first", 0));
    let watch = cluster.orchctl_background(&format!("get jobs -w --server {}", link.url()));
    watch.wait_for_output("first");
    cluster.apply(service("second", 0));
    watch.wait_for_output("second");

    link.stall();
    cluster.orchctl("delete job first").ok();
    link.cut();
    cluster.apply(service("third", 0));
    link.reconnect();
    watch.wait_for_output("third");
    assert!(watch.stdout().lines().any(|line| line.starts_with("first") && line.ends_with("(deleted)")));
    assert_eq!(watch.stdout().matches("NAME").count(), 1);
}

#[test]
fn events_come_oldest_first() {
    let cluster = Cluster::start(1);
    for name in ["zebra", "ant"] {
        cluster.orchctl_with("apply --wait -f -", service(name, 1)).ok();
    }
    let events = cluster.orchctl("get events").ok();
    let mut subjects = column(&events, "OBJECT");
    subjects.dedup();
    assert_eq!(subjects, ["node/node-1", "job/zebra", "job/ant"], "{events}");
    assert!(column(&cluster.orchctl("get ev --job ant").ok(), "OBJECT").iter().all(|object| *object == "job/ant"));
    assert_eq!(column(&cluster.orchctl("get ev --node node-1").ok(), "OBJECT")[0], "node/node-1");
}

#[test]
fn describe_leads_with_why_a_job_is_not_running() {
    let cluster = Cluster::start(1);
    let mut big = service("big", 1);
    big["spec"]["groups"][0]["tasks"][0]["resources"]["memory"] = "5Gi".into();
    cluster.apply(big);
    cluster.orchctl_with("apply --wait -f -", service("small", 2)).ok();

    for what in ["job big", "evals"] {
        let page = wait_described(&cluster, what, "memory ruled out 1 of 1 node");
        assert!(page.lines().any(|line| line.starts_with("Why:") && line.contains("memory")), "{page}");
    }
    assert!(cluster.orchctl("describe job/big").ok().lines().nth(2).unwrap().starts_with("Why:"));
    assert!(!cluster.orchctl("describe job small").ok().contains("Why:"));
    assert!(cluster.orchctl("describe deployments").ok().contains("small, version 1"));
    let node = cluster.orchctl("describe node node-1").ok().split_whitespace().collect::<Vec<_>>().join(" ");
    for fact in ["process yes", "cpu 200m 4 5%", "memory 128Mi 4Gi 3%", "small main[1]"] {
        assert!(node.contains(fact), "no {fact:?} in: {node}");
    }
}

#[test]
fn describe_shows_task_roles_ready_services_and_who_holds_cores_and_devices() {
    let cluster = Cluster::start(0);
    let volume = format!("certs={}", cluster.dir().display());
    let agent = cluster.new_agent("big").flag("--node-class", "fast").flag("--reserved-memory", "1Gi");
    agent.flag("--device", "gpu=g0,g1").flag("--host-volume", &volume).start();
    let mut web = service("web", 1);
    let group = &mut web["spec"]["groups"][0];
    let mut proxy = group["tasks"][0].clone();
    (proxy["name"], proxy["lifecycle"]) = (json!("proxy"), json!({"hook": "prestart", "sidecar": true}));
    (group["tasks"][0]["leader"], group["tasks"][0]["resources"]["devices"]) = (json!(true), json!({"gpu": 1}));
    group["tasks"].as_array_mut().unwrap().push(proxy);
    (group["ports"], group["services"]) = (json!([{"name": "http"}]), json!([{"name": "front", "port": "http"}]));
    cluster.orchctl_with("apply --wait -f -", web).ok();

    let allocation = cluster.wait_running("web", 1).remove(0);
    let (id, gpu) = (&allocation.metadata.name[..8], &allocation.spec.pinned["main"].devices["gpu"][0]);
    let assert_shows = |what: &str, facts: &[&str]| {
        let page = cluster.orchctl(&format!("describe {what}")).ok().split_whitespace().collect::<Vec<_>>().join(" ");
        facts.iter().for_each(|fact| assert!(page.contains(fact), "no {fact:?} in: {page}"));
    };
    let (ready, pinned) = (format!("front {} yes", allocation.spec.ports["http"]), format!("main gpu {gpu}"));
    assert_shows("allocs", &["main main,leader Running", "proxy prestart,sidecar Running", &ready, &pinned]);
    assert_shows("node big", &["Pool: default Class: fast IP: 127.0.0.1", "Kept back: 0 CPU, 1Gi memory", "Cores:"]);
    let (held, offered) = (format!("gpu {gpu} {id} main"), format!("certs no {}", cluster.dir().display()));
    assert_shows("node big", &["privileged no the agent has no --allow-privileged", &held, &offered]);
}

#[test]
fn a_failing_checks_answer_is_shown_as_text_and_logs_pass_through_raw() {
    let cluster = Cluster::start(1);
    let mut web = job("web", "service", 1, r"printf '\033[31mred\n'; exec sleep 600");
    let check = json!({"command": "sh", "args": ["-c", r"printf 'disk \033[2Jfull'; exit 1"]});
    web["spec"]["groups"][0]["services"] = json!([{"name": "web", "checks": [{"command": check, "interval": "1s"}]}]);
    web["metadata"]["annotations"] = json!({"note": "a\u{1b}]0;title\u{7}\nName: forged"});
    cluster.apply(web);

    let page = wait_described(&cluster, "allocs", "full");
    assert!(page.lines().any(|line| line.starts_with("Why:") && line.contains("disk")), "{page}");
    for line in ["describe allocs", "describe job web", "get allocs,jobs -o wide", "get jobs -o yaml"] {
        let output = cluster.orchctl(line).ok();
        assert!(!output.contains(['\u{1b}', '\u{7}']) && !output.contains("\nName: forged"), "{line}: {output:?}");
    }
    wait_for("the log", || cluster.orchctl("logs job/web").ok() == "\u{1b}[31mred\n");
}

#[test]
fn an_allocation_can_be_described_when_its_node_and_job_are_gone() {
    let cluster = Cluster::start(1);
    cluster.apply(service("web", 1));
    let id = cluster.wait_running("web", 1).remove(0).metadata.name;
    // While a stranger holds the election key, no loop collects the allocation.
    let mut stranger = cluster.etcd.get("leader").unwrap();
    stranger["metadata"]["name"] = "stranger".into();
    cluster.etcd.put("leader", stranger);
    cluster.agent("node-1").kill_machine();
    wait_for("the lease to end", || cluster.etcd.get("nodeleases/node-1").is_none());
    cluster.orchctl("delete node/node-1 job/web").ok();

    let page = cluster.orchctl(&format!("describe alloc {id}")).ok();
    assert!(page.contains("node-1 (the node is gone)") && page.contains("version 1 (the job is gone)"), "{page}");
    assert!(cluster.orchctl("get allocs -o wide").ok().contains(&id));
    for line in ["logs ID", "exec ID -- true", "files ID", "signal ID HUP", "restart ID"] {
        assert!(cluster.orchctl(&line.replace("ID", &id)).err().contains("node node-1 is gone"), "{line}");
    }
    for (method, operation) in [("GET", "log"), ("GET", "files"), ("POST", "restart")] {
        let path = format!("namespaces/default/allocations/{id}/{operation}");
        assert_eq!(cluster.api(method, &path, &Value::Null).code, 410, "{operation}");
    }
    assert!(cluster.orchctl("top allocs").ok().contains("node node-1 is gone"));
    assert!(cluster.orchctl("doctor").stdout.contains("node node-1, which is gone"));
}

#[test]
fn logs_reads_either_stream_from_the_end_or_as_it_comes() {
    let cluster = Cluster::start(1);
    let go = cluster.dir().join("go");
    let script = format!("seq 3; echo oops >&2; until [ -e {} ]; do sleep 0.1; done; echo last", go.display());
    cluster.apply(job("once", "batch", 1, &script));
    let id = &cluster.wait_running("once", 1)[0].metadata.name[..8];

    let mut following = cluster.orchctl_background(&format!("logs -f {id}"));
    following.wait_for_output("3\n");
    std::fs::write(go, "").unwrap();
    assert_eq!(following.finish().ok(), "1\n2\n3\nlast\n");
    assert_eq!(cluster.orchctl(&format!("logs alloc/{id} --tail 2 --task main")).ok(), "3\nlast\n");
    assert_eq!(cluster.orchctl("logs job/once --stderr").ok(), "oops\n");
    assert!(cluster.orchctl("logs job/once --task other").err().contains("other"));
}

#[test]
fn doctor_fails_while_a_finding_stands() {
    let cluster = Cluster::start(0);
    let leader = cluster.leader().url();
    let healthy = cluster.orchctl("doctor").ok();
    assert!(healthy.contains(&leader) && healthy.ends_with("No problems found.\n"), "{healthy}");

    cluster.etcd.put("jobs/default/broken", "not JSON");
    let sick = cluster.orchctl("doctor");
    assert_eq!(sick.code, 1);
    assert!(sick.stdout.contains("Found 1 problem") && sick.stdout.contains("broken"), "{sick:?}");
}

#[test]
fn a_closed_pipe_is_no_error_and_cuts_no_apply_short() {
    let cluster = Cluster::start(0);
    std::fs::write(cluster.dir().join("two.json"), json!([service("a", 0), service("b", 0)]).to_string()).unwrap();
    let unread = |mut command: Command| {
        let (_, writer) = std::io::pipe().unwrap();
        let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    };
    assert_eq!(unread(cluster.orchctl_command(&["diff", "-f", "two.json"])), (Some(1), String::new()));
    assert_eq!(unread(cluster.orchctl_command(&["apply", "-f", "two.json"])), (Some(0), String::new()));
    assert_eq!(cluster.list::<Job>().len(), 2);
    assert_eq!(unread(cluster.orchctl_command(&["get", "jobs", "-w"])), (Some(0), String::new()));
}

#[test]
fn a_server_that_is_silent_or_down_is_named() {
    let cluster = Cluster::start(0);
    let (controller, complaint) = (cluster.controller(), format!("cannot reach the server at {}", cluster.url()));
    cluster.apply(service("web", 1));
    let mut waiting = cluster.orchctl_background("rollout status job/web");
    waiting.wait_for_output("version 1");

    controller.pause();
    assert!(cluster.orchctl("get jobs").err().contains(&complaint));
    controller.kill();
    for line in ["get jobs -w", "apply -f -", "logs x", "drain x", "gc", "doctor"] {
        assert!(cluster.orchctl_with(line, service("web", 1)).err().contains(&complaint), "{line}");
    }
    assert_eq!(cluster.orchctl_with("diff -f -", service("web", 1)).code, 2);
    assert!(waiting.finish().err().contains(&complaint));
}

#[test]
fn an_etcd_that_is_down_is_named() {
    let cluster = Cluster::start(0);
    cluster.etcd.kill();
    for line in ["get jobs", "apply -f -", "doctor"] {
        let complaint = cluster.orchctl_with(line, service("web", 1)).err();
        assert!(
            complaint.contains("etcd") && complaint.contains(&cluster.etcd.port.to_string()),
            "{line}: {complaint}"
        );
    }
}

#[test]
fn get_all_lists_jobs_with_their_deployments_and_allocations() {
    let cluster = Cluster::start(1);
    cluster.orchctl_with("apply --wait -f -", job("web", "service", 1, "exec sleep 600")).ok();
    let names = cluster.orchctl("get all -o name").ok();
    let kinds: Vec<_> = names.lines().filter_map(|name| name.split('/').next()).collect();
    assert_eq!(kinds, ["job", "deployment", "allocation"]);
}

#[test]
fn a_followed_log_that_the_controller_cuts_short_is_an_error() {
    let cluster = Cluster::start(1);
    cluster.apply(job("web", "service", 1, "echo up; exec sleep 600"));
    cluster.wait_running("web", 1);
    let mut following = cluster.orchctl_background("logs -f job/web");
    following.wait_for_output("up\n");
    cluster.controller().terminate().ok();
    assert!(following.finish().err().contains("127.0.0.1"));
}
