//! The alert rules and the manual agree with what is exported.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use super::*;

const RULES: &str = include_str!("../../../charts/orch/files/alerts.yaml");
const RULE_TESTS: &str = include_str!("../../fixtures/alerts_test.yaml");
const MANUAL: &str = include_str!("../../../docs/monitoring.md");

fn found(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn the_rules_pass_their_tests_and_the_manual_has_each() {
    let promtool = |line: &str| {
        run(Command::new("promtool").args(line.split(' ')).current_dir(Path::new(env!("CARGO_MANIFEST_DIR"))), "").ok()
    };
    promtool("check rules charts/orch/files/alerts.yaml");
    promtool("test rules tests/fixtures/alerts_test.yaml");
    let alerts = found(r"- alert: (\w+)", RULES);
    assert!(!alerts.is_empty());
    assert_eq!(found(r"alertname: (\w+)", RULE_TESTS), alerts);
    assert_eq!(found(r"`(Orch[A-Z]\w+)`", MANUAL), alerts);
}

#[test]
fn the_manual_names_exactly_what_a_secure_cluster_exports_and_the_rules_nothing_else() {
    let cluster = Cluster::secure(1);
    let (controller, agent) = (cluster.controller(), cluster.agent("node-1"));
    controller.set_flag("--etcd-quota", "1Gi");
    controller.restart();
    cluster.apply(job("web", "service", 1, SLEEP));
    cluster.wait_running("web", 1);
    let monitor = cluster.http_as(Some(&cluster.pki().join("monitor")));
    wait_for("an answer from etcd", || Scrape::by(&monitor, &controller.url()).get("orch_etcd_full").is_some());

    let mut exported = BTreeSet::new();
    for url in [controller.url(), format!("https://agent.orch:{}", agent.port)] {
        let scrape = Scrape::by(&monitor, &url);
        scrape.assert_well_formed();
        exported.extend(found(r"# TYPE (\w+)", &scrape.text));
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        for labels in ["folder=tls file=tls.crt", "folder=tls file=ca.crt", "folder=etcd-tls file=tls.crt"] {
            assert!(scrape.get(&format!("orch_certificate_expiry_timestamp_seconds {labels}")) > Some(now), "{labels}");
        }
        assert_eq!(send(cluster.http_as(None).get(url + "/metrics")).code, 401);
    }
    let probe = |daemon: &Daemon, folder: &str| cluster.orchd(&format!("probe {}/readyz --tls {folder}", daemon.url()));
    probe(&controller, "pki/monitor").ok();
    probe(&controller, "pki/controller/tls").ok();
    wait_for("the agent to be ready", || probe(&agent, "node-1/credentials/tls").code == 0);
    assert!(probe(&controller, "pki/etcd-root").err().contains("cannot reach"));

    // Only a node that can enforce limits has the first, and some releases of etcd tell the others to root alone.
    exported.insert("orch_task_memory_limit_bytes".into());
    if controller.log().contains("cannot show etcd's size") {
        exported.extend(["orch_etcd_size_bytes".into(), "orch_etcd_used_bytes".into()]);
    }
    let names = r"\b((?:orch|process)_\w+?)(?:_bucket|_count|_sum)?\b";
    assert_eq!(found(names, MANUAL), exported);
    assert_eq!(&found(names, RULES) - &exported, BTreeSet::new());
}
