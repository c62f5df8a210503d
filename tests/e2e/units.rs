//! The systemd units and settings in `deploy/`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::*;

fn shipped(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(name)
}

#[test]
fn systemd_accepts_the_units_and_would_end_only_the_agent_itself() {
    if Command::new("systemd-analyze").arg("--version").output().is_err() {
        return skip("systemd-analyze is not on PATH");
    }
    let machine = Cluster::stopped(Setup::default());
    for name in ["orch-agent.service", "orch-controller.service"] {
        let unit = std::fs::read_to_string(shipped(name)).unwrap();
        assert_eq!(unit.lines().any(|line| line == "KillMode=process"), name == "orch-agent.service");
        let installed = unit.replace("/usr/local/bin/orchd", machine.binary("orchd").to_str().unwrap());
        std::fs::write(machine.dir().join(name), installed).unwrap();
        let verdict =
            run(Command::new("systemd-analyze").args(["verify", "--man=no"]).arg(machine.dir().join(name)), "");
        // A mistake in a unit is only a warning. This key is newer than some systemds, which do without it.
        let is_complaint = |line: &&str| line.contains(name) && !line.contains("DelegateSubgroup");
        assert_eq!(verdict.stderr.lines().find(is_complaint), None);
        verdict.ok();
    }
}

#[test]
fn the_daemons_take_the_shipped_settings() {
    let machine = Cluster::stopped(Setup::default());
    for daemon in ["controller", "agent"] {
        // It stops at the folder, after it has read the file and before it listens or connects.
        let mut orchd = Command::new(machine.binary("orchd"));
        orchd
            .args([daemon, "--tls=absent", "--etcd=http://127.0.0.1:1", "--config"])
            .arg(shipped(&format!("{daemon}.yaml")));
        let data = (daemon == "agent").then_some("--data-dir=data");
        let refusal = run(orchd.args(data).current_dir(machine.dir()), "").err();
        assert!(refusal.contains("cannot use the TLS folder absent"), "{refusal}");
    }
}
