//! An `Autoscaler` kind, which scales a group of a service job on the CPU that it really uses.

use orch::client::{Client, Query};
use orch::model::{AllocationUsage, ApplyOutcome, Condition, Duration, EventType, Job, JobSpec, JobType, Timestamp};
use orch::runtime::{Controller, Decision, Failure, Outcome, Runtime};
use orch::state::{Cluster, Context};
use orch::store::EtcdConfig;
use orch::typed::{Column, Custom, CustomKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Keeps a group's use of CPU near a target.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AutoscalerSpec {
    /// A service job in the same namespace.
    job: String,
    /// The group to scale.
    group: String,
    /// The fewest instances.
    #[schemars(range(min = 1))]
    min: u32,
    /// The most instances.
    max: u32,
    /// How much of its reserved CPU an instance should use.
    #[schemars(range(min = 1))]
    target_cpu_percent: u32,
    /// The least time between two changes of the count. 1m unless set.
    cooldown: Option<Duration>,
    /// The time between measurements. 15s unless set, and at least 1s.
    interval: Option<Duration>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct AutoscalerStatus {
    /// The group's count.
    replicas: u32,
    /// The mean use, rewritten when it has moved by a tenth of the target or by 5 points, whichever is more.
    cpu_percent: Option<u32>,
    /// When it last set out to change the count.
    last_scale_time: Option<Timestamp>,
    /// `Active` while it can measure the group, and `Limited` while `max` holds it back.
    conditions: Vec<Condition>,
}

impl CustomKind for AutoscalerSpec {
    const API_VERSION: &str = "autoscaling.example.com/v1";
    const KIND: &str = "Autoscaler";
    const PLURAL: &str = "autoscalers";
    const COLUMNS: &[Column] = &[
        Column::text("Job", ".spec.job"),
        Column::integer("Target", ".spec.targetCpuPercent"),
        Column::integer("CPU", ".status.cpuPercent"),
        Column::integer("Replicas", ".status.replicas"),
    ];
    type Status = AutoscalerStatus;
}

type Autoscaler = Custom<AutoscalerSpec>;

fn reconcile(mut it: Autoscaler, cluster: &Cluster, context: &Context, client: Client) -> Outcome {
    let interval = it.spec.interval.unwrap_or(Duration::from_secs(15)).max(Duration::from_secs(1));
    let again = Decision::default().again_after(interval);
    let count = cluster.get::<Job>(&it.metadata.namespace, &it.spec.job)?.and_then(|job| {
        JobSpec::decode(&job.spec).ok().filter(|spec| spec.job_type == JobType::Service && !spec.stopped)?;
        Some(job.status?.groups.get(&it.spec.group)?.desired)
    });
    let (reason, why) = match count {
        _ if it.spec.min > it.spec.max => ("BadLimits", "min is above max"),
        None => ("NoGroup", "no running service job has that name and group"),
        Some(count) => return Ok(again.effect(move |context| measure(it, count, context, client))),
    };
    it.status.cpu_percent = None;
    context.set_condition(&mut it.status.conditions, &it.metadata, "Active", false, reason, why);
    Ok(again.with(context.update(&it)?))
}

async fn measure(mut it: Autoscaler, count: u32, context: Context, client: Client) -> Outcome {
    let (spec, target) = (it.spec.clone(), it.spec.target_cpu_percent);
    let query = Query::namespace(&it.metadata.namespace).field("spec.jobRef.name", &spec.job);
    let usage = client.allocation_usage(&query).await?;
    let percent = |one: &AllocationUsage| (one.used()?.cpu.as_millis() * 100).checked_div(one.reserved.cpu.as_millis());
    let in_group = usage.iter().filter(|one| one.group == spec.group && one.index < count);
    let percents: Vec<u32> = in_group.filter_map(|one| percent(one)?.try_into().ok()).collect();
    let (total, measured) = (percents.iter().sum::<u32>(), u32::try_from(percents.len())?);
    let mean = total.checked_div(measured);

    // An instance that was not measured is a reason neither to grow nor to shrink.
    let needed = match total.div_ceil(target.max(1)) {
        _ if mean.is_none_or(|mean| mean.abs_diff(target) <= target / 10) => count,
        enough if enough > count => enough,
        enough => count.min(enough + count.saturating_sub(measured)),
    };
    let wanted = needed.clamp(spec.min, spec.max);

    // Each write of the status brings another look, so noise is not written.
    let status = &mut it.status;
    if status.cpu_percent.zip(mean).is_none_or(|(old, new)| old.abs_diff(new) >= (target / 10).max(5)) {
        status.cpu_percent = mean;
    }
    status.replicas = count;
    let reason = if mean.is_some() { "Measured" } else { "NothingToMeasure" };
    context.set_condition(&mut status.conditions, &it.metadata, "Active", mean.is_some(), reason, "");
    let reason = if needed > spec.max { "NeedsMoreThanMax" } else { "WithinLimits" };
    context.set_condition(&mut status.conditions, &it.metadata, "Limited", needed > spec.max, reason, "");
    let cooldown = spec.cooldown.unwrap_or(Duration::from_secs(60));
    if wanted == count || status.last_scale_time.is_some_and(|time| context.now < time + cooldown) {
        return Ok(context.update(&it)?.into());
    }

    // The time lands first, so no crash or new leader can cut the cooldown short.
    status.last_scale_time = Some(context.now);
    Ok(Decision::from(context.update(&it)?).effect(move |context| async move {
        let scaled = client.scale(&it.metadata.namespace, &spec.job, Some(&spec.group), wanted).await?;
        if scaled.outcome == ApplyOutcome::Unchanged {
            return Ok(Decision::default());
        }
        let cpu = mean.map_or("not measured".into(), |mean| format!("{mean}% against a target of {target}%"));
        let message = format!("scaled {}/{} from {count} to {wanted}: CPU {cpu}", spec.job, spec.group);
        Ok(context.record_event(&it, EventType::Normal, "Scaled", &message).into())
    }))
}

/// Installs the kind, and looks after its objects until `shutdown`.
pub async fn run(client: Client, etcd: EtcdConfig, shutdown: impl Future<Output = ()>) -> Result<(), Failure> {
    client.install::<AutoscalerSpec>().await?;
    let autoscalers =
        Controller::new("autoscaler", move |it, cluster, context| reconcile(it, cluster, context, client.clone()));
    Ok(Runtime::new(etcd, "autoscaler").with(autoscalers.reads::<Job>()).run(shutdown).await?)
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    tracing_subscriber::fmt().init();
    let [_, api, etcd] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: autoscaler API_URL ETCD_URLS".into());
    };
    let mut client = Client::builder(api);
    if let Some(folder) = std::env::var_os("ORCH_TLS") {
        client = client.tls_folder(folder);
    }
    let mut etcd = EtcdConfig::new(etcd.split(','));
    if let Some(folder) = std::env::var_os("ORCH_ETCD_TLS") {
        etcd = etcd.with_tls(folder);
    }
    run(client.build()?, etcd, async { drop(tokio::signal::ctrl_c().await) }).await
}
