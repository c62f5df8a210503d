//! Deletes the tokens that have expired. They stop working on time whether or not this runs.

use crate::runtime::{Decision, Outcome, Reconciler, Wake};
use crate::state::{Change, Cluster, Context, Key, ObjectKey, Observed, Table};

pub(crate) struct TokenLoop;

/// The whole key, so that a token is not taken for the node of that name.
fn subject(key: &Key) -> ObjectKey {
    ObjectKey::new("", &key.to_string())
}

impl Reconciler for TokenLoop {
    fn name(&self) -> &'static str {
        "tokens"
    }

    fn start(&self, cluster: &Cluster, wake: &mut Wake<'_>) {
        cluster.scan(Table::Token, "").for_each(|(key, _)| wake.now(&subject(key)));
    }

    fn route(&self, _: &Cluster, observed: &Observed, wake: &mut Wake<'_>) {
        if let (Table::Token, Some(token)) = (observed.table, &observed.new) {
            wake.now(&subject(&token.key()));
        }
    }

    fn reconcile(&self, cluster: &Cluster, subject: &ObjectKey, context: &Context) -> Outcome {
        Ok(match Key::parse(&subject.name).and_then(|key| cluster.token(&key.path)) {
            None => Decision::default(),
            Some(token) if token.expires_at() > context.now => Decision::default().again_at(token.expires_at()),
            Some(token) => Change::default().remove(token.clone()).into(),
        })
    }
}
