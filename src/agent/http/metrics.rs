//! An agent's `GET /metrics` and `GET /readyz`. Neither calls etcd.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use futures::StreamExt;
use tokio::time::{Instant, timeout_at};

use super::Refusal;
use super::usage::{memory_limit, numbers};
use crate::agent::Node;
use crate::agent::driver::{self, Consumption};
use crate::agent::handle::Handle;
use crate::model::{Bytes, Cpu, Resources, TaskState};
use crate::server::metrics::{Labels, Page};

/// Half of Prometheus' default timeout, so that a driver that hangs costs only its own figures.
const PATIENCE: Duration = Duration::from_secs(5);
const MEASURED_AT_ONCE: usize = 8;

pub(super) async fn ready(State(node): State<Arc<Node>>) -> Result<&'static str, Refusal> {
    node.contact.fitness().map(|()| "ok\n").map_err(|why| Refusal(StatusCode::SERVICE_UNAVAILABLE, why.into()))
}

pub(super) async fn serve(State(node): State<Arc<Node>>) -> Page {
    let handles: Vec<Arc<Handle>> = node.handles.lock().values().cloned().collect();
    let live: Vec<_> = handles.into_iter().filter(|it| it.read(|record| record.finished_at.is_none())).collect();
    let admitted = live.iter().filter(|it| it.read(|record| record.admitted_at.is_some()));
    let reserved = admitted.fold(Resources::NONE, |sum, it| sum + it.assignment().allocation.spec.resources);
    let deadline = Instant::now() + PATIENCE;
    let measurements: Vec<_> = live.into_iter().map(|handle| measure(handle, deadline)).collect();
    let tasks = futures::stream::iter(measurements).buffer_unordered(MEASURED_AT_ONCE).concat().await;

    let mut page = Page::new(vec![("node", node.name.clone())]);
    add_agent(&mut page, &node);
    add_machine(&mut page);
    for (name, amount, help) in [
        ("offered", node.fingerprint.capacity, "What allocations may reserve here"),
        ("reserved", reserved, "What the allocations that have started reserve"),
    ] {
        page.gauge(&format!("orch_node_{name}_cpu_cores"), help, cores(amount.cpu));
        page.gauge(&format!("orch_node_{name}_memory_bytes"), help, bytes(amount.memory));
    }
    add_tasks(&mut page, &tasks);
    page
}

fn add_agent(page: &mut Page, node: &Node) {
    let (is_ready, silence) = (node.contact.fitness().is_ok(), node.contact.silence().as_secs_f64());
    page.gauge("orch_agent_ready", "Whether it is registered and follows its allocations", f64::from(is_ready));
    page.gauge("orch_agent_etcd_silence_seconds", "Time since etcd last confirmed the node's lease", silence);
    page.gauge("orch_agent_unsent_reports", "Allocations whose status etcd lacks", node.reporter.unsent() as f64);
    let drivers = node.info().drivers.into_iter().filter(|(_, status)| status.message != driver::NOT_ENABLED);
    let drivers = drivers.map(|(name, status)| (vec![("driver", name)], f64::from(status.available)));
    page.gauges("orch_agent_driver_available", "Whether a driver that is enabled works", drivers);
    page.add_certificates(node.own_tls.as_ref(), node.etcd_tls.as_ref());
}

fn add_machine(page: &mut Page) {
    let [stat, meminfo] = ["/proc/stat", "/proc/meminfo"].map(|path| std::fs::read_to_string(path).unwrap_or_default());
    let busy = numbers(&stat, "cpu").and_then(|ticks| {
        let [user, nice, system, _idle, _iowait, irq, softirq] = *ticks.first_chunk()?;
        Some((user + nice + system + irq + softirq) as f64 / rustix::param::clock_ticks_per_second() as f64)
    });
    page.counter("orch_node_cpu_seconds", "CPU time that the whole machine has used", busy);
    let count = stat.lines().filter(|line| line.starts_with("cpu") && !line.starts_with("cpu ")).count();
    page.gauge("orch_node_cpu_cores", "The machine's cores", (count > 0).then_some(count as f64));
    let memory = |name| Some(*numbers(&meminfo, name)?.first()? as f64 * 1024.0);
    let (total, available) = (memory("MemTotal:"), memory("MemAvailable:"));
    page.gauge("orch_node_memory_bytes", "The machine's memory", total);
    let used = total.zip(available).map(|(total, available)| total - available);
    page.gauge("orch_node_used_memory_bytes", "Memory that is not available to new work", used);
}

struct TaskFigures {
    labels: Labels,
    is_running: bool,
    restarts: u32,
    reserved: Resources,
    memory_limit: Option<Bytes>,
    used: Option<Consumption>,
}

async fn measure(handle: Arc<Handle>, deadline: Instant) -> Vec<TaskFigures> {
    let (assignment, mut figures) = (handle.assignment(), Vec::new());
    let allocation = &assignment.allocation;
    for task in &assignment.group.tasks {
        let status = handle.task(&task.name).status;
        let is_running = status.state == TaskState::Running;
        let used = match is_running && Instant::now() < deadline {
            true => timeout_at(deadline, driver::consumption(&handle, task)).await.ok().flatten(),
            false => None,
        };
        // Prometheus gives `job`, and under Kubernetes `namespace`, to the target itself.
        let labels = vec![
            ("job_namespace", allocation.metadata.namespace.clone()),
            ("job_name", allocation.spec.job_ref.name.clone()),
            ("group", allocation.spec.group.clone()),
            ("task", task.name.clone()),
            ("allocation", handle.id.clone()),
        ];
        let (reserved, memory_limit) = (task.resources.reserved(), memory_limit(&handle, task));
        figures.push(TaskFigures { labels, is_running, restarts: status.restarts, reserved, memory_limit, used });
    }
    figures
}

fn add_tasks(page: &mut Page, tasks: &[TaskFigures]) {
    let each = |figure: fn(&TaskFigures) -> Option<f64>| {
        tasks.iter().filter_map(move |task| Some((task.labels.clone(), figure(task)?)))
    };
    page.gauges("orch_task_running", "Whether it is running", each(|task| Some(task.is_running.into())));
    page.counters("orch_task_restarts", "Times that it was started again", each(|task| Some(task.restarts.into())));
    let seconds = each(|task| Some(task.used?.cpu_time.as_secs_f64()));
    page.counters("orch_task_cpu_seconds", "CPU time used since it last started", seconds);
    let memory = each(|task| Some(task.used?.memory as f64));
    page.gauges("orch_task_used_memory_bytes", "Its memory, without cache that the kernel can drop", memory);
    let limit = each(|task| task.memory_limit.map(bytes));
    page.gauges("orch_task_memory_limit_bytes", "The memory at which it is killed", limit);
    let help = "What is reserved for it";
    page.gauges("orch_task_reserved_cpu_cores", help, each(|task| Some(cores(task.reserved.cpu))));
    page.gauges("orch_task_reserved_memory_bytes", help, each(|task| Some(bytes(task.reserved.memory))));
}

fn cores(cpu: Cpu) -> f64 {
    cpu.as_millis() as f64 / 1000.0
}

fn bytes(memory: Bytes) -> f64 {
    memory.get() as f64
}
