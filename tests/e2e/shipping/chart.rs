//! `charts/orch`.

use std::process::Command;

use serde_json::{Value, json};

use super::helm::{Release, items, text, write_secret};
use super::images::Images;
use super::pods::{NODE, Pods};
use crate::harness::*;

fn names(objects: &[Value]) -> Vec<String> {
    objects.iter().map(|it| format!("{}/{}", text(&it["kind"]), text(&it["metadata"]["name"]))).collect()
}

/// Takes any object of the Prometheus operator's kind.
fn monitoring_definition(kind: &str) -> Value {
    let (group, plural) = ("monitoring.coreos.com", format!("{}s", kind.to_lowercase()));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

#[test]
fn helm_lints_installs_upgrades_and_uninstalls_the_chart() {
    let machine = Cluster::stopped(Setup::default());
    let release = Release::prepare(&machine);
    let kubernetes = &release.kubernetes;
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        kubernetes.kubectl_with("create -f -", monitoring_definition(kind)).ok();
    }
    kubernetes.kubectl("wait crd --all --for=condition=Established --timeout=80s").ok();
    let mut everything = json!({
        "agent": {"enabled": true},
        "bridge": {"enabled": true},
        "expose": {"enabled": true, "host": "orch.example.com"},
        "monitoring": {"serviceMonitor": true, "alertRules": true},
    });
    let external = json!({"urls": ["https://etcd.example.com:2379"], "controllerSecret": "one", "agentSecret": "two"});
    let external =
        json!({"etcd": {"bundled": false, "external": external}, "bridge": {"enabled": true, "namespaces": ["orch"]}});
    for values in [&json!({}), &everything, &external] {
        release.helm("lint --strict ./orch", values).ok();
        let rendered = release.helm("template orch ./orch", values).ok();
        assert_eq!(rendered.contains("StatefulSet"), *values != external);
        kubernetes.kubectl_with("create -n orch --dry-run=server --validate=strict -f -", rendered).ok();
    }
    for (values, cause) in [
        (json!({"controller": {"replica": 3}}), "replica"),
        (json!({"agent": {"drivers": ["podman"]}}), "drivers"),
        (json!({"expose": {"enabled": true}}), "expose.host must be"),
        (json!({"etcd": {"bundled": false}}), "etcd.external"),
    ] {
        let refusal = release.helm("install orch ./orch", &values).err();
        assert!(refusal.contains(cause), "{refusal}");
    }

    release.helm("install orch ./orch", &everything).ok();
    let budgets = names(&release.objects("poddisruptionbudgets"));
    assert_eq!(budgets, ["PodDisruptionBudget/orch-controller", "PodDisruptionBudget/orch-etcd"]);
    assert_eq!(release.objects("servicemonitors").len(), 2);
    assert!(!items(&release.objects("prometheusrules")[0]["spec"]["groups"][0]["rules"]).is_empty());
    kubernetes.kubectl("label namespace orch pod-security.kubernetes.io/enforce=restricted").ok();
    for workload in release.objects("deployments,statefulsets") {
        let (name, mut spec) = (text(&workload["metadata"]["name"]), workload["spec"]["template"]["spec"].clone());
        assert!(name == "orch-bridge" || spec["affinity"]["podAntiAffinity"].is_object(), "{name}");
        spec["volumes"].as_array_mut().unwrap().push(json!({"name": "data", "emptyDir": {}}));
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        kubernetes.kubectl_with("create -n orch --dry-run=server -f -", pod).ok();
    }

    let mut installed = release.secrets();
    everything["controller"] = json!({"replicas": 3, "antiAffinity": "required"});
    release.helm("upgrade orch ./orch", &everything).ok();
    assert_eq!(kubernetes.kubectl("get deployment orch-controller -n orch -o json").json()["spec"]["replicas"], 3);
    assert!(release.secrets() == installed, "an upgrade changed a credential");

    everything["expose"]["host"] = "192.0.2.7".into();
    kubernetes
        .kubectl("annotate secret orch-monitor -n orch --overwrite --field-manager=helm orch.io/renew-after=1")
        .ok();
    release.helm("upgrade orch ./orch --force-conflicts", &everything).ok();
    let changed: Vec<_> = release.secrets().into_iter().filter(|(name, data)| installed[name] != *data).collect();
    assert_eq!(
        changed.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        ["orch-controller", "orch-etcd", "orch-monitor"]
    );
    assert!(changed.iter().all(|(name, data)| data["ca.crt"] == installed[name]["ca.crt"]));

    let rotated = r#"{"stringData":{"secrets.key":"rotated"}}"#;
    kubernetes.kubectl(&format!("patch secret orch-secrets-key -n orch -p {rotated}")).ok();
    installed.insert("orch-secrets-key".into(), release.secrets()["orch-secrets-key"].clone());
    run(&mut release.command("rollback orch 1 --force-conflicts"), "").ok();

    run(&mut release.command("uninstall orch"), "").ok();
    let kinds = "all,secrets,serviceaccounts,poddisruptionbudgets,servicemonitors,prometheusrules,clusterroles,clusterrolebindings";
    let left = names(&release.objects(&format!("{kinds} -l app.kubernetes.io/name=orch")));
    assert_eq!(left, ["Secret/orch-ca", "Secret/orch-etcd-ca", "Secret/orch-secrets-key"]);
    let kept = release.secrets();
    release.helm("install orch ./orch", &everything).ok();
    let again = release.secrets();
    assert!(kept.iter().all(|(name, data)| again[name] == *data && installed[name] == *data));
}

#[test]
fn the_charts_pods_run_jobs_on_agents_inside_and_outside_and_outlive_an_upgrade() {
    let (images, machine) = (Images::build(), Cluster::stopped(Setup::default()));
    let release = Release::prepare(&machine);
    let (kubernetes, api_port) = (&release.kubernetes, machine.port());
    let agent = json!({"repository": "orch-busybox"});
    let mut values = json!({
        "image": {"tag": images.tag},
        "agent": {"enabled": true, "image": agent, "drivers": ["process"], "hostNetwork": false, "privileged": false},
        "bridge": {"enabled": true},
        "expose": {"enabled": true, "host": "127.0.0.1", "apiPort": api_port, "etcdPort": machine.port()},
    });
    release.helm("install orch ./orch", &values).ok();
    let mut pods = Pods::new(&machine, &release, &images);
    pods.sync();

    let (_load_balancer, admin) = (pods.expose("orch-exposed"), machine.dir().join("admin"));
    write_secret(&release.secrets()["orch-admin"], &admin);
    let orchctl = |line: &str, stdin: &Value| {
        let mut command = Command::new(machine.binary("orchctl"));
        command.env("ORCH_SERVER", format!("https://127.0.0.1:{api_port}")).env("ORCH_TLS", &admin);
        run(command.args(line.split_whitespace()), &stdin.to_string())
    };
    let ask = |line: &str| orchctl(line, &Value::Null);

    let (printed, data) = (ask("create token --enrol").ok(), machine.dir().join("outside"));
    let join = printed.lines().find_map(|line| line.split_once("orchd ")).expect("no command was printed").1;
    let orchd = |line: &str| {
        let mut command = Command::new(machine.binary("orchd"));
        command.args(line.split_whitespace()).arg("--data-dir").arg(&data);
        command
    };
    run(orchd(join).args(["--name", "outside"]), "").ok();
    let line = format!("agent --drivers process --listen {}:{}", pods.gateway, machine.port());
    let _outside = Background::start(&mut orchd(&line), "");
    wait_for("both nodes", || {
        let nodes = ask("get nodes -o json").json();
        let ready = items(&nodes["items"]).iter().filter(|node| node["status"]["phase"] == "Ready");
        ready.map(|node| text(&node["metadata"]["name"])).eq([NODE, "outside"])
    });

    // An agent that is not privileged has no sandboxes.
    let (metadata, spec) = (json!({"name": "default"}), json!({"allow": {"unsandboxed": true}}));
    orchctl(
        "apply -f -",
        &json!({"apiVersion": "orch.io/v1", "kind": "Namespace", "metadata": metadata, "spec": spec}),
    )
    .ok();
    ask("create secret greeting --from-literal word=hello").ok();
    let mut everywhere = job("everywhere", "system", 1, "echo $WORD from $ORCH_NODE_NAME; exec sleep 600");
    everywhere["spec"]["groups"][0]["tasks"][0]["secrets"] = json!(["greeting"]);
    everywhere["spec"]["groups"][0]["tasks"][0]["templates"] =
        json!([{"env": true, "data": r#"WORD={{ secret "greeting" "word" }}"#}]);
    kubernetes.kubectl_with("apply -f -", &everywhere).ok();
    wait_for("the status in kubectl get", || {
        kubernetes.kubectl("get jobs.orch.io everywhere").ok().contains("Running")
    });
    wait_for("both tasks' output", || {
        let logs = ask("logs job/everywhere").stdout;
        logs.contains(&format!("hello from {NODE}")) && logs.contains("hello from outside")
    });

    let mut helm_test = Background::start(&mut release.command("test orch"), "");
    let pod = wait_some("helm's test pod", || release.objects("pods").pop());
    assert!(pods.run_once(&pod).ok().contains("No problems found"));
    let succeeded = r#"{"status":{"phase":"Succeeded"}}"#;
    kubernetes.kubectl(&format!("patch pod orch-doctor -n orch --subresource status --type merge -p {succeeded}")).ok();
    helm_test.finish().ok();

    let tasks = |allocations: Value| -> Vec<Value> {
        items(&allocations["items"]).iter().map(|it| json!([it["metadata"]["name"], it["status"]["tasks"]])).collect()
    };
    let (before, pids) = (tasks(ask("get allocations -o json").json()), machine.pids("everywhere"));
    values["controller"] = json!({"extraArgs": ["--node-grace=30s"]});
    release.helm("upgrade orch ./orch", &values).ok();
    pods.sync();
    assert_eq!(tasks(ask("get allocations -o json").json()), before);
    assert!(pids.len() == 1 && machine.pids("everywhere") == pids);
    assert!(ask("get secret greeting -o yaml").code == 0 && ask("doctor").code == 0);

    kubernetes.kubectl("delete jobs.orch.io everywhere --timeout=80s").ok();
    wait_for("the job to go", || ask("get job everywhere").code != 0 && machine.pids("everywhere").is_empty());
    run(&mut release.command("uninstall orch"), "").ok();
}
