//! Certificates and CAs that are replaced under running daemons.

use std::fs;
use std::path::PathBuf;

use super::{der, run_a_reader, text};
use crate::harness::{Cluster, wait_for};

/// Its agent checks every few seconds, and is due a new certificate after 25.
fn cluster() -> Cluster {
    let cluster = Cluster::secure_empty();
    cluster.new_controller().flag("--node-certificate-lifetime", "50s").start();
    cluster.allow_everything();
    cluster.start_agents(1);
    cluster
}

#[test]
fn an_agent_renews_its_certificate_and_serves_the_new_one() {
    let cluster = cluster();
    let (agent, tls) = (cluster.agent("node-1"), cluster.dir().join("node-1/credentials/tls"));
    let (first, key) = (der(tls.join("tls.crt")), text(tls.join("tls.key")));
    wait_for("a new certificate", || der(tls.join("tls.crt")) != first);
    wait_for("the agent to serve it", || {
        let http = cluster.http_as(None);
        let answer = http.get(format!("https://agent.orch:{}/healthz", agent.port)).send().unwrap();
        let served = answer.extensions().get::<reqwest::tls::TlsInfo>().unwrap().peer_certificate();
        served == Some(&der(tls.join("tls.crt")))
    });
    assert!(text(tls.join("tls.key")) == key);
    let log = cluster.controller().log();
    assert_eq!(log.matches("issued a certificate").count(), 2, "{log}");
}

#[test]
fn both_authorities_are_replaced_without_restarting_orch() {
    let cluster = cluster();
    run_a_reader(&cluster, "before");
    let (pki, node, tasks) = (cluster.pki(), cluster.dir().join("node-1/credentials"), cluster.pids("before"));
    let (old_admin, new) = (cluster.dir().join("old-admin"), cluster.dir().join("new"));
    fs::create_dir(&old_admin).unwrap();
    for file in ["tls.crt", "tls.key"] {
        fs::copy(pki.join("admin").join(file), old_admin.join(file)).unwrap();
    }
    cluster.orchd("init new").ok();
    let step = |edit: &dyn Fn(&str)| {
        ["ca", "etcd-ca"].into_iter().for_each(edit);
        cluster.orchd("init pki --renew").ok();
        let copies = [
            ("tls/ca.crt", "tls/ca.crt"),
            ("etcd/ca.crt", "agent-etcd/ca.crt"),
            ("etcd/tls.crt", "agent-etcd/tls.crt"),
        ];
        let has_arrived =
            |(own, source): &(&str, &str)| text(node.join(own)) == text(pki.join("controller").join(source));
        wait_for("the agent to have the new files", || copies.iter().all(has_arrived));
        // etcd reads its CAs only when it starts.
        cluster.etcd.restart();
    };
    let copy = |from: PathBuf, to: PathBuf| _ = fs::copy(from, to).unwrap();

    step(&|ca| copy(new.join(ca).join("tls.crt"), pki.join(ca).join("others.crt")));
    step(&|ca| {
        copy(pki.join(ca).join("tls.crt"), pki.join(ca).join("others.crt"));
        ["tls.crt", "tls.key"].into_iter().for_each(|file| copy(new.join(ca).join(file), pki.join(ca).join(file)));
    });
    let issuer = |path: PathBuf| x509_parser::parse_x509_certificate(&der(path)).unwrap().1.issuer().to_string();
    wait_for("a certificate from the new CA", || issuer(node.join("tls/tls.crt")) == issuer(new.join("ca/tls.crt")));
    step(&|ca| fs::remove_file(pki.join(ca).join("others.crt")).unwrap());

    cluster.wait_running("before", 1);
    run_a_reader(&cluster, "after");
    assert_eq!(cluster.pids("before"), tasks);
    assert!(cluster.http_as(Some(&old_admin)).get(cluster.url() + "/healthz").send().is_err());
    assert_eq!(fs::read_dir(&node).unwrap().count(), 4, "the settings, two folders and a link");
}
