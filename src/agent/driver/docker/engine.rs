//! The connection to Docker, whose engine may come and go.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use bollard::query_parameters::{ListContainersOptions, RemoveContainerOptions};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::agent::data::DataDir;
use crate::agent::driver::{NOT_ENABLED, root_cause};

pub(super) const NODE_LABEL: &str = "io.orch.node-id";
pub(super) const ALLOCATION_LABEL: &str = "io.orch.allocation";
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_EVERY: Duration = Duration::from_secs(3);
const PROBES_PER_SWEEP: u32 = 20;

pub(in crate::agent) struct Engine {
    /// `None` when the driver is not enabled.
    host: Option<String>,
    /// A client, or why there is none.
    state: watch::Sender<Result<Docker, String>>,
    /// Allocations without a record, whose containers could not be looked for while the engine was away.
    unrecorded: Mutex<BTreeSet<String>>,
}

impl Engine {
    pub async fn new(enabled: bool) -> Self {
        let host = std::env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty());
        let host = enabled.then(|| host.unwrap_or_else(|| "unix:///var/run/docker.sock".into()));
        let state = match &host {
            Some(host) => connect(host).await,
            None => Err(NOT_ENABLED.into()),
        };
        Self { host, state: watch::Sender::new(state), unrecorded: Mutex::default() }
    }

    pub fn client(&self) -> Result<Docker, String> {
        self.state.borrow().clone()
    }

    /// Fires when the engine comes or goes.
    pub fn changes(&self) -> watch::Receiver<Result<Docker, String>> {
        self.state.subscribe()
    }

    /// Keeps track of the engine, and removes this node's containers that belong to no allocation. Never returns.
    pub async fn monitor(&self, data: &DataDir) {
        let Some(host) = &self.host else { return std::future::pending().await };
        let mut until_sweep = 0;
        loop {
            match self.client() {
                Ok(docker) if until_sweep == 0 => {
                    let orphaned = |id: &str| !data.allocation(id).exists() || self.unrecorded.lock().contains(id);
                    remove_labelled(&docker, NODE_LABEL, &data.node_id, orphaned).await;
                    self.unrecorded.lock().retain(|id| data.allocation(id).exists());
                    until_sweep = PROBES_PER_SWEEP;
                }
                Ok(_) => until_sweep -= 1,
                Err(_) => until_sweep = 0,
            }
            tokio::time::sleep(PROBE_EVERY).await;
            let found = connect(host).await;
            self.state.send_if_modified(|state| {
                let changed = state.is_ok() != found.is_ok();
                match &found {
                    Ok(_) if changed => tracing::info!("Docker is available"),
                    Err(why) if changed => tracing::warn!("{why}"),
                    _ => {}
                }
                // A failure's wording can vary from try to try, and the node's key should not.
                if changed || found.is_ok() {
                    *state = found;
                }
                changed
            });
        }
    }

    pub async fn remove_allocation(&self, id: &str) {
        self.unrecorded.lock().extend(self.host.as_ref().map(|_| id.to_owned()));
        if let Ok(docker) = self.client() {
            remove_labelled(&docker, ALLOCATION_LABEL, id, |_| true).await;
        }
    }
}

async fn connect(host: &str) -> Result<Docker, String> {
    let negotiate = async { Docker::connect_with_host(host)?.negotiate_version().await };
    let answer = tokio::time::timeout(PROBE_TIMEOUT, negotiate).await.unwrap_or(Err(Error::RequestTimeoutError));
    answer.map_err(|error| format!("cannot reach Docker at {host}: {}", root_cause(&error)))
}

async fn remove_labelled(docker: &Docker, label: &str, value: &str, allocation_matches: impl Fn(&str) -> bool) {
    let filters = HashMap::from([("label".to_owned(), vec![format!("{label}={value}")])]);
    let options = ListContainersOptions { all: true, filters: Some(filters), ..Default::default() };
    for container in docker.list_containers(Some(options)).await.unwrap_or_default() {
        let allocation = container.labels.as_ref().and_then(|labels| labels.get(ALLOCATION_LABEL));
        if let (Some(id), Some(allocation)) = (&container.id, allocation.filter(|id| allocation_matches(id))) {
            match remove(docker, id).await {
                Ok(()) => tracing::info!(allocation, "removed a container that nothing accounts for"),
                Err(error) => tracing::warn!(allocation, "cannot remove its container: {error}"),
            }
        }
    }
}

/// With its anonymous volumes. That it has gone already is no error.
pub(super) async fn remove(docker: &Docker, container: &str) -> Result<(), Error> {
    match docker.remove_container(container, Some(RemoveContainerOptions { force: true, v: true, link: false })).await {
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(()),
        result => result,
    }
}
