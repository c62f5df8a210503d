//! Gives nodes their credentials, at first and again before they expire.

mod options;

use std::sync::Arc;

use axum::extract::{ConnectInfo, State};
use axum::{Extension, Json};
use rcgen::{CertificateSigningRequestParams, PublicKeyData};

pub(crate) use options::EnrolOptions;
pub(super) use options::Registrar;

use super::Api;
use super::access::Caller;
use super::connection::Peer;
use super::error::{ApiError, ApiResult};
use super::target::Target;
use super::write::Written;
use crate::model::{
    Duration, EnrolAnswer, EnrolRequest, Enrolment, Finding, ObjectMeta, Revision, Status, check_node_name, identity,
};
use crate::net::pki::{Profile, Usage, subject_of};
use crate::net::tls::{Subject, sha256};
use crate::state::{Change, Cluster, Key, Record, Table};
use crate::store::clock;

/// The only host in a node's certificate, for clients that must check one. With its own it could pose as the API.
const AGENT_HOST: &str = "agent.orch";
/// How long a name stays taken when its node does not register.
const RESERVED_FOR: Duration = Duration::from_secs(3600);
const LONGEST_BETWEEN_CHECKS: Duration = Duration::from_secs(300);

/// `GET /ca.crt`.
pub(super) async fn authorities(State(api): State<Arc<Api>>) -> ApiResult<String> {
    let tls = api.tls.as_ref().ok_or_else(|| ApiError::new(404, "NotFound", "this controller runs without --tls"))?;
    Ok(tls.authorities())
}

pub(super) async fn serve(
    State(api): State<Arc<Api>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    Extension(caller): Extension<Caller>,
    target: Target,
    written: Written,
) -> ApiResult<Json<EnrolAnswer>> {
    let (Some(registrar), Some(tls)) = (&api.registrar, &api.tls) else {
        return Err(ApiError::new(501, "NotImplemented", "this controller enrols no nodes: it has no --signer"));
    };
    let (node, request) = (target.name.as_str(), written.arguments::<EnrolRequest>(&target)?);
    check_node_name(node).map_err(|why| ApiError::bad_request(format!("the node's name: {why}")))?;
    let key = CertificateSigningRequestParams::from_pem(&request.csr)
        .map_err(|error| ApiError::bad_request(format!("csr is no signing request in PEM: {error}")))?
        .public_key;
    let broken = |error: anyhow::Error| ApiError::new(500, "InternalError", format!("{error:#}"));
    let (authority, etcd_tls) = (registrar.authority().map_err(broken)?, registrar.etcd_tls().map_err(broken)?);

    let (name, key_hash) = (identity::of_node(node), sha256(key.der_bytes()));
    api.mirror.sync(&api.etcd).await?;
    match peer.subject.as_deref().filter(|_| caller.node().is_some()) {
        Some(subject) => {
            check_agent(&api, &api.mirror.cluster.read(), node, Some(subject))?;
            if subject.key_hash != key_hash {
                return Err(ApiError::new(403, "Forbidden", "a node keeps its key: for another, it must join again"));
            }
        }
        None => {
            let may_replace = caller.only_node.as_deref() == Some(node) || caller.is_admin(&api.mirror.cluster.read());
            admit(&api, node, &key_hash, may_replace).await?;
        }
    }

    let is_current = subject_of(&request.certificate).is_some_and(|subject| subject.name == name)
        && authority.stands_by(&request.certificate, &key, registrar.lifetime.into());
    let certificate = if is_current {
        request.certificate
    } else {
        let hosts = [AGENT_HOST.to_owned()];
        let profile =
            Profile { name: &name, usage: Usage::ClientAndServer(&hosts), lifetime: registrar.lifetime.into() };
        let certificate = authority.issue(&profile, &key).map_err(broken)?;
        tracing::info!("issued a certificate to node {node} at {}, for the key {key_hash}", peer.address.ip());
        certificate
    };
    Ok(Json(EnrolAnswer {
        certificate,
        authorities: tls.authorities(),
        addresses: registrar.addresses.clone(),
        etcd_tls,
        check_after: Duration::from_millis(registrar.lifetime.as_millis() / 10).min(LONGEST_BETWEEN_CHECKS),
    }))
}

/// Refuses a caller who is not that node's agent. Where nodes are enrolled, a certificate counts only while its key does.
pub(super) fn check_agent(api: &Api, cluster: &Cluster, node: &str, caller: Option<&Subject>) -> ApiResult<()> {
    if api.tls.is_none() {
        return Ok(());
    }
    let Some(caller) = caller.filter(|caller| identity::node_of(&caller.name) == Some(node)) else {
        return Err(ApiError::new(403, "Forbidden", format!("only the agent of node {node} may ask that")));
    };
    if api.registrar.is_some() && enrolment(cluster, node).is_none_or(|known| known.key_hash != caller.key_hash) {
        let why = format!(
            "node {node} was deleted, is newer than a restored backup, or has joined with another key: {}",
            how_to_enrol_again(node)
        );
        return Err(ApiError::new(403, "Forbidden", why));
    }
    Ok(())
}

fn how_to_enrol_again(node: &str) -> String {
    format!(
        "to enrol it again, remove credentials/cluster.json from its data folder, and run there, with its --data-dir, \
         the command that `orchctl create token --enrol --node {node}` prints"
    )
}

/// Nodes that are given work, but neither secrets nor new credentials.
pub(super) fn audit(api: &Api) -> Vec<Finding> {
    if api.registrar.is_none() {
        return Vec::new();
    }
    let cluster = api.mirror.cluster.read();
    let leased = cluster.nodes().iter().filter(|(_, state)| state.lease.is_some());
    let finding = |node: &str| Finding {
        invariant: "nodes are enrolled".into(),
        message: format!("node {node} has no enrolment, so it gets no secrets: {}", how_to_enrol_again(node)),
        once_settled: true,
    };
    leased.filter(|(node, _)| enrolment(&cluster, node).is_none()).map(|(node, _)| finding(node)).collect()
}

pub(super) fn enrolment<'a>(cluster: &'a Cluster, node: &str) -> Option<&'a Enrolment> {
    match cluster.record(&Key::new(Table::Enrolment, &[node]))? {
        Record::Enrolment(enrolment) => Some(enrolment),
        _ => None,
    }
}

/// Makes that key the node's.
async fn admit(api: &Api, node: &str, key_hash: &str, may_replace: bool) -> ApiResult<()> {
    let (key, now) = (Key::new(Table::Enrolment, &[node]), clock::now());
    let over = {
        let cluster = api.mirror.cluster.read();
        if let Some(why) = cluster.damaged().get(&key) {
            return Err(ApiError::damaged(&key, why));
        }
        let known = enrolment(&cluster, node);
        if known.is_some_and(|known| known.key_hash == key_hash) {
            return Ok(());
        }
        let exists =
            cluster.node(node).is_some_and(|it| it.record.is_some() || it.lease.is_some() || !it.damaged.is_empty());
        let is_reserved = known.is_some_and(|known| now.since(known.metadata.creation_timestamp) < RESERVED_FOR);
        if (exists || is_reserved) && !may_replace {
            let why = format!(
                "the node name {node:?} is taken: choose another with --name, run `orchctl delete node {node}`, or use a \
                 token from `orchctl create token --enrol --node {node}`"
            );
            return Err(ApiError::new(409, "AlreadyExists", why));
        }
        known.map_or(Revision::ABSENT, |known| known.metadata.resource_version)
    };
    let record = Enrolment::new(ObjectMeta::named("", node).created_at(now), key_hash.into());
    match api.commit(&Change::default().guard(key, over).put(record), Vec::new()).await? {
        Some(_) => Ok(()),
        None => Err(Status::conflict(format!("another machine has just joined as node {node}")).into()),
    }
}
