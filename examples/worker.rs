//! A `Worker` kind. Each worker owns a job, and has a file in an inventory outside the cluster.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use orch::client::Client;
use orch::model::{ApplyOutcome, Condition, EventType, Job, JobSpec, ObjectMeta};
use orch::runtime::{Controller, Decision, Failure, Outcome, Runtime};
use orch::state::{Cluster, Context};
use orch::store::EtcdConfig;
use orch::typed::{Column, Custom, CustomKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A shell command to keep running.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerSpec {
    /// The command.
    pub command: String,
    /// How many times to run it.
    #[schemars(range(max = 100))]
    pub replicas: u32,
}

/// How a worker is doing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkerStatus {
    /// How many instances run.
    pub running: u32,
    /// `Ready` once all of them do.
    pub conditions: Vec<Condition>,
}

impl CustomKind for WorkerSpec {
    const API_VERSION: &str = "example.com/v1";
    const KIND: &str = "Worker";
    const PLURAL: &str = "workers";
    const COLUMNS: &[Column] =
        &[Column::integer("Replicas", ".spec.replicas"), Column::integer("Running", ".status.running")];
    type Status = WorkerStatus;
}

/// The whole object: `metadata`, `spec` and `status`.
pub type Worker = Custom<WorkerSpec>;

fn job_for(worker: &Worker) -> Job {
    let process = json!({"command": "sh", "args": ["-c", worker.spec.command], "sandbox": false});
    let group = json!({"name": "main", "count": worker.spec.replicas, "tasks": [{"name": "main", "process": process}]});
    let metadata = ObjectMeta::named(&worker.metadata.namespace, &worker.metadata.name).owned_by(worker);
    let (spec, status) = (json!({"groups": [group]}), None);
    Job::new(metadata, spec, status)
}

fn entry_for(worker: &Worker, inventory: &Path) -> PathBuf {
    inventory.join(format!("{}.{}", worker.metadata.namespace, worker.metadata.name))
}

fn reconcile(mut worker: Worker, cluster: &Cluster, context: &Context, client: &Client, inventory: &Path) -> Outcome {
    let wanted = job_for(&worker);
    let job = cluster.get::<Job>(&wanted.metadata.namespace, &wanted.metadata.name)?;
    if job.as_ref().is_some_and(|job| !job.metadata.is_owned_by(&worker)) {
        return Err("a job of that name belongs to somebody else".into());
    }

    // One spec can be spelt in many ways, so meanings are compared.
    let meaning = |job: &Job| JobSpec::decode(&job.spec).ok();
    // Built-in kinds and the world outside are changed by an effect. The new job then wakes its owner.
    let Some(job) = job.filter(|job| meaning(job) == meaning(&wanted)) else {
        let (client, entry) = (client.clone(), entry_for(&worker, inventory));
        return Ok(Decision::default().effect(move |context| async move {
            tokio::fs::write(entry, &worker.spec.command).await?;
            let if_version = None;
            if client.apply(&wanted, if_version).await?.outcome == ApplyOutcome::Unchanged {
                return Ok(Decision::default());
            }
            Ok(context.record_event(&worker, EventType::Normal, "Applied", "applied its job").into())
        }));
    };

    // Your own kinds are changed by a change, which is empty when nothing was edited.
    let status = job.status.unwrap_or_default();
    worker.status.running = status.groups.get("main").map_or(0, |group| group.running);
    let is_current = status.observed_generation == job.metadata.generation;
    let is_ready = is_current && worker.status.running == worker.spec.replicas;
    let reason = if is_ready { "AllRunning" } else { "Starting" };
    context.set_condition(&mut worker.status.conditions, &worker.metadata, "Ready", is_ready, reason, &status.message);
    Ok(context.update(&worker)?.into())
}

async fn remove(entry: PathBuf) -> Result<(), Failure> {
    match tokio::fs::remove_file(entry).await {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

/// Installs the kind, and looks after its objects until `shutdown`.
pub async fn run(
    client: Client,
    etcd: EtcdConfig,
    inventory: PathBuf,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Failure> {
    client.install::<WorkerSpec>().await?;
    let folder = inventory.clone();
    let workers = Controller::<Worker>::new("workers", move |worker, cluster, context| {
        reconcile(worker, cluster, context, &client, &folder)
    })
    .owns::<Job>()
    .finalizer("example.com/inventory", move |worker| remove(entry_for(&worker, &inventory)));
    Ok(Runtime::new(etcd, "workers").with(workers).run(shutdown).await?)
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    tracing_subscriber::fmt().init();
    let [_, api, etcd, inventory] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: worker API_URL ETCD_URLS INVENTORY_FOLDER".into());
    };
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    let mut client = Client::builder(api);
    if let Some(folder) = std::env::var_os("ORCH_TLS") {
        client = client.tls_folder(folder);
    }
    let mut etcd = EtcdConfig::new(etcd.split(','));
    if let Some(folder) = std::env::var_os("ORCH_ETCD_TLS") {
        etcd = etcd.with_tls(folder);
    }
    run(client.build()?, etcd, inventory.into(), interrupted).await
}
