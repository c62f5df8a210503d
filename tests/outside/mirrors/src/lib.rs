//! A `Mirror` kind, which keeps copying one folder into another. The operator and the nodes must share both folders.

use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use orch::client::Client;
use orch::model::{Job, ObjectMeta};
use orch::runtime::{Controller, Decision, Failure, Outcome, Runtime};
use orch::state::{Cluster, Context};
use orch::store::EtcdConfig;
use orch::typed::{Column, Custom, CustomKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::fs;

/// Writes only from inside the target and never creates it, so an instance that outlives it cannot bring it back.
const SCRIPT: &str = r#"while :; do (cd "$TARGET" && cp -R "$SOURCE/." .); sleep 1; done"#;

/// A folder to copy every second.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MirrorSpec {
    /// The absolute path of the folder to read.
    pub source: PathBuf,
    /// The absolute path of the folder to write. It is removed with the mirror; an earlier target is left as it is.
    pub target: PathBuf,
    /// How many instances copy.
    #[schemars(range(max = 100))]
    pub copies: u32,
}

/// How a mirror is doing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MirrorStatus {
    /// How many instances run.
    pub running: u32,
}

impl CustomKind for MirrorSpec {
    const API_VERSION: &str = "mirrors.example.com/v1";
    const KIND: &str = "Mirror";
    const PLURAL: &str = "mirrors";
    const COLUMNS: &[Column] =
        &[Column::integer("Copies", ".spec.copies"), Column::integer("Running", ".status.running")];
    type Status = MirrorStatus;
}

/// The whole object: `metadata`, `spec` and `status`.
pub type Mirror = Custom<MirrorSpec>;

fn is_valid(MirrorSpec { source, target, .. }: &MirrorSpec) -> bool {
    // orch replaces `${NAME}` in `env` values, so the job would see another path than the finalizer.
    let is_plain = |path: &Path| {
        path.is_absolute()
            && !path.components().any(|part| part == Component::ParentDir)
            && !path.to_string_lossy().contains("${")
    };
    is_plain(source) && is_plain(target) && !source.starts_with(target) && !target.starts_with(source)
}

fn job_for(mirror: &Mirror) -> Job {
    let task = json!({
        "name": "copy",
        "process": {"command": "sh", "args": ["-c", SCRIPT]},
        "env": {"SOURCE": mirror.spec.source, "TARGET": mirror.spec.target},
        "resources": {"cpu": "50m", "memory": "64Mi"},
    });
    let group = json!({"name": "copy", "count": mirror.spec.copies, "tasks": [task]});
    let metadata = ObjectMeta::named(&mirror.metadata.namespace, &mirror.metadata.name).owned_by(mirror);
    Job::new(metadata, json!({"groups": [group]}), None)
}

fn reconcile(mut mirror: Mirror, cluster: &Cluster, context: &Context, client: &Client) -> Outcome {
    if !is_valid(&mirror.spec) {
        return Err("source and target must be absolute, must not overlap, and must not contain `..` or `${`".into());
    }
    let wanted = job_for(&mirror);
    let job = cluster.get::<Job>(&wanted.metadata.namespace, &wanted.metadata.name)?;
    if job.as_ref().is_some_and(|job| !job.metadata.is_owned_by(&mirror)) {
        return Err("a job of that name belongs to somebody else".into());
    }

    let Some(job) = job.filter(|job| job.spec == wanted.spec) else {
        let client = client.clone();
        return Ok(Decision::default().effect(move |_| async move {
            fs::create_dir_all(&mirror.spec.target).await?;
            client.apply(&wanted, None).await?;
            Ok(Decision::default())
        }));
    };

    let status = job.status.unwrap_or_default();
    mirror.status.running = status.groups.get("copy").map_or(0, |group| group.running);
    Ok(context.update(&mirror)?.into())
}

fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Renames the target first, so that no new copy starts in it. One that is under way only causes a retry.
async fn remove_target(mirror: Mirror) -> Result<(), Failure> {
    if is_valid(&mirror.spec) {
        let name = format!(".{}.{}.removing", mirror.metadata.namespace, mirror.metadata.name);
        let doomed = mirror.spec.target.with_file_name(name);
        ignore_missing(fs::remove_dir_all(&doomed).await)?;
        ignore_missing(fs::rename(&mirror.spec.target, &doomed).await)?;
        ignore_missing(fs::remove_dir_all(&doomed).await)?;
    }
    Ok(())
}

/// Looks after mirrors until `shutdown`. The kind must be installed.
pub async fn run(client: Client, etcd: EtcdConfig, shutdown: impl Future<Output = ()>) -> Result<(), Failure> {
    let mirrors = Controller::<Mirror>::new("mirrors", move |mirror, cluster, context| {
        reconcile(mirror, cluster, context, &client)
    })
    .owns::<Job>()
    .finalizer("mirrors.example.com/target", remove_target);
    Ok(Runtime::new(etcd, "mirrors").with(mirrors).run(shutdown).await?)
}
