//! A right that is taken away is gone at once, everywhere.

use super::*;

#[test]
fn revoking_ends_watches_logs_and_exec_that_are_open() {
    let cluster = with_namespaces(1);
    cluster.orchctl_with("-n team apply --wait -f -", job("web", "service", 1, "echo hello; exec sleep 600")).ok();
    let id = cluster.wait_running("web", 1).remove(0).metadata.name;
    let sessions = |user: &User| {
        let open = |line: &str, sign: &str| {
            let session = Background::start(&mut user.command(line), "");
            session.wait_for_output(sign);
            session
        };
        std::fs::write(cluster.dir().join("stay.sh"), "echo inside; exec sleep 600").unwrap();
        let exec = format!("exec {id} -- sh {}", cluster.dir().join("stay.sh").display());
        [open("get jobs -w", "web"), open(&format!("logs -f {id}"), "hello"), open(&exec, "inside")]
    };
    let ann = User::new(&cluster, "ann", "team", &["logs", "exec"]);
    let [mut watch, mut logs, mut exec] = sessions(&ann);

    cluster.orchctl("delete rolebinding ann-exec").ok();
    assert_says(&exec.finish().err(), &["cut off", "may not exec"]);
    wait_for("the command to end", || cluster.processes().iter().filter(|it| it.name == "sleep").count() == 1);
    cluster.orchctl_with("-n team apply -f -", job("later", "service", 0, "true")).ok();
    watch.wait_for_output("later");
    assert!(logs.is_running());

    let bob = User::new(&cluster, "bob", "team", &["admin"]);
    let bobs = sessions(&bob);
    cluster.orchctl("delete token bob").ok();
    // One of the same name and user is another token.
    cluster.orchctl("create token bob --user bob").ok();
    for mut session in bobs {
        session.finish().err();
    }
    cluster.orchctl("delete rolebinding ann-logs").ok();
    assert_says(&watch.finish().err(), &["may not list jobs"]);
    logs.finish().err();
    assert_says(&cluster.controller().log(), &[r#"outcome="cut off""#]);
}

#[test]
fn a_replica_that_is_cut_off_from_etcd_lets_no_token_in_and_an_expired_one_goes() {
    let cluster = with_namespaces(0);
    let link = cluster.etcd_proxy();
    let replica = cluster.new_controller().flag("--etcd", link.url().replace("http:", "https:")).start();
    let code =
        |user: &User| send(user.http.get(url(&replica.url(), "namespaces/team/jobs")).bearer_auth(&user.token)).code;
    let ann = User::new(&cluster, "ann", "team", &["view"]);
    for round in 0..20 {
        let spec = json!({"user": "ann"});
        let created = cluster.api("POST", "tokens", &object("Token", "brief", spec));
        let brief =
            User { token: created.body["status"]["value"].as_str().unwrap().into(), http: ann.http.clone(), ..ann };
        assert_eq!(code(&brief), 200, "round {round}");
        assert_eq!(cluster.api("DELETE", "tokens/brief", &Value::Null).code, 200);
        assert_eq!(code(&brief), 401, "round {round}");
    }
    link.stall();
    cluster.orchctl("delete token ann").ok();
    assert_eq!(send(ann.http.get(url(&replica.url(), "whoami")).bearer_auth(&ann.token)).code, 503);
    link.reconnect();
    wait_for("the replica to refuse it", || code(&ann) == 401);

    // Nobody leads meanwhile, so it is the clock and not the token's deletion that ends the watch.
    let fleeting = User::holding(&cluster, cluster.orchctl("create token fleeting --user ann --ttl 8s").ok().trim());
    let watch = fleeting.request("GET", "namespaces/team/jobs?watch=true").send().unwrap();
    assert_eq!(watch.status(), 200);
    let leader = cluster.etcd.get("leader").unwrap();
    cluster.etcd.put("leader", json!({"apiVersion": "orch.io/v1", "kind": "Leader", "metadata": {"name": "nobody"}, "sequence": leader["sequence"]}));
    assert!(!watch.text().unwrap_err().is_timeout());
    let refusal = fleeting.api("GET", "whoami", &Value::Null);
    assert_eq!((refusal.code, refusal.body["message"].as_str()), (401, Some("the token has expired")));
    cluster.etcd.delete("leader");
    wait_for("the token to be collected", || cluster.etcd.keys("tokens/").is_empty());
}
