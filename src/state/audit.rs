//! The invariants that one snapshot can show, for `orchctl doctor` and for tests.
//!
//! It counts from the records and trusts no running total.

use std::collections::{BTreeMap, BTreeSet};

use super::{Cluster, Current, JobState, NodeState, ObjectKey, Presence, SlotId, Slots, Table};
use crate::model::{AllocationPhase, EvaluationPhase, Exclusive, Finding, Reason, Resources};

/// Every invariant that does not hold.
pub(crate) fn audit(cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Findings::default();
    for (key, why) in cluster.damaged() {
        findings.always("readable values", format!("{key} cannot be read and is left alone: {why}"));
    }
    for (name, node) in cluster.nodes() {
        findings.node(name, node);
    }
    for (key, job) in cluster.jobs() {
        findings.references(key, job);
        if let Some(current) = job.current() {
            let slots = Slots::of(current);
            findings.slots(key, current, &slots);
            findings.status(key, current, &slots);
        }
    }
    findings.definitions(cluster);
    findings.0
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn always(&mut self, invariant: &str, message: String) {
        self.0.push(Finding { invariant: invariant.into(), message, once_settled: false });
    }

    fn once_settled(&mut self, invariant: &str, message: String) {
        self.0.push(Finding { invariant: invariant.into(), message, once_settled: true });
    }

    fn node(&mut self, name: &str, node: &NodeState) {
        let mut used = Resources::NONE;
        let mut given = BTreeSet::new();
        for alloc in node.allocations.values().filter(|alloc| alloc.should_run()) {
            used = used + alloc.spec().resources;
            for exclusive in alloc.spec().exclusives().filter(|exclusive| !given.insert(exclusive.clone())) {
                let (invariant, what) = match exclusive {
                    Exclusive::Port(port) => ("no port twice", format!("port {port}")),
                    Exclusive::Core(core) => ("no core twice", format!("core {core}")),
                    Exclusive::Device(device) => ("no device twice", format!("{} {}", device.0, device.1)),
                };
                self.always(invariant, format!("node {name} has given out {what} twice"));
            }
        }
        if let Some(Resources { cpu, memory }) =
            node.info().map(|info| info.capacity).filter(|capacity| !used.fits_in(*capacity))
        {
            let message = format!(
                "node {name} has {cpu} CPU and {memory}, and {} CPU and {} are reserved",
                used.cpu, used.memory
            );
            self.always("no node overbooked", message);
        }
        if node.presence() == Presence::Gone && !node.allocations.is_empty() {
            self.once_settled(
                "references resolve",
                format!("{} allocations are on node {name}, which is gone", node.allocations.len()),
            );
        }
        for key in &node.stray_reports {
            self.once_settled("references resolve", format!("{key} reports on an allocation that is gone"));
        }
    }

    fn definitions(&mut self, cluster: &Cluster) {
        let mut counts: BTreeMap<(&str, &str), usize> = BTreeMap::new();
        for (key, _) in cluster.scan(Table::Custom, "") {
            *counts.entry((key.part(0), key.part(1))).or_default() += 1;
        }
        for definition in cluster.definitions() {
            counts.remove(&(definition.group.as_str(), definition.names.kind.as_str()));
        }
        for ((group, kind), count) in counts {
            let message = format!("{count} objects under custom/{group}/{kind}/ have no definition: apply it again");
            self.always("references resolve", message);
        }
    }

    fn references(&mut self, key: &ObjectKey, job: &JobState) {
        let uids = (job.allocations.values().map(|alloc| &alloc.spec().job_ref.uid))
            .chain(job.versions.keys().map(|(_, uid)| uid))
            .chain(job.deployments.values().map(|deployment| &deployment.spec.job_ref.uid))
            .chain(job.evaluations.values().map(|evaluation| &evaluation.spec.job_ref.uid))
            .chain(job.events.values().map(|event| &event.spec.regarding.uid).filter(|uid| !uid.is_empty()))
            .chain(job.status.iter().map(|status| &status.metadata.uid))
            .chain(job.ledger.iter().map(|ledger| &ledger.metadata.uid));
        let orphans = uids.filter(|uid| !job.owns(uid)).count();
        if orphans > 0 {
            self.once_settled("references resolve", format!("{orphans} objects belong to a job {key} that is gone"));
        }
        let versions: BTreeSet<u64> =
            job.own_allocations().map(|alloc| alloc.version()).chain(job.job.iter().map(|job| job.version)).collect();
        for version in versions.into_iter().filter(|version| job.version(*version).is_none()) {
            self.once_settled("references resolve", format!("version {version} of job {key} is in use and missing"));
        }
        for phase in [EvaluationPhase::Pending, EvaluationPhase::Blocked] {
            if job.own_evaluations(phase).count() > 1 {
                self.always("one open evaluation", format!("job {key} has more than one {phase:?} evaluation"));
            }
        }
    }

    fn slots(&mut self, key: &ObjectKey, job: Current<'_>, slots: &Slots<'_>) {
        let crowded =
            slots.groups.values().flat_map(BTreeMap::values).filter_map(|slot| slot.canary.and(slot.outgoing));
        for alloc in slots.duplicates.iter().copied().chain(crowded) {
            self.always("no slot doubled", format!("job {key}: {} is one too many in its slot", alloc.label()));
        }
        for alloc in job.state.own_allocations() {
            let cause = &alloc.spec().cause;
            if alloc.spec().replaces.is_some() && (cause.reason == Reason::EmptySlot || cause.message.is_empty()) {
                self.always(
                    "replacements name their cause",
                    format!("job {key}: {} does not say why it was made", alloc.label()),
                );
            }
        }
        if job.spec().job_type.runs_on_every_node() || job.spec().is_parent() || job.is_held() {
            return;
        }

        let blocked = job.state.own_evaluations(EvaluationPhase::Blocked).next();
        let entries = job.state.own_ledger().map_or(&[][..], |ledger| &ledger.entries);
        for group in &job.spec().groups {
            let count = if job.spec().stopped { 0 } else { job.count(group) };
            let is_empty = |id: &SlotId<'_>| {
                let slot = slots.get(&group.name, *id);
                let recorded = entries.iter().any(|entry| entry.group == group.name && id.is_in(entry));
                slot.primary.is_none() && !slot.is_vacating && !recorded
            };
            let empty = (0..count).map(SlotId::Index).filter(is_empty).count();
            if empty > 0 && !blocked.is_some_and(|evaluation| evaluation.status.unplaced.contains_key(&group.name)) {
                self.once_settled(
                    "slots are filled",
                    format!("job {key}: {empty} slots of {} are empty and not blocked", group.name),
                );
            }
            let beyond = slots.in_group(&group.name).filter(|(id, _)| *id >= SlotId::Index(count));
            for alloc in beyond.flat_map(|(_, slot)| slot.holders()).filter(|alloc| alloc.should_run()) {
                self.once_settled(
                    "counts are exact",
                    format!("job {key}: {} is beyond the count of {count}", alloc.label()),
                );
            }
        }
    }

    fn status(&mut self, key: &ObjectKey, job: Current<'_>, slots: &Slots<'_>) {
        let Some(status) = job.status() else {
            return self.once_settled("status agrees", format!("job {key} has no status for its current spec"));
        };
        for (group, summary) in &status.groups {
            let primaries = slots.in_group(group).filter_map(|(_, slot)| slot.primary);
            let running = primaries.filter(|alloc| alloc.phase() == AllocationPhase::Running).count();
            if usize::try_from(summary.running) != Ok(running) {
                self.once_settled(
                    "status agrees",
                    format!("job {key}: status has {} of {group} running, not {running}", summary.running),
                );
            }
        }
    }
}
