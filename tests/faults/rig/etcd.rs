//! The harness's own calls to etcd.

use std::process::Command;
use std::time::Duration;

use etcd_client::{Client, Error};

use super::network::{Host, MEMBERS};
use super::sandbox::output;
use crate::harness::wait_some;

pub fn call_member<T>(member: Host, request: impl AsyncFnOnce(Client) -> Result<T, Error>) -> Option<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let answer = async { request(Client::connect([member.url()], None).await?).await };
    runtime.block_on(async { tokio::time::timeout(Duration::from_secs(3), answer).await.ok()?.ok() })
}

/// Asks one member after another until one answers.
#[track_caller]
pub fn call<T>(request: impl AsyncFn(Client) -> Result<T, Error>) -> T {
    wait_some("etcd to answer", || MEMBERS.into_iter().find_map(|member| call_member(member, &request)))
}

#[track_caller]
pub fn revision() -> i64 {
    call(async |mut client| client.get("none", None).await).header().unwrap().revision()
}

/// The member that leads etcd.
#[track_caller]
pub fn leading_member() -> Host {
    let leads = |member: &Host| {
        let status = call_member(*member, async |mut client| client.status().await);
        status.is_some_and(|status| status.header().unwrap().member_id() == status.leader())
    };
    wait_some("etcd to have a leader", || MEMBERS.into_iter().find(leads))
}

#[track_caller]
pub fn compact(revision: i64) {
    let options = || Some(etcd_client::CompactionOptions::new().with_physical());
    call(async |mut client| match client.compact(revision, options()).await {
        Err(error) if !error.to_string().contains("has been compacted") => Err(error),
        _ => Ok(()),
    });
}

#[track_caller]
pub fn etcdctl(member: Host, args: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> String {
    let mut command = Command::new("etcdctl");
    output(command.env("ETCDCTL_API", "3").args(["--command-timeout=30s", "--endpoints", &member.url()]).args(args))
}
