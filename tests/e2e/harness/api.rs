//! The cluster as a user sees it: through orchctl and the HTTP API.

use std::process::Command;
use std::sync::LazyLock;

use orch::model::{Allocation, AllocationPhase, Desired, List, Node, NodePhase, Resource};
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{Background, Cluster, DEADLINE, Output, run, wait_for, wait_some};

/// reqwest makes no client before this.
#[allow(deprecated, reason = "it is the one that orch uses")]
pub fn choose_cryptography() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// An HTTP client that keeps no connection, so that a restarted server does not fail the next request.
pub fn http() -> &'static Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        choose_cryptography();
        Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).timeout(DEADLINE).build().unwrap()
    });
    &CLIENT
}

/// The body of `/` on a loopback port, if it answers with success.
pub fn http_get(port: u16) -> Option<String> {
    http().get(format!("http://127.0.0.1:{port}/")).send().ok()?.error_for_status().ok()?.text().ok()
}

/// An answer of the API.
#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    pub headers: HeaderMap,
    /// A body that is not JSON comes as a string.
    pub body: Value,
}

#[track_caller]
pub fn send(request: RequestBuilder) -> Reply {
    try_send(request).unwrap()
}

fn try_send(request: RequestBuilder) -> reqwest::Result<Reply> {
    let response = request.send()?;
    let (code, headers) = (response.status().as_u16(), response.headers().clone());
    let text = response.text()?;
    Ok(Reply { code, headers, body: serde_json::from_str(&text).unwrap_or_else(|_| text.into()) })
}

impl Cluster {
    /// An orchctl command aimed at a live controller, to give to `run` or `Background::start`.
    pub fn orchctl_command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.binary("orchctl"));
        command.args(args).env("ORCH_SERVER", self.url()).current_dir(self.dir());
        command.envs(self.controller().tls.iter().map(|folder| ("ORCH_TLS", folder)));
        command
    }

    /// Runs orchctl with the words of `line`.
    #[track_caller]
    pub fn orchctl(&self, line: &str) -> Output {
        self.orchctl_with(line, "")
    }

    /// Runs orchctl with the words of `line`, and text or a JSON value on stdin.
    #[track_caller]
    pub fn orchctl_with(&self, line: &str, stdin: impl ToString) -> Output {
        run(&mut self.orchctl_command(&line.split_whitespace().collect::<Vec<_>>()), &stdin.to_string())
    }

    /// Starts orchctl beside the test, for `get -w` and `logs -f`.
    #[track_caller]
    pub fn orchctl_background(&self, line: &str) -> Background {
        Background::start(&mut self.orchctl_command(&line.split_whitespace().collect::<Vec<_>>()), "")
    }

    /// Applies YAML text or a JSON value with orchctl, asserts success, and gives what it printed.
    #[track_caller]
    pub fn apply(&self, manifest: impl ToString) -> String {
        self.orchctl_with("apply -f -", manifest).ok()
    }

    /// A request to a live controller, to give to `send`. A path without a leading slash is under `/apis/orch.io/v1/`.
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let base = if path.starts_with('/') { "" } else { "/apis/orch.io/v1/" };
        self.controller().http().request(method.parse().unwrap(), format!("{}{base}{path}", self.url()))
    }

    /// Sends one request, with a JSON body unless that is null.
    #[track_caller]
    pub fn api(&self, method: &str, path: &str, body: &Value) -> Reply {
        let request = self.request(method, path);
        send(if body.is_null() { request } else { request.json(body) })
    }

    /// What a path holds, or null for 404. It waits out a controller that cannot answer.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let answer = || try_send(self.request("GET", path)).ok().filter(|reply| reply.code != 503);
        match wait_some(&format!("an answer to GET {path}"), answer) {
            Reply { code: 200, body, .. } => body,
            Reply { code: 404, .. } => Value::Null,
            reply => panic!("GET {path}: {reply:?}"),
        }
    }

    /// The object of that name, in `default` if its kind has namespaces.
    #[track_caller]
    pub fn find<R: Resource>(&self, name: &str) -> Option<R> {
        let namespace = if R::NAMESPACED { "namespaces/default/" } else { "" };
        serde_json::from_value(self.get(&format!("{namespace}{}/{name}", R::PLURAL))).unwrap()
    }

    /// Every object of a kind, in all namespaces.
    #[track_caller]
    pub fn list<R: Resource>(&self) -> Vec<R> {
        serde_json::from_value::<List<R>>(self.get(R::PLURAL)).unwrap().items
    }

    /// The job of that name in `default`, or null.
    #[track_caller]
    pub fn job(&self, name: &str) -> Value {
        self.get(&format!("namespaces/default/jobs/{name}"))
    }

    /// All allocations of the jobs of that name, by group and slot.
    #[track_caller]
    pub fn allocations(&self, job: &str) -> Vec<Allocation> {
        let mut all = self.list::<Allocation>();
        all.retain(|allocation| allocation.spec.job_ref.name == job);
        all.sort_by_key(|allocation| (allocation.spec.group.clone(), allocation.spec.index));
        all
    }

    /// Those of them that are in a phase.
    #[track_caller]
    pub fn allocations_in(&self, job: &str, phase: AllocationPhase) -> Vec<Allocation> {
        let in_phase = |allocation: &Allocation| allocation.status.as_ref().is_some_and(|status| status.phase == phase);
        self.allocations(job).into_iter().filter(in_phase).collect()
    }

    /// Waits until exactly `count` of a job's allocations are `Running`, none of them asked to stop.
    #[track_caller]
    pub fn wait_running(&self, job: &str, count: usize) -> Vec<Allocation> {
        wait_some(&format!("{count} running allocations of {job}"), || {
            let running = self.allocations_in(job, AllocationPhase::Running);
            (running.len() == count && running.iter().all(|one| one.spec.desired == Desired::Run)).then_some(running)
        })
    }

    #[track_caller]
    pub fn wait_node(&self, name: &str, phase: NodePhase) {
        let is_there = || self.find::<Node>(name).is_some_and(|node| node.status.phase == phase);
        wait_for(&format!("node {name} to be {phase:?}"), is_there);
    }

    /// Waits until etcd has gone quiet, then asserts that `orchctl doctor` finds nothing.
    #[track_caller]
    pub fn assert_settles(&self) {
        self.wait_quiet();
        self.orchctl("doctor").ok();
    }
}
