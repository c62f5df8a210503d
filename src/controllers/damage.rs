//! Keeps one event for each value in etcd that cannot be read, for as long as that is so.

use std::collections::BTreeMap;

use crate::model::{DEFAULT_NAMESPACE, Duration, Event, EventSpec, EventType, ObjectMeta, Regarding};
use crate::runtime::{Decision, Outcome, Reconciler, Wake};
use crate::state::{Change, Cluster, Context, Key, ObjectKey, Observed, Record, Table, digest};

const COALESCE: Duration = Duration::from_millis(100);
/// Damage on a larger scale must not fill etcd with events as well. `orchctl doctor` names every key.
const MOST_EVENTS: usize = 1000;

pub(crate) struct DamageLoop;

fn subject() -> ObjectKey {
    ObjectKey::new("", "damaged/keys")
}

/// The key decides the name, so no leader can announce it a second time.
fn event_name(key: &Key) -> String {
    format!("{}{}", Event::DAMAGE_PREFIX, digest(&key.to_string()))
}

/// Whether it names a key that is still damaged.
pub(super) fn is_current(cluster: &Cluster, event: &Event) -> bool {
    event.is_about_damage() && cluster.damaged().keys().any(|key| event_name(key) == event.metadata.name)
}

impl Reconciler for DamageLoop {
    fn name(&self) -> &'static str {
        "damage"
    }

    /// Also called whenever a key is mended.
    fn start(&self, _: &Cluster, wake: &mut Wake<'_>) {
        wake.within(&subject(), COALESCE);
    }

    fn route(&self, _: &Cluster, observed: &Observed, wake: &mut Wake<'_>) {
        if observed.damaged || matches!(&observed.old, Some(Record::Event(event)) if event.is_about_damage()) {
            wake.within(&subject(), COALESCE);
        }
    }

    fn reconcile(&self, cluster: &Cluster, _: &ObjectKey, context: &Context) -> Outcome {
        let mut unannounced: BTreeMap<String, &Key> =
            cluster.damaged().keys().map(|key| (event_name(key), key)).collect();
        let (mut changes, mut room) = (Vec::new(), MOST_EVENTS);
        for (_, record) in cluster.scan(Table::Event, &format!("{DEFAULT_NAMESPACE}/{}", Event::DAMAGE_PREFIX)) {
            if unannounced.remove(&record.metadata().name).is_some() {
                room = room.saturating_sub(1);
            } else if matches!(record, Record::Event(event) if event.is_about_damage()) {
                changes.push(Change::default().remove(record.clone()));
            }
        }
        let announcements = unannounced.into_iter().take(room).map(|(name, key)| announcement(name, key, context));
        changes.extend(announcements.map(|event| Change::default().update(event)));
        Ok(changes.into_iter().fold(Decision::default(), Decision::with))
    }
}

/// It leaves the decoder's reason out, since that may quote a secret.
fn announcement(name: String, key: &Key, context: &Context) -> Event {
    let key: String = key.to_string().escape_debug().take(1024).collect();
    let message = format!("{key} cannot be read and is left alone; `orchctl doctor` says why");
    let regarding = Regarding::new("", Event::DAMAGE_KIND, &ObjectMeta::named("", key));
    let spec = EventSpec { regarding, event_type: EventType::Warning, reason: "Damaged".into(), message };
    Event::new(ObjectMeta::named(DEFAULT_NAMESPACE, name).created_at(context.now), spec)
}
