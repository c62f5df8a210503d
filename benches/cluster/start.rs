//! One real agent: the time from an apply to a task's first instruction, and the memory that a running task costs.
//!
//! [`measure`] is the method, and is the same for every orchestrator.

use std::fs::read_to_string;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use clap::value_parser;
use orch::model::Diagnosis;
use serde_json::{Value, json};

use crate::figures::rounded;
use crate::harness::{self, Cluster, Process, Setup, wait_for, wait_some};

/// Lets the work of starting up end before memory is read.
const SETTLE: Duration = Duration::from_secs(8);
const SLEEPERS: &str = "sleepers";

#[derive(clap::Args)]
pub struct Options {
    /// Jobs of one task to start and remove, one after the other
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(1..))]
    pub runs: u32,
    /// Tasks to run at once, for the memory of each
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(1..=400))]
    pub tasks: u32,
}

/// An orchestrator with one agent that is ready and runs nothing.
pub trait Orchestrator {
    fn folder(&self) -> &Path;
    fn agent_pid(&self) -> u32;
    fn server_pids(&self) -> Vec<u32>;
    /// The tasks, and the processes that are there to look after them.
    fn workloads(&self) -> Vec<Process>;
    /// A request, not yet sent, for a service whose tasks run `script` in `sh`.
    fn apply(&self, name: &str, count: u32, script: &str) -> reqwest::blocking::RequestBuilder;
    fn remove(&self, name: &str);
    /// Whether its own records are in order, with just `count` instances of that job running.
    fn verify(&self, name: &str, count: u32) -> bool;
}

pub fn run(options: &Options) -> Value {
    let cluster = Cluster::stopped(Setup { durable: true, ..Setup::default() });
    cluster.etcd.start();
    cluster.new_controller().without_flag("--lease-ttl").without_flag("--node-grace").start();
    cluster.leader();
    cluster.new_agent("agent").without_flag("--lease-ttl").flag("--cpu", "8").flag("--memory", "64Gi").start();
    let mut result = measure(&cluster, concat!("orch ", env!("CARGO_PKG_VERSION")), options);
    result["build"] = if cfg!(debug_assertions) { "debug" } else { "release" }.into();
    result
}

pub fn measure(subject: &impl Orchestrator, peer: &str, options: &Options) -> Value {
    let (agent, servers) = (subject.agent_pid(), subject.server_pids());
    sleep(SETTLE);
    let idle_client = memory_mib(&[agent], "Rss");
    let idle_client_anon = memory_mib(&[agent], "Anonymous");
    let idle_server = memory_mib(&servers, "Rss");

    let mut samples: Vec<f64> = (0..options.runs).map(|run| start_ms(subject, &format!("job-{run}"))).collect();
    samples.sort_by(f64::total_cmp);
    let percentile = |percent: usize| samples[(samples.len() * percent).div_ceil(100) - 1];

    // The servers count too: they map the agent's binary, so their share of it moves when more processes do.
    let daemons = [servers, vec![agent]].concat();
    let before = memory_mib(&daemons, "Pss");
    let tasks = || pids(subject.workloads().iter().filter(|process| process.name == "sleep"));
    let applied = Instant::now();
    send(subject.apply(SLEEPERS, options.tasks, "exec sleep 3600"));
    wait_for("every task", || tasks().len() >= options.tasks as usize);
    let start_all = applied.elapsed();
    sleep(SETTLE);
    let (workloads, sleeping) = (pids(subject.workloads().iter()), tasks());
    let (growth, of_workloads) = (memory_mib(&daemons, "Pss") - before, memory_mib(&workloads, "Pss"));
    let of_sleep = memory_mib(&sleeping, "Pss");
    let per_task = |total: f64| rounded(total / f64::from(options.tasks));

    json!({
        "peer": peer,
        "command": "start",
        "runs": options.runs,
        "tasks": options.tasks,
        "complete": sleeping.len() == options.tasks as usize && subject.verify(SLEEPERS, options.tasks),
        "idle_client_rss_mib": rounded(idle_client),
        "idle_client_anon_mib": rounded(idle_client_anon),
        "idle_server_rss_mib": rounded(idle_server),
        "start_p50_ms": rounded(percentile(50)),
        "start_p95_ms": rounded(percentile(95)),
        "start_max_ms": rounded(percentile(100)),
        "start_all_tasks_seconds": rounded(start_all.as_secs_f64()),
        "pss_per_task_mib": per_task(growth + of_workloads),
        "of_which_daemons_mib": per_task(growth),
        "of_which_helpers_mib": per_task(of_workloads - of_sleep),
        "of_which_sleep_mib": per_task(of_sleep),
        "processes_per_task": per_task(workloads.len() as f64),
    })
}

/// The task reads the clock itself, so how often this looks for its answer does not matter.
fn start_ms(subject: &impl Orchestrator, name: &str) -> f64 {
    let stamp = subject.folder().join(format!("{name}.started"));
    let request = subject.apply(name, 1, &format!("date +%s%N > '{}'; exec sleep 3600", stamp.display()));
    let applied = SystemTime::now();
    send(request);
    let nanoseconds = wait_some("a task to start", || read_to_string(&stamp).ok()?.strip_suffix('\n')?.parse().ok());
    let started = SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds);
    subject.remove(name);
    wait_for("the task and its helpers to end", || subject.workloads().is_empty());
    // Long enough for Nomad's batched status updates, and uneven so that no run keeps step with a timer.
    sleep(Duration::from_millis(fastrand::u64(500..1000)));
    started.duration_since(applied).expect("the clock was set back").as_secs_f64() * 1000.0
}

fn send(request: reqwest::blocking::RequestBuilder) {
    let reply = harness::send(request);
    assert!((200..300).contains(&reply.code), "{reply:?}");
}

fn pids<'a>(processes: impl Iterator<Item = &'a Process>) -> Vec<u32> {
    processes.map(|process| process.pid).collect()
}

/// The sum of one line of each process's `smaps_rollup`.
fn memory_mib(pids: &[u32], line: &str) -> f64 {
    let kib = |pid: &u32| {
        let rollup = read_to_string(format!("/proc/{pid}/smaps_rollup")).expect("a measured process has ended");
        rollup.split_once(&format!("\n{line}:")).unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap()
    };
    pids.iter().map(kib).sum::<f64>() / 1024.0
}

impl Orchestrator for Cluster {
    fn folder(&self) -> &Path {
        self.dir()
    }

    fn agent_pid(&self) -> u32 {
        self.agent("agent").pid()
    }

    fn server_pids(&self) -> Vec<u32> {
        vec![self.controller().pid(), self.etcd.pid()]
    }

    fn workloads(&self) -> Vec<Process> {
        self.processes()
    }

    fn apply(&self, name: &str, count: u32, script: &str) -> reqwest::blocking::RequestBuilder {
        let mut job = harness::job(name, "service", count, script);
        job["spec"]["groups"][0]["tasks"][0]["resources"]["cpu"] = if count == 1 { "100m" } else { "10m" }.into();
        self.request("PUT", &format!("namespaces/default/jobs/{name}/apply")).json(&job)
    }

    fn remove(&self, name: &str) {
        send(self.request("DELETE", &format!("namespaces/default/jobs/{name}")));
    }

    fn verify(&self, name: &str, count: u32) -> bool {
        self.wait_running(name, count as usize);
        self.wait_quiet();
        let diagnosis: Diagnosis = serde_json::from_value(self.get("diagnosis")).unwrap();
        diagnosis.findings.iter().for_each(|finding| eprintln!("the audit found: {finding:?}"));
        diagnosis.findings.is_empty() && self.allocations(name).len() == count as usize
    }
}
