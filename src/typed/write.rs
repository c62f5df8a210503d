//! Changes to objects of your own kinds, under the rules that the API keeps for metadata, and events about any.

use super::kinds::{Place, definition_key};
use super::{Custom, CustomKind, ObjectError};
use crate::model::{
    Condition, CustomObject, DEFAULT_NAMESPACE, Definition, Event, EventSpec, EventType, ObjectMeta, Regarding,
    Resource, Revision, decode_custom,
};
use crate::state::{Change, Cluster, Context, Key, Record, Table};

impl Context {
    /// Creates an object, unless its name is taken by then, or its namespace or definition is going.
    pub fn create<S: CustomKind>(&self, cluster: &Cluster, object: &Custom<S>) -> Result<Change, ObjectError> {
        let refuse = |why: String| refusal(object, why);
        let namespace = match object.metadata.namespace.as_str() {
            _ if !S::NAMESPACED => "",
            "" => DEFAULT_NAMESPACE,
            namespace => namespace,
        };
        let mut new = object.untyped().map_err(refuse)?;
        let metadata = ObjectMeta::named(namespace, &object.metadata.name).created_at(self.now);
        new.metadata = ObjectMeta { uid: self.new_id(), generation: 1, ..metadata.rewritten(&object.metadata) };
        check(&new).map_err(refuse)?;

        Place::within::<Custom<S>>(cluster);
        let new = Record::from(new);
        if cluster.record(&new.key()).is_some() || cluster.damaged().contains_key(&new.key()) {
            return Err(refuse("it already exists".into()));
        }
        let definition = definition_key::<Custom<S>>();
        let is_standard = Definition::standard().iter().any(|it| it.name() == definition.part(3));
        let needs = [
            (!is_standard).then_some(("definition", definition)),
            S::NAMESPACED.then(|| ("namespace", Key::new(Table::Namespace, &[namespace]))),
        ];
        let change = Change::default().guard(new.key(), Revision::ABSENT).put(new);
        needs.into_iter().flatten().try_fold(change, |change, (what, key)| {
            let alive = cluster.record(&key).filter(|it| it.metadata().deletion_timestamp.is_none());
            let alive = alive.ok_or_else(|| refuse(format!("its {what} is missing or being deleted")))?;
            Ok(change.guard(key, alive.revision()))
        })
    }

    /// Writes the edits made to an object since it was read, unless the stored one has changed by then: its spec,
    /// status, labels, annotations, owners and finalizers. Without edits the change is empty, and writes nothing.
    ///
    /// Taking the last finalizer off an object that is being deleted deletes it.
    pub fn update<S: CustomKind>(&self, object: &Custom<S>) -> Result<Change, ObjectError> {
        let refuse = |why: String| refusal(object, why);
        let old = stored(object)?;
        if (&object.metadata.namespace, &object.metadata.name) != (&old.metadata.namespace, &old.metadata.name) {
            return Err(refuse(format!("it was read as {:?}, and cannot be renamed", old.metadata.name)));
        }
        let fields = object.untyped().map_err(refuse)?.fields;
        let mut new = CustomObject { metadata: old.metadata.rewritten(&object.metadata), fields, ..old.clone() };
        if new == *old {
            return Ok(Change::default());
        }
        let adds_finalizer = new.metadata.finalizers.iter().any(|name| !old.metadata.finalizers.contains(name));
        if adds_finalizer && old.metadata.deletion_timestamp.is_some() {
            return Err(refuse("no finalizer can be added while it is being deleted".into()));
        }
        // Whatever else is wrong with an object, it can be let go.
        let rest = ObjectMeta { finalizers: old.metadata.finalizers.clone(), ..new.metadata.clone() };
        if adds_finalizer || rest != old.metadata || new.fields != old.fields {
            check(&new).map_err(refuse)?;
        }
        new.metadata.generation += u64::from(new.differs_in_spec(old, true));
        Ok(Change::default().save(new))
    }

    /// Deletes an object, or marks it for deletion while it has finalizers, unless it has changed since it was read.
    pub fn delete<S: CustomKind>(&self, object: &Custom<S>) -> Result<Change, ObjectError> {
        let old = stored(object)?;
        Ok(match old.metadata.deletion_timestamp {
            Some(_) => Change::default(),
            None => Change::default().save(Record::from(old.clone()).marked_for_deletion(self.now)),
        })
    }

    /// Records an event about an object. Join it to the change that it tells of with [`Change::and`]: alone it would
    /// be recorded again at every look.
    pub fn record_event<R: Resource>(&self, about: &R, event_type: EventType, reason: &str, message: &str) -> Change {
        let mut event = Event::about(about, event_type, reason, message);
        event.metadata = self.new_metadata(&event.metadata.namespace);
        Change::default().put(event)
    }

    /// Sets an object's condition of one type. Its transition time moves only when its truth does.
    pub fn set_condition(
        &self,
        conditions: &mut Vec<Condition>,
        of: &ObjectMeta,
        condition_type: &str,
        is_true: bool,
        reason: &str,
        message: &str,
    ) {
        let mut new = Condition {
            condition_type: condition_type.into(),
            status: if is_true { "True" } else { "False" }.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: self.now,
            observed_generation: of.generation,
        };
        match conditions.iter_mut().find(|old| old.condition_type == condition_type) {
            Some(old) => {
                if old.status == new.status {
                    new.last_transition_time = old.last_transition_time;
                }
                *old = new;
            }
            None => conditions.push(new),
        }
    }
}

impl Event {
    /// It has no name yet.
    pub(crate) fn about<R: Resource>(object: &R, event_type: EventType, reason: &str, message: &str) -> Self {
        let metadata = object.metadata();
        let namespace = if metadata.namespace.is_empty() { DEFAULT_NAMESPACE } else { &metadata.namespace };
        let regarding = Regarding::new(R::API_VERSION, R::KIND, metadata);
        let message = message[..message.floor_char_boundary(EventSpec::LONGEST_MESSAGE)].into();
        Self::new(ObjectMeta::named(namespace, ""), EventSpec { regarding, event_type, reason: reason.into(), message })
    }
}

fn refusal<S: CustomKind>(object: &Custom<S>, why: String) -> ObjectError {
    let ObjectMeta { namespace, name, .. } = &object.metadata;
    ObjectError::new::<Custom<S>>(namespace, name, format!("cannot be written: {why}"))
}

fn stored<S: CustomKind>(object: &Custom<S>) -> Result<&CustomObject, ObjectError> {
    let stored = object.stored.as_ref().filter(|stored| stored.metadata.resource_version != Revision::ABSENT);
    stored.ok_or_else(|| refusal(object, "it was not read from the cluster".into()))
}

/// The API's checks of metadata, size and nesting.
fn check(object: &CustomObject) -> Result<(), String> {
    let mistakes = decode_custom(serde_json::json!(object)).err().unwrap_or_default();
    if mistakes.is_empty() {
        return Ok(());
    }
    Err(mistakes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
}
