//! Kubernetes' conventions, on the path that all kinds share.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::*;

const JOBS: &str = "namespaces/default/jobs";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
const MERGE: &str = "application/merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";
const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";

fn lease(name: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"state": "old"}}, "spec": {"holderIdentity": "me"}})
}

fn idle_job(name: &str) -> Value {
    let mut job = job(name, "service", 0, "true");
    job["metadata"]["labels"] = json!({"state": "old"});
    job
}

#[track_caller]
fn expect(reply: Reply, code: u16) -> Value {
    assert_eq!(reply.code, code, "{}", reply.body);
    reply.body
}

fn patch(cluster: &Cluster, path: &str, media_type: &str, patch: Value) -> Reply {
    send(cluster.request("PATCH", path).header("content-type", media_type).body(patch.to_string()))
}

fn relabel(cluster: &Cluster, path: &str) -> Value {
    expect(patch(cluster, path, MERGE, json!({"metadata": {"labels": {"state": "new"}}})), 200)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text")).into()
}

fn names(list: &Value) -> Vec<String> {
    list["items"].as_array().unwrap().iter().map(|item| text(&item["metadata"]["name"])).collect()
}

fn watch(cluster: &Cluster, collection: &str, query: &str) -> impl Iterator<Item = Value> + use<> {
    let response = cluster.request("GET", &format!("{collection}?watch=true&{query}")).send().unwrap();
    BufReader::new(response).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
}

#[test]
fn pages_show_one_revision_on_any_replica_until_their_token_expires() {
    let cluster = Cluster::start(0);
    let replica = cluster.new_controller().start();
    let mut old_page = String::new();
    for (collection, make) in
        [(LEASES, lease as fn(&str) -> Value), ("/apis/orch.io/v1/namespaces/default/jobs", idle_job)]
    {
        for name in ["a", "b", "c", "d", "f"] {
            expect(cluster.api("POST", collection, &make(name)), 201);
        }
        cluster.wait_quiet();
        let (whole, mut page) = (cluster.get(collection), cluster.get(&format!("{collection}?limit=2")));
        expect(cluster.api("DELETE", &format!("{collection}/c"), &Value::Null), 200);
        expect(cluster.api("POST", collection, &make("e")), 201);
        relabel(&cluster, &format!("{collection}/d"));

        let mut items = page["items"].as_array().unwrap().clone();
        while let Some(token) = page["metadata"]["continue"].as_str() {
            old_page = format!("{collection}?limit=2&continue={token}");
            page = expect(send(http().get(replica.url() + &old_page)), 200);
            assert_eq!(page["metadata"]["resourceVersion"], whole["metadata"]["resourceVersion"]);
            items.extend(page["items"].as_array().unwrap().clone());
        }
        assert_eq!(json!(items), whole["items"]);
        for (query, expected) in [
            ("", &["a", "b", "d", "e", "f"][..]),
            ("labelSelector=state+notin+(old)", &["d"]),
            ("labelSelector=state,!tier&fieldSelector=metadata.name!%3Da&limit=2", &["b", "d"]),
        ] {
            assert_eq!(names(&cluster.get(&format!("{collection}?{query}"))), expected, "{query}");
        }
    }
    expect(cluster.api("GET", &format!("{JOBS}?continue=nonsense"), &Value::Null), 400);
    replica.restart();
    assert_eq!(expect(send(http().get(replica.url() + &old_page)), 410)["reason"], "Expired");
}

#[test]
fn a_watch_follows_its_selector_and_resumes_from_a_bookmark_until_that_expires() {
    let cluster = Cluster::start(0);
    let start = text(&expect(cluster.api("POST", LEASES, &lease("a")), 201)["metadata"]["resourceVersion"]);
    relabel(&cluster, &format!("{LEASES}/a"));
    let unrelated = expect(cluster.api("POST", JOBS, &idle_job("web")), 201);
    let story = |query: String| -> Vec<Value> { watch(&cluster, LEASES, &(query + "&timeoutSeconds=1")).collect() };
    let types = |events: &[Value]| events.iter().map(|event| text(&event["type"])).collect::<Vec<_>>();
    let revision = |object: &Value| text(&object["metadata"]["resourceVersion"]).parse::<u64>().unwrap();

    assert_eq!(types(&story(format!("resourceVersion={start}&labelSelector=state%3Dnew"))), ["ADDED"]);
    let events = story(format!("resourceVersion={start}&labelSelector=state%3Dold&allowWatchBookmarks=true"));
    assert_eq!(types(&events), ["DELETED", "BOOKMARK"]);
    let mark = revision(&events[1]["object"]);
    assert!(mark >= revision(&unrelated) && events[1]["object"]["kind"] == "Lease", "{events:?}");
    expect(cluster.api("POST", LEASES, &lease("b")), 201);
    assert_eq!(types(&story(format!("resourceVersion={mark}"))), ["ADDED"]);

    let events: Vec<Value> =
        watch(&cluster, LEASES, "sendInitialEvents=true&allowWatchBookmarks=true").take(3).collect();
    assert_eq!(types(&events), ["ADDED", "ADDED", "BOOKMARK"]);
    assert_eq!(events[2]["object"]["metadata"]["annotations"]["k8s.io/initial-events-end"], "true");

    cluster.controller().restart();
    for from in [mark, 1 << 40] {
        let events = story(format!("resourceVersion={from}"));
        assert_eq!((types(&events), &events[0]["object"]["code"]), (vec!["ERROR".to_owned()], &json!(410)));
    }
}

#[test]
fn patches_are_whole_or_nothing_and_dry_runs_and_refusals_write_nothing() {
    let cluster = Cluster::start(0);
    let (web, lock) = (format!("{JOBS}/web"), format!("{LEASES}/lock"));
    expect(cluster.api("POST", JOBS, &idle_job("web")), 201);
    let first = expect(cluster.api("POST", LEASES, &lease("lock")), 201);
    let merged =
        expect(patch(&cluster, &lock, MERGE, json!({"spec": {"holderIdentity": null, "leaseTransitions": 1}})), 200);
    assert_eq!(merged["spec"], json!({"leaseTransitions": 1}));
    let swap = |from: u32| {
        let path = "/spec/leaseTransitions";
        json!([{"op": "add", "path": "/spec/holderIdentity", "value": "you"}, {"op": "test", "path": path, "value": from}])
    };

    let revision = cluster.wait_quiet();
    expect(patch(&cluster, &lock, JSON_PATCH, swap(0)), 422);
    let stale = json!({"metadata": {"resourceVersion": first["metadata"]["resourceVersion"]}, "spec": null});
    expect(patch(&cluster, &lock, MERGE, stale), 409);
    expect(patch(&cluster, &lock, "application/strategic-merge-patch+json", json!({})), 415);
    expect(patch(&cluster, &lock, MERGE, json!({"metadata": {"name": "other"}})), 400);
    let unknown = json!({"spec": {"holder": "you"}});
    let refusal = expect(patch(&cluster, &format!("{lock}?fieldValidation=Strict"), MERGE, unknown.clone()), 422);
    assert_eq!(refusal["details"]["causes"][0]["field"], "spec.holder");
    let warned = patch(&cluster, &lock, MERGE, unknown.clone());
    assert!(warned.headers["warning"].to_str().unwrap().contains("spec.holder") && warned.body == merged, "{warned:?}");
    assert!(
        !patch(&cluster, &format!("{lock}?fieldValidation=Ignore"), MERGE, unknown.clone())
            .headers
            .contains_key("warning")
    );
    expect(patch(&cluster, &format!("{web}?fieldValidation=Ignore"), MERGE, unknown), 422);

    expect(cluster.api("POST", &format!("{JOBS}?dryRun=All"), &idle_job("other")), 201);
    expect(cluster.api("POST", &format!("{JOBS}?dryRun=All"), &idle_job("web")), 409);
    expect(cluster.api("POST", &format!("{JOBS}?dryRun=true"), &idle_job("other")), 400);
    expect(cluster.api("PUT", &format!("{lock}?dryRun=All"), &lease("lock")), 200);
    let rehearsed =
        expect(patch(&cluster, &format!("{web}?dryRun=All"), MERGE, json!({"spec": {"priority": 70}})), 200);
    assert_eq!((&rehearsed["spec"]["priority"], &rehearsed["status"]["version"]), (&json!(70), &json!(2)));
    expect(patch(&cluster, &format!("{web}/scale?dryRun=All"), MERGE, json!({"spec": {"replicas": 3}})), 200);
    expect(cluster.api("DELETE", &web, &json!({"dryRun": ["All"]})), 200);
    expect(cluster.api("DELETE", &lock, &json!({"preconditions": {"uid": "another"}})), 409);
    assert_eq!(cluster.etcd.revision(), revision);
    assert_eq!(expect(patch(&cluster, &lock, JSON_PATCH, swap(1)), 200)["spec"]["holderIdentity"], "you");
}

#[test]
fn every_kind_is_discovered_and_has_a_table_with_a_cell_for_each_column() {
    let cluster = Cluster::start(1);
    cluster.apply(job("web", "service", 1, "exec sleep 600"));
    let object = |kind: &str| json!({"apiVersion": "orch.io/v1", "kind": kind, "metadata": {"name": "default"}});
    let mut secret = object("Secret");
    secret["stringData"] = json!({"password": "hunter2"});
    cluster.apply(secret);
    cluster.apply(object("SchedulerConfig"));
    for (kind, spec) in [
        ("Token", json!({"user": "ann"})),
        ("Role", json!({"rules": [{"kinds": ["jobs"], "verbs": ["get"]}]})),
        ("RoleBinding", json!({"role": "default", "namespaces": ["default"], "users": ["ann"]})),
    ] {
        let mut object = object(kind);
        object["spec"] = spec;
        cluster.apply(object);
    }
    cluster.wait_running("web", 1);
    let table = |path: &str| expect(send(cluster.request("GET", path).header("accept", TABLE)), 200);
    let resources = cluster.get("/apis/orch.io/v1/");
    let plurals = resources["resources"].as_array().unwrap().iter().map(|resource| text(&resource["name"]));
    // A request is gone as soon as it is served.
    for plural in plurals.filter(|plural| !plural.contains('/') && plural != "requests") {
        let table = table(&format!("{plural}?includeObject=Object"));
        let (columns, cells) = (table["columnDefinitions"].as_array().unwrap(), &table["rows"][0]["cells"]);
        assert_eq!(cells.as_array().map(Vec::len), Some(columns.len()), "{table}");
        for (position, column) in columns.iter().enumerate() {
            assert_eq!(column["type"] == "integer", cells[position].is_number(), "{column} of {plural}");
        }
        assert!(!table.to_string().contains("hunter2") && table["rows"][0]["object"]["data"].is_null());
    }
    assert_eq!(table("nodes/node-1")["rows"][0]["object"]["kind"], "PartialObjectMetadata");
    assert_eq!(table("nodes?includeObject=None")["rows"][0]["object"], Value::Null);
    expect(send(cluster.request("GET", "nodes").header("accept", "application/vnd.kubernetes.protobuf")), 406);
}

#[test]
fn a_watcher_that_stops_reading_is_cut_off_and_holds_up_nobody() {
    const WRITES: usize = 50;
    let cluster = Cluster::start(0);
    let start = text(&expect(cluster.api("POST", LEASES, &lease("big")), 201)["metadata"]["resourceVersion"]);
    let address = cluster.url().replace("http://", "");
    let mut stalled = TcpStream::connect(&address).unwrap();
    write!(stalled, "GET {LEASES}?watch=true&resourceVersion={start} HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
    // Far more than the network's buffers hold.
    for turn in 0..WRITES {
        let note = format!("{turn}{}", "x".repeat(200 << 10));
        expect(
            patch(&cluster, &format!("{LEASES}/big"), MERGE, json!({"metadata": {"annotations": {"note": note}}})),
            200,
        );
    }
    let events = watch(&cluster, LEASES, &format!("resourceVersion={start}")).take(WRITES);
    assert_eq!(events.filter(|event| event["type"] == "MODIFIED").count(), WRITES);

    wait_for("the watcher to be cut off", || cluster.controller().log().contains("has stopped reading its watch"));
    stalled.set_read_timeout(Some(DEADLINE)).unwrap();
    let mut received = Vec::new();
    let end = stalled.read_to_end(&mut received).map_err(|error| error.kind());
    assert!(matches!(end, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
    assert!(received.len() < WRITES * (200 << 10));
}

#[test]
fn an_apply_keeps_other_owners_and_what_cannot_be_read_is_not_taken_for_absent() {
    let cluster = Cluster::start(0);
    let owner = |name: &str| {
        let uid = expect(cluster.api("POST", LEASES, &lease(name)), 201)["metadata"]["uid"].clone();
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "name": name, "uid": uid})
    };
    let (owners, mut web) = ([owner("a"), owner("b")], idle_job("web"));
    for owner in [&owners[0], &owners[1], &owners[0]] {
        web["metadata"]["ownerReferences"] = json!([owner]);
        assert!(cluster.api("PUT", &format!("{JOBS}/web/apply"), &web).code < 300);
    }
    assert_eq!(cluster.job("web")["metadata"]["ownerReferences"], json!(owners));

    cluster.etcd.put("custom/coordination.k8s.io/Lease/default/a", "{");
    expect(cluster.api("DELETE", &format!("{LEASES}/a"), &json!({"propagationPolicy": "Orphan"})), 409);
    cluster.apply(json!({"apiVersion": "orch.io/v1", "kind": "Namespace", "metadata": {"name": "team"}}));
    cluster.etcd.put("custom/example.com/Cache/team/one", "{");
    expect(cluster.api("DELETE", "namespaces/team", &Value::Null), 409);
}
