//! Bad files and bodies are refused with their cause, and nothing is written.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Cluster, Reply, job, send};

const JOBS: &str = "namespaces/default/jobs";

const MISTAKES: &str = "\
apiVersion: orch.io/v1
kind: Job
metadata:
  name: web
spec:
  type: servce
  groups:
    - name: web
      count: many
      ports: [{name: http}]
      services: [{name: web, port: htp}]
      tasks:
        - name: server
          process: {command: sleep, arsg: [600]}
          resources: {memory: 64}
";

/// Runs `act` on a cluster without agents, and asserts that etcd was not written to meanwhile.
fn assert_writes_nothing(act: impl FnOnce(&Cluster)) {
    let cluster = Cluster::start(0);
    let revision = cluster.wait_quiet();
    act(&cluster);
    assert_eq!(cluster.etcd.revision(), revision);
}

fn service(name: &str) -> Value {
    job(name, "service", 1, "exec sleep 600")
}

#[track_caller]
fn assert_refused(reply: Reply, cause: &str) {
    assert!((400..500).contains(&reply.code) && reply.body["kind"] == "Status", "{reply:?}");
    assert!(reply.body.to_string().contains(cause), "no {cause:?} in {reply:?}");
}

#[test]
fn every_mistake_comes_at_once_with_its_file_line_and_nearest_name() {
    assert_writes_nothing(|cluster| {
        fs::write(cluster.dir().join("web.yaml"), MISTAKES).unwrap();
        fs::write(cluster.dir().join("api.json"), "{\n  \"kind\": Job\n}").unwrap();
        for command in ["validate", "diff", "apply"] {
            let errors = cluster.orchctl(&format!("{command} -f web.yaml -f api.json")).err();
            for expected in [
                "web.yaml:6: spec.type: unknown value \"servce\"; did you mean \"service\"?",
                "web.yaml:9: spec.groups[0].count: expected a whole number",
                "web.yaml:11: spec.groups[0].services[0].port: \"htp\" is not one of the group's ports; did you mean \"http\"?",
                "web.yaml:14: spec.groups[0].tasks[0].process.arsg: unknown field; did you mean \"args\"?",
                "web.yaml:15: spec.groups[0].tasks[0].resources.memory: 64 has no unit",
                "api.json:2: not valid JSON",
                "6 mistakes",
            ] {
                assert!(errors.contains(expected), "{command} did not say {expected:?}:\n{errors}");
            }
        }
    });
}

#[test]
fn a_broken_template_cron_line_or_regular_expression_is_refused_at_apply() {
    assert_writes_nothing(|cluster| {
        let mut report = job("report", "batch", 1, "true");
        report["spec"]["periodic"] = json!({"schedules": ["61 * * * *"], "timeZone": "Mars/Olympus"});
        report["spec"]["constraints"] = json!([
            {"attribute": "meta.rack", "operator": "regexp", "value": "r(1"},
            {"attribute": "meta.app", "operator": "version", "value": "about two"},
        ]);
        report["spec"]["groups"][0]["tasks"][0]["templates"] = json!([{"data": "{{ if }}", "destination": "../a"}]);
        let (errors, reply) = (cluster.orchctl_with("apply -f -", &report).err(), cluster.api("POST", JOBS, &report));
        assert_eq!(reply.code, 422);
        for field in [
            "spec.periodic.schedules[0]",
            "spec.periodic.timeZone",
            "spec.constraints[0].value",
            "spec.constraints[1].value",
            "spec.groups[0].tasks[0].templates[0].data",
            "spec.groups[0].tasks[0].templates[0].destination",
        ] {
            assert!(
                errors.contains(field) && reply.body.to_string().contains(field),
                "no {field} in {errors}{reply:?}"
            );
        }
    });
}

#[test]
fn one_bad_document_keeps_the_good_ones_from_being_written() {
    assert_writes_nothing(|cluster| {
        let namespace = json!({"apiVersion": "orch.io/v1", "kind": "Namespace", "metadata": {"name": "team"}});
        let documents = format!("{namespace}\n---\n{}\n---\n{MISTAKES}---\n{}\n", service("a"), service("b"));
        assert!(cluster.orchctl_with("apply -f -", documents).err().contains("<stdin>:10: spec.type"));

        let folder = cluster.dir().join("jobs");
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("a.json"), service("a").to_string()).unwrap();
        fs::write(folder.join("b.yaml"), MISTAKES).unwrap();
        assert!(cluster.orchctl("apply -f jobs").err().contains("jobs/b.yaml:6: spec.type"));
    });
}

#[test]
fn the_api_gives_every_mistake_with_its_path() {
    assert_writes_nothing(|cluster| {
        let mut web = service("web");
        web["metadata"]["lables"] = json!({});
        web["spec"]["groups"][0]["count"] = json!(-1);
        web["spec"]["groups"][0]["tasks"][0]["resources"]["cpu"] = json!(0);
        for (method, path) in [("POST", ""), ("PUT", "/web/apply"), ("POST", "/web/preview")] {
            let reply = cluster.api(method, &format!("{JOBS}{path}"), &web);
            let causes = json!([
                {"field": "metadata.lables", "message": "unknown field; did you mean \"labels\"?"},
                {"field": "spec.groups[0].count", "message": "-1 is less than 0"},
                {"field": "spec.groups[0].tasks[0].resources.cpu", "message": "must be more than 0"},
            ]);
            assert_eq!((reply.code, &reply.body["details"]["causes"]), (422, &causes), "{method} {path}");
        }
        web["apiVersion"] = "batch/v1".into();
        assert_refused(cluster.api("POST", JOBS, &web), "Kubernetes Job");
        let namespace = json!({"apiVersion": "orch.io/v1", "kind": "Namespace", "metadata": {"name": "a/b"}});
        assert_refused(cluster.api("POST", "namespaces", &namespace), "metadata.name");
    });
}

#[test]
fn each_limit_is_stated_by_orchctl_and_by_the_api() {
    assert_writes_nothing(|cluster| {
        let with = |field: &str, value: Value| {
            let mut web = service("web");
            web["spec"]["groups"][0][field] = value;
            web
        };
        let task = |name: String, text: &str| json!({"name": name, "process": {"command": "echo", "args": [text]}});
        for (web, limit) in [
            (with("count", json!(100_001)), "limit of 100000"),
            (with("tasks", json!([task("big".into(), &"x".repeat(400 << 10))])), "400 KiB"),
            (with("tasks", (0..3000).map(|n| task(format!("t{n}"), "x")).collect()), "400 KiB"),
            (with("ports", (0..129).map(|n| json!({"name": format!("p{n}")})).collect()), "limit of 128"),
            (with("ports", (0..64).fold(json!(1), |inner, _| json!([inner]))), "64 levels"),
        ] {
            let errors = cluster.orchctl_with("apply -f -", &web).err();
            assert!(errors.contains(limit), "no {limit:?} in {errors}");
            assert_refused(cluster.api("POST", JOBS, &web), limit);
        }

        let endless = "[".repeat(100_000);
        let request = cluster.request("POST", JOBS).header("Content-Type", "application/json");
        assert_refused(send(request.body(endless.clone())), "limit");
        let doubling: String = (1..60).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
        for (text, limit) in [
            (endless, "64 levels"),
            (format!("a0: &a0 x\n{doubling}"), "aliases expand to more than the limit"),
            ("#".repeat(9 << 20), "limit of 8 MiB"),
        ] {
            let errors = cluster.orchctl_with("apply -f -", text).err();
            assert!(errors.contains(limit), "no {limit:?} in {errors}");
        }
    });
}

#[test]
fn a_job_just_inside_the_size_limit_is_stored_and_can_be_changed_and_undone() {
    let cluster = Cluster::start(0);
    for letter in ["x", "y"] {
        cluster.apply(job("big", "service", 1, &letter.repeat(398 << 10)));
    }
    cluster.orchctl("rollout undo job/big").ok();
    let script = &cluster.job("big")["spec"]["groups"][0]["tasks"][0]["process"]["args"][1];
    assert!(*script == "x".repeat(398 << 10));
}

#[test]
fn a_bad_edit_or_resize_leaves_the_stored_job_alone() {
    let cluster = Cluster::start(0);
    cluster.apply(service("web"));
    let revision = cluster.wait_quiet();
    cluster.orchctl_with("apply -f -", MISTAKES).err();
    let resize = |body: Value| cluster.api("POST", &format!("{JOBS}/web/resize"), &body);
    assert_refused(resize(json!({"cuont": 2})), "did you mean");
    assert_refused(resize(json!({"count": 100_001})), "100000");
    assert_refused(resize(json!({"count": -1})), "less than 0");
    assert_eq!(cluster.etcd.revision(), revision);
}

#[test]
fn what_get_prints_applies_as_unchanged_with_values_as_typed() {
    let cluster = Cluster::start(0);
    let file = "\u{feff}apiVersion: orch.io/v1\r\nkind: Job\r\nmetadata: {name: web}\r\nspec:\r\n  groups:\r\n  - name: g\r\n    \
                tasks:\r\n    - {name: t, process: {command: echo, args: [1.10, 010, no]}, resources: {cpu: 0.5}}\r\n";
    cluster.apply(file);
    assert_eq!(cluster.job("web")["spec"]["groups"][0]["tasks"][0]["process"]["args"], json!(["1.10", "010", "no"]));
    let revision = cluster.wait_quiet();
    for get in ["job web -o yaml", "job web -o json", "jobs -o yaml", "jobs -o json"] {
        assert!(cluster.apply(cluster.orchctl(&format!("get {get}")).ok()).contains("unchanged"), "{get}");
    }
    assert_eq!(cluster.etcd.revision(), revision);
}
