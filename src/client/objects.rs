//! Writes that every kind takes, definitions, and events.

use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::http::child;
use super::raw::MERGE_PATCH;
use super::{Client, Error, Query, namespace_of};
use crate::model::{ApplyOutcome, DEFINITION_GROUP, Event, EventType, Resource, Status};
use crate::typed::{Custom, CustomKind};

impl Client {
    /// Creates an object, and returns it as it was stored.
    pub async fn create<R: Resource>(&self, object: &R) -> Result<R, Error> {
        let url = self.collection_url::<R>(Some(namespace_of(object)))?;
        self.call(self.http.post(url).json(object)).await
    }

    /// Replaces an object, but for its status. If it carries a `resourceVersion` and was written since, the answer
    /// is 409.
    pub async fn update<R: Resource>(&self, object: &R) -> Result<R, Error> {
        let url = self.object_url::<R>(namespace_of(object), &object.metadata().name)?;
        self.call(self.http.put(url).json(object)).await
    }

    /// Replaces an object's status and nothing else, under the same rule.
    pub async fn update_status<R: Resource>(&self, object: &R) -> Result<R, Error> {
        self.call(self.http.put(self.operation_url(object, "status")?).json(object)).await
    }

    /// Changes an object by a JSON merge patch: objects are merged, null removes, and lists are replaced whole.
    pub async fn patch<R: Resource>(&self, namespace: &str, name: &str, patch: &Value) -> Result<R, Error> {
        let request = self.http.patch(self.object_url::<R>(namespace, name)?);
        self.call(request.header(CONTENT_TYPE, MERGE_PATCH).json(patch)).await
    }

    /// Creates or updates an object, whatever its `resourceVersion`, as `orchctl apply` does. It keeps the stored
    /// status and finalizers, and writes nothing if nothing differs.
    pub async fn apply_object<R: Resource>(&self, object: &R) -> Result<ApplyOutcome, Error> {
        self.outcome_of(&self.send(self.http.put(self.operation_url(object, "apply")?).json(object)).await?)
    }

    /// Deletes an object. Kinds that have no namespace ignore `namespace`.
    ///
    /// The code is 200 when it is gone, and 202 when it is marked for deletion and finalizers hold it.
    pub async fn delete<R: Resource>(&self, namespace: &str, name: &str) -> Result<Status, Error> {
        self.deletion(self.http.delete(self.object_url::<R>(namespace, name)?)).await
    }

    /// Deletes an object that was read from the cluster. If it was written or replaced since, the answer is 409.
    pub async fn delete_unchanged<R: Resource>(&self, object: &R) -> Result<Status, Error> {
        let metadata = object.metadata();
        let options = json!({"preconditions": {"uid": metadata.uid, "resourceVersion": metadata.resource_version}});
        self.deletion(self.http.delete(self.object_url::<R>(namespace_of(object), &metadata.name)?).json(&options))
            .await
    }

    async fn deletion(&self, request: reqwest::RequestBuilder) -> Result<Status, Error> {
        let answer: Value = self.call(request).await?;
        let Some(finalizers) = answer["metadata"]["finalizers"].as_array() else {
            return serde_json::from_value(answer).map_err(|error| self.bad_answer(error));
        };
        let finalizers: Vec<&str> = finalizers.iter().filter_map(Value::as_str).collect();
        let message = format!("it is marked for deletion, and waits for {}", finalizers.join(", "));
        Ok(Status { status: "Success".into(), ..Status::failure(202, "", message) })
    }

    /// Applies the [definition](Custom::definition) of a custom kind. Its objects can be written from then on.
    pub async fn install<S: CustomKind>(&self) -> Result<ApplyOutcome, Error> {
        let definition = Custom::<S>::definition();
        let name = definition["metadata"]["name"].as_str().unwrap_or_default();
        let path = ["apis", DEFINITION_GROUP, "v1", "customresourcedefinitions", name, "apply"];
        let url = path.into_iter().try_fold(self.base.clone(), child)?;
        self.outcome_of(&self.send(self.http.put(url).json(&definition)).await?)
    }

    /// Records an event about an object.
    pub async fn record_event<R: Resource>(
        &self,
        about: &R,
        event_type: EventType,
        reason: &str,
        message: &str,
    ) -> Result<Event, Error> {
        self.create(&Event::about(about, event_type, reason, message)).await
    }

    /// The events about an object that was read from the cluster, oldest first.
    pub async fn events<R: Resource>(&self, about: &R) -> Result<Vec<Event>, Error> {
        let metadata = about.metadata();
        let query = Query::namespace(namespace_of(about))
            .field("spec.regarding.kind", R::KIND)
            .field("spec.regarding.name", &metadata.name);
        let mut events = self.list::<Event>(&query).await?.items;
        events.retain(|event| event.spec.regarding.uid == metadata.uid);
        events.sort_by_key(|event| (event.metadata.creation_timestamp, event.metadata.resource_version));
        Ok(events)
    }
}
