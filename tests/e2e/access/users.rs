//! A day's work with a role in one namespace, and what the audit log says of it.

use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair};

use super::*;
use crate::kubectl::tool::Kubectl;

const TALKER: &str = "echo hello; exec sleep 600";

#[test]
fn orchctl_and_kubectl_work_with_a_role_in_one_namespace() {
    let cluster = with_namespaces(1);
    let (ed, vi) = (User::new(&cluster, "ed", "team", &["edit"]), User::new(&cluster, "vi", "team", &["view"]));
    let mut web = job("web", "service", 1, TALKER);
    web["spec"]["groups"][0]["ports"] = json!([{"name": "http"}]);
    web["spec"]["groups"][0]["services"] = json!([{"name": "web", "port": "http"}]);
    assert_eq!(ed.orchctl_with("diff -f -", &web).code, 1);
    ed.orchctl_with("apply --wait -f -", &web).ok();
    let id = cluster.wait_running("web", 1).remove(0).metadata.name;

    let looks = format!(
        "get all,get events,get job web -o yaml,get ns team,describe job web,describe alloc {id},describe deploy,\
         describe eval,rollout status job/web,rollout history job/web,services,services web,top allocs"
    );
    for line in looks.split(',') {
        vi.orchctl(line).ok();
    }
    wait_for("the task's output", || ed.orchctl("logs job/web").ok().contains("hello"));
    for (line, why) in [
        ("logs job/web", "may not read the logs of allocations in namespace \"team\""),
        ("stop job web", "user \"vi\" may not update jobs in namespace \"team\""),
        ("get jobs -A", "may not list jobs across the cluster"),
        ("get nodes", "may not list nodes"),
        ("get secrets", "may not list secrets"),
    ] {
        assert_says(&vi.orchctl(line).err(), &[why]);
    }
    assert_says(&vi.orchctl_with("apply -f -", &web).err(), &["may not create jobs"]);
    for line in ["exec job/web -- true", "files job/web", "create secret db --from-literal a=b", "gc", "doctor"] {
        assert_says(&ed.orchctl(line).err(), &["user \"ed\" may not"]);
    }
    for (question, code) in
        [("update jobs", 0), ("logs", 0), ("exec", 1), ("list jobs -A", 1), ("get nodes", 1), ("get nods", 2)]
    {
        assert_eq!(ed.orchctl(&format!("auth can-i {question}")).code, code, "{question}");
    }
    assert_says(&ed.orchctl("auth whoami").ok(), &["User:         ed", "token ed", "edit", "team"]);
    let operator = User::new(&cluster, "op", "team", &["exec"]);
    assert_eq!(operator.orchctl("exec job/web -- echo sesame").ok(), "sesame\n");

    let stop = format!("stop alloc {id} --wait");
    for line in ["restart job/web", &stop, "scale job/web --count 2 --wait", "rollout restart job/web --wait"] {
        ed.orchctl(line).ok();
    }
    if let Some(kubectl) = Kubectl::configured(cluster.dir(), &ed.orchctl("kubeconfig").ok()) {
        let other = job("api", "service", 1, TALKER);
        assert_says(&kubectl.apply(&other), &["created"]);
        assert_says(&kubectl.apply(&other), &["unchanged"]);
        for line in
            ["wait job/api --for=condition=Ready", "get all", "describe job api", "explain job", "delete job api"]
        {
            kubectl.run(line).ok();
        }
        assert_says(&kubectl.run("get job absent").err(), &["NotFound", "absent"]);
        assert_says(&kubectl.run("get jobs -n other").err(), &["Forbidden", "may not list jobs"]);
        assert_says(&kubectl.run("get jobs --token wrong").err(), &["You must be logged in"]);
    }
    ed.orchctl("stop job web --wait").ok();
    ed.orchctl("delete job web").ok();

    let log = cluster.controller().log();
    for wanted in [
        r#"user="ed",token="ed",from="127.0.0.1:,verb="apply",kind="jobs",namespace="team",name="web",outcome="created""#,
        r#"user="ed",verb="preview",name="web",dry_run=true"#,
        r#"user="ed",verb="create",kind="requests",StopAllocation,outcome="created""#,
        r#"user="ed",verb="delete",name="web",outcome="done",code=200"#,
        r#"user="vi",verb="stop",name="web",outcome="refused",code=403"#,
        r#"user="op",verb="exec",kind="allocations",code=101"#,
        r#"user="orch:admin",verb="create",kind="tokens",name="ed""#,
    ] {
        assert_audited(&log, wanted);
    }
    assert!(!log.contains(&ed.token[ed.token.len() - 64..]) && !log.contains("sesame"));
    assert!(!log.lines().any(|line| line.contains(r#"verb="list""#) && !line.contains("refused")));
}

#[track_caller]
fn assert_audited(log: &str, parts: &str) {
    let has_all = |line: &str| line.contains("audit") && parts.split(',').all(|part| line.contains(part));
    assert!(log.lines().any(has_all), "no line has all of {parts}:\n{log}");
}

#[test]
fn secrets_are_written_without_being_read_and_no_log_level_hides_a_read() {
    let cluster = Cluster::secure_empty();
    let controller = cluster.new_controller().env("RUST_LOG", "error").start();
    cluster.apply(open_namespace("team"));
    let writer = User::new(&cluster, "writer", "team", &["write-secrets"]);
    let reader = User::new(&cluster, "reader", "team", &["read-secrets"]);
    writer.orchctl("create secret db --from-literal password=first").ok();
    writer.orchctl("create secret db --replace --from-literal password=hunter2").ok();
    assert_says(&writer.orchctl("describe secret db").ok(), &["password"]);

    let (path, why) = ("namespaces/team/secrets/db", "may not get secrets");
    let mut guess = object("Secret", "db", Value::Null);
    guess.as_object_mut().unwrap().remove("spec");
    guess["stringData"] = json!({"password": "hunter2"});
    assert_refused(writer.api("GET", path, &Value::Null), why);
    assert_refused(writer.api("POST", &format!("{path}/preview"), &guess), why);
    assert_refused(writer.api("PUT", &format!("{path}?dryRun=All"), &guess), why);
    assert_refused(writer.patch(&format!("{path}?dryRun=All"), json!({})), why);
    assert_refused(writer.patch(path, json!([{"op": "copy", "from": "/data", "path": "/metadata/annotations"}])), why);
    assert_eq!(reader.api("GET", path, &Value::Null).body["data"]["password"], "aHVudGVyMg==");
    assert_refused(reader.api("PUT", path, &guess), "may not update secrets");
    assert_eq!(send(cluster.http_as(None).delete(url(&cluster.url(), path))).code, 401);
    assert_eq!(reader.code("namespaces/team/secrets/a%0Aforged"), 404);

    let log = controller.log();
    assert_audited(&log, r#"user="reader",verb="get",kind="secrets",namespace="team",name="db",outcome="done""#);
    assert_audited(&log, r#"user="writer",verb="get",name="db",outcome="refused""#);
    assert_audited(&log, r#"verb="DELETE",outcome="refused",code=401,secrets/db"#);
    assert_audited(&log, r#"name="a\nforged",outcome="failed""#);
    assert!(!log.contains("hunter2") && !log.contains("aHVudGVyMg"), "{log}");
}

#[test]
fn a_certificate_names_its_user_and_groups() {
    let cluster = with_namespaces(0);
    let read = |file: &str| std::fs::read_to_string(cluster.pki().join(file)).unwrap();
    let issuer =
        Issuer::from_ca_cert_pem(&read("ca/tls.crt"), KeyPair::from_pem(&read("ca/tls.key")).unwrap()).unwrap();
    let client_named = |name: &str| {
        let (key, mut wanted, folder) =
            (KeyPair::generate().unwrap(), CertificateParams::default(), cluster.dir().join(name));
        wanted.distinguished_name.push(DnType::CommonName, name);
        wanted.distinguished_name.push(DnType::OrganizationName, "dev");
        wanted.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("tls.crt"), wanted.signed_by(&key, &issuer).unwrap().pem()).unwrap();
        std::fs::write(folder.join("tls.key"), key.serialize_pem()).unwrap();
        cluster.http_as(Some(&folder))
    };
    let get = |http: &Client, path: &str| http.get(url(&cluster.url(), path));
    let (ann, jobs) = (client_named("ann"), "namespaces/team/jobs");
    assert_refused(send(get(&ann, jobs)), "user \"ann\" may not list jobs");
    cluster.apply(object("RoleBinding", "dev", json!({"role": "view", "namespaces": ["team"], "groups": ["dev"]})));
    assert_eq!(send(get(&ann, jobs)).code, 200);
    assert_eq!(send(get(&ann, "whoami")).body["groups"], json!(["dev"]));
    assert_eq!(send(get(&ann, jobs).bearer_auth("wrong")).code, 401);
    // A browser shows a certificate unasked, so another site's page must get nowhere with it.
    assert_eq!(send(get(&ann, jobs).header("Origin", "https://example.com")).code, 403);
    for name in ["orch:node:a", "orch:controller"] {
        assert_eq!(send(get(&client_named(name), jobs)).code, 403, "{name}");
    }
    let bridge = cluster.http_as(Some(&cluster.pki().join("bridge")));
    assert_eq!(["jobs", "secrets", "nodes"].map(|path| send(get(&bridge, path)).code), [200, 403, 403]);
}
