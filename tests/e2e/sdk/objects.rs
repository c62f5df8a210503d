//! Typed objects, through the client and through changes.

use std::collections::BTreeMap;

use orch::model::{ApplyOutcome, EventType, ObjectMeta};
use orch::runtime::{Controller, Decision, Outcome};
use orch::state::{self, Context};
use orch::typed::{Custom, CustomKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Probe, ProbeSpec, Rig, probe};
use crate::harness::{wait_for, wait_some};

/// Has no namespace, no status, and the shapes that a structural schema cannot say outright.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct OddSpec {
    anything: BTreeMap<String, Value>,
    list: Vec<Value>,
    pair: (u8, String),
    choice: Choice,
    maybe: Option<Box<OddSpec>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Choice {
    Plain,
    With { size: u8 },
}

impl CustomKind for OddSpec {
    const API_VERSION: &str = "test.example.com/v1beta1";
    const KIND: &str = "Odd";
    const PLURAL: &str = "odds";
    const NAMESPACED: bool = false;
    type Status = ();
}

#[test]
fn the_client_installs_writes_patches_and_deletes_typed_kinds() {
    let rig = Rig::start();
    assert!(rig.cluster.orchctl("get crds").ok().contains("probes.test.example.com"));
    let client = &rig.client;
    rig.tokio.block_on(async {
        assert_eq!(client.install::<ProbeSpec>().await.unwrap(), ApplyOutcome::Unchanged);
        let mut new = probe("a", "first");
        new.metadata.finalizers.push("test.example.com/hold".into());
        assert_eq!(client.apply_object(&new).await.unwrap(), ApplyOutcome::Created);
        assert_eq!(client.apply_object(&new).await.unwrap(), ApplyOutcome::Unchanged);

        let mut read: Probe = client.patch("default", "a", &json!({"spec": {"wish": "second"}})).await.unwrap();
        read.status.seen = "by hand".into();
        let written = client.update_status(&read).await.unwrap();
        assert_eq!((&*written.spec.wish, &*written.status.seen, written.metadata.generation), ("second", "by hand", 2));
        assert_eq!(client.update(&read).await.unwrap_err().code(), Some(409));
        let wrong = client.patch::<Probe>("default", "a", &json!({"spec": {"size": 300}})).await.unwrap_err();
        assert!(wrong.to_string().contains("spec.size"), "{wrong}");

        client.record_event(&written, EventType::Warning, "Looked", &"é".repeat(5000)).await.unwrap();
        assert_eq!(client.events(&written).await.unwrap()[0].spec.reason, "Looked");
        let held = client.delete::<Probe>("default", "a").await.unwrap();
        assert!(held.code == 202 && held.message.contains("test.example.com/hold"), "{held:?}");

        client.install::<OddSpec>().await.unwrap();
        let (anything, list) = ([("a".into(), json!({"b": [1]}))].into(), vec![json!(1), json!({"c": "d"})]);
        let inner = OddSpec { anything, list, pair: (1, "x".into()), choice: Choice::Plain, maybe: None };
        let spec = OddSpec { choice: Choice::With { size: 2 }, maybe: Some(inner.clone().into()), ..inner };
        client.create(&Custom::new(ObjectMeta::named("", "odd"), spec.clone())).await.unwrap();
        assert_eq!(client.get::<Custom<OddSpec>>("", "odd").await.unwrap().spec, spec);
        assert_eq!(client.delete::<Custom<OddSpec>>("", "odd").await.unwrap().code, 200);
    });
}

/// Does what each probe wishes, and notes the outcome in its status.
fn grant(mut it: Probe, cluster: &state::Cluster, context: &Context) -> Outcome {
    let mut seen = it.spec.wish.clone();
    match (it.spec.wish.as_str(), cluster.get::<Probe>("default", "child")) {
        ("grow", _) => it.spec.size = 7,
        ("vanish", _) => return Ok(context.delete(&it)?.into()),
        ("bloat", _) => {
            let mut large = it.clone();
            large.status.seen = "x".repeat(400 << 10);
            seen = context.update(&large).unwrap_err().to_string();
        }
        ("parent", Ok(None)) => {
            let mut child = probe("child", "nothing");
            child.metadata = child.metadata.owned_by(&it);
            let event = context.record_event(&it, EventType::Normal, "Born", "made a child");
            return Ok(context.create(cluster, &child)?.and(event).into());
        }
        ("parent", Ok(Some(child))) => seen = format!("child saw {}", child.status.seen),
        ("parent", Err(error)) => seen = error.to_string(),
        _ => {}
    }
    it.status.seen = seen;
    Ok(Decision::from(context.update(&it)?))
}

#[test]
fn changes_keep_generations_limits_and_unknown_fields_and_never_take_the_unreadable_for_absent() {
    let rig = Rig::start();
    let (etcd, key) = (&rig.cluster.etcd, |name: &str| format!("custom/test.example.com/Probe/default/{name}"));
    let edit = |name: &str, edit: &dyn Fn(&mut Value)| {
        let mut stored = etcd.get(&key(name)).unwrap();
        edit(&mut stored);
        etcd.put(&key(name), stored);
    };
    for wish in ["newer", "grow", "vanish", "bloat", "parent"] {
        rig.create(wish, wish);
    }
    edit("newer", &|stored| {
        stored["spec"]["added"] = json!({"by": "a later version"});
        stored["status"] = json!({"other": 1});
    });
    let controller = Controller::new("probes", grant).owns::<Probe>();
    let _running = rig.run(rig.runtime().with(controller.finalizer("test.example.com/hold", |_| async { Ok(()) })));

    rig.wait_seen("newer", "newer");
    let newer = etcd.get(&key("newer")).unwrap();
    assert_eq!((&newer["spec"]["added"]["by"], &newer["status"]["other"]), (&json!("a later version"), &json!(1)));
    assert_eq!(newer["metadata"]["finalizers"], json!(["test.example.com/hold"]));
    assert_eq!(newer["metadata"]["generation"], 1);
    let grown = rig.wait_seen("grow", "grow");
    assert_eq!((grown.spec.size, grown.metadata.generation), (7, 2));
    rig.wait_seen("bloat", "larger than the limit of 400 KiB");
    wait_for("the probe to delete itself", || etcd.get(&key("vanish")).is_none());
    let parent = rig.wait_seen("parent", "child saw nothing");
    assert_eq!(rig.tokio.block_on(rig.client.events(&parent)).unwrap().len(), 1);

    let child = etcd.get(&key("child")).unwrap();
    edit("child", &|stored| stored["spec"]["size"] = json!("large"));
    rig.wait_seen("parent", "Probe default/child cannot be read and is left alone: spec: invalid type");
    etcd.put(&key("child"), r#"{"not": "an object"}"#);
    rig.wait_seen("parent", "missing field");
    rig.create("later", "later");
    rig.wait_seen("later", "later");
    assert_eq!(etcd.get(&key("child")), Some(json!({"not": "an object"})));
    etcd.put(&key("child"), &child);
    rig.wait_seen("parent", "child saw nothing");

    rig.tokio.block_on(rig.client.delete::<Probe>("default", "parent")).unwrap();
    wait_some("the child to go with its parent", || etcd.get(&key("child")).is_none().then_some(()));
    rig.cluster.assert_settles();
}
