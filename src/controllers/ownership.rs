//! Deletes what has lost its owners, and serves the finalizers that are orch's own.

use std::collections::BTreeSet;

use crate::model::{
    CustomObject, DEFINITION_GROUP, DEFINITION_KIND, Definition, Duration, OwnerReference, Timestamp, finalizer,
    group_of,
};
use crate::runtime::{Decision, Outcome, Reconciler, Wake};
use crate::state::{Change, Cluster, Context, Key, ObjectKey, Observed, Owner, Record, Table};

/// A look at an owner may read all its dependents.
const COALESCE: Duration = Duration::from_millis(50);
/// How many of a definition's objects one decision deletes. The next follows at once.
const MOST_AT_ONCE: usize = 256;

pub(crate) struct OwnershipLoop;

fn subject(key: &Key) -> ObjectKey {
    ObjectKey::new("", &key.to_string())
}

fn is_deleted(record: &Record) -> bool {
    record.metadata().deletion_timestamp.is_some()
}

fn is_held_by(record: &Record, finalizer: &str) -> bool {
    is_deleted(record) && record.metadata().finalizers.iter().any(|name| name == finalizer)
}

fn is_definition(record: &Record) -> bool {
    matches!(record, Record::Custom(object) if object.is_definition())
}

impl Reconciler for OwnershipLoop {
    fn name(&self) -> &'static str {
        "ownership"
    }

    fn start(&self, cluster: &Cluster, wake: &mut Wake<'_>) {
        let all = Table::OWNERS.into_iter().flat_map(|table| cluster.scan(table, ""));
        let deleted = all.filter(|(_, record)| is_deleted(record)).map(|(key, _)| key);
        deleted.chain(cluster.owned()).for_each(|key| wake.now(&subject(key)));
    }

    fn route(&self, cluster: &Cluster, observed: &Observed, wake: &mut Wake<'_>) {
        if !Table::OWNERS.contains(&observed.table) {
            return;
        }
        let (old, new) = (observed.old.as_ref(), observed.new.as_ref());
        if let Some(new) = new.filter(|new| is_deleted(new) || !new.owner_references().is_empty()) {
            wake.now(&subject(&new.key()));
        }
        let Some(old) = old else {
            // Owners of a kind that was not known can now be looked for.
            if new.is_some_and(is_definition) {
                cluster.owned().for_each(|key| wake.within(&subject(key), COALESCE));
            }
            return;
        };
        let before = old.metadata();
        let fate_is_same = new.is_some_and(|new| {
            let after = new.metadata();
            (&after.uid, after.deletion_timestamp) == (&before.uid, before.deletion_timestamp)
                && (!is_deleted(new) || after.finalizers == before.finalizers)
        });
        if !fate_is_same {
            cluster.naming(&before.uid).for_each(|key| wake.now(&subject(key)));
        }
        if !fate_is_same || new.is_some_and(|new| new.owner_references() != old.owner_references()) {
            waiting_for(cluster, old).for_each(|waiting| wake.within(&subject(&waiting.key()), COALESCE));
        }
    }

    fn reconcile(&self, cluster: &Cluster, subject: &ObjectKey, context: &Context) -> Outcome {
        let key = Key::parse(&subject.name).filter(|key| !cluster.damaged().contains_key(key));
        let Some(record) = key.and_then(|key| cluster.record(&key)) else { return Ok(Decision::default()) };
        let changes = match follow_owners(cluster, record, context.now) {
            Some(change) => vec![change],
            None if is_deleted(record) => finalize(cluster, record, context.now),
            None => Vec::new(),
        };
        Ok(changes.into_iter().fold(Decision::default(), Decision::with))
    }
}

/// Those whose deletion a record may have held up: its owners, and the definitions of its kind and of theirs.
fn waiting_for<'a>(cluster: &'a Cluster, record: &'a Record) -> impl Iterator<Item = &'a Record> {
    let references = record.owner_references();
    let owners = references.iter().filter_map(move |reference| match cluster.owner(record, reference) {
        Owner::Stored(owner) => Some(owner),
        _ => None,
    });
    let own_kind = if let Record::Custom(object) = record { Some((object.group(), &object.kind)) } else { None };
    let kinds = references.iter().map(|it| (group_of(&it.api_version), &it.kind)).chain(own_kind);
    let definitions = kinds.filter_map(move |(group, kind)| {
        let definition = cluster.definitions().find(|it| it.group == group && it.names.kind == *kind)?;
        cluster.record(&Key::custom(DEFINITION_GROUP, DEFINITION_KIND, "", &definition.name()))
    });
    owners.chain(definitions).filter(|waiting| is_deleted(waiting))
}

/// Deletes an object whose owners are all gone or going. One that stays forgets those that are.
fn follow_owners(cluster: &Cluster, record: &Record, now: Timestamp) -> Option<Change> {
    let (mut guards, mut kept) = (Change::default(), Vec::new());
    let (mut is_orphaned, mut is_waited_for) = (false, false);
    for reference in record.owner_references() {
        match cluster.owner(record, reference) {
            Owner::Gone(key, revision) => guards = guards.guard(key, revision),
            Owner::Stored(owner) if is_held_by(owner, finalizer::ORPHAN) => {
                (guards, is_orphaned) = (guards.relying_on(owner.clone()), true);
            }
            Owner::Stored(owner) if is_held_by(owner, finalizer::FOREGROUND) => {
                (guards, is_waited_for) = (guards.relying_on(owner.clone()), true);
            }
            Owner::Stored(_) | Owner::Unknown => kept.push(reference.clone()),
        }
    }
    if kept.len() == record.owner_references().len() {
        return None;
    }
    let mut next = record.clone();
    if is_orphaned || !kept.is_empty() {
        next.metadata_mut().owner_references = kept;
    } else if is_deleted(record) {
        return None;
    } else {
        next = next.marked_for_deletion(now);
        let has_policy = is_held_by(&next, finalizer::ORPHAN) || is_held_by(&next, finalizer::FOREGROUND);
        if is_waited_for && !has_policy && cluster.dependents_of(record).next().is_some() {
            next.metadata_mut().finalizers.push(finalizer::FOREGROUND.into());
        }
    }
    Some(guards.save(next))
}

/// Takes out those of orch's finalizers whose work is done.
fn finalize(cluster: &Cluster, record: &Record, now: Timestamp) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut next = record.clone();
    next.metadata_mut().finalizers.retain(|name| match (name.as_str(), record) {
        (finalizer::ORPHAN, _) => cluster.dependents_of(record).next().is_some(),
        (finalizer::FOREGROUND, _) => is_blocked(cluster, record),
        (finalizer::DEFINITION, Record::Custom(object)) if object.is_definition() => {
            let Some(definition) = only_definition(cluster, object) else { return false };
            let deleting = |object: &Record| {
                Change::default().relying_on(record.clone()).save(object.clone().marked_for_deletion(now))
            };
            let objects = cluster.scan(Table::Custom, &key_prefix(definition));
            let alive = objects.filter(|(key, object)| !is_deleted(object) && !cluster.damaged().contains_key(key));
            changes = alive.take(MOST_AT_ONCE).map(|(_, object)| deleting(object)).collect();
            is_in_use(cluster, definition)
        }
        _ => true,
    });
    if changes.is_empty() && (next.metadata() != record.metadata() || next.metadata().is_finalized()) {
        changes.push(Change::default().save(next));
    }
    changes
}

/// Whether a deletion in the foreground must go on waiting.
fn is_blocked(cluster: &Cluster, owner: &Record) -> bool {
    // In a cycle each would wait for the next for ever, so none waits for one that waits for it.
    let (mut waiting, mut unvisited) = (BTreeSet::from([owner.key()]), vec![owner]);
    while let Some(record) = unvisited.pop() {
        for reference in record.owner_references().iter().filter(|it| it.block_owner_deletion == Some(true)) {
            match cluster.owner(record, reference) {
                Owner::Stored(above) if is_held_by(above, finalizer::FOREGROUND) && waiting.insert(above.key()) => {
                    unvisited.push(above);
                }
                _ => {}
            }
        }
    }
    cluster.dependents_of(owner).any(|(dependent, reference)| {
        let blocks = reference.block_owner_deletion == Some(true) || has_yet_to_follow(cluster, dependent);
        blocks && !waiting.contains(&dependent.key())
    })
}

fn has_yet_to_follow(cluster: &Cluster, dependent: &Record) -> bool {
    !is_deleted(dependent) && !cluster.damaged().contains_key(&dependent.key())
}

/// What the object defines, unless a write straight into etcd has given another definition the same kind.
fn only_definition<'a>(cluster: &'a Cluster, object: &CustomObject) -> Option<&'a Definition> {
    let own = cluster.definitions().find(|definition| definition.name() == object.metadata.name)?;
    let alike = cluster.definitions().filter(|it| it.group == own.group && it.names.kind == own.names.kind);
    (alike.count() == 1).then_some(own.as_ref())
}

fn key_prefix(definition: &Definition) -> String {
    format!("{}/{}/", definition.group, definition.names.kind)
}

/// Without the definition nobody could tell that its objects are gone, so it also waits for what they owned.
fn is_in_use(cluster: &Cluster, definition: &Definition) -> bool {
    let prefix = key_prefix(definition);
    let is_of_kind = |key: &Key| key.table == Table::Custom && key.path.starts_with(&prefix);
    let lost_such_an_owner = |dependent: &Record| {
        let is_lost =
            |it: &OwnerReference| matches!(cluster.owner(dependent, it), Owner::Gone(key, _) if is_of_kind(&key));
        dependent.owner_references().iter().any(is_lost) && has_yet_to_follow(cluster, dependent)
    };
    cluster.scan(Table::Custom, &prefix).next().is_some()
        || cluster.damaged().keys().any(is_of_kind)
        || cluster.owned().filter_map(|key| cluster.record(key)).any(lost_such_an_owner)
}
