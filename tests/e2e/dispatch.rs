//! Parameterized jobs.

use std::collections::BTreeSet;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::harness::*;
use crate::periodic::{lines, runs};
use crate::scenario::*;

fn thumbnail(script: &str) -> Value {
    let mut job = job("thumb", "batch", 1, script);
    let rules = json!({"payload": "required", "metaRequired": ["who"], "metaOptional": ["width"]});
    set(&mut job["spec"], json!({"parameterized": rules, "meta": {"width": "320"}}));
    job
}

#[test]
fn a_dispatched_run_gets_its_meta_as_text_and_its_payload() {
    let cluster = Cluster::start(1);
    let dir = cluster.dir().display();
    let script = format!(
        r#"printf '%s\n' "$ORCH_META_who" "$WHO" "$1" "$ORCH_META_width" > {dir}/seen
           cp "$ORCH_TASK_DIR/in.bin" {dir}/payload; test "$ORCH_META_width" != 0"#
    );
    let mut job = with_group(thumbnail(""), json!({"restart": {"attempts": 0}, "reschedule": {"attempts": 0}}));
    let task = &mut group(&mut job)["tasks"][0];
    task["process"]["args"] = json!(["-c", script, "sh", "${ORCH_META_who}"]);
    set(task, json!({"env": {"WHO": "${ORCH_META_who}"}, "payloadFile": "in.bin"}));
    assert!(cluster.orchctl_with("apply --wait -f -", &job).ok().contains("ready to be dispatched"));

    let largest: Vec<u8> = (0..=255).cycle().take(16 << 10).collect();
    fs::write(cluster.dir().join("largest"), &largest).unwrap();
    let who = "${ORCH_NODE_NAME}=$(id)${node.name}${missing";
    cluster.orchctl(&format!("dispatch thumb --meta who={who} --payload largest --wait")).ok();
    assert_eq!(lines(&cluster, "seen"), [who, who, who, "320"]);
    assert_eq!(fs::read(cluster.dir().join("payload")).unwrap(), largest);

    let failure =
        cluster.orchctl_with("dispatch job/thumb --meta who=ann --meta width=0 --payload - --wait", "hi").err();
    assert!(failure.contains("failed"), "{failure}");
    assert_eq!(lines(&cluster, "seen"), ["ann", "ann", "ann", "0"]);
    assert_eq!(lines(&cluster, "payload"), ["hi"]);
    cluster.assert_settles();
    let status = cluster.job("thumb")["status"].take();
    assert_eq!([&status["runs"]["complete"], &status["runs"]["failed"]], [1, 1]);
    assert_eq!(status["message"], format!("its run {} failed", status["runs"]["last"].as_str().unwrap()));
}

#[test]
fn a_bad_dispatch_and_a_forged_run_are_refused_with_what_to_do() {
    let cluster = Cluster::start(0);
    let (parent, plain) = (thumbnail("true"), job("plain", "batch", 1, "true"));
    let mut bare = job("bare", "batch", 1, "true");
    bare["spec"]["parameterized"] = json!({"payload": "forbidden"});
    cluster.apply(json!([parent, plain, bare]));
    let too_large = "x".repeat((16 << 10) + 1);
    for (line, stdin, why) in [
        ("dispatch thumb --payload -", "x", "--meta who=VALUE"),
        ("dispatch thumb --payload - --meta who=a --meta widht=1", "x", "did you mean \"width\""),
        ("dispatch thumb --payload - --meta who=a --meta who=b", "x", "twice"),
        ("dispatch thumb --meta who=a", "", "--payload FILE"),
        ("dispatch thumb --meta who=a --payload -", &too_large, "16 KiB"),
        ("dispatch thumb --meta who=a --payload nowhere", "", "cannot read nowhere"),
        ("dispatch bare --payload -", "x", "takes none"),
        ("dispatch plain", "", "not parameterized"),
        ("dispatch absent", "", "not found"),
        ("run thumb", "", "orchctl dispatch thumb"),
        ("rollout restart job/thumb", "", "orchctl dispatch thumb"),
    ] {
        let refusal = cluster.orchctl_with(line, stdin).err();
        assert!(refusal.contains(why), "{line}: {refusal}");
    }
    for body in [json!({"payload": "?"}), json!({"meta": {"who": "\0"}, "payload": "eA=="}), json!({"mtea": {}})] {
        assert_eq!(cluster.api("POST", "namespaces/default/jobs/thumb/dispatch", &body).code, 422, "{body}");
    }
    assert!(runs(&cluster, "thumb").is_empty());

    cluster.orchctl_with("dispatch thumb --meta who=a --payload -", "x").ok();
    let name = runs(&cluster, "thumb").remove(0);
    let exported = cluster.orchctl(&format!("get job {name} -o yaml")).ok();
    assert_eq!(cluster.apply(exported), format!("job/{name} unchanged\n"));
    assert!(cluster.orchctl(&format!("describe job {name}")).ok().contains("Parent:       thumb"));
    let edited = |mut job: Value, pointer: &str, value: Value| {
        *job.pointer_mut(pointer).unwrap() = value;
        job
    };
    let run = cluster.job(&name);
    for (forged, why) in [
        (edited(run.clone(), "/metadata", json!({"name": "forged"})), "set by orch alone"),
        (edited(run.clone(), "/spec/launch/payload", json!("eQ==")), "is a run of job thumb"),
        (edited(run, "/spec/launch", Value::Null), "is a run of job thumb"),
        (edited(parent.clone(), "/metadata/name", json!("plain")), "delete the job first"),
        (edited(parent, "/spec/parameterized", Value::Null), "delete the job first"),
    ] {
        let refusal = cluster.orchctl_with("apply -f -", forged).err();
        assert!(refusal.contains(why), "{refusal}");
    }

    cluster.orchctl("stop job thumb --wait").ok();
    assert!(cluster.orchctl_with("dispatch thumb --meta who=a --payload -", "x").err().contains("is stopped"));
    cluster.assert_settles();
}

#[test]
fn one_key_starts_one_run_even_when_requests_race_through_two_controllers() {
    let cluster = Cluster::start(0);
    let urls = [cluster.url(), cluster.new_controller().start().url()];
    cluster.apply(thumbnail("true"));
    let dispatch = |url: &str, key: &str, who: &str| {
        let body = json!({"meta": {"who": who}, "payload": "eA==", "idempotencyKey": key});
        send(http().post(format!("{url}/apis/orch.io/v1/namespaces/default/jobs/thumb/dispatch")).json(&body))
    };
    for key in ["order/1", "order/2", "order/3"] {
        let replies: Vec<Reply> = thread::scope(|scope| {
            let racers: Vec<_> =
                urls.iter().cycle().take(8).map(|url| scope.spawn(|| dispatch(url, key, "a"))).collect();
            racers.into_iter().map(|racer| racer.join().unwrap()).collect()
        });
        let count = |code| replies.iter().filter(|reply| reply.code == code).count();
        assert_eq!((count(201), count(200)), (1, 7), "{replies:?}");
        let uids: BTreeSet<_> = replies.iter().map(|reply| reply.body["metadata"]["uid"].as_str()).collect();
        assert_eq!(uids.len(), 1);
    }
    assert_eq!(dispatch(&urls[1], "order/1", "b").code, 409);
    let first = runs(&cluster, "thumb");
    assert_eq!(first.len(), 3);

    // The answer stays when the parent changes, and goes when it is purged.
    cluster.apply(thumbnail("false"));
    let again = || cluster.orchctl_with("dispatch thumb --meta who=a --payload - --idempotency-key order/1", "x").ok();
    assert!(again().contains("was dispatched before"));
    cluster.orchctl("delete job thumb").ok();
    cluster.apply(thumbnail("true"));
    assert!(!again().contains("before"));
    wait_for("only the new parent's run", || matches!(&runs(&cluster, "thumb")[..], [only] if !first.contains(only)));
    cluster.assert_settles();
}
