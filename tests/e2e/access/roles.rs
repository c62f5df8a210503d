//! What roles give, and the ways round them that are closed.

use super::*;

const SLEEP: &str = "exec sleep 600";

fn with_rules<'a>(cluster: &'a Cluster, name: &str, namespace: &str, rules: Value) -> User<'a> {
    cluster.apply(object("Role", name, json!({"rules": rules})));
    User::new(cluster, name, namespace, &[name])
}

#[test]
fn no_wildcard_or_side_door_leads_further_than_a_role_says() {
    let cluster = with_namespaces(1);
    let wild = with_rules(&cluster, "wild", "*", json!([{"apiGroups": ["*"], "kinds": ["*"], "verbs": ["*"]}]));
    let keeper = with_rules(&cluster, "keeper", "team", json!([{"kinds": ["secrets"], "verbs": ["*"]}]));
    for (user, yes, no) in [
        (
            &wild,
            "delete jobs -A,create leases,list nodes",
            "logs,exec,list secrets,list tokens,update ns,update nodes,create crds",
        ),
        (&keeper, "update secrets,list secrets", "get secrets,list jobs"),
    ] {
        for (questions, code) in [(yes, 0), (no, 1)] {
            for question in questions.split(',') {
                assert_eq!(user.orchctl(&format!("auth can-i {question}")).code, code, "{question}");
            }
        }
    }
    let local = User::new(&cluster, "local", "team", &["admin"]);
    let promotion = object("RoleBinding", "up", json!({"role": "admin", "namespaces": ["team"], "users": ["wild"]}));
    for user in [&wild, &local] {
        assert_refused(user.api("POST", "rolebindings", &promotion), "may not create rolebindings");
        assert_refused(user.patch("namespaces/team", json!({"spec": null})), "may not update namespaces");
    }
    let chief = User::new(&cluster, "chief", "*", &["admin"]);
    assert_eq!((chief.code("diagnosis"), chief.api("POST", "rolebindings?dryRun=All", &promotion).code), (200, 201));
    wild.orchctl("gc").ok();
    assert_says(&local.orchctl("gc").err(), &["create requests across the cluster"]);

    // Naming an owner that is gone would delete the job, and a blocking dependent would hold up another's deletion.
    let mut big = job("big", "service", 1, SLEEP);
    big["spec"]["groups"][0]["tasks"][0]["resources"]["cpu"] = "4".into();
    cluster.orchctl_with("-n other apply --wait -f -", &big).ok();
    local.orchctl_with("apply -f -", job("web", "service", 0, SLEEP)).ok();
    let updater = with_rules(&cluster, "updater", "team", json!([{"kinds": ["jobs"], "verbs": ["update"]}]));
    let owned_by = |uid: &Value, blocks: bool| {
        let owner = json!({"apiVersion": "orch.io/v1", "kind": "Node", "name": "node-1", "uid": uid, "blockOwnerDeletion": blocks});
        json!({"metadata": {"ownerReferences": [owner]}})
    };
    let (web, uid) = ("namespaces/team/jobs/web", cluster.get("nodes/node-1")["metadata"]["uid"].take());
    assert_eq!(updater.patch(web, json!({"metadata": {"labels": {"a": "b"}}})).code, 200);
    assert_refused(updater.patch(web, owned_by(&json!("gone"), false)), "may not delete jobs");
    assert_refused(local.patch(web, owned_by(&uid, true)), "may not update nodes");
    assert_eq!(local.patch(web, owned_by(&uid, false)).code, 200);

    let mut system = job("system", "system", 0, SLEEP);
    system["spec"]["priority"] = 90.into();
    let preempted =
        |user: &User| user.api("POST", "namespaces/team/jobs/system/preview", &system).body["preempted"].take();
    assert_eq!(preempted(&chief), json!({"other/big": 1}));
    assert_eq!(preempted(&local), json!({"(jobs that you may not list)": 1}));
    let foreign = cluster.wait_running("big", 1).remove(0).metadata.name;
    assert_eq!(local.code(&format!("namespaces/team/allocations/{foreign}/log")), 404);
    let listed = local.api("GET", "namespaces/team/allocations?fieldSelector=spec.nodeName=node-1", &Value::Null);
    assert_eq!(listed.body["items"], json!([]));

    // What cannot be read grants nothing, though its last good value would.
    for (key, user, code) in
        [("roles/wild", &wild, 403), ("rolebindings/local-admin", &local, 403), ("tokens/chief", &chief, 401)]
    {
        assert_eq!(user.code(web), 200);
        cluster.etcd.put(key, "{");
        assert_eq!(user.code(web), code, "{key}");
    }
}

#[test]
fn tokens_roles_and_bindings_are_applied_described_and_checked() {
    let cluster = with_namespaces(0);
    let mut file = json!([
        object("Token", "ci", json!({"user": "ci", "groups": ["robots"], "ttl": "1d"})),
        object("RoleBinding", "robots", json!({"role": "deployer", "namespaces": ["team"], "groups": ["robots"]})),
        object("Role", "deployer", json!({"rules": [{"kinds": ["jobs"], "verbs": ["list"]}]})),
    ]);
    let dry = cluster.api("POST", "tokens?dryRun=All", &file[0]);
    assert!(dry.code == 201 && dry.body["status"]["value"].is_null(), "{dry:?}");
    let applied = cluster.apply(&file);
    let ci = User::holding(&cluster, applied.split_whitespace().last().unwrap());
    assert_eq!([ci.code("namespaces/team/jobs"), ci.code("namespaces/team/jobs?watch=true")], [200, 403]);

    let (stored, revision) = (cluster.etcd.get("tokens/ci").unwrap(), cluster.etcd.revision());
    let (secret, hash) = (ci.token.rsplit('.').next().unwrap(), stored["hash"].as_str().unwrap());
    let everything = cluster.orchctl("get tokens,roles,rolebindings -o yaml").ok();
    let patched = send(
        cluster
            .request("PATCH", "tokens/ci?dryRun=All")
            .header("Content-Type", "application/merge-patch+json")
            .body("{}"),
    );
    let shown = [everything.clone(), cluster.get("tokens/ci").to_string(), patched.body.to_string()].concat();
    assert!(!stored.to_string().contains(secret) && !shown.contains(secret) && !shown.contains(hash), "{shown}");
    assert_eq!(User::holding(&cluster, &format!("orch.ci.{hash}")).code("whoami"), 401);
    for again in [file.to_string(), everything] {
        assert_eq!(cluster.apply(again).matches(" unchanged\n").count(), 3);
    }
    assert_eq!(cluster.etcd.revision(), revision);
    assert_says(
        &cluster.orchctl("describe token/ci role/deployer rolebinding/robots").ok(),
        &["expires at", "VERBS", "gives deployer"],
    );
    file[2]["spec"]["rules"][0]["verbs"] = json!(["get"]);
    assert_says(&cluster.orchctl_with("diff -f -", &file).stdout, &["role/deployer would be configured", "get"]);
    file[0]["spec"]["ttl"] = "2d".into();
    assert_says(&cluster.orchctl_with("apply -f -", &file).err(), &["spec: cannot be changed"]);

    let rule = |kind: &str, verb: &str| json!({"rules": [{"kinds": [kind], "verbs": [verb]}]});
    let mut held = object("Token", "x", json!({"user": "a"}));
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    for (mistake, why) in [
        (held, "take no finalizers"),
        (object("Token", "x", json!({"user": "orch:node:a"})), "orch's own"),
        (object("Token", "x", json!({"user": "a", "ttl": "400d"})), "every token expires"),
        (object("Token", "x", json!({"user": "a", "enrol": {}})), "stands for no user"),
        (object("Role", "view", rule("jobs", "get")), "built-in role"),
        (object("Role", "x", rule("job", "get")), "did you mean \"jobs\""),
        (object("Role", "x", rule("jobs", "lits")), "did you mean \"list\""),
        (object("Role", "x", rule("jobs", "exec")), "verbs of allocations"),
        (object("Role", "x", rule("rolebindings", "create")), "only administrators"),
        (object("RoleBinding", "x", json!({"role": "view", "users": ["a"]})), "spec.namespaces"),
        (object("RoleBinding", "x", json!({"role": "view", "namespaces": ["*"], "users": ["*"]})), "not a name"),
    ] {
        let reply = cluster.api("POST", &format!("{}s", mistake["kind"].as_str().unwrap().to_lowercase()), &mistake);
        assert!(reply.code == 422 && reply.body["message"].as_str().unwrap().contains(why), "{why}: {reply:?}");
    }
    let dangling = object("RoleBinding", "x", json!({"role": "veiw", "namespaces": ["*"], "users": ["a"]}));
    assert_says(&cluster.orchctl_with("apply -f -", dangling).stderr, &["there is no role veiw"]);
    assert_eq!(cluster.orchctl_with("delete -f -", &file).ok().matches(" deleted\n").count(), 3);
    assert_eq!(ci.code("whoami"), 401);
}

#[test]
fn the_printed_command_enrols_the_node_that_its_token_names_and_no_other() {
    let cluster = Cluster::secure(0);
    let command = cluster.orchctl("create token --enrol --node ash").ok();
    let words = command.trim().strip_prefix("orchd ").unwrap();
    let other = cluster.orchd(&format!("{} --data-dir elm", words.replace("--name ash", "--name elm")));
    assert_says(&other.err(), &["may not enrol node \"elm\""]);
    cluster.orchd(&format!("{words} --data-dir ash")).ok();
    cluster.new_agent("ash").start();
}
