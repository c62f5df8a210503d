//! The HTTP API, as `docs/api.md` describes it.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::harness::*;

const JOBS: &str = "namespaces/default/jobs";
const WEB: &str = "namespaces/default/jobs/web";

fn service(name: &str, count: u32) -> Value {
    job(name, "service", count, "exec sleep 600")
}

#[track_caller]
fn expect(reply: Reply, code: u16) -> Value {
    assert_eq!(reply.code, code, "{}", reply.body);
    reply.body
}

#[track_caller]
fn expect_failure(reply: Reply, code: u16, reason: &str) -> Value {
    let status = expect(reply, code);
    let expected = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason});
    assert!(expected.as_object().unwrap().iter().all(|(field, value)| status[field] == *value), "{status}");
    status
}

fn names(list: &Value) -> Vec<&str> {
    list["items"].as_array().unwrap().iter().map(|item| item["metadata"]["name"].as_str().unwrap()).collect()
}

fn version(object: &Value) -> String {
    object["metadata"]["resourceVersion"].as_str().unwrap().into()
}

fn watch(cluster: &Cluster, from: &str) -> impl Iterator<Item = Value> + use<> {
    let response = cluster.request("GET", &format!("{JOBS}?watch=true&resourceVersion={from}")).send().unwrap();
    BufReader::new(response).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
}

#[test]
fn a_job_is_created_read_listed_updated_and_deleted() {
    let cluster = Cluster::start(0);
    let mut web = service("web", 1);
    web["metadata"]["labels"] = json!({"tier": "front"});
    let created = expect(cluster.api("POST", JOBS, &web), 201);
    assert_eq!(created["spec"], web["spec"]);
    expect_failure(cluster.api("POST", JOBS, &web), 409, "AlreadyExists");
    expect(cluster.api("POST", JOBS, &service("db", 1)), 201);

    assert_eq!(cluster.job("web")["metadata"]["uid"], created["metadata"]["uid"]);
    assert_eq!(cluster.get(JOBS)["kind"], "JobList");
    assert_eq!(names(&cluster.get(JOBS)), ["db", "web"]);
    assert_eq!(names(&cluster.get("jobs?labelSelector=tier%3Dfront")), ["web"]);
    assert_eq!(names(&cluster.get("jobs?fieldSelector=metadata.name%3Ddb")), ["db"]);

    let updated = expect(cluster.api("PUT", WEB, &service("web", 2)), 200);
    assert_eq!(updated["spec"], service("web", 2)["spec"]);
    assert_eq!(names(&cluster.get("jobversions")), ["db.v1", "web.v1", "web.v2"]);

    assert_eq!(expect(cluster.api("DELETE", WEB, &Value::Null), 200)["status"], "Success");
    for (method, body) in [("GET", &Value::Null), ("PUT", &web), ("DELETE", &Value::Null)] {
        expect_failure(cluster.api(method, WEB, body), 404, "NotFound");
    }
    assert_eq!(names(&cluster.get(JOBS)), ["db"]);
}

#[test]
fn of_updates_from_one_resource_version_exactly_one_wins() {
    let cluster = Cluster::start(0);
    let created = expect(cluster.api("POST", JOBS, &service("web", 1)), 201);
    // The job's status is written meanwhile, and must not count as a change.
    cluster.wait_quiet();
    let update = |count: u32| {
        let mut edited = created.clone();
        edited["spec"]["groups"][0]["count"] = count.into();
        cluster.api("PUT", WEB, &edited)
    };
    let replies = std::thread::scope(|scope| {
        [2, 3, 4, 5].map(|count| scope.spawn(move || update(count))).map(|thread| thread.join().unwrap())
    });
    let (won, lost): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.code == 200);
    assert_eq!(won.len(), 1);
    assert_eq!(cluster.job("web")["spec"], won[0].body["spec"]);
    for reply in lost {
        expect_failure(reply, 409, "Conflict");
    }
}

#[test]
fn bad_requests_get_a_status_and_write_nothing() {
    let cluster = Cluster::start(0);
    let revision = cluster.wait_quiet();
    let mut bad = service("web", 100_001);
    bad["spec"]["datacentres"] = json!(["dc1"]);
    let causes = expect_failure(cluster.api("POST", JOBS, &bad), 422, "Invalid")["details"]["causes"].to_string();
    assert!(causes.contains("spec.groups[0].count") && causes.contains("datacenters"), "{causes}");

    let post = |body: String| send(cluster.request("POST", JOBS).header("content-type", "application/json").body(body));
    expect_failure(post("{".into()), 400, "BadRequest");
    let refusals = [
        post(job("web", "service", 1, &"x".repeat(500 << 10)).to_string()),
        post("[".repeat(10_000)),
        cluster.api("PUT", WEB, &service("another-name", 1)),
        cluster.api("GET", "jobs?labelSelector=a%20in%20(", &Value::Null),
        cluster.api("GET", "widgets", &Value::Null),
        cluster.api("POST", "namespaces/default/allocations", &json!({})),
    ];
    for reply in refusals {
        assert!((400..500).contains(&reply.code) && reply.body["code"] == reply.code, "{reply:?}");
    }
    assert_eq!(cluster.etcd.revision(), revision);
}

#[test]
fn a_watch_from_a_list_misses_nothing_and_one_from_zero_starts_with_what_exists() {
    let cluster = Cluster::start(0);
    expect(cluster.api("POST", JOBS, &service("old", 1)), 201);
    let listed = version(&cluster.get(JOBS));
    expect(cluster.api("POST", JOBS, &service("web", 1)), 201);
    let events = watch(&cluster, &listed);
    expect(cluster.api("PUT", WEB, &service("web", 2)), 200);
    expect(cluster.api("DELETE", WEB, &Value::Null), 200);

    let mut story = Vec::new();
    for event in events.filter(|event| event["object"]["metadata"]["name"] == "web") {
        story.push(format!("{} {}", event["type"].as_str().unwrap(), event["object"]["spec"]["groups"][0]["count"]));
        if event["type"] == "DELETED" {
            break;
        }
    }
    // Changes of status come in between.
    story.retain(|step| step != "MODIFIED 1");
    story.dedup();
    assert_eq!(story, ["ADDED 1", "MODIFIED 2", "DELETED 2"]);

    let first = watch(&cluster, "0").next().unwrap();
    assert_eq!((&first["type"], &first["object"]["metadata"]["name"]), (&json!("ADDED"), &json!("old")));
}

#[test]
fn history_is_compacted_and_a_watch_from_before_that_gets_410() {
    let cluster = Cluster::empty();
    let controller = cluster.new_controller().flag("--compact-every", "1s").start();
    let early = version(&expect(cluster.api("POST", JOBS, &service("web", 1)), 201));
    expect(cluster.api("PUT", WEB, &service("web", 2)), 200);
    expect(cluster.api("PUT", WEB, &service("web", 3)), 200);
    let read_early = || run(&mut cluster.etcd.etcdctl(&["get", "/orch/v1/format", "--rev", &early]), "");
    wait_for("etcd to forget the revision", || read_early().stderr.contains("compacted"));

    // A controller serves recent history from memory.
    controller.restart();
    let events: Vec<Value> = watch(&cluster, &early).collect();
    assert!(matches!(&events[..], [only] if only["type"] == "ERROR" && only["object"]["code"] == 410), "{events:?}");
    assert_eq!(cluster.job("web")["spec"]["groups"][0]["count"], 3);
}

#[test]
fn a_write_through_one_controller_is_seen_at_once_through_another() {
    let cluster = Cluster::start(0);
    let controllers = [cluster.controller(), cluster.new_controller().start()];
    for count in 1..=20 {
        let [writer, reader] = [count, count + 1].map(|turn| controllers[turn % 2].url() + "/apis/orch.io/v1/");
        let reply = send(http().put(format!("{writer}{WEB}/apply")).json(&service("web", count as u32)));
        assert!(reply.code < 300, "{reply:?}");
        assert_eq!(send(http().get(format!("{reader}{JOBS}"))).body["items"][0]["spec"]["groups"][0]["count"], count);
    }
}

#[test]
fn without_etcd_the_api_says_so_and_recovers_by_itself() {
    let cluster = Cluster::start(0);
    cluster.etcd.kill();
    let status = expect(cluster.api("POST", JOBS, &service("web", 1)), 503);
    assert!(status["message"].as_str().unwrap().contains(&cluster.etcd.url()), "{status}");
    assert_eq!(send(cluster.request("GET", "/readyz")).code, 503);
    assert_eq!(send(cluster.request("GET", "/healthz")).code, 200);
    cluster.etcd.start();
    wait_for("the controller to be ready", || send(cluster.request("GET", "/readyz")).code == 200);
    expect(cluster.api("POST", JOBS, &service("web", 1)), 201);
}

#[test]
fn both_listeners_refuse_a_foreign_host_or_origin() {
    let cluster = Cluster::start(1);
    for url in [cluster.url(), cluster.agent("node-1").url()] {
        let ask = |header: &str, value: &str| send(http().get(format!("{url}/healthz")).header(header, value));
        expect_failure(ask("host", "orch.example"), 403, "Forbidden");
        expect_failure(ask("origin", "http://orch.example"), 403, "Forbidden");
        expect_failure(ask("origin", "null"), 403, "Forbidden");
        assert_ne!(ask("origin", &url).code, 403);
    }
}

#[test]
fn neither_daemon_listens_beyond_loopback() {
    let cluster = Cluster::start(0);
    for daemon in [cluster.new_controller(), cluster.new_agent("node-1")] {
        let error = daemon.flag("--listen", format!("0.0.0.0:{}", cluster.port())).spawn().finish().err();
        assert!(error.contains("beyond loopback orch needs TLS"), "{error}");
    }
}

#[test]
fn namespaces_keep_jobs_of_one_name_apart() {
    let cluster = Cluster::start(1);
    let delete = |path: &str| cluster.api("DELETE", path, &Value::Null);
    expect_failure(cluster.api("POST", "namespaces/team/jobs", &service("web", 2)), 404, "NotFound");
    let team = crate::harness::open_namespace("team");
    expect(cluster.api("POST", "namespaces", &team), 201);
    expect(cluster.api("POST", "namespaces/team/jobs", &service("web", 2)), 201);
    expect(cluster.api("POST", JOBS, &service("web", 1)), 201);
    cluster.wait_running("web", 3);
    assert_eq!(names(&cluster.get("jobs")), ["web", "web"]);
    assert_eq!(names(&cluster.get("namespaces/team/allocations")).len(), 2);

    for path in ["namespaces/team", "namespaces/default"] {
        assert!((400..500).contains(&delete(path).code), "{path}");
    }
    expect(delete("namespaces/team/jobs/web"), 200);
    wait_for("the team's tasks to end", || cluster.tasks("web").len() == 1);
    expect(delete("namespaces/team"), 200);
    assert_eq!(cluster.wait_running("web", 1)[0].metadata.namespace, "default");
    assert_eq!(names(&cluster.get("namespaces")), ["default"]);
    cluster.assert_settles();
}

#[test]
fn a_write_with_an_option_that_would_be_ignored_is_refused() {
    let cluster = Cluster::start(0);
    expect(cluster.api("POST", JOBS, &service("apply", 0)), 201);
    let revision = cluster.wait_quiet();
    for (method, rest, body) in [
        ("PUT", "?ifVersion=9", service("apply", 1)),
        ("POST", "/stop", json!({"dryRun": true})),
        ("POST", "/restart", json!({"group": "one"})),
        ("PUT", "?propagationPolicy=Orphan", service("apply", 1)),
        ("DELETE", "", json!({"gracePeriodSeconds": 30})),
    ] {
        expect_failure(cluster.api(method, &format!("{JOBS}/apply{rest}"), &body), 400, "BadRequest");
    }
    assert_eq!(cluster.etcd.revision(), revision);
    expect(cluster.api("DELETE", &format!("{JOBS}/apply"), &json!({"propagationPolicy": "Background"})), 200);
}

#[test]
fn of_many_applies_that_race_to_create_a_job_exactly_one_does() {
    let cluster = Cluster::start(0);
    let other = cluster.new_controller().start();
    let urls = [cluster.url(), other.url()];
    let outcomes: Vec<(String, String)> = std::thread::scope(|threads| {
        let apply_all = |url: &String| {
            let apply = |name: String| {
                let request = http().put(format!("{url}/apis/orch.io/v1/namespaces/default/jobs/{name}/apply"));
                let reply = send(request.json(&job(&name, "service", 1, "true")));
                (name, reply.headers["orch-outcome"].to_str().unwrap().to_owned())
            };
            (0..20).map(|number| apply(format!("job-{number}"))).collect::<Vec<_>>()
        };
        let racers: Vec<_> = urls.iter().cycle().take(8).map(|url| threads.spawn(move || apply_all(url))).collect();
        racers.into_iter().flat_map(|racer| racer.join().unwrap()).collect()
    });
    let mut created: Vec<_> = outcomes.iter().filter(|(_, outcome)| outcome != "unchanged").collect();
    assert!(created.len() == 20 && created.iter().all(|(_, outcome)| outcome == "created"), "{created:?}");
    created.sort();
    created.dedup();
    assert_eq!((created.len(), cluster.etcd.keys("jobversions/").len()), (20, 20));
}
