//! The cluster's etcd, and direct access to its keys. Keys are given without orch's prefix.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use etcd_client::{Client, GetOptions};
use orch::store::EtcdConfig;
use serde_json::Value;

use super::daemon::Role;
use super::{Daemon, wait_some};

const PREFIX: &str = EtcdConfig::DEFAULT_PREFIX;

/// One etcd member with stock limits. It is also a [`Daemon`]: `cluster.etcd.restart()`.
pub struct Etcd(Daemon);

impl Deref for Etcd {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.0
    }
}

impl Etcd {
    pub(super) fn new(root: &Path, port: u16, peer_port: u16, durable: bool) -> Self {
        let answers = |etcd: &Daemon| read(&etcd.url(), "format", None).is_some();
        let etcd = Daemon::new(Role::Etcd, "etcd", "etcd".into(), port, root, Box::new(answers));
        let peer = format!("http://127.0.0.1:{peer_port}");
        etcd.set_flag("--data-dir", etcd.data_dir.display());
        etcd.set_flag("--listen-client-urls", etcd.url());
        etcd.set_flag("--advertise-client-urls", etcd.url());
        etcd.set_flag("--listen-peer-urls", &peer);
        etcd.set_flag("--initial-advertise-peer-urls", &peer);
        etcd.set_flag("--initial-cluster", format!("default={peer}"));
        etcd.set_flag("--logger", "zap");
        etcd.set_flag("--log-level", "error");
        if !durable {
            // Writes still survive `kill -9`, and tests do not queue for the disk.
            etcd.set_flag("--unsafe-no-fsync", true);
        }
        Self(etcd)
    }

    /// The revision, which every write raises.
    #[track_caller]
    pub fn revision(&self) -> i64 {
        wait_some("etcd to answer", || read(&self.url(), "format", None)).header().unwrap().revision()
    }

    /// The keys that start with `prefix`, and their values. One that is not JSON comes as a string.
    #[track_caller]
    pub fn entries(&self, prefix: &str) -> BTreeMap<String, Value> {
        wait_some("etcd to answer", || entries(&self.url(), prefix))
    }

    #[track_caller]
    pub fn keys(&self, prefix: &str) -> Vec<String> {
        self.entries(prefix).into_keys().collect()
    }

    #[track_caller]
    pub fn get(&self, key: &str) -> Option<Value> {
        self.entries(key).remove(key)
    }

    #[track_caller]
    pub fn put(&self, key: &str, value: impl ToString) {
        let put = async |mut client: Client| client.put(format!("{PREFIX}{key}"), value.to_string(), None).await;
        call(&self.url(), put).expect("etcd took no put");
    }

    #[track_caller]
    pub fn delete(&self, key: &str) {
        let delete = async |mut client: Client| client.delete(format!("{PREFIX}{key}"), None).await;
        call(&self.url(), delete).expect("etcd took no delete");
    }

    /// An `etcdctl` command for this etcd, to give to `run` or `Background::start`. It takes whole keys.
    pub fn etcdctl(&self, args: &[&str]) -> Command {
        let mut command = Command::new("etcdctl");
        command.env("ETCDCTL_API", "3").arg("--endpoints").arg(self.url()).args(args);
        command
    }
}

pub(super) fn entries(url: &str, prefix: &str) -> Option<BTreeMap<String, Value>> {
    let response = read(url, prefix, Some(GetOptions::new().with_prefix()))?;
    let entry = |pair: &etcd_client::KeyValue| {
        let text = String::from_utf8_lossy(pair.value());
        let value = serde_json::from_str(&text).unwrap_or_else(|_| text.into());
        (String::from_utf8_lossy(&pair.key()[PREFIX.len()..]).into(), value)
    };
    Some(response.kvs().iter().map(entry).collect())
}

fn read(url: &str, key: &str, options: Option<GetOptions>) -> Option<etcd_client::GetResponse> {
    call(url, async |client| {
        client.kv_client().max_decoding_message_size(usize::MAX).get(format!("{PREFIX}{key}"), options).await
    })
}

fn call<T>(url: &str, request: impl AsyncFnOnce(Client) -> Result<T, etcd_client::Error>) -> Option<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let answer = async { request(Client::connect([url], None).await?).await };
    runtime.block_on(async { tokio::time::timeout(Duration::from_secs(15), answer).await.ok()?.ok() })
}
