//! Follows etcd. A session registers, lists and watches; at any doubt it ends and the next lists again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use etcd_client::{Compare, CompareOp, GetOptions, Txn, TxnOp, TxnOpResponse};

use super::Node;
use super::allocations::Allocations;
use super::registration::RegisterError;
use crate::model::Revision;
use crate::state::{Key, Table};
use crate::store::{Backoff, Etcd, EtcdConfig, StoreError, format};

/// How often to make sure that a quiet watch has missed nothing.
const PROBE_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Follower<'a> {
    pub node: &'a Arc<Node>,
    pub etcd: &'a Etcd,
    pub config: &'a EtcdConfig,
    pub allocations: &'a mut Allocations,
}

impl Follower<'_> {
    /// Returns only when the agent cannot have its name in the first place.
    pub async fn run(mut self) -> RegisterError {
        let (mut backoff, mut last_said) = (Backoff::reconnect(), String::new());
        loop {
            let began = Instant::now();
            let why = match self.session().await {
                Ok(why) => why.to_owned(),
                Err(error @ RegisterError::NameTaken { .. }) if !self.node.contact.has_registered() => return error,
                Err(error) => error.to_string(),
            };
            self.node.contact.set_following(false);
            if began.elapsed() > PROBE_EVERY {
                backoff.reset();
                last_said.clear();
            }
            if why != last_said {
                tracing::info!("{why}; any tasks keep running");
                last_said = why;
            }
            backoff.wait().await;
        }
    }

    /// Says why it ended.
    async fn session(&mut self) -> Result<&'static str, RegisterError> {
        let (node, etcd) = (self.node, self.etcd);
        if self.cluster().await?.1.is_none() {
            return Ok("etcd holds no cluster, so the agent waits for a controller to start one");
        }
        let mut docker = node.docker.changes();
        let (lease, registered) = node.contact.register(etcd, self.config, &node.name, node.info()).await?;
        let (revision, Some(cluster)) = self.cluster().await? else { return Ok("etcd was emptied") };

        let (prefix, reports) = (self.prefix(Table::Allocation), self.prefix(Table::Report));
        let (listed, reports) = tokio::try_join!(etcd.list(&prefix, revision), etcd.list(&reports, revision))?;
        node.reporter.listed(&reports);
        self.allocations.listed(&cluster, listed);
        drop(reports);
        self.allocations.reconcile(etcd).await?;
        if !node.contact.listed.is_cancelled() {
            tracing::info!("node {} is registered with etcd at {}", node.name, etcd.endpoints());
            node.contact.listed.cancel();
        }

        let claim = Key::new(Table::NodeLease, &[&node.name]).to_string();
        let (mut changes, mut claims) = tokio::try_join!(etcd.watch(&prefix, revision), etcd.watch(&claim, revision))?;
        node.contact.set_following(true);
        let follow = async {
            let mut seen = revision;
            let mut probes = tokio::time::interval_at((Instant::now() + PROBE_EVERY).into(), PROBE_EVERY);
            probes.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            loop {
                tokio::select! {
                    biased;
                    events = changes.next() => {
                        let events = events?;
                        // Wiping etcd deletes allocations too, and is no order to stop them. A restore, which
                        // begins where there are none, writes them before the rest of their cluster.
                        if (self.allocations.count() == 0 || events.iter().any(|event| event.value.is_none()))
                            && !self.is_same_cluster(revision).await?
                        {
                            return Ok("etcd was emptied");
                        }
                        seen = events.last().map_or(seen, |event| event.revision);
                        events.into_iter().for_each(|event| self.allocations.changed(event));
                    }
                    events = claims.next() => {
                        if events?.iter().any(|event| event.key == claim) {
                            return Ok("the node's key was deleted or replaced, so the agent registers again");
                        }
                    }
                    () = self.allocations.next_cleared() => {}
                    _ = probes.tick() => {
                        if !self.is_current(&cluster, &claim, registered, seen).await? {
                            return Ok("etcd is not as the watch left it, so the agent lists again");
                        }
                        self.allocations.retry_blocked();
                    }
                }
                self.allocations.reconcile(etcd).await?;
            }
        };
        tokio::select! {
            ended = follow => ended,
            () = node.reporter.run(etcd) => Ok("reporting ended"),
            () = lease.lost() => Ok("the node's lease ran out, so the agent registers again"),
            _ = docker.changed() => Ok("the node's drivers changed"),
        }
    }

    fn prefix(&self, table: Table) -> String {
        Key::new(table, &[&self.node.name, ""]).to_string()
    }

    /// The current revision, and the UID of the cluster that etcd holds at it.
    async fn cluster(&self) -> Result<(Revision, Option<String>), StoreError> {
        let (revision, [raw]) = self.etcd.read([format::KEY]).await?;
        Ok((revision, raw.as_ref().map(format::cluster_uid).transpose()?))
    }

    /// Not by its UID, which a restore brings back.
    async fn is_same_cluster(&self, listed_at: Revision) -> Result<bool, StoreError> {
        let (_, [raw]) = self.etcd.read([format::KEY]).await?;
        Ok(raw.is_some_and(|raw| raw.revision <= listed_at))
    }

    /// False after a restore, or when the watch has silently missed something.
    async fn is_current(
        &self,
        cluster: &str,
        claim: &str,
        registered: Revision,
        seen: Revision,
    ) -> Result<bool, StoreError> {
        let prefix = self.etcd.full_key(self.prefix(Table::Allocation));
        let nothing_newer = Compare::mod_revision(prefix.clone(), CompareOp::Less, seen.0 + 1).with_prefix();
        let count = TxnOp::get(prefix, Some(GetOptions::new().with_prefix().with_count_only()));
        let probe = Txn::new().when([nothing_newer, self.etcd.unchanged(claim, registered)]).and_then([count]);
        let counted = match self.etcd.txn(probe).await?.op_responses().first() {
            Some(TxnOpResponse::Get(answer)) => usize::try_from(answer.count()).ok(),
            _ => None,
        };
        let (revision, uid) = self.cluster().await?;
        Ok(counted == Some(self.allocations.count()) && revision >= seen && uid.as_deref() == Some(cluster))
    }
}
