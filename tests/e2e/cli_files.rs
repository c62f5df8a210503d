//! orchctl's commands that read files: apply, diff, validate and delete.

use std::fs;

use orch::model::{Job, Namespace};
use serde_json::{Value, json};

use crate::harness::{Cluster, job};

fn service(name: &str, count: u32) -> Value {
    job(name, "service", count, "exec sleep 600")
}

fn in_namespace(mut job: Value, namespace: &str) -> Value {
    job["metadata"]["namespace"] = namespace.into();
    job
}

fn namespace(name: &str) -> String {
    format!(
        "apiVersion: orch.io/v1\nkind: Namespace\nspec: {{allow: {{unsandboxed: true}}}}\nmetadata:\n  name: {name}\n"
    )
}

fn write(cluster: &Cluster, path: &str, content: impl ToString) {
    let path = cluster.dir().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content.to_string()).unwrap();
}

#[test]
fn apply_says_created_configured_or_unchanged() {
    let cluster = Cluster::start(0);
    assert_eq!(cluster.apply(service("web", 1)), "job/web created\n");
    assert_eq!(cluster.apply(service("web", 1)), "job/web unchanged\n");
    assert_eq!(cluster.apply(service("web", 2)), "job/web configured\n");
    assert_eq!(cluster.job("web")["spec"], service("web", 2)["spec"]);

    assert_eq!(cluster.apply(namespace("team")), "namespace/team created\n");
    assert_eq!(cluster.apply(namespace("team")), "namespace/team unchanged\n");
    assert_eq!(cluster.apply(namespace("team") + "  labels: {owner: ann}\n"), "namespace/team configured\n");
    assert_eq!(cluster.find::<Namespace>("team").unwrap().metadata.labels["owner"], "ann");
}

#[test]
fn files_folders_and_stdin_are_applied_namespaces_first_and_deleted_namespaces_last() {
    let cluster = Cluster::start(0);
    write(&cluster, "shop/a.json", in_namespace(service("a", 1), "team"));
    write(&cluster, "shop/b.yml", format!("{}\n---\n{}", service("b", 1), namespace("team")));
    write(&cluster, "shop/README.md", "not a job");
    write(&cluster, "shop/deeper/c.yaml", service("c", 1));

    let planned = cluster.orchctl("apply -f shop --dry-run").ok();
    assert!(planned.contains("namespace/team created (dry run)\njob/a created (dry run)\n"), "{planned}");
    let applied = cluster.orchctl_with("apply -f shop -f -", service("d", 1)).ok();
    assert_eq!(applied, "namespace/team created\njob/a created\njob/b created\njob/d created\n");
    assert!(cluster.orchctl("apply -R -f shop").ok().ends_with("job/b unchanged\njob/c created\n"));

    assert_eq!(cluster.orchctl("delete -f shop").ok(), "job/a deleted\njob/b deleted\nnamespace/team deleted\n");
    assert_eq!(cluster.orchctl("get jobs -A -o name").ok(), "job/c\njob/d\n");
    assert!(cluster.orchctl("delete -f shop").err().contains("not found"));
    assert_eq!(cluster.orchctl("delete -f shop --ignore-not-found").ok(), "");
}

#[test]
fn every_mistake_in_every_file_is_reported_and_nothing_is_written() {
    let cluster = Cluster::start(0);
    write(&cluster, "good.json", service("good", 1));
    write(&cluster, "again.json", service("good", 2));
    write(&cluster, "typo.json", format!("{:#}", service("typo", 1)).replace("\"count\"", "\"cuont\""));
    write(&cluster, "other.json", in_namespace(service("other", 1), "team"));

    let output = cluster.orchctl("apply -n default -f good.json -f again.json -f typo.json -f other.json -f absent");
    assert_eq!((output.code, output.stdout.as_str()), (1, ""));
    for mistake in [
        "again.json:1: job/good is given twice; the first is at good.json:1",
        "spec.groups[0].cuont",
        "other.json:1: job/other is in namespace \"team\", but -n says \"default\"",
        "cannot read absent",
        "found 4 mistakes",
    ] {
        assert!(output.stderr.contains(mistake), "no {mistake:?} in:\n{}", output.stderr);
    }
    assert!(cluster.orchctl("apply -f good.json -f other.json").err().contains("there is no namespace \"team\""));
    assert!(cluster.orchctl_with("apply -f -", "# nothing\n").err().contains("found no job or other object"));
    assert_eq!(cluster.list::<Job>(), []);
}

#[test]
fn validate_needs_no_server() {
    let cluster = Cluster::start(0);
    cluster.controller().kill();
    assert_eq!(cluster.orchctl_with("validate -f -", service("web", 1)).ok(), "job/web valid\n");
    assert!(cluster.orchctl_with("validate -f -", service("web", 100_001)).err().contains("spec.groups[0].count"));
}

#[test]
fn diff_marks_each_field_shows_the_plan_and_exits_as_kubectl_does() {
    let cluster = Cluster::start(1);
    let diff = |job: &Value| cluster.orchctl_with("diff -f -", job);
    let mut web = service("web", 2);
    let new = diff(&web);
    assert_eq!(new.code, 1);
    assert!(new.stdout.starts_with("job/web would be created\n") && new.stdout.contains("main: 2 to place"), "{new:?}");

    cluster.orchctl_with("apply --wait -f -", &web).ok();
    assert_eq!(diff(&web).ok(), "");

    web["spec"]["groups"][0]["count"] = 3.into();
    web["spec"]["groups"][0]["tasks"][0]["killTimeout"] = "7s".into();
    assert!(diff(&web).stdout.contains("main: 1 to place, 2 to update in place"));
    web["spec"]["groups"][0]["tasks"][0]["env"] = json!({"MODE": "fast"});
    let changed = diff(&web);
    assert_eq!(changed.code, 1);
    let dry_run = cluster.orchctl_with("apply --dry-run -f -", &web).ok();
    assert!(dry_run.starts_with("job/web configured (dry run)\n"), "{dry_run}");
    for line in [
        "~ spec.groups[main].count: 2 -> 3 (no effect)",
        "-> \"7s\" (in place)",
        "+ spec.groups[main].tasks[main].env.MODE: \"fast\" (replace)",
        "main: 1 to place, 2 to replace",
    ] {
        assert!(changed.stdout.contains(line) && dry_run.contains(line), "no {line:?} in:\n{}", changed.stdout);
    }
    assert_eq!(cluster.job("web")["status"]["version"], 1);

    let too_many = diff(&service("web", 41)).stdout;
    assert!(too_many.contains("Would not fit:\n    main: 1 cannot be placed"), "{too_many}");
    assert_eq!(diff(&service("web", 100_001)).code, 2);
    assert_eq!(diff(&job("web", "batch", 1, "true")).code, 2);
}

#[test]
fn if_version_refuses_when_someone_else_got_there_first() {
    let cluster = Cluster::start(0);
    cluster.orchctl_with("apply --if-version 0 -f -", service("web", 1)).ok();
    cluster.orchctl_with("apply --if-version 1 -f -", job("web", "service", 1, "exec sleep 601")).ok();
    for flags in ["--if-version 0", "--if-version 1", "--if-version 1 --dry-run"] {
        let refusal = cluster.orchctl_with(&format!("apply {flags} -f -"), service("web", 1)).err();
        assert!(refusal.contains("version 2"), "{refusal}");
    }
    assert_eq!(cluster.job("web")["status"]["version"], 2);
}

#[test]
fn what_get_prints_applies_again_as_unchanged() {
    let cluster = Cluster::start(0);
    let mut web = job("web", "service", 2, "echo 'no'\t\u{1b}[0m\n  exec sleep 600\n");
    web["metadata"]["labels"] = json!({"tier": "true"});
    web["spec"]["groups"][0]["tasks"][0]["env"] = json!({"A": "010", "B": "", "C": "~", "D": "no"});
    cluster.apply(&web);
    cluster.apply(job("probe", "system", 0, "exec sleep 600"));

    for format in ["yaml", "json"] {
        let again = |what: &str| cluster.apply(cluster.orchctl(&format!("get {what} -o {format}")).ok());
        assert_eq!(again("job web"), "job/web unchanged\n");
        assert_eq!(again("job web --version 1"), "job/web unchanged\n");
        assert_eq!(again("job probe --version 1"), "job/probe unchanged\n");
        assert_eq!(again("ns,jobs"), "namespace/default unchanged\njob/probe unchanged\njob/web unchanged\n");
    }
}
