//! A quota on the one namespace: changing it, and counting its use without the scheduler's code.

use serde_json::json;

use super::ensure;
use super::history::History;
use super::world::{Author, World, pick};
use crate::model::{DEFAULT_NAMESPACE, Namespace, NamespaceSpec, NodeAccess, ObjectMeta, Resources};
use crate::state::{Change, Cluster, Key, Record, Table};

/// Thousandths of a core, bytes and allocations.
pub(super) type Amounts = [u64; 3];

fn amounts(resources: Resources) -> Amounts {
    [resources.cpu.as_millis(), resources.memory.get(), 1]
}

fn sum(one: Amounts, other: Amounts) -> Amounts {
    std::array::from_fn(|index| one[index] + other[index])
}

fn used(cluster: &Cluster) -> Amounts {
    let all = cluster.nodes().values().flat_map(|node| node.allocations.values());
    all.filter(|alloc| alloc.should_run()).map(|alloc| amounts(alloc.spec().resources)).fold([0; 3], sum)
}

fn limits(cluster: &Cluster) -> Amounts {
    let Some(Record::Namespace(namespace)) = cluster.record(&key()) else { return [u64::MAX; 3] };
    let quota = namespace.spec.quota;
    [quota.cpu.map(|it| it.as_millis()), quota.memory.map(|it| it.get()), quota.allocations.map(u64::from)]
        .map(|limit| limit.unwrap_or(u64::MAX))
}

pub(super) fn key() -> Key {
    Key::new(Table::Namespace, &[DEFAULT_NAMESPACE])
}

pub(super) fn has_quota_for(cluster: &Cluster, resources: Resources) -> bool {
    std::iter::zip(sum(used(cluster), amounts(resources)), limits(cluster)).all(|(total, limit)| total <= limit)
}

/// `before` is the use after the commit before.
pub(super) fn check_quota(cluster: &Cluster, before: &mut Amounts, history: &mut History) {
    let (now, limits) = (used(cluster), limits(cluster));
    let is_kept = (0..3).all(|index| now[index] <= before[index].max(limits[index]));
    ensure!(is_kept, "use never grows past a quota", "it went from {before:?} to {now:?}, under {limits:?}");
    if now[2] > before[2] && now[2] == limits[2] {
        history.count("quotas filled to the last allocation");
    }
    *before = now;
}

impl World {
    pub(super) fn set_quota(&mut self) {
        let quota = json!({
            "cpu": pick(&mut self.rng, &[None, None, Some("500m"), Some("1500m")]),
            "allocations": pick(&mut self.rng, &[None, Some(0), Some(2), Some(4), Some(7)]),
        });
        self.note(|| format!("SET THE QUOTA {quota}"));
        let spec = NamespaceSpec { allow: NodeAccess::ALL, quota: serde_json::from_value(quota).unwrap() };
        let namespace = Namespace::new(ObjectMeta::named("", DEFAULT_NAMESPACE), spec, None);
        self.write(Author::Api, Change::default().put(namespace));
    }
}
