//! Faults of etcd itself.

use std::process::Command;

use super::hold;
use crate::harness::wait_for;
use crate::record::Start;
use crate::rig::Rig;
use crate::rig::etcd::{self, etcdctl};
use crate::rig::network::{CONTROLLERS, Host, MEMBERS, NODES};
use crate::rig::sandbox::output;

/// The history that a follower and an agent have missed is gone when they return.
pub fn compact(rig: &mut Rig, node: Host) -> String {
    let leader = rig.wait_leader();
    let follower = CONTROLLERS.into_iter().find(|controller| *controller != leader).unwrap();
    rig.cut_off(node);
    rig.network.cut(&[follower, node], &MEMBERS);
    rig.workload.submit_batch(leader);
    wait_for("the node's lease to run out", || rig.history.tail().get(&format!("nodeleases/{node}")).is_none());
    let revision = rig.history.catch_up();
    etcd::compact(revision);
    rig.network.heal();
    format!("at revision {revision}, behind {follower} and {node}")
}

pub fn revoke_leases() -> String {
    let revoked = etcd::call(async |mut client| {
        let leases = client.leases().await?;
        let revoke = |lease: &etcd_client::LeaseStatus| {
            let (mut client, id) = (client.clone(), lease.id());
            async move { client.lease_revoke(id).await }
        };
        Ok(futures::future::join_all(leases.leases().iter().map(revoke)).await.into_iter().flatten().count())
    });
    assert!(revoked >= NODES.len(), "only {revoked} leases were revoked");
    format!("{revoked} leases")
}

pub fn fill(rig: &mut Rig) -> String {
    let is_refused = || {
        etcd::call(async |mut client| match client.put("/filler", vec![0; 512 << 10], None).await {
            Err(error) if error.to_string().contains("space exceeded") => Ok(true),
            other => other.map(|_| false),
        })
    };
    assert!((0..1000).any(|_| is_refused()), "etcd does not fill up");
    hold(6);
    etcd::compact(rig.history.catch_up());
    MEMBERS.into_iter().for_each(|member| drop(etcdctl(member, ["defrag"])));
    etcdctl(MEMBERS[0], ["alarm", "disarm"]);
    "for 6 s, then compacted, defragmented and disarmed".into()
}

/// Ends etcd with its history recorded to the last write of orch's, and deletes its data.
fn destroy(rig: &mut Rig) {
    rig.network.cut(&MEMBERS, &[&CONTROLLERS[..], &NODES].concat());
    rig.history.catch_up();
    rig.daemons.kill(&MEMBERS);
    rig.history.stop();
    MEMBERS.into_iter().for_each(|member| std::fs::remove_dir_all(rig.daemons.data(member)).unwrap());
}

fn replace(rig: &mut Rig, start: Start, revision: i64) {
    rig.daemons.start(&MEMBERS);
    rig.history.follow(start, revision);
    rig.network.heal();
}

/// Without `--bump-revision`, so that the revision goes backwards.
pub fn restore_snapshot(rig: &mut Rig) -> String {
    let file = rig.folder.join("snapshot.db").display().to_string();
    etcdctl(MEMBERS[0], ["snapshot", "save", &file]);
    let status = etcdctl(MEMBERS[0], ["snapshot", "status", &file, "-w", "json"]);
    let revision = serde_json::from_str::<serde_json::Value>(&status).unwrap()["revision"].as_i64().unwrap();
    rig.workload.resume();
    hold(5);
    rig.workload.pause();
    let reached = etcd::revision();
    destroy(rig);
    for member in MEMBERS {
        let restore = ["snapshot", "restore", &file].map(String::from);
        etcdctl(member, restore.into_iter().chain(rig.daemons.membership(member)));
    }
    replace(rig, Start::Snapshot, revision);
    rig.workload.resume();
    format!("from revision {reached} back to {revision}")
}

/// The daemons make a new cluster in an empty etcd, and then the backup is restored.
pub fn empty(rig: &mut Rig) -> String {
    let file = rig.folder.join("backup.jsonl");
    let program = rig.daemons.binaries.join("orchctl");
    let orchctl = || Command::new(&program);
    output(orchctl().args(["--server", &rig.wait_leader().url(), "backup"]).arg(&file));
    destroy(rig);
    replace(rig, Start::Empty, 1);
    wait_for("every node to join the new cluster", || rig.history.tail().under("nodes/").len() == NODES.len());
    hold(3);
    output(orchctl().arg("restore").arg(&file).args(["--etcd", &MEMBERS[0].url()]));
    rig.history.catch_up();
    rig.workload.resume();
    "then restored from a backup".into()
}
