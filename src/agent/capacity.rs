//! What the allocations that are really running hold. The scheduler counts only what should run, so
//! a new allocation can arrive while the one that it replaces is still stopping.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use crate::model::{Allocation, Resources};

pub(super) struct Capacity {
    total: Resources,
    holders: watch::Sender<BTreeMap<String, Arc<Allocation>>>,
}

impl Capacity {
    pub fn new(total: Resources) -> Self {
        Self { total, holders: watch::Sender::default() }
    }

    /// For an allocation that is running already, whether it fits or not.
    pub fn hold(&self, allocation: &Arc<Allocation>) {
        self.holders.send_modify(|holders| drop(holders.insert(allocation.metadata.name.clone(), allocation.clone())));
    }

    /// Waits until the allocation fits, and tells `waiting` why it does not. One that runs `alone` also waits
    /// for the others of its group.
    pub async fn acquire(&self, allocation: &Arc<Allocation>, alone: bool, waiting: impl Fn(String)) {
        let mut releases = self.holders.subscribe();
        loop {
            let mut obstacle = None;
            self.holders.send_if_modified(|holders| {
                obstacle = self.obstacle(holders, allocation, alone);
                if obstacle.is_none() {
                    holders.insert(allocation.metadata.name.clone(), allocation.clone());
                }
                false
            });
            let Some(obstacle) = obstacle else { return };
            waiting(obstacle);
            let _ = releases.changed().await;
        }
    }

    pub fn release(&self, id: &str) {
        self.holders.send_if_modified(|holders| holders.remove(id).is_some());
    }

    fn obstacle(
        &self,
        holders: &BTreeMap<String, Arc<Allocation>>,
        wanted: &Allocation,
        alone: bool,
    ) -> Option<String> {
        let mut used = wanted.spec.resources;
        for (id, holder) in holders {
            let held = |port: &&u16| holder.spec.ports.values().any(|held| held == *port);
            if let Some(port) = wanted.spec.ports.values().find(held) {
                return Some(format!("waiting for port {port}, which allocation {id} still holds"));
            }
            if let Some(taken) = pinned(wanted).find(|wanted| pinned(holder).any(|held| held == *wanted)) {
                return Some(format!("waiting for {taken}, which allocation {id} still holds"));
            }
            if alone && holder.spec.job_ref.uid == wanted.spec.job_ref.uid && holder.spec.group == wanted.spec.group {
                return Some(format!("waiting for allocation {id} of the same group to end"));
            }
            used = used + holder.spec.resources;
        }
        let (need, total) = (wanted.spec.resources, self.total);
        let lacking = match () {
            () if used.memory > total.memory => format!("{} of the node's {} of memory", need.memory, total.memory),
            () if used.cpu > total.cpu => format!("{} of the node's {} of CPU", need.cpu, total.cpu),
            () => return None,
        };
        Some(format!("waiting for {lacking}, which other allocations still hold"))
    }
}

/// The cores and devices that an allocation has to itself, as a message names them.
fn pinned(allocation: &Allocation) -> impl Iterator<Item = String> {
    allocation.spec.pinned.values().flat_map(|pinned| {
        let devices =
            pinned.devices.iter().flat_map(|(kind, ids)| ids.iter().map(move |id| format!("device {kind} {id}")));
        pinned.cores.iter().map(|core| format!("core {core}")).chain(devices)
    })
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::model::{AllocationSpec, ObjectMeta};

    fn allocation(id: &str, port: u16) -> Arc<Allocation> {
        let spec = AllocationSpec { ports: [("p".into(), port)].into(), ..AllocationSpec::default() };
        Arc::new(Allocation::new(ObjectMeta::named("default", id), spec, None))
    }

    #[test]
    fn an_allocation_waits_for_ports_and_memory_until_they_are_released() {
        for (port, room, reason) in [(1, 2, "port 1, which allocation old"), (2, 1, "300Mi of the node's 300Mi")] {
            let capacity = Capacity::new((0..room).fold(Resources::NONE, |sum, _| sum + Resources::default()));
            capacity.hold(&allocation("old", 1));
            let (new, said) = (allocation("new", port), std::cell::RefCell::new(String::new()));
            let mut acquire = Box::pin(capacity.acquire(&new, false, |why| *said.borrow_mut() = why));
            assert_eq!((&mut acquire).now_or_never(), None);
            assert!(said.borrow().contains(reason), "{said:?}");
            capacity.release("old");
            assert_eq!(acquire.now_or_never(), Some(()));
        }
    }
}
