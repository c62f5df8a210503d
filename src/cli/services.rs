//! `services`.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use anyhow::{Result, bail};

use super::output::{self, Exit};
use super::session::Session;
use super::table::{row, table};
use super::text::joined;
use crate::model::{Endpoints, ServiceInstance};

#[derive(clap::Args)]
pub(super) struct Services {
    /// The service whose instances to list
    name: Option<String>,
    /// Also list the instances that are not ready
    #[arg(long, requires = "name")]
    all: bool,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
}

impl Services {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let namespace = (!self.all_namespaces).then(|| session.namespace());
        let services = session.client.all_endpoints(namespace, self.name.as_deref()).await?;
        let lines = match (&self.name, services.first()) {
            (Some(name), None) => bail!("no job in namespace {} has a service {name:?}", session.namespace()),
            (Some(_), Some(service)) => {
                let shown = service.instances.iter().filter(|instance| self.all || instance.ready);
                table("ADDRESS READY JOB ALLOCATION NODE TAGS", shown.map(instance_row))
            }
            (None, _) => table("NAMESPACE NAME READY JOBS", services.iter().map(service_row)),
        };
        output::lines(lines)?;
        Ok(Exit::Success)
    }
}

fn service_row(Endpoints { metadata, instances, .. }: &Endpoints) -> Vec<String> {
    let ready = format!("{}/{}", instances.iter().filter(|instance| instance.ready).count(), instances.len());
    let jobs: BTreeSet<&str> = instances.iter().map(|instance| instance.job.as_str()).collect();
    row![metadata.namespace, metadata.name, ready, joined(jobs, ",")]
}

fn instance_row(instance: &ServiceInstance) -> Vec<String> {
    let ServiceInstance { address, port, ready, job, allocation, node, tags, .. } = instance;
    let address = port.map_or_else(|| address.to_string(), |port| SocketAddr::new(*address, port).to_string());
    row![address, ready, job, allocation.get(..8).unwrap_or(allocation), node, tags.join(",")]
}
