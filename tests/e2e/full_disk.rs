//! An agent whose data folder has no room.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use orch::model::{AllocationPhase, Health};
use serde_json::json;

use crate::agent_rig::is_root_for;
use crate::harness::*;

/// An agent on a small file system of its own.
struct Cramped(Arc<Daemon>);

impl Cramped {
    fn start(cluster: &Cluster) -> Self {
        let folder = cluster.dir().join("node");
        fs::create_dir(&folder).unwrap();
        run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=1m", "tmpfs"]).arg(&folder), "").ok();
        Self(cluster.new_agent("node").start())
    }

    fn fill(&self) {
        assert!(fs::write(self.0.data_dir.join("filler"), vec![0; 2 << 20]).is_err());
    }

    fn free(&self) {
        fs::remove_file(self.0.data_dir.join("filler")).unwrap();
    }
}

impl Drop for Cramped {
    fn drop(&mut self) {
        self.0.kill_machine();
        run(Command::new("umount").arg("--lazy").arg(&self.0.data_dir), "");
    }
}

#[test]
fn a_task_whose_exit_could_not_be_noted_waits_for_room_and_runs_once() {
    if !is_root_for("mounting a small disk") {
        return;
    }
    let cluster = Cluster::start(0);
    let (agent, runs) = (Cramped::start(&cluster), cluster.dir().join("runs"));
    agent.fill();
    let mut once = job("once", "batch", 1, &format!("echo ran >> {}", runs.display()));
    once["spec"]["groups"][0]["restart"] = json!({"attempts": 500, "delay": "200ms"});
    cluster.apply(once);
    wait_for("the cause to be reported", || json!(cluster.allocations("once")).to_string().contains("No space left"));
    assert!(!runs.exists());

    agent.free();
    wait_for("the job to complete", || cluster.allocations_in("once", AllocationPhase::Complete).len() == 1);
    assert_eq!(fs::read_to_string(runs).unwrap(), "ran\n");
}

#[test]
fn state_that_could_not_be_saved_is_saved_once_there_is_room() {
    if !is_root_for("mounting a small disk") {
        return;
    }
    let cluster = Cluster::start(0);
    let (agent, passing) = (Cramped::start(&cluster), cluster.dir().join("passing"));
    let mut web = job("web", "service", 1, "exec sleep 600");
    let check = json!({"command": {"command": "test", "args": ["-e", passing]}, "interval": "1s", "timeout": "1m"});
    web["spec"]["groups"][0]["services"] = json!([{"name": "web", "checks": [check]}]);
    cluster.apply(web);
    let id = cluster.wait_running("web", 1).remove(0).metadata.name;
    let saved = || fs::read(agent.0.data_dir.join(format!("allocations/{id}/state.json"))).unwrap();

    agent.fill();
    fs::write(passing, "").unwrap();
    wait_for("health", || cluster.allocations("web")[0].status.as_ref().unwrap().health == Health::Healthy);
    let stale = saved();
    agent.free();
    wait_for("the state to be saved", || saved() != stale);
}
