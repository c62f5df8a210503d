//! `deploy/compose.yaml`.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::helm::{items, text};
use super::images::{Images, docker};
use crate::SOURCE;
use crate::harness::*;

/// Dropping it removes its containers, volumes and network.
struct Project<'a> {
    images: &'a Images,
    ports: [u16; 2],
}

impl Project<'_> {
    fn command(&self, line: &str) -> Command {
        let mut compose = Command::new("docker-compose");
        compose.current_dir(Path::new(SOURCE).join("deploy")).env("ORCH_TAG", &self.images.tag);
        compose.env("ORCH_PORT_1", self.ports[0].to_string()).env("ORCH_PORT_2", self.ports[1].to_string());
        compose.args(["--file", "compose.yaml", "--project-name", &self.images.tag]).args(line.split_whitespace());
        compose
    }

    #[track_caller]
    fn compose(&self, line: &str) -> Output {
        run(&mut self.command(line), "")
    }

    #[track_caller]
    fn container(&self, service: &str) -> String {
        self.compose(&format!("ps -q {service}")).ok().trim().into()
    }

    /// The member that leads etcd, whose loss is the hardest.
    fn etcd_leader(&self) -> String {
        let leads = |member: &String| {
            let flags = "--cacert=/etc/etcd/ca.crt --cert=/etc/etcd/tls.crt --key=/etc/etcd/tls.key";
            let line =
                format!("exec {member} etcdctl --endpoints=https://localhost:2379 {flags} endpoint status -w json");
            let status = &docker(line.split(' ')).json()[0]["Status"];
            status["leader"] == status["header"]["member_id"]
        };
        (1..=3).map(|number| self.container(&format!("etcd-{number}"))).find(leads).expect("etcd has no leader")
    }
}

impl Drop for Project<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.compose("logs --no-color --tail=12").stdout);
        }
        self.compose("down --volumes --timeout 0");
    }
}

#[test]
fn the_compose_cluster_runs_a_job_and_takes_applies_without_an_etcd_member_and_its_leader() {
    let (images, machine) = (Images::build(), Cluster::stopped(Setup::default()));
    let project = Project { images: &images, ports: [machine.port(), machine.port()] };
    crate::build(&mut project.command("up --detach"));
    let kubeconfig = machine.dir().join("orch.kubeconfig");
    std::fs::write(&kubeconfig, project.compose("run --rm -T --entrypoint cat init /pki/admin.kubeconfig").ok())
        .unwrap();
    let orchctl = |line: &str, stdin: &Value| {
        let mut command = Command::new(machine.binary("orchctl"));
        run(command.env("ORCH_KUBECONFIG", &kubeconfig).args(line.split_whitespace()), &stdin.to_string())
    };
    let ask = |line: &str| orchctl(line, &Value::Null);
    wait_for("three nodes", || ask("get nodes").stdout.matches("Ready").count() == 3);
    assert_eq!(send(http().get(format!("http://127.0.0.1:{}/apis", project.ports[0]))).code, 400);

    ask(&format!("apply --wait -f {SOURCE}/deploy/compose-job.yaml")).ok();
    let logs = ask("logs job/hello").ok();
    assert!((1..=3).all(|number| logs.contains(&format!("hello from agent-{number}"))), "{logs}");
    let tasks_of_first = || -> Vec<Value> {
        let all = ask("get allocations -o json").json();
        let first = items(&all["items"]).iter().filter(|it| text(&it["spec"]["jobRef"]["name"]) == "hello");
        first.map(|it| it["status"]["tasks"].clone()).collect()
    };
    let before = tasks_of_first();

    let doctor = ask("doctor").ok();
    let leader = if doctor.lines().next().unwrap().contains("controller-1") { 1 } else { 2 };
    let (from, to) = (format!(":{}", project.ports[0]), format!(":{}", project.ports[2 - leader]));
    std::fs::write(&kubeconfig, std::fs::read_to_string(&kubeconfig).unwrap().replace(&from, &to)).unwrap();
    docker(["kill", &project.etcd_leader(), &project.container(&format!("controller-{leader}"))]).ok();

    // None of these is tried twice.
    let later: Vec<_> =
        (1..=10).map(|number| job(&format!("later-{number}"), "service", 1, "exec sleep 600")).collect();
    for job in &later {
        assert!(orchctl("apply -f -", job).ok().contains("created"));
    }
    wait_for("every job to run", || ask("get allocations").stdout.matches("Running").count() == 3 + later.len());
    assert_eq!(tasks_of_first(), before);
    assert!(ask("doctor").ok().lines().next().unwrap().contains(&format!("controller-{}", 3 - leader)));
}
