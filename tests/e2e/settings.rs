//! Flags, variables and files, and the shells' completion of flags.

use std::process::Command;

use regex::Regex;
use serde_json::json;

use crate::harness::*;

fn file(cluster: &Cluster, name: &str, text: &str) -> String {
    std::fs::write(cluster.dir().join(name), text).unwrap();
    name.into()
}

#[test]
fn flags_beat_variables_which_beat_the_file_and_tasks_see_none_of_them() {
    let cluster = Cluster::empty();
    let text = format!("\u{feff}etcd: [{}]\r\ndisable-loop:\r\n  - gc\r\ngc-age:\r\n", cluster.etcd.url());
    let config = file(&cluster, "controller.yaml", &text);
    cluster.new_controller().without_flag("--etcd").env("ORCHD_CONFIG", config).start();
    let text = "cpu: 1\ndatacenter: file\nnode-class: file\nnode-pool: default\nmeta: {rack: 010, note: 'a, b'}\n\
                allow-privileged: true\nallow-host-paths: yes\n";
    let agent = cluster
        .new_agent("ash")
        .flag("--config", file(&cluster, "agent.yaml", text))
        .env("ORCHD_CPU", "2")
        .env("ORCHD_DATACENTER", "variable")
        .env("ORCHD_NODE_CLASS", "")
        .env("ORCHD_ALLOW_PRIVILEGED", "false")
        .env("ORCHD_DEVICE", r#"["gpu=0,1", fpga=a]"#)
        .env("ORCHD_SERVICE_HOST", "127.0.0.1")
        .env("ORCHD_PORT", "tcp://127.0.0.1:1")
        .env("ORCHD", "orchd")
        .start();
    let info = &cluster.get("nodes/ash")["status"]["info"];
    let found = [&info["capacity"]["cpu"], &info["datacenter"], &info["class"], &info["meta"], &info["devices"]];
    let wanted = json!(["4", "variable", "file", {"rack": "010", "note": "a, b"}, {"gpu": ["0", "1"], "fpga": ["a"]}]);
    assert_eq!(json!(found), wanted, "{info}");
    let allowed = ["privileged", "hostPaths"].map(|name| info["abilities"][name]["available"] == true);
    assert_eq!(allowed, [false, true], "{info}");

    cluster.apply(job("web", "service", 1, "exec sleep 600"));
    let id = cluster.wait_running("web", 1).remove(0).metadata.name;
    assert!(Process::read(agent.pid()).unwrap().env.contains_key("ORCHD_CPU"));
    let processes = cluster.processes();
    assert!(!processes.is_empty() && processes.iter().flat_map(|it| it.env.keys()).all(|it| !it.starts_with("ORCHD")));
    assert!(!cluster.orchctl(&format!("exec {id} -- env")).ok().contains("ORCHD"));
}

#[test]
fn a_wrong_setting_is_refused_with_the_place_that_it_came_from() {
    let cluster = Cluster::stopped(Setup::default());
    let orchd = |line: &str, text: &str, variable: &str| {
        let mut command = Command::new(cluster.binary("orchd"));
        command.args(line.split(' ')).arg("--etcd").arg(cluster.etcd.url()).current_dir(cluster.dir());
        command.env("ORCHD_CONFIG", file(&cluster, "c.yaml", text)).envs(variable.split_once('='));
        run(&mut command, "")
    };
    for (line, text, variable, message) in [
        (
            "controller",
            "\nnodeGrace: 1s",
            "",
            "c.yaml:2: `orchd controller` has no setting \"nodeGrace\"; did you mean \"node-grace\"?",
        ),
        ("controller", "drivers: [process]", "", "it is one of `orchd agent`"),
        ("controller", "config: other.yaml", "", "one file cannot name another"),
        (
            "controller",
            "disable-loop:\n- gc\n- node",
            "",
            "c.yaml:3: disable-loop: write one of gc, periodic, deployment",
        ),
        ("controller", "listen: [a, b]", "", "c.yaml:1: listen: it takes one value"),
        ("controller", "gc-age: 1s\ngc-age: 2s", "", "c.yaml:2: duplicate key"),
        ("controller", "gc-age: 1s\n---\ngc-age: 2s", "", "c.yaml:3: a second document"),
        ("controller", "gc-age=1s", "", "c.yaml:1: write one setting to a line"),
        ("controller", "dns-domain: lan", "", "--dns-domain comes from c.yaml:1"),
        ("controller", "", "ORCHD_LISTEN=nowhere", "ORCHD_LISTEN: invalid socket address"),
        ("controller", "", "ORCHD_INSECURE=maybe", "ORCHD_INSECURE: write true or false"),
        ("controller --config absent.yaml", "", "", "cannot read the settings in absent.yaml"),
        ("controller --config .", "", "", "cannot read the settings in ."),
        ("agent --data-dir d", "drivers: []", "", "c.yaml:1: drivers: it needs at least one item"),
        ("agent --data-dir d", "", "ORCHD_DEVICE=gpu=0,1", "ORCHD_DEVICE: write KIND=ID,ID; commas part the items"),
    ] {
        let refusal = orchd(line, text, variable);
        assert!(refusal.code == 2 && refusal.stderr.contains(message), "{text:?} {variable}: {refusal:?}");
    }
    assert!(orchd("controller --help", "broken: [", "").ok().contains("ORCHD_LOG_FORMAT=json"));
}

#[test]
fn every_flag_of_every_daemon_is_a_key_and_a_variable() {
    let cluster = Cluster::stopped(Setup::default());
    let orchd = |subcommand: &str, flag: &str| {
        let mut command = Command::new(cluster.binary("orchd"));
        command.args([subcommand, flag]).current_dir(cluster.dir());
        command
    };
    let pattern = Regex::new(r"(?m)^ {6}--([a-z-]+)").unwrap();
    for subcommand in ["controller", "agent", "dev", "join"] {
        let help = run(&mut orchd(subcommand, "--help"), "").ok();
        let options = help.split("Settings:").next().unwrap();
        let flags: Vec<_> =
            pattern.captures_iter(options).map(|it| it[1].to_owned()).filter(|it| it != "config").collect();
        assert!(flags.len() > 3, "{help}");

        let text: String = flags.iter().map(|flag| format!("{flag}: [[]]\n")).collect();
        let config = format!("--config={}", file(&cluster, "all.yaml", &text));
        let from_file = run(&mut orchd(subcommand, &config), "").err();
        let variable = |flag: &String| format!("ORCHD_{}", flag.to_uppercase().replace('-', "_"));
        let not_text = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"\xff");
        let from_variables =
            run(orchd(subcommand, &config).envs(flags.iter().map(|it| (variable(it), not_text))), "").err();
        for (line, flag) in (1..).zip(&flags) {
            assert!(from_file.contains(&format!("all.yaml:{line}: {flag}: ")), "{flag}: {from_file}");
            assert!(
                from_variables.contains(&format!("{}: it is not UTF-8", variable(flag))),
                "{flag}: {from_variables}"
            );
        }
    }
}

#[test]
fn bash_completes_commands_flags_and_their_values() {
    let cluster = Cluster::stopped(Setup::default());
    let script = r#"
        source <("$0" completion bash)
        COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        read -r function < <(complete -p "$1" | sed 's/.*-F \([^ ]*\).*/\1/')
        "$function" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        ("orchctl rollo", "rollout"),
        ("orchctl rollout prom", "promote"),
        ("orchctl apply --dry", "--dry-run"),
        ("orchctl get --names", "--namespace"),
        ("orchd pr", "probe"),
        ("orchd agent --conf", "--config"),
        ("orchd controller --log-format ", "text json"),
    ] {
        let words: Vec<_> = typed.split(' ').collect();
        let completed = run(Command::new("bash").args(["-c", script]).arg(cluster.binary(words[0])).args(words), "");
        assert_eq!(completed.ok().trim(), offered, "{typed}");
    }
    for (program, flag) in [("orchctl", "dry-run"), ("orchd", "log-format")] {
        for shell in ["zsh", "fish", "elvish", "powershell"] {
            assert!(run(Command::new(cluster.binary(program)).args(["completion", shell]), "").ok().contains(flag));
        }
    }
}
