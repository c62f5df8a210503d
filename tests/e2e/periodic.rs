//! Periodic jobs, and sysbatch.

use std::collections::BTreeSet;
use std::fs;

use orch::model::{Event, Job, PARENT_LABEL, Timestamp};
use serde_json::{Value, json};

use crate::harness::*;
use crate::history::writes;
use crate::scenario::*;

const EVERY_SECOND: &str = "* * * * * *";

fn periodic(mut job: Value, policy: Value) -> Value {
    job["spec"]["periodic"] = policy;
    job
}

pub fn runs(cluster: &Cluster, parent: &str) -> Vec<String> {
    let is_run = |job: &Job| job.metadata.labels.get(PARENT_LABEL).is_some_and(|name| name == parent);
    cluster.list::<Job>().into_iter().filter(is_run).map(|job| job.metadata.name).collect()
}

/// The lines that tasks have added to a file in the cluster's folder.
pub fn lines(cluster: &Cluster, file: &str) -> Vec<String> {
    fs::read_to_string(cluster.dir().join(file)).unwrap_or_default().lines().map(Into::into).collect()
}

/// Waits for a skip that is decided from now on.
fn wait_skipped_for(cluster: &Cluster, run: &str) {
    let since = cluster.etcd.revision();
    let is_it = |Event { metadata, spec, .. }: &Event| {
        metadata.resource_version.0 > since && spec.reason == "RunSkipped" && spec.message.contains(run)
    };
    wait_for("a run to be skipped", || cluster.list().iter().any(is_it));
}

#[test]
fn each_scheduled_time_runs_once_across_leaders_and_gc_and_a_purge_leaves_nothing() {
    let cluster = Cluster::start(1);
    cluster.new_controller().start();
    let script = format!("echo $ORCH_JOB_NAME >> '{}/ran'", cluster.dir().display());
    let report = |suspended| {
        let policy =
            json!({"schedules": ["*/2 * * * * *", "@yearly"], "timeZone": "Asia/Tokyo", "suspended": suspended});
        periodic(job("report", "batch", 1, &script), policy)
    };
    assert!(cluster.orchctl_with("diff -f -", report(false)).stdout.contains("its next run is due at"));
    assert!(cluster.orchctl_with("apply --wait -f -", report(false)).ok().contains("runs next at"));
    wait_for("two runs", || lines(&cluster, "ran").len() >= 2);
    cluster.orchctl("gc").ok();
    cluster.leader().kill();
    let before = lines(&cluster, "ran").len();
    wait_for("runs under the next leader", || lines(&cluster, "ran").len() >= before + 3);

    cluster.roll_out(&report(true));
    wait_for("every run to end", || cluster.job("report")["status"]["runs"]["active"] == 0);
    cluster.assert_settles();
    let ran = lines(&cluster, "ran");
    let launches = writes(&cluster).into_iter().filter(|write| write.value.is_some());
    assert_eq!(launches.filter(|write| write.key.starts_with("jobs/default/report-periodic-")).count(), ran.len());
    assert_eq!(ran.iter().collect::<BTreeSet<_>>().len(), ran.len(), "{ran:?}");
    assert!(ran.iter().all(|name| name.rsplit('-').next().unwrap().parse::<u64>().unwrap() % 2 == 0), "{ran:?}");
    assert!(cluster.allocations("report").is_empty());

    assert!(cluster.orchctl("run report --wait").ok().contains("completed"));
    let manual = lines(&cluster, "ran").pop().unwrap();
    let expected = json!({"active": 0, "complete": runs(&cluster, "report").len(), "last": manual, "nextAt": null});
    wait_for("the parent to count it", || {
        let status = cluster.job("report")["status"].take();
        assert_eq!(status["phase"], "Running");
        expected.as_object().unwrap().iter().all(|(name, value)| status["runs"][name] == *value)
    });
    let page = cluster.orchctl("describe job report").ok();
    for text in ["(Asia/Tokyo), suspended", "Last run:", "0 active", "Latest runs:", "Priority:", "Node pool:", &manual]
    {
        assert!(page.contains(text), "{text}: {page}");
    }

    let mut changed = report(true);
    group(&mut changed)["tasks"][0]["env"] = json!({"FORMAT": "pdf"});
    let diff = cluster.orchctl_with("diff -f -", changed).stdout;
    assert!(diff.contains("FORMAT") && diff.contains("later runs get") && !diff.contains("replace"), "{diff}");

    cluster.orchctl("delete job report").ok();
    wait_for("every trace to go", || !json!(cluster.etcd.entries("")).to_string().contains("report-"));
    cluster.roll_out(&report(true));
    assert_eq!(cluster.job("report")["status"]["runs"], json!({"active": 0, "complete": 0, "failed": 0, "stopped": 0}));
    cluster.assert_settles();
}

#[test]
fn no_overlap_counts_a_run_that_is_pending_recovering_or_stopping() {
    let cluster = Cluster::start(0);
    let dir = cluster.dir().display();
    let script = format!(
        "trap 'until test -e {dir}/exit; do sleep 0.1; done; exit' TERM; touch {dir}/up-$ORCH_ALLOC_ID; sleep 600 & wait"
    );
    let mut slow = job("slow", "batch", 1, &script);
    group(&mut slow)["tasks"][0]["killTimeout"] = "5m".into();
    cluster.apply(periodic(slow, json!({"schedules": [EVERY_SECOND], "noOverlap": true})));
    let first = wait_some("a run", || runs(&cluster, "slow").pop());
    let is_the_only_one = || {
        wait_skipped_for(&cluster, &first);
        assert_eq!(runs(&cluster, "slow"), [first.as_str()]);
        let refusal = cluster.orchctl("run slow").err();
        assert!(refusal.contains("noOverlap") && refusal.contains(&first), "{refusal}");
    };
    is_the_only_one();

    let agent = cluster.new_agent("node-1").start();
    let pid = wait_some("its task", || cluster.pids(&first).pop());
    cluster.controller().kill();
    agent.kill_machine();
    cluster.expire("node-1");
    cluster.controller().start();
    wait_for("its allocation to be lost", || cluster.allocations(&first).iter().any(|one| one.spec.lost));
    is_the_only_one();

    agent.start();
    let is_up = |task: &Process| cluster.dir().join(format!("up-{}", task.var("ORCH_ALLOC_ID"))).exists();
    let live = wait_some("its replacement", || cluster.allocations(&first).into_iter().find(|one| one.should_run()));
    wait_for("the recovered task", || {
        let tasks = cluster.tasks(&first);
        tasks.iter().any(|task| task.pid != pid && task.var("ORCH_ALLOC_ID") == live.metadata.name && is_up(task))
    });
    is_the_only_one();

    cluster.orchctl(&format!("stop job {first}")).ok();
    is_the_only_one();
    cluster.orchctl(&format!("delete job {first}")).ok();
    wait_skipped_for(&cluster, &first);
    assert!(runs(&cluster, "slow").is_empty());
    cluster.let_exit();
    let second = wait_some("the next run", || runs(&cluster, "slow").pop());
    assert!(cluster.tasks(&first).is_empty());

    wait_for("its task", || !cluster.tasks(&second).is_empty());
    cluster.orchctl("stop job slow --wait").ok();
    assert!(cluster.tasks(&second).is_empty());
    assert_eq!(cluster.job("slow")["status"]["runs"]["stopped"], 1);
    assert!(cluster.orchctl("run slow").err().contains("is stopped"));
    cluster.orchctl("gc").ok();
    assert!(runs(&cluster, "slow").is_empty());
    assert_eq!(cluster.job("slow")["status"]["phase"], "Dead");
    cluster.assert_settles();
}

#[test]
fn sysbatch_reaches_a_node_that_joins_until_it_is_over_and_each_periodic_run_reaches_all() {
    let cluster = Cluster::start(1);
    let dir = cluster.dir().display();
    let script = format!("echo $ORCH_NODE_NAME >> {dir}/once; until test -e {dir}/exit; do sleep 0.1; done");
    let once = job("once", "sysbatch", 0, &script);
    cluster.apply(&once);
    wait_for("the first node", || lines(&cluster, "once") == ["node-1"]);
    cluster.new_agent("node-2").start();
    wait_for("the node that joined", || lines(&cluster, "once") == ["node-1", "node-2"]);
    cluster.let_exit();
    cluster.roll_out(&once);
    cluster.new_agent("node-3").start();

    let sweep = job("sweep", "sysbatch", 0, &format!("echo $ORCH_JOB_NAME $ORCH_NODE_NAME >> {dir}/swept"));
    let policy = |suspended| json!({"schedules": [EVERY_SECOND], "noOverlap": true, "suspended": suspended});
    cluster.roll_out(&periodic(sweep.clone(), policy(false)));
    wait_for("a second run", || runs(&cluster, "sweep").len() >= 2);
    cluster.roll_out(&periodic(sweep, policy(true)));
    wait_for("every run to end", || cluster.job("sweep")["status"]["runs"]["active"] == 0);
    cluster.assert_settles();
    let mut swept = lines(&cluster, "swept");
    swept.sort();
    let on_every_node = |run: String| [1, 2, 3].map(|node| format!("{run} node-{node}"));
    assert_eq!(swept, runs(&cluster, "sweep").into_iter().flat_map(on_every_node).collect::<Vec<_>>());
    assert_eq!(lines(&cluster, "once"), ["node-1", "node-2"]);
}

#[test]
fn of_the_times_that_pass_without_a_controller_only_the_latest_is_made_up_for() {
    let cluster = Cluster::start(1);
    let script = format!("echo $ORCH_JOB_NAME >> '{}/ran'", cluster.dir().display());
    let report = |suspended| {
        periodic(job("report", "batch", 1, &script), json!({"schedules": [EVERY_SECOND], "suspended": suspended}))
    };
    cluster.apply(report(false));
    wait_for("a run", || !lines(&cluster, "ran").is_empty());
    cluster.controller().kill();
    // The outage itself, which a slow machine only makes longer.
    std::thread::sleep(std::time::Duration::from_secs(5));
    cluster.controller().start();

    let missed = |Event { spec, .. }: Event| {
        let times = spec.message.split(' ').filter_map(|word| word.parse::<Timestamp>().ok());
        let [first, latest] = times.map(|time| time.unix_millis() / 1000).collect::<Vec<_>>().try_into().ok()?;
        (spec.reason == "RunsMissed" && latest >= first + 3).then_some(first..=latest)
    };
    let outage = wait_some("the event", || cluster.list().into_iter().find_map(missed));
    cluster.roll_out(&report(true));
    wait_for("every run to end", || cluster.job("report")["status"]["runs"]["active"] == 0);
    cluster.assert_settles();
    let ran = lines(&cluster, "ran");
    let times = ran.iter().map(|name| name.rsplit('-').next().unwrap().parse().unwrap());
    assert_eq!(times.filter(|time| outage.contains(time)).collect::<Vec<_>>(), [*outage.end()]);
}

#[test]
fn sysbatch_work_that_is_cut_short_fails_for_good_and_a_rerun_leaves_closed_nodes_out() {
    let cluster = Cluster::start(3);
    let dir = cluster.dir().display();
    let script =
        format!("until test -e {dir}/go-$ORCH_NODE_NAME; do sleep 0.1; done; echo $ORCH_NODE_NAME >> {dir}/done");
    let finish = |node: &str| fs::write(cluster.dir().join(format!("go-{node}")), "").unwrap();
    let wait_ending = |version: u64, complete: u32, failed: u32| {
        let is_over = |status: &Value| status["phase"] == "Dead" && status["observedGeneration"] == version;
        wait_for("the job to end", || is_over(&cluster.job("patch")["status"]));
        cluster.assert_settles();
        let status = cluster.job("patch")["status"].take();
        let counts = ["desired", "complete", "failed"].map(|name| status["groups"]["main"][name].as_u64().unwrap_or(0));
        assert_eq!(counts, [complete + failed, complete, failed].map(u64::from), "{status}");
        status["message"].as_str().unwrap_or_default().to_owned()
    };
    let mut next = job("next", "batch", 1, "true");
    next["spec"]["dependsOn"] = json!([{"job": "patch", "condition": "complete"}]);
    cluster.apply(json!([job("patch", "sysbatch", 0, &script), next]));
    cluster.wait_running("patch", 3);
    finish("node-1");
    cluster.orchctl("drain node-2 --deadline 1s").ok();
    cluster.agent("node-3").kill_machine();
    cluster.expire("node-3");
    assert!(wait_ending(1, 1, 2).contains("failed on node node-2: it was cut short, as node node-2 is draining"));

    cluster.orchctl("gc").ok();
    cluster.orchctl("uncordon node-2").ok();
    assert!(wait_ending(1, 1, 2).contains("failed on node node-2"));
    assert!(cluster.allocations("patch").is_empty() && cluster.allocations("next").is_empty());

    finish("node-2");
    cluster.orchctl("rollout restart job/patch").ok();
    wait_ending(2, 2, 0);
    cluster.orchctl("cordon node-1").ok();
    cluster.orchctl("rollout restart job/patch").ok();
    wait_ending(3, 1, 0);
    cluster.orchctl("uncordon node-1").ok();
    wait_ending(3, 1, 0);
    let mut done = lines(&cluster, "done");
    done.sort();
    assert_eq!(done, ["node-1", "node-1", "node-2", "node-2"]);
}
