//! How a node gets and keeps its credentials.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Duration;
use super::meta::resource;

/// Where a controller serves the CAs that it trusts, to anybody.
pub(crate) const AUTHORITIES_PATH: &str = "/ca.crt";

resource! {
    /// Which key stands for a node. Unlike the node's lease, no agent can write it.
    pub(crate) struct Enrolment("enrolments", namespaced: false) {
        /// The SHA-256 of the public key.
        key_hash: String,
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EnrolRequest {
    /// A signing request in PEM, of which only the key counts.
    pub csr: String,
    /// The certificate that the node has, which it keeps until another is due.
    #[serde(default)]
    pub certificate: String,
}

/// It holds a private key, so it has no `Debug`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EnrolAnswer {
    pub certificate: String,
    pub authorities: String,
    pub addresses: ClusterAddresses,
    /// Absent when etcd is reached without TLS.
    pub etcd_tls: Option<TlsFiles>,
    /// When to ask again.
    pub check_after: Duration,
}

/// How an agent reaches its cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterAddresses {
    pub etcd: Vec<String>,
    pub etcd_prefix: String,
    /// When empty, agents use what the controllers list in etcd.
    pub servers: Vec<String>,
}

/// What a TLS folder holds, in PEM.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct TlsFiles {
    pub authorities: String,
    pub certificate: String,
    pub key: String,
}
