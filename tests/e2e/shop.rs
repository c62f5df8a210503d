//! `examples/shop`, under load, with a real nginx.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use orch::model::{AllocationPhase, Health, Job};
use parking_lot::Mutex;
use serde_json::Value;

use crate::harness::{Cluster, http, wait_for, wait_some};

const REQUESTS_PER_SECOND: u32 = 50;

fn ask(port: u16) -> Result<Value, String> {
    let answer = http().get(format!("http://127.0.0.1:{port}/")).send().and_then(|it| it.error_for_status()?.json());
    answer.map_err(|error| format!("{error:?}"))
}

/// Sends requests at a fixed rate while `change` runs, each once and whether or not the last has been answered.
/// Asserts that none is lost, and gives the answers.
#[track_caller]
fn under_load(port: u16, change: impl FnOnce()) -> Vec<Value> {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let (done, answers, began) = (AtomicBool::new(false), Mutex::new(Vec::new()), Instant::now());
    std::thread::scope(|scope| {
        let _stop = Stop(&done);
        scope.spawn(|| {
            for sent in (0..).take_while(|_| !done.load(Ordering::Relaxed)) {
                std::thread::sleep((Duration::from_secs(sent) / REQUESTS_PER_SECOND).saturating_sub(began.elapsed()));
                scope.spawn(|| {
                    let answer = ask(port);
                    answers.lock().push(answer);
                });
            }
        });
        change();
    });
    let (answered, lost): (Vec<_>, Vec<_>) = answers.into_inner().into_iter().partition(Result::is_ok);
    assert!(lost.is_empty(), "{} requests lost and {} answered: {:?}", lost.len(), answered.len(), lost[0]);
    eprintln!("{} requests in {:?}, none lost", answered.len(), began.elapsed());
    answered.into_iter().flatten().collect()
}

fn distinct(answers: &[Value], field: &str) -> BTreeSet<String> {
    answers.iter().map(|answer| answer[field].as_str().unwrap().to_owned()).collect()
}

fn edit(file: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains(old), "{} lacks {old}", file.display());
    fs::write(file, text.replace(old, new)).unwrap();
}

#[test]
fn the_shop_loses_no_request_to_a_rolling_update_a_secret_rotation_or_a_drain() {
    let cluster = Cluster::empty();
    // Failing over is not what this tests, and it keeps the machine busy.
    cluster.new_controller().flag("--lease-ttl", "30s").flag("--node-grace", "60s").start();
    let (shop, data, port) = (cluster.dir().join("shop"), cluster.dir().join("data"), cluster.port());
    [&shop, &data].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/shop")).unwrap().flatten() {
        fs::copy(file.path(), shop.join(file.file_name())).unwrap();
    }
    edit(&shop.join("3-proxy.yaml"), "8088", &port.to_string());

    // With no node the migration cannot run, which shows that the API waits for it.
    cluster.orchctl("apply -f shop").ok();
    let why = || cluster.job("api")["status"]["message"].as_str().unwrap_or_default().to_owned();
    wait_for("the API to wait for the migration", || why().contains("migrate"));
    for name in ["ash", "beech", "cedar"] {
        cluster
            .new_agent(name)
            .flag("--lease-ttl", "30s")
            .flag("--host-volume", format!("shop={}", data.display()))
            .start();
    }
    cluster.wait_running("proxy", 1);
    assert!(
        cluster.orchctl("apply --wait -f shop").ok().lines().filter(|line| line.ends_with("unchanged")).count() >= 5
    );
    let first = ask(port).unwrap();
    assert_eq!(first["products"]["kettle"], 2400);
    let proxy = cluster.pids("proxy");
    let only_three_run = || cluster.wait_running("api", 3);

    let answers = under_load(port, || {
        edit(&shop.join("2-api.yaml"), "spring", "summer");
        cluster.orchctl("apply --wait -f shop/2-api.yaml").ok();
        only_three_run();
    });
    assert_eq!(distinct(&answers, "release").len(), 2);

    let before = cluster.pids("api");
    let answers = under_load(port, || {
        edit(&shop.join("secret.yaml"), "not-much-of-a-secret", "a better \\ one");
        cluster.orchctl("apply -f shop/secret.yaml").ok();
        for left in [2, 1, 0] {
            wait_for("a restart", || cluster.pids("api").iter().filter(|pid| before.contains(pid)).count() <= left);
        }
        let is_done =
            |status: &orch::model::AllocationStatus| status.health == Health::Healthy && status.restart_wish.is_none();
        wait_for("the roll to end", || only_three_run().iter().all(|it| it.status.as_ref().is_some_and(is_done)));
    });
    assert_eq!(distinct(&answers, "signature").len(), 2);
    assert!((0..6).all(|_| ask(port).unwrap()["signature"] != first["signature"]));
    assert_eq!(cluster.job("api")["status"]["version"], 2);

    let front = cluster.wait_running("proxy", 1).remove(0).spec.node_name;
    let drained = only_three_run().into_iter().map(|it| it.spec.node_name).find(|node| *node != front).unwrap();
    let answers = under_load(port, || {
        cluster.orchctl(&format!("drain {drained}")).ok();
    });
    assert!(distinct(&answers, "node").contains(&drained));
    assert!((0..6).all(|_| ask(port).unwrap()["node"] != drained.as_str()));
    assert_eq!((only_three_run().len(), cluster.pids("proxy")), (3, proxy));

    edit(&shop.join("4-report.yaml"), "0 * * * *", "*/2 * * * * *");
    cluster.orchctl("apply -f shop/4-report.yaml").ok();
    let report = wait_some("a report", || {
        let runs = cluster.list::<Job>().into_iter().filter(|job| job.spec["launch"]["parent"] == "report");
        runs.flat_map(|run| cluster.allocations_in(&run.metadata.name, AllocationPhase::Complete)).next()
    });
    assert_eq!(cluster.orchctl(&format!("logs {}", report.metadata.name)).ok(), "2 products\n");
    cluster.orchctl("stop job report").ok();
    cluster.assert_settles();
}
