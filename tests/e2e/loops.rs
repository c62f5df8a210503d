//! The runtime under the loops: it outlasts damage, and runs a user's own reconciler.

use std::collections::BTreeSet;
use std::sync::Arc;

use orch::model::{Action, NodePhase, Reason, RequestSpec, Role};
use orch::runtime::{Decision, Outcome, Reconciler, Runtime, Wake};
use orch::state::{self, Context, ObjectKey, Observed};
use orch::store::EtcdConfig;
use parking_lot::Mutex;

use crate::harness::*;
use crate::history::History;
use crate::scenario::*;

#[test]
fn damaged_values_stop_no_loop_and_doctor_names_each() {
    let cluster = Cluster::start(1);
    cluster.roll_out(&job("victim", "service", 1, SLEEP));
    cluster.roll_out(&cluster.web(1, 1));
    let pids = cluster.pids("victim");
    let strangers = ["jobs", "jobstatus", "deployments", "evaluations", "requests", "events", "allocations/broken"];
    let mut keys = strangers.map(|table| format!("{table}/default/broken")).to_vec();
    keys.extend(["nodes/broken", "nodeleases/broken", "jobs/default/victim"].map(String::from));
    let intact = cluster.etcd.get("jobs/default/victim").unwrap();
    let damage = ["not JSON", "{\"spec\": 7}", "[1]"];
    keys.iter().zip(damage.iter().cycle()).for_each(|(key, value)| cluster.etcd.put(key, value));

    cluster.roll_out(&cluster.web(2, 1));
    cluster.controller().terminate().ok();
    cluster.controller().start();
    cluster.new_agent("node-2").start();
    cluster.orchctl("cordon node-1").ok();
    cluster.roll_out(&cluster.web(3, 1));
    wait_for("gc to collect", || cluster.orchctl("gc").code == 0 && cluster.allocations("web").len() == 1);
    cluster.wait_node("node-1", NodePhase::Ready);
    assert_eq!((cluster.editions(), cluster.pids("victim")), (vec![3], pids.clone()));

    let report = cluster.orchctl("doctor");
    assert_eq!(report.code, 1);
    for key in &keys {
        assert!(report.stdout.contains(key.as_str()), "no {key} in:\n{}", report.stdout);
        assert!(cluster.etcd.get(key).is_some(), "{key} was not left alone");
    }
    keys.iter().filter(|key| key.ends_with("broken")).for_each(|key| cluster.etcd.delete(key));
    cluster.etcd.put("jobs/default/victim", intact);
    cluster.assert_settles();
    assert_eq!(cluster.pids("victim"), pids);
}

/// Notes each job, and has the first allocation of `web` replaced.
struct Recycler(Arc<Mutex<BTreeSet<String>>>);

impl Reconciler for Recycler {
    fn name(&self) -> &'static str {
        "recycler"
    }

    fn start(&self, cluster: &state::Cluster, wake: &mut Wake<'_>) {
        cluster.job_keys().for_each(|job| wake.now(job));
    }

    fn route(&self, _: &state::Cluster, observed: &Observed, wake: &mut Wake<'_>) {
        observed.job().into_iter().for_each(|job| wake.now(job));
    }

    fn reconcile(&self, cluster: &state::Cluster, job: &ObjectKey, context: &Context) -> Outcome {
        self.0.lock().insert(job.name.clone());
        let first = cluster.allocations_of(job).find(|one| one.should_run() && one.spec.replaces.is_none());
        let Some(first) = first.filter(|_| job.name == "web") else { return Ok(Decision::default()) };
        let mut wish = RequestSpec::new(Action::StopAllocation);
        (wish.job, wish.allocation) = (Some(job.name.clone()), Some(first.metadata.name));
        Ok(Decision::default().with(context.request(&job.namespace, wish)))
    }
}

#[test]
fn a_users_own_reconciler_sees_jobs_and_has_its_request_served() {
    let cluster = Cluster::start(1);
    cluster.apply(job("earlier", "service", 0, SLEEP));
    let (seen, (stop, stopped)) = (Arc::default(), tokio::sync::oneshot::channel::<()>());
    let runtime = Runtime::new(EtcdConfig::new([cluster.etcd.url()]), "recycler").with(Recycler(Arc::clone(&seen)));
    let running = std::thread::spawn(|| {
        tokio::runtime::Runtime::new().unwrap().block_on(runtime.run(async { stopped.await.unwrap_or_default() }))
    });
    wait_for("it to see the job that was there", || seen.lock().contains("earlier"));

    cluster.apply(cluster.web(1, 1));
    wait_for("the replacement", || cluster.holder(Role::Primary).spec.cause.reason == Reason::Requested);
    cluster.wait_serving(1);
    cluster.assert_settles();
    assert_eq!((History::of(&cluster, "web").created().len(), cluster.editions()), (2, vec![1]));
    assert_eq!(cluster.etcd.keys("requests/"), [""; 0]);

    drop(stop);
    running.join().unwrap().unwrap();
    assert_eq!(cluster.etcd.get("leaders/recycler"), None);
}
