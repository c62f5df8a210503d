//! Finds out what this machine lets the agent enforce.

use std::sync::Arc;
use std::time::Duration;

use nix::sched::{CloneFlags, unshare};
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::thread::CapabilitySet;

use super::cgroups::{Cgroups, Name};
use super::try_control;
use crate::agent::data::DataDir;
use crate::model::{NodeInfo, ability};
use crate::store::Backoff;

/// The means that this machine gives the agent to confine processes. Each error says why one is lacking.
pub(in crate::agent) struct Isolation {
    pub sandbox: Result<(), String>,
    pub user: Result<(), String>,
    pub(super) cgroups: Result<Arc<Cgroups>, String>,
}

impl Isolation {
    /// Also removes the empty cgroups that an earlier agent left.
    pub async fn probe(data: &DataDir, node: &NodeInfo) -> Self {
        let user = has(CapabilitySet::SETUID | CapabilitySet::SETGID | CapabilitySet::CHOWN | CapabilitySet::KILL);
        let sandbox = user.clone().and_then(|()| has(CapabilitySet::SYS_ADMIN | CapabilitySet::SETPCAP));
        // A shim that has only just been started has yet to put its task there.
        let has_shim = |name: &Name| {
            !matches!(try_control(&data.allocation(&name.allocation).task(&name.task), name.run), Ok(None))
        };
        let cgroups = Cgroups::open(&data.root, &node.id, has_shim).map(Arc::new);
        Self { sandbox: sandbox.and_then(|()| try_namespaces()), user, cgroups }
    }

    /// For a node that confines nothing.
    pub fn lacking(why: &str) -> Self {
        Self { sandbox: Err(why.into()), user: Err(why.into()), cgroups: Err(why.into()) }
    }

    /// `sandbox`, `user`, `limits` and `cores`, or why not.
    pub fn abilities(&self) -> Vec<(&'static str, Result<(), String>)> {
        vec![
            (ability::SANDBOX, self.sandbox.clone()),
            (ability::USER, self.user.clone()),
            (ability::LIMITS, self.cgroups.clone().map(drop)),
            (ability::CORES, self.cores()),
        ]
    }

    pub(super) fn cores(&self) -> Result<(), String> {
        self.cgroups.clone()?.can_pin()
    }

    /// Removes what an allocation of which there is no record has left.
    pub async fn remove_allocation(&self, id: &str) {
        let all = self.cgroups.iter().flat_map(|cgroups| cgroups.list());
        let names = all.filter(|name| name.allocation == id).collect();
        self.remove(names).await;
    }

    /// Kills what is still in these cgroups, and returns when they are gone.
    pub(super) async fn remove(&self, names: Vec<Name>) {
        let Ok(cgroups) = &self.cgroups else { return };
        for name in names {
            let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_secs(5));
            loop {
                let (cgroups, removed) = (cgroups.clone(), name.clone());
                match tokio::task::spawn_blocking(move || cgroups.kill_and_remove(&removed)).await {
                    Ok(Err(error)) if error.kind() == std::io::ErrorKind::ResourceBusy => backoff.wait().await,
                    Ok(Err(error)) => break tracing::warn!("cannot remove the cgroup {name}: {error}"),
                    _ => break,
                }
            }
        }
    }
}

fn has(needed: CapabilitySet) -> Result<(), String> {
    if !rustix::process::geteuid().is_root() {
        return Err("the agent does not run as root".into());
    }
    let held = rustix::thread::capabilities(None).map_err(|error| format!("cannot read its capabilities: {error}"))?;
    let missing: Vec<_> = (needed - held.effective).iter_names().map(|(name, _)| format!("CAP_{name}")).collect();
    if missing.is_empty() { Ok(()) } else { Err(format!("the agent lacks {}", missing.join(", "))) }
}

/// A security policy can forbid them even to root. Namespaces are a thread's own, and these end with theirs.
fn try_namespaces() -> Result<(), String> {
    let attempt = || {
        unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC)?;
        std::io::Result::Ok(mount_change("/", MountPropagationFlags::PRIVATE)?)
    };
    let outcome = std::thread::Builder::new()
        .spawn(attempt)
        .and_then(|thread| thread.join().unwrap_or_else(|_| Err(std::io::ErrorKind::Other.into())));
    outcome.map_err(|error| format!("cannot make namespaces: {error}"))
}
