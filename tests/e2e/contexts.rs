//! orchctl and the client on a cluster with TLS: credentials, contexts, and what is said when they do not fit.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use orch::client::{Client, Error, Query};
use orch::model::Job;
use serde_json::json;

use crate::harness::*;

/// With the cluster's folder for a home, and no other settings than those in `line`: words, or `ORCH_NAME=value`.
#[track_caller]
fn orchctl(cluster: &Cluster, line: &str) -> Output {
    let (variables, words): (Vec<&str>, Vec<&str>) = line.split_whitespace().partition(|it| it.starts_with("ORCH_"));
    let mut command = Command::new(cluster.binary("orchctl"));
    command.env_clear().env("HOME", cluster.dir()).envs(variables.iter().filter_map(|it| it.split_once('=')));
    run(command.args(words).current_dir(cluster.dir()), "")
}

#[track_caller]
fn assert_says(output: Output, wanted: &str) {
    let said = output.err();
    assert!(said.contains(wanted) && !said.contains("hunter2"), "{wanted:?} is not in: {said}");
}

#[test]
fn a_context_gives_the_server_user_and_namespace_and_its_credentials_go_nowhere_else() {
    let cluster = Cluster::secure(1);
    let (url, ctl) = (cluster.url(), |line: &str| orchctl(&cluster, line));
    let token = cluster.orchctl("create token --user ada").ok();
    let config = format!(
        "# Mine.
clusters:
  - {{name: here, cluster: {{server: '{url}', certificate-authority: ../pki/admin/ca.crt, tls-server-name: localhost}}}}
users:
  - {{name: admin, user: {{client-certificate: ../pki/admin/tls.crt, client-key: ../pki/admin/tls.key}}}}
  - {{name: ada, user: {{tokenFile: token}}}}
contexts:
  - {{name: admin, context: {{cluster: here, user: admin}}}}
  - {{name: team, context: {{cluster: here, user: admin, namespace: team}}}}
  - {{name: ada, context: {{cluster: here, user: ada}}}}
current-context: \"admin\"
"
    );
    let file = cluster.dir().join(".orch/config");
    fs::create_dir(file.parent().unwrap()).unwrap();
    fs::write(&file, &config).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    fs::write(file.with_file_name("token"), &token).unwrap();
    let write = |name: &str, text: String| fs::write(cluster.dir().join(name), text).unwrap();

    // Writes, watches, logs and exec.
    write("web.json", job("web", "service", 1, "echo hello; exec sleep 600").to_string());
    ctl("apply -f web.json --wait").ok();
    wait_for("the log", || ctl("logs job/web").ok().contains("hello"));
    let allocation = &cluster.wait_running("web", 1)[0].metadata.name;
    assert_eq!(ctl(&format!("exec {allocation} -- echo inside")).ok(), "inside\n");

    assert_says(ctl("--context ada get jobs"), "ada");
    assert_says(ctl(&format!("ORCH_SERVER={url} get jobs")), "unknown authority");
    assert!(ctl(&format!("--server {url} kubeconfig")).ok().contains("user: {}"));
    assert!(ctl(&format!("ORCH_SERVER={url} ORCH_KUBECONFIG=.orch/config kubeconfig")).ok().contains("user: {}"));
    ctl("ORCH_SERVER=http://127.0.0.1:1 ORCH_TOKEN=hunter2 --context admin get job web").ok();
    ctl(&format!("--server {} --context admin get job web", url.replace("127.0.0.1", "localhost"))).ok();

    // What is handed to somebody holds their token and nothing of one's own.
    for own in [String::new(), format!("--server {url} --tls pki/admin")] {
        let handed = ctl(&format!("{own} --token {token} kubeconfig")).ok();
        assert!(handed.contains(token.trim()) && !handed.contains("client-"), "{handed}");
        write("handed", handed);
        assert_says(ctl("--kubeconfig handed get jobs"), "ada");
    }
    write("copy", ctl("kubeconfig").ok());
    ctl("ORCH_KUBECONFIG=copy get job web").ok();

    assert_says(ctl("config use-context nobody"), r#"its contexts are ["admin", "team", "ada"]"#);
    ctl("config use-context team").ok();
    assert_eq!(fs::read_to_string(&file).unwrap(), config.replace("\"admin\"", "\"team\""));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(ctl("config current-context").ok(), "team\n");
    let listed = ctl("config get-contexts").ok();
    assert_eq!(
        listed.lines().nth(2).unwrap().split_whitespace().collect::<Vec<_>>(),
        ["*", "team", "here", "admin", "team"]
    );
    let spec = json!({"allow": {"unsandboxed": true}});
    cluster.apply(json!({"apiVersion": "orch.io/v1", "kind": "Namespace", "metadata": {"name": "team"}, "spec": spec}));
    ctl("apply -f web.json").ok();
    assert_eq!(ctl("get job web -o json").json()["metadata"]["namespace"], "team");
    // Unlike -n, a context's namespace does not contradict a file's.
    write("placed.json", ctl("get job web -n default -o json").ok());
    assert!(ctl("apply -f placed.json").ok().contains("unchanged"));
}

#[test]
fn what_cannot_work_is_refused_with_its_cause_and_shows_no_credential() {
    let cluster = Cluster::secure(0);
    let (url, ctl) = (cluster.url(), |line: &str| orchctl(&cluster, &format!("{line} get jobs")));
    let plain = url.replace("https", "http");
    assert_says(ctl(&format!("-s {plain}")), "use https://");
    assert_says(ctl(&format!("-s {plain} --tls pki/admin")), "write https://");
    assert_says(ctl(&format!("-s {url} --tls pki/etcd-root")), "unknown authority");
    assert_says(ctl(&format!("-s {url} --tls pki/admin --token hunter2")), "Credentials come from");
    assert_says(ctl(&format!("-s {url} --tls missing")), "missing");
    assert_says(ctl("-s https://ada:hunter2@127.0.0.1:1"), "no user or password");
    assert_says(ctl(&format!("ORCH_SERVER=127.0.0.1:1 ORCH_TOKEN=hunter2 -s {url}")), "ORCH_TOKEN is for ORCH_SERVER");
    // `kubeconfig` connects to nothing.
    assert_says(orchctl(&cluster, "-s http://orch.invalid --token hunter2 kubeconfig"), "a token is not sent");

    let foreign = "client-certificate: pki/etcd-root/tls.crt, client-key: pki/etcd-root/tls.key";
    for (more, user, wanted) in [
        ("tls-server-name: other.invalid", "", "set tls-server-name"),
        ("insecure-skip-tls-verify: true", "", "has insecure-skip-tls-verify, which orch does not support"),
        ("certificate-authority-data: YQ==", "", "keep one"),
        ("", "exec: {command: hunter2}", r#"user "u" has exec, which orch does not support"#),
        ("", "token:hunter2", "has token, which"),
        ("", "tokenFile: hunter2", "cannot be read"),
        ("", "client-key-data: hunter2!", "base64"),
        ("", "client-certificate: pki/admin/tls.crt", "needs both"),
        ("", "client-certificate: pki/admin/tls.crt, client-key: pki/monitor/tls.key", "cannot use the TLS settings"),
        ("", foreign, "refuses the client certificate"),
    ] {
        let config = format!(
            "clusters: [{{name: c, cluster: {{server: '{url}', certificate-authority: pki/admin/ca.crt, {more}}}}}]
users: [{{name: u, user: {{{user}}}}}]
contexts: [{{name: x, context: {{cluster: c, user: u}}}}]"
        );
        fs::write(cluster.dir().join("config"), config).unwrap();
        assert_says(ctl("--kubeconfig config --context x"), wanted);
    }
}

#[test]
fn the_client_follows_its_tls_folder_and_reads_the_kubeconfig_of_init() {
    let cluster = Cluster::secure(0);
    let (folder, runtime) = (cluster.dir().join("mine"), tokio::runtime::Runtime::new().unwrap());
    let list = |client: &Client| runtime.block_on(client.list::<Job>(&Query::all()));
    let fill_from = |source: &str| {
        for file in ["ca.crt", "tls.crt", "tls.key"] {
            fs::copy(cluster.pki().join(source).join(file), folder.join(file)).unwrap();
        }
    };
    fs::create_dir(&folder).unwrap();
    fill_from("etcd-root");
    let client = Client::builder(&cluster.url()).tls_folder(&folder).build().unwrap();
    assert!(matches!(list(&client), Err(Error::Tls { .. })));
    fill_from("admin");
    wait_for("the new files to be used", || list(&client).is_ok());

    cluster.orchd(&format!("init again --server {}", cluster.url())).ok();
    let stranger = Client::from_kubeconfig(cluster.dir().join("again/admin.kubeconfig"), None).unwrap();
    assert!(list(&stranger).unwrap_err().to_string().contains("unknown authority"));
    orchctl(&cluster, &format!("--kubeconfig pki/admin.kubeconfig --server {} get jobs", cluster.url())).ok();

    let builder = Client::builder(&cluster.url()).tls_folder(&folder).token("hunter2");
    let client = builder.clone().build().unwrap();
    assert!(!format!("{builder:?} {client:?}").contains("hunter2"));
    assert_eq!(list(&client).unwrap_err().code(), Some(401));
}
