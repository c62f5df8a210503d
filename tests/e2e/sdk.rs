//! The Rust SDK, used only through what is public.

mod faults;
mod manual;
mod objects;
mod packaging;
#[allow(dead_code, reason = "its main")]
#[path = "../../examples/worker.rs"]
pub mod worker;

use std::thread::JoinHandle;

use orch::client::Client;
use orch::model::ObjectMeta;
use orch::runtime::{Failure, Runtime};
use orch::store::EtcdConfig;
use orch::typed::{Custom, CustomKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::harness::{Cluster, wait_some};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct ProbeSpec {
    wish: String,
    #[serde(default)]
    size: u8,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct ProbeStatus {
    seen: String,
}

impl CustomKind for ProbeSpec {
    const API_VERSION: &str = "test.example.com/v1";
    const KIND: &str = "Probe";
    const PLURAL: &str = "probes";
    type Status = ProbeStatus;
}

type Probe = Custom<ProbeSpec>;

fn probe(name: &str, wish: &str) -> Probe {
    Probe::new(ObjectMeta::named("default", name), ProbeSpec { wish: wish.into(), size: 0 })
}

/// An extension on a thread of its own. Dropping it shuts it down, and asserts that it had not failed.
pub struct Running(CancellationToken, Option<JoinHandle<Result<(), Failure>>>);

impl Running {
    pub fn start<F>(run: impl FnOnce(WaitForCancellationFutureOwned) -> F) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let stop = CancellationToken::new();
        let work = run(stop.clone().cancelled_owned());
        Self(stop, Some(std::thread::spawn(|| tokio::runtime::Runtime::new()?.block_on(work))))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.cancel();
        let outcome = self.1.take().unwrap().join();
        assert!(matches!(outcome, Ok(Ok(()))) || std::thread::panicking(), "{outcome:?}");
        if let Ok(Err(error)) = outcome {
            eprintln!("the extension failed: {error}");
        }
    }
}

/// A cluster without nodes that knows probes.
struct Rig {
    cluster: Cluster,
    client: Client,
    tokio: tokio::runtime::Runtime,
}

impl Rig {
    fn start() -> Self {
        let (cluster, tokio) = (Cluster::start(0), tokio::runtime::Runtime::new().unwrap());
        let client = Client::new(&cluster.url()).unwrap();
        tokio.block_on(client.install::<ProbeSpec>()).unwrap();
        Self { cluster, client, tokio }
    }

    fn runtime(&self) -> Runtime {
        Runtime::new(EtcdConfig::new([self.cluster.etcd.url()]), "probes")
    }

    fn run(&self, runtime: Runtime) -> Running {
        Running::start(|stop| async { Ok(runtime.run(stop).await?) })
    }

    fn create(&self, name: &str, wish: &str) -> Probe {
        self.tokio.block_on(self.client.create(&probe(name, wish))).unwrap()
    }

    fn set_wish(&self, name: &str, wish: &str) {
        self.tokio.block_on(self.client.patch::<Probe>("default", name, &json!({"spec": {"wish": wish}}))).unwrap();
    }

    #[track_caller]
    fn wait_seen(&self, name: &str, text: &str) -> Probe {
        wait_some(&format!("{name} to have seen {text:?}"), || {
            let probe = self.tokio.block_on(self.client.get::<Probe>("default", name)).ok()?;
            probe.status.seen.contains(text).then_some(probe)
        })
    }
}
