//! Where services can be reached.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use super::meta::resource;

/// One allocation that serves a service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServiceInstance {
    /// The allocation's name.
    pub allocation: String,
    /// Its job's name.
    pub job: String,
    /// Its node's name.
    pub node: String,
    /// Its node's datacenter.
    pub datacenter: String,
    /// Its node's IP address.
    pub address: IpAddr,
    /// The host port, if the service has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// The service's tags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Whether it is a canary that has not been promoted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub canary: bool,
    /// Whether it may be sent requests.
    pub ready: bool,
}

resource! {
    /// The instances of one service, from every job in the namespace that has it. It is derived, and never stored.
    pub struct Endpoints("endpoints", namespaced: true) {
        /// By job and slot. Only those that are ready, unless all were asked for.
        instances: Vec<ServiceInstance>,
    }
}
