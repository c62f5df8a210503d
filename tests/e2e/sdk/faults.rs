//! Reconcilers that misbehave, and an etcd that does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use orch::model::{Job, Node};
use orch::runtime::{Controller, Decision, Outcome, Reconciler, Runtime, Wake};
use orch::state::{self, Context, ObjectKey, Observed};
use orch::store::EtcdConfig;
use orch::typed::Kinds;
use parking_lot::Mutex;

use super::{Probe, Rig, Running};
use crate::harness::{Cluster, holds_for, job, run, wait_for};

/// How often each thing has happened.
#[derive(Clone, Default)]
struct Tally(Arc<Mutex<BTreeMap<String, u32>>>);

impl Tally {
    fn add(&self, what: &str) {
        *self.0.lock().entry(what.into()).or_default() += 1;
    }

    fn of(&self, what: &str) -> u32 {
        self.0.lock().get(what).copied().unwrap_or(0)
    }

    /// Work that counts its start and its end, and ends only by being dropped.
    fn hang(&self, what: &'static str) -> Decision {
        struct CountsDrop(Tally, &'static str);

        impl Drop for CountsDrop {
            fn drop(&mut self) {
                self.0.add(&format!("{} dropped", self.1));
            }
        }

        let tally = self.clone();
        Decision::default().effect(move |_| async move {
            tally.add(&format!("{what} started"));
            let _counts = CountsDrop(tally, what);
            std::future::pending().await
        })
    }
}

fn echo(mut it: Probe, _: &state::Cluster, context: &Context) -> Outcome {
    it.status.seen.clone_from(&it.spec.wish);
    Ok(context.update(&it)?.into())
}

/// Panics in its first start and at every change, so it learns of objects only by starting again.
struct Clumsy(AtomicBool, Tally);

impl Reconciler for Clumsy {
    fn name(&self) -> &'static str {
        "clumsy"
    }

    fn kinds(&self) -> Kinds {
        Kinds::of::<Probe>()
    }

    fn start(&self, cluster: &state::Cluster, wake: &mut Wake<'_>) {
        assert!(self.0.swap(true, Ordering::Relaxed), "on purpose");
        cluster.keys::<Probe>().iter().for_each(|key| wake.now(key));
    }

    fn route(&self, _: &state::Cluster, _: &Observed, _: &mut Wake<'_>) {
        panic!("on purpose");
    }

    fn reconcile(&self, _: &state::Cluster, key: &ObjectKey, _: &Context) -> Outcome {
        self.1.add(&format!("clumsy {}", key.name));
        Ok(Decision::default())
    }
}

#[test]
fn a_key_that_panics_fails_hangs_or_always_loses_backs_off_and_starves_no_other() {
    const BAD: [&str; 7] = ["panic", "fail", "unchosen", "effect-panic", "effect-fail", "hang", "stale"];
    let (rig, tally) = (Rig::start(), Tally::default());
    BAD.iter().for_each(|wish| drop(rig.create(wish, wish)));
    let mut stale = rig.create("moved-on", "before");
    rig.set_wish("moved-on", "after");
    stale.status.seen = "must never land".into();

    let (counts, client) = (tally.clone(), rig.client.clone());
    let controller = Controller::<Probe>::new("probes", move |it, cluster, context| {
        counts.add(&it.spec.wish);
        let (counts, client) = (counts.clone(), client.clone());
        match it.spec.wish.as_str() {
            "panic" => panic!("on purpose"),
            "fail" => Err("on purpose".into()),
            "unchosen" if cluster.get::<Node>("", "any")?.is_none() => Ok(counts.hang("absent node")),
            "effect-panic" => Ok(Decision::default().effect(|_| async { panic!("on purpose") })),
            "effect-fail" => Ok(Decision::default().effect(|_| async { Err("on purpose".into()) })),
            "hang" => Ok(counts.hang("hang")),
            "stale" => Ok(counts.hang("after a lost change").with(context.update(&stale)?)),
            // It asks for a look at once, which must wait until the mirror has the job.
            "job" if cluster.get::<Job>("default", "made")?.is_none() => {
                Ok(Decision::default().again_at(context.now).effect(move |_| async move {
                    client.apply(&serde_json::from_value(job("made", "service", 0, "true"))?, None).await?;
                    counts.add("applied");
                    Ok(Decision::default())
                }))
            }
            _ => echo(it, cluster, context),
        }
    });
    let runtime = rig.runtime().effect_timeout(Duration::from_secs(2)).with(controller.reads::<Job>());
    let started = Instant::now();
    let _running = rig.run(runtime.with(Clumsy(AtomicBool::new(false), tally.clone())));

    wait_for("each to be tried again", || BAD.iter().all(|wish| tally.of(wish) >= 2) && tally.of("stale") > 9);
    rig.create("job", "job");
    rig.wait_seen("job", "job");
    assert!(tally.of("applied") <= 1);
    wait_for("the clumsy one to find it", || tally.of("clumsy job") > 0);
    holds_for(2, "one effect at a time", || tally.of("hang started") <= tally.of("hang dropped") + 1);
    for wish in BAD {
        assert!(u64::from(tally.of(wish)) <= 20 + started.elapsed().as_secs(), "{wish}: {}", tally.of(wish));
    }
    assert_eq!((tally.of("absent node started"), tally.of("after a lost change started")), (0, 0));
    rig.wait_seen("moved-on", "after");
}

#[test]
fn one_replica_leads_and_its_effects_are_bounded_and_dropped_with_the_lead() {
    let (rig, tally) = (Rig::start(), Tally::default());
    (0..20).for_each(|number| drop(rig.create(&format!("p{number}"), "hang")));
    let replica = |name: &'static str, url: String| {
        let tally = tally.clone();
        let controller = Controller::<Probe>::new("probes", move |_, _, _| Ok(tally.hang(name)));
        rig.run(
            Runtime::new(EtcdConfig::new([url]), "probes").effect_timeout(Duration::from_secs(600)).with(controller),
        )
    };
    let running = |name: &str| {
        let started = tally.of(&format!("{name} started"));
        started.saturating_sub(tally.of(&format!("{name} dropped")))
    };
    let link = rig.cluster.etcd_proxy();
    let _first = replica("first", link.url());
    wait_for("the first to lead", || running("first") == 16);
    holds_for(1, "at most 16 effects", || running("first") <= 16);
    let second = replica("second", rig.cluster.etcd.url());
    holds_for(1, "one leader", || running("first") == 0 || running("second") == 0);

    link.cut();
    wait_for("the lead to pass", || running("first") == 0 && running("second") == 16);
    drop(second);
    wait_for("a shutdown to drop the effects", || running("second") == 0);
    assert_eq!(rig.cluster.etcd.get("leaders/probes"), None);
}

#[test]
fn a_reconciler_on_a_quiet_kind_lists_again_after_a_compaction_and_a_dropped_connection() {
    let rig = Rig::start();
    let (etcd, link) = (&rig.cluster.etcd, rig.cluster.etcd_proxy());
    rig.create("a", "before");
    let runtime = Runtime::new(EtcdConfig::new([link.url()]), "probes").with(Controller::new("probes", echo));
    let _running = rig.run(runtime);
    rig.wait_seen("a", "before");

    let write_elsewhere_and_compact = || {
        for value in ["1", "2", "3"] {
            run(&mut etcd.etcdctl(&["put", "/elsewhere", value]), "").ok();
        }
        run(&mut etcd.etcdctl(&["compact", &etcd.revision().to_string()]), "").ok();
    };
    write_elsewhere_and_compact();
    link.cut();
    rig.set_wish("a", "while away");
    write_elsewhere_and_compact();
    link.reconnect();
    rig.wait_seen("a", "while away");
    rig.set_wish("a", "after");
    rig.wait_seen("a", "after");
}

#[test]
fn an_extension_refuses_a_bad_name_and_waits_for_a_controller_to_make_the_cluster() {
    let (cluster, tokio) = (Cluster::empty(), tokio::runtime::Runtime::new().unwrap());
    let runtime =
        |name| Runtime::new(EtcdConfig::new([cluster.etcd.url()]), name).with(Controller::new("probes", echo));
    for name in ["", "a/b", "a b"] {
        let error = tokio.block_on(runtime(name).run(std::future::pending())).unwrap_err();
        assert!(error.to_string().starts_with(&format!("the runtime's name {name:?}")), "{error}");
    }
    let early = runtime("early");
    let _running = Running::start(|stop| async { Ok(early.run(stop).await?) });
    holds_for(2, "an empty etcd", || cluster.etcd.keys("").is_empty());
    cluster.new_controller().start();
    wait_for("it to lead", || cluster.etcd.get("leaders/early").is_some());
}
