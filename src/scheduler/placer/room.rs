//! Whether an instance fits on one node, and which ports, cores and devices it gets there.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Candidate;
use super::taken::{Planned, Taken};
use crate::model::{Exclusive, Group, Pinned, Resources};
use crate::scheduler::filter::{Hardware, Obstacle};
use crate::state::Alloc;

/// What one instance takes.
pub(super) struct Demand<'a> {
    pub group: &'a Group,
    pub resources: Resources,
    hardware: Hardware<'a>,
}

impl<'a> Demand<'a> {
    pub fn of(group: &'a Group) -> Self {
        Self { group, resources: group.resources(), hardware: Hardware::of(group) }
    }

    fn static_ports(&self) -> impl Iterator<Item = (&String, u16)> {
        self.group.ports.iter().filter_map(|port| Some((&port.name, port.fixed?)))
    }

    fn dynamic_ports(&self) -> impl Iterator<Item = &String> {
        self.group.ports.iter().filter(|port| port.fixed.is_none()).map(|port| &port.name)
    }
}

/// A node with what the plan has put there, and without the allocations that are supposed gone.
#[derive(Clone)]
pub(super) struct Room<'r> {
    node: Candidate<'r>,
    planned: Option<&'r Planned<'r>>,
    used: Resources,
    pub vacated: Resources,
    vacated_exclusives: BTreeSet<Exclusive>,
}

impl<'r> Room<'r> {
    /// As a step of this plan may use it. `freeing` is stopped by that step, and counts if it is here.
    pub fn at_present(node: Candidate<'r>, taken: &'r Taken<'r>, freeing: Option<&Alloc>) -> Self {
        let planned = taken.on(node.name);
        let used = node.state.used() + planned.map_or(Resources::NONE, |planned| planned.claimed);
        let mut room = Self { node, planned, used, vacated: Resources::NONE, vacated_exclusives: BTreeSet::new() };
        freeing.into_iter().filter(|alloc| alloc.node() == node.name).for_each(|alloc| room.vacate(alloc));
        room
    }

    /// As it will be once all of the plan has landed.
    pub fn afterwards(node: Candidate<'r>, taken: &'r Taken<'r>, freeing: Option<&Alloc>) -> Self {
        let is_leaving = |alloc: &Alloc| taken.on(node.name).is_some_and(|it| it.leaving.contains_key(alloc.id()));
        let mut room = Self::at_present(node, taken, freeing.filter(|alloc| !is_leaving(alloc)));
        if let Some(planned) = room.planned {
            room.used = node.state.used() + planned.added;
            planned.leaving.values().for_each(|alloc| room.vacate(alloc));
        }
        room
    }

    pub fn vacate(&mut self, alloc: &Alloc) {
        self.vacated = self.vacated + alloc.spec().resources;
        self.vacated_exclusives.extend(alloc.spec().exclusives());
    }

    /// Undoes [`Self::vacate`].
    pub fn occupy(&mut self, alloc: &Alloc) {
        self.vacated = self.vacated - alloc.spec().resources;
        for exclusive in alloc.spec().exclusives() {
            self.vacated_exclusives.remove(&exclusive);
        }
    }

    pub fn load_with(&self, demand: &Demand<'_>) -> Resources {
        self.used + demand.resources - self.vacated
    }

    pub fn check<'a>(&self, demand: &Demand<'a>) -> Result<(), Obstacle<'a>> {
        let info = self.node.info;
        if !self.has(demand.hardware.cores, info.cores.iter().copied().map(Exclusive::Core)) {
            return Err(Obstacle::Cores);
        }
        for (kind, count) in &demand.hardware.devices {
            if !self.has(*count, self.devices(kind).map(|id| Exclusive::device(kind, id))) {
                return Err(Obstacle::Devices(kind));
            }
        }
        match self.load_with(demand) {
            load if load.cpu > info.capacity.cpu => return Err(Obstacle::Cpu),
            load if load.memory > info.capacity.memory => return Err(Obstacle::Memory),
            _ => {}
        }
        if let Some((_, port)) = demand.static_ports().find(|(_, port)| !self.is_free(&Exclusive::Port(*port))) {
            return Err(Obstacle::Port(port));
        }
        let others = info.port_range.ports().filter(|port| demand.static_ports().all(|(_, own)| own != *port));
        self.has(demand.dynamic_ports().count(), others.map(Exclusive::Port))
            .then_some(())
            .ok_or(Obstacle::DynamicPorts)
    }

    /// For an instance that fits. `salt` spreads the choice of dynamic ports.
    pub fn ports(&self, demand: &Demand<'_>, salt: &str) -> BTreeMap<String, u16> {
        let mut ports: BTreeMap<String, u16> = demand.static_ports().map(|(name, port)| (name.clone(), port)).collect();
        for name in demand.dynamic_ports() {
            let range = self.node.info.port_range.ports();
            let mut hasher = DefaultHasher::new();
            (salt, name).hash(&mut hasher);
            let start = (hasher.finish() % range.len() as u64) as usize;
            let rotated = range.clone().skip(start).chain(range.take(start));
            let unchosen = rotated.filter(|port| !ports.values().any(|chosen| chosen == port));
            let port = self.best_first(unchosen, Exclusive::Port).next();
            ports.extend(port.map(|port| (name.clone(), port)));
        }
        ports
    }

    /// For an instance that fits.
    pub fn pinned(&self, demand: &Demand<'_>) -> BTreeMap<String, Pinned> {
        let mut cores = self.best_first(self.node.info.cores.iter().copied(), Exclusive::Core);
        let mut devices = BTreeMap::new();
        let mut by_task = BTreeMap::new();
        for task in &demand.group.tasks {
            let mut pinned = Pinned::default();
            pinned.cores.extend(cores.by_ref().take(task.resources.cores.into()));
            pinned.cores.sort_unstable();
            for (kind, count) in task.resources.devices.iter().filter(|(_, count)| **count > 0) {
                let ids = (devices.entry(kind))
                    .or_insert_with(|| self.best_first(self.devices(kind), move |id| Exclusive::device(kind, id)));
                pinned.devices.insert(kind.clone(), ids.take((*count).into()).cloned().collect());
            }
            if pinned != Pinned::default() {
                by_task.insert(task.name.clone(), pinned);
            }
        }
        by_task
    }

    fn devices(&self, kind: &str) -> std::slice::Iter<'r, String> {
        self.node.info.devices.get(kind).map_or(&[][..], Vec::as_slice).iter()
    }

    fn is_free(&self, exclusive: &Exclusive) -> bool {
        self.node.state.holders(exclusive) == u32::from(self.vacated_exclusives.contains(exclusive))
            && !self.planned.is_some_and(|planned| planned.exclusives.contains(exclusive))
    }

    fn has(&self, count: usize, all: impl Iterator<Item = Exclusive>) -> bool {
        all.filter(|exclusive| self.is_free(exclusive)).take(count).count() == count
    }

    /// The free ones. Those whose holder is still stopping come last: the agent waits for that to end.
    fn best_first<T: Copy>(
        &self,
        all: impl Iterator<Item = T> + Clone,
        name: impl Fn(T) -> Exclusive + Copy,
    ) -> impl Iterator<Item = T> {
        [true, false].into_iter().flat_map(move |idle| {
            all.clone().filter(move |one| {
                let exclusive = name(*one);
                self.node.state.is_idle(&exclusive) == idle && self.is_free(&exclusive)
            })
        })
    }
}
