//! Follows etcd. A session registers, lists and watches; at any doubt it ends and the next lists again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use etcd_client::{Compare, CompareOp, GetOptions, Txn, TxnOp, TxnOpResponse};
use futures::FutureExt;

use super::Node;
use super::allocations::Allocations;
use super::registration::RegisterError;
use crate::model::Revision;
use crate::state::{Key, Table};
use crate::store::{Backoff, Etcd, EtcdConfig, Raw, StoreError, format};

/// How often to make sure that a quiet watch has missed nothing.
const PROBE_EVERY: Duration = Duration::from_secs(10);
/// How long the watch has to deliver what a probe has overtaken.
const CATCH_UP: Duration = Duration::from_secs(1);

pub(super) struct Follower<'a> {
    pub node: &'a Arc<Node>,
    pub etcd: &'a Etcd,
    pub config: &'a EtcdConfig,
    pub allocations: &'a mut Allocations,
}

/// The cluster that etcd holds.
struct Cluster {
    uid: String,
    /// The key that says so.
    format: Raw,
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
        self.allocations.listed(&cluster.uid, listed);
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
            let (mut seen, mut is_in_doubt) = (revision, false);
            // Agents that came back together should not go on asking together.
            let first_probe = Instant::now() + PROBE_EVERY.mul_f64(fastrand::f64());
            let mut probes = tokio::time::interval_at(first_probe.into(), PROBE_EVERY);
            probes.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            loop {
                tokio::select! {
                    biased;
                    events = changes.next() => {
                        let mut events = events?;
                        // What has piled up is taken together, so the slower etcd is, the fewer calls it gets.
                        while let Some(more) = changes.next().now_or_never() {
                            events.extend(more?);
                        }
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
                        let was_in_doubt = is_in_doubt;
                        is_in_doubt = !self.is_current(&cluster, &claim, registered, seen).await?;
                        match (was_in_doubt, is_in_doubt) {
                            (true, true) => return Ok("etcd is not as the watch left it, so the agent lists again"),
                            (false, true) => probes.reset_after(CATCH_UP),
                            (_, false) => self.allocations.retry_blocked(),
                        }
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

    /// The current revision, and the cluster that etcd holds at it.
    async fn cluster(&self) -> Result<(Revision, Option<Cluster>), StoreError> {
        let (revision, [raw]) = self.etcd.read([format::KEY]).await?;
        let cluster = raw.map(|raw| format::cluster_uid(&raw).map(|uid| Cluster { uid, format: raw }));
        Ok((revision, cluster.transpose()?))
    }

    /// Not by its UID, which a restore brings back.
    async fn is_same_cluster(&self, listed_at: Revision) -> Result<bool, StoreError> {
        let (_, [raw]) = self.etcd.read([format::KEY]).await?;
        Ok(raw.is_some_and(|raw| raw.revision <= listed_at))
    }

    /// False after a restore, or when the watch has missed something or has yet to deliver it.
    async fn is_current(
        &self,
        cluster: &Cluster,
        claim: &str,
        registered: Revision,
        seen: Revision,
    ) -> Result<bool, StoreError> {
        let (etcd, prefix) = (self.etcd, self.prefix(Table::Allocation));
        let same_cluster = Compare::value(etcd.full_key(format::KEY), CompareOp::Equal, cluster.format.value.clone());
        let guards = [same_cluster, etcd.unchanged(claim, registered), etcd.none_written_since(&prefix, seen)];
        let count = TxnOp::get(etcd.full_key(prefix), Some(GetOptions::new().with_prefix().with_count_only()));
        let answer = etcd.txn(Txn::new().when(guards).and_then([count])).await?;
        let counted = match answer.op_responses().first() {
            Some(TxnOpResponse::Get(answer)) => usize::try_from(answer.count()).ok(),
            _ => None,
        };
        Ok(counted == Some(self.allocations.count()) && answer.header().is_some_and(|it| it.revision() >= seen.0))
    }
}
