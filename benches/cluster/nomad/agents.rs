//! Starts Nomad's agents on loopback, and calls the server.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::cleanup::{self, Cgroups};
use crate::harness::{self, Ports, wait_for};

/// Without these settings an agent calls cloud metadata addresses, Consul and an update server.
const QUIET: &str = include_str!("quiet.hcl");

/// One server with durable Raft, and perhaps a client. Dropping it ends and removes all that they made.
pub struct Nomad {
    pub rpc_port: u16,
    http_port: u16,
    http: Client,
    /// The server is the first.
    agents: Vec<Child>,
    cgroups: Option<Cgroups>,
    ports: Ports,
    root: TempDir,
}

impl Nomad {
    /// `settings` is the `server` block.
    pub fn server(mut settings: Value) -> Self {
        let root = TempDir::with_prefix_in("nomad-", std::env::temp_dir().canonicalize().unwrap()).unwrap();
        fs::set_permissions(root.path(), fs::Permissions::from_mode(0o755)).unwrap();
        fs::write(root.path().join("quiet.hcl"), QUIET).unwrap();
        harness::choose_cryptography();
        // A busy server is slow to answer, and that must not lose the run.
        let http = Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(600)).build().unwrap();
        let mut ports = Ports::reserve();
        let (http_port, rpc_port) = (ports.take(), ports.take());
        let mut nomad = Self { rpc_port, http_port, http, agents: Vec::new(), cgroups: None, ports, root };
        settings["enabled"] = true.into();
        settings["bootstrap_expect"] = 1.into();
        nomad.spawn("server", [http_port, rpc_port], settings);
        // It can place nothing until it has a key to sign identities with.
        nomad.wait_until("Nomad's signing key", |nomad| {
            let answer = nomad.request("GET", "/.well-known/jwks.json").send().and_then(|it| it.json::<Value>());
            answer.is_ok_and(|set| set["keys"][0].is_object())
        });
        nomad
    }

    pub fn start_client(&mut self) {
        self.cgroups = Some(Cgroups::before_client());
        let ports = [self.ports.take(), self.ports.take()];
        self.spawn("client", ports, json!({"enabled": true, "servers": [format!("127.0.0.1:{}", self.rpc_port)]}));
        self.wait_until("Nomad's client", |nomad| nomad.ready_nodes() == 1);
    }

    fn spawn(&mut self, role: &str, [http, rpc]: [u16; 2], settings: Value) {
        let ports = json!({"http": http, "rpc": rpc, "serf": self.ports.take()});
        let config = json!({"name": role, "data_dir": self.dir().join(role), "ports": ports, role: settings});
        fs::write(self.dir().join(format!("{role}.json")), config.to_string()).unwrap();
        let log = File::create(self.dir().join(format!("{role}.log"))).unwrap();
        let mut command = Command::new("nomad");
        command.args(["agent", "-config=quiet.hcl", &format!("-config={role}.json")]).current_dir(self.dir());
        // Its plugins keep their sockets in TMPDIR.
        command.env("TMPDIR", self.dir()).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        self.agents.push(command.spawn().expect("cannot run nomad"));
    }

    fn wait_until(&mut self, what: &str, condition: impl Fn(&Self) -> bool) {
        wait_for(what, || {
            assert!(self.agents.iter_mut().all(|agent| agent.try_wait().unwrap().is_none()), "Nomad exited");
            condition(self)
        });
    }

    pub fn dir(&self) -> &Path {
        self.root.path()
    }

    pub fn server_pid(&self) -> u32 {
        self.agents[0].id()
    }

    pub fn client_pid(&self) -> u32 {
        self.agents[1].id()
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.http.request(method.parse().unwrap(), format!("http://127.0.0.1:{}{path}", self.http_port))
    }

    #[track_caller]
    pub fn call(&self, request: RequestBuilder) -> Value {
        let reply = harness::send(request);
        assert_eq!(reply.code, 200, "Nomad answered {}", reply.body);
        reply.body
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.call(self.request("GET", path))).unwrap()
    }

    pub fn ready_nodes(&self) -> usize {
        let is_ready = |node: &&Value| node["Status"] == "ready" && node["Drivers"]["raw_exec"]["Healthy"] == true;
        self.list("/v1/nodes").iter().filter(is_ready).count()
    }
}

impl Drop for Nomad {
    fn drop(&mut self) {
        for mut agent in self.agents.drain(..).rev() {
            // The id of one that has been reaped may be another's by now.
            if matches!(agent.try_wait(), Ok(None)) {
                cleanup::kill_tree(agent.id());
                let _ = agent.wait();
            }
        }
        cleanup::unmount_under(self.dir());
        if let Some(cgroups) = &self.cgroups {
            cgroups.remove(&self.dir().join("client/alloc"));
        }
        for name in ["server.log", "client.log"].into_iter().filter(|_| std::thread::panicking()) {
            let log = fs::read_to_string(self.dir().join(name)).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- Nomad's {name}\n{}", lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}
