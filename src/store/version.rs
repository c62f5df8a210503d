//! Whether etcd is new enough to hold its users to their roles.

use std::time::Duration;

use semver::Version;
use serde::Deserialize;

use super::etcd::CALL_TIMEOUT;
use super::{Backoff, EtcdConfig};
use crate::net::tls::{Credentials, Trust};

#[derive(Deserialize)]
struct Versions {
    etcdserver: String,
}

/// Ends when each member has answered, and at once when etcd is reached without TLS. It asks by HTTP, as many
/// versions keep the gRPC status for root.
pub(crate) async fn warn_of_weak_roles(config: EtcdConfig) {
    let client = config.tls.as_deref().and_then(|folder| {
        let tls = Credentials::open(folder).ok()?.client_config(Trust::Host).ok()?;
        crate::net::tls_client(tls).timeout(CALL_TIMEOUT).build().ok()
    });
    let Some(client) = client else { return };
    futures::future::join_all(config.endpoints.iter().map(|member| check(&client, member))).await;
}

async fn check(client: &reqwest::Client, member: &str) {
    let url = format!("https://{}/version", member.trim_start_matches("https://").trim_end_matches('/'));
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(30));
    let answer = loop {
        match client.get(&url).send().await {
            Ok(answer) => break answer.json::<Versions>().await,
            Err(error) => tracing::debug!("cannot ask etcd at {member} for its version: {error}"),
        }
        backoff.wait().await;
    };
    let gap = "before 3.5.30 and 3.6.11 an agent's etcd credential can get around its role, and take over the cluster";
    match answer.ok().and_then(|versions| Version::parse(&versions.etcdserver).ok()) {
        Some(version) if enforces_roles(&version) => {}
        Some(version) => tracing::warn!("etcd at {member} is version {version}: {gap}"),
        None => tracing::warn!("etcd at {member} does not tell its version: {gap}"),
    }
}

fn enforces_roles(version: &Version) -> bool {
    let first_sound = if (version.major, version.minor) == (3, 5) { (5, 30) } else { (6, 11) };
    *version >= Version::new(3, first_sound.0, first_sound.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roles_hold_from_3_5_30_and_3_6_11() {
        let holds = |version| enforces_roles(&Version::parse(version).unwrap());
        assert!(["3.5.30", "3.5.33", "3.6.11", "3.7.0", "4.0.0"].into_iter().all(holds));
        assert!(!["3.4.45", "3.5.29", "3.6.0", "3.6.10", "3.6.11-rc.0"].into_iter().any(holds));
    }
}
