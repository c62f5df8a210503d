//! What a cluster that has converged looks like.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Invariant::{Convergence, NoOrphan, NoSlotDoubled};
use super::{Violation, is_batch, should_run, text};
use crate::record::tasks::Live;
use crate::record::{End, Keys, Run, under};
use crate::rig::network::{CONTROLLERS, NODES};
use crate::workload::{BATCH_COUNT, SYSTEM_JOB};

/// The cluster at about one moment.
#[derive(Clone)]
pub struct Sight {
    pub keys: Keys,
    pub processes: Vec<Live>,
    pub shims: usize,
    pub runs: Vec<Run>,
}

/// All that keeps it from having converged.
pub fn check(sight: &Sight) -> Vec<Violation> {
    let keys = &sight.keys;
    let mut unmet: Vec<String> = under(keys, "requests/").map(|(key, _)| format!("{key} is not served")).collect();
    if !keys.contains_key("leader") || under(keys, "controllers/").count() != CONTROLLERS.len() {
        unmet.push("there is no leader, or not every controller is registered once".into());
    }
    for node in NODES {
        let is_ready = keys.get(&format!("nodes/{node}")).is_some_and(|record| {
            let is_draining = record["spec"]["drain"].is_object() && record["status"]["drain"] != "Complete";
            record["status"]["phase"] == "Ready" && !is_draining
        });
        if !is_ready || !keys.contains_key(&format!("nodeleases/{node}")) {
            unmet.push(format!("{node} is not ready, or is still draining"));
        }
    }
    let rolling = under(keys, "deployments/").filter(|(_, it)| it["status"]["phase"] == "Running");
    unmet.extend(rolling.map(|(key, it)| format!("{key} of {} is running", it["spec"]["jobRef"]["name"])));

    let wanted = under(keys, "allocations/").filter(|(key, _)| should_run(keys, key));
    let wanted: BTreeMap<&str, &Value> = wanted.map(|(_, it)| (text(&it["metadata"]["name"]), &it["spec"])).collect();
    unmet.extend(under(keys, "jobs/").filter_map(|(_, job)| shortfall(sight, job, &wanted)));
    let mut found: Vec<Violation> = unmet.into_iter().map(|why| Violation(Convergence, why)).collect();

    for (id, spec) in &wanted {
        let job = keys.get(&format!("jobs/default/{}", text(&spec["jobRef"]["name"])));
        let is_it = |it: &&Live| it.is_main && it.allocation == *id && spec["nodeName"] == it.node;
        match sight.processes.iter().filter(is_it).count() {
            _ if job.is_none_or(|job| job["metadata"]["uid"] != spec["jobRef"]["uid"]) => {
                found.push(Violation(NoOrphan, format!("allocation {id} has no job")));
            }
            0 => found.push(Violation(Convergence, format!("allocation {id} has no process"))),
            1 => {}
            count => found.push(Violation(NoSlotDoubled, format!("allocation {id} has {count} processes"))),
        }
    }
    let orphans = sight.processes.iter().filter(|process| !wanted.contains_key(process.allocation.as_str()));
    found.extend(orphans.map(|process| Violation(NoOrphan, format!("nothing wants {process:?}"))));
    if sight.shims > wanted.len() {
        found.push(Violation(NoOrphan, format!("{} shims serve {} allocations", sight.shims, wanted.len())));
    }
    found
}

fn shortfall(sight: &Sight, job: &Value, wanted: &BTreeMap<&str, &Value>) -> Option<String> {
    let (name, uid, group) = (text(&job["metadata"]["name"]), &job["metadata"]["uid"], &job["spec"]["groups"][0]);
    let own = || wanted.iter().filter(|(_, spec)| spec["jobRef"]["uid"] == *uid);
    let place = if name == SYSTEM_JOB { "nodeName" } else { "index" };
    let mut filled: Vec<String> = own().map(|(_, spec)| spec[place].to_string()).collect();
    filled.sort();
    let slots: Vec<String> = if job["spec"]["stopped"] == true || is_batch(name) {
        Vec::new()
    } else if name == SYSTEM_JOB {
        let open = under(&sight.keys, "nodes/").filter(|(_, node)| node["spec"]["drain"].is_null());
        open.map(|(_, node)| node["metadata"]["name"].to_string()).collect()
    } else {
        (0..group["count"].as_u64().unwrap()).map(|index| index.to_string()).collect()
    };
    if filled != slots {
        return Some(format!("{name} fills the slots {filled:?}, and not {slots:?}"));
    }

    let is_done =
        |index| sight.runs.iter().any(|it| it.job == name && it.index == index && it.end() == Some(End::Done));
    if is_batch(name) && !(0..BATCH_COUNT.into()).all(is_done) {
        return Some(format!("{name} has not done all its work"));
    }
    // A failed rollout rightly leaves the old release.
    let has_failed = under(&sight.keys, "deployments/").any(|(_, it)| {
        let job_ref = &it["spec"]["jobRef"];
        job_ref["uid"] == *uid && job_ref["version"] == job["version"] && it["status"]["phase"] == "Failed"
    });
    let is_old =
        |it: &&Live| own().any(|(id, _)| **id == it.allocation) && group["tasks"][0]["env"]["RELEASE"] != it.release;
    sight.processes.iter().find(is_old).filter(|_| !has_failed).map(|old| format!("{name} still runs {old:?}"))
}
