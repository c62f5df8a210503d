//! Cordons and drains, which are updates of a node.

use serde_json::Value;

use super::Api;
use super::error::ApiResult;
use super::plain::{Plain, Settled};
use crate::model::{FieldError, Node, ObjectMeta, Resource, Status, decode_object};

impl Plain for Node {
    type Stored = Self;

    fn decode(body: Value) -> Result<Self, Vec<FieldError>> {
        decode_object(body)
    }

    fn settle(&self, _: &Api, metadata: ObjectMeta, stored: Option<&Self>) -> ApiResult<Settled<Self>> {
        let stored = stored.ok_or_else(|| Status::not_found(Self::KIND, &metadata.name))?;
        let mut node = Self::new(metadata, self.spec.clone(), stored.status.clone());
        // Whoever waits for this drain must not see the outcome of an earlier one.
        if node.spec.drain != stored.spec.drain {
            node.status.drain = None;
        }
        Ok(node.into())
    }
}
