//! From a task's spec to what the engine is asked to create.

use std::collections::{BTreeMap, HashMap};

use bollard::models::{
    ContainerCreateBody, DeviceMapping, HostConfig, HostConfigLogConfig, PortBinding, ResourcesUlimits,
};

use super::engine::{ALLOCATION_LABEL, NODE_LABEL};
use super::mounts::mounts;
use crate::agent::environment::{Invocation, expand};
use crate::agent::handle::Handle;
use crate::agent::logs;
use crate::agent::record::Assignment;
use crate::model::{Bytes, DockerConfig, Pinned, Task};

/// The scheduler asks the same, but the agent's flags may have changed since, and anyone may write to etcd.
pub(super) fn check_consent(handle: &Handle, task: &Task) -> Result<(), String> {
    task.needs().into_iter().try_for_each(|need| match handle.node.fingerprint.abilities.get(need) {
        Some(ability) if ability.available => Ok(()),
        ability => Err(format!("it needs {need}, and {}", ability.map_or("this node lacks that", |it| &it.message))),
    })
}

pub(super) fn config(task: &Task) -> Result<&DockerConfig, String> {
    task.docker.as_ref().ok_or_else(|| "it has no `docker`".into())
}

pub(super) fn describe(handle: &Handle, task: &Task) -> Result<ContainerCreateBody, String> {
    check_consent(handle, task)?;
    let (assignment, docker) = (handle.assignment(), config(task)?);
    let text = Texts { handle, task };
    let Invocation { argv, env } = Invocation::of(handle, task, None, docker.command.iter().chain(&docker.args))?;
    let ports = port_bindings(&assignment, docker);
    let own_labels = [
        (NODE_LABEL, &handle.node.data.node_id),
        (ALLOCATION_LABEL, &handle.id),
        ("io.orch.namespace", &assignment.allocation.metadata.namespace),
        ("io.orch.job", &assignment.allocation.spec.job_ref.name),
        ("io.orch.task", &task.name),
    ];
    let mut labels = text.map(&docker.labels)?;
    labels.extend(own_labels.into_iter().map(|(name, value)| (name.into(), value.clone())));
    let pinned = assignment.allocation.spec.pinned.get(&task.name).cloned().unwrap_or_default();
    let hosts = text.map(&docker.extra_hosts)?.into_iter().map(|(name, address)| format!("{name}:{address}"));
    Ok(ContainerCreateBody {
        image: Some(expand(handle, task, &docker.image)?),
        entrypoint: unless_empty(Invocation::of(handle, task, None, &docker.entrypoint)?.argv),
        cmd: unless_empty(argv),
        env: Some(env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
        user: task.user.clone(),
        working_dir: text.optional(docker.work_dir.as_deref())?,
        hostname: text.optional(docker.hostname.as_deref())?,
        labels: Some(labels),
        exposed_ports: Some(ports.keys().cloned().collect()),
        host_config: Some(HostConfig {
            port_bindings: Some(ports),
            network_mode: docker.network_mode.clone(),
            dns: text.list(&docker.dns_servers)?,
            dns_search: text.list(&docker.dns_search_domains)?,
            dns_options: text.list(&docker.dns_options)?,
            extra_hosts: unless_empty(hosts.collect()),
            mounts: Some(mounts(handle, task, docker)?),
            devices: unless_empty(devices(docker, &pinned)),
            log_config: Some(logging(&text, docker)?),
            cap_add: unless_empty(docker.cap_add.clone()),
            cap_drop: unless_empty(docker.cap_drop.clone()),
            privileged: Some(docker.privileged),
            ..limits(task, docker, &pinned)
        }),
        ..Default::default()
    })
}

/// Replaces `${NAME}` in options.
struct Texts<'a> {
    handle: &'a Handle,
    task: &'a Task,
}

impl Texts<'_> {
    fn optional(&self, text: Option<&str>) -> Result<Option<String>, String> {
        text.map(|text| expand(self.handle, self.task, text)).transpose()
    }

    fn list(&self, texts: &[String]) -> Result<Option<Vec<String>>, String> {
        texts.iter().map(|text| expand(self.handle, self.task, text)).collect::<Result<_, _>>().map(unless_empty)
    }

    fn map(&self, texts: &BTreeMap<String, String>) -> Result<HashMap<String, String>, String> {
        texts.iter().map(|(name, text)| Ok((name.clone(), expand(self.handle, self.task, text)?))).collect()
    }
}

/// The engine takes an empty list for "none", and no list for "the default".
fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    Some(items).filter(|items| !items.is_empty())
}

pub(super) fn signed(bytes: Bytes) -> i64 {
    bytes.get().try_into().unwrap_or(i64::MAX)
}

fn limits(task: &Task, docker: &DockerConfig, pinned: &Pinned) -> HostConfig {
    let resources = &task.resources;
    let cores: Vec<_> = pinned.cores.iter().map(u16::to_string).collect();
    let ulimits = docker.ulimits.iter().map(|limit| ResourcesUlimits {
        name: Some(limit.name.clone()),
        soft: Some(limit.soft),
        hard: Some(limit.hard.unwrap_or(limit.soft)),
    });
    HostConfig {
        // 1024 shares to a core, within the kernel's bounds.
        cpu_shares: i64::try_from((resources.cpu.as_millis().saturating_mul(1024) / 1000).clamp(2, 262_144)).ok(),
        cpuset_cpus: unless_empty(cores).map(|cores| cores.join(",")),
        memory: Some(signed(resources.memory_limit())),
        memory_swap: Some(signed(resources.memory_limit())),
        memory_reservation: resources.memory_max.map(|_| signed(resources.memory)),
        shm_size: docker.shm_size.map(signed),
        ulimits: unless_empty(ulimits.collect()),
        ..Default::default()
    }
}

/// Those that the spec names, and those that the scheduler gave it whose IDs are device files.
fn devices(docker: &DockerConfig, pinned: &Pinned) -> Vec<DeviceMapping> {
    let mapping = |host: &String, inside: Option<&String>, permissions: Option<&String>| DeviceMapping {
        path_on_host: Some(host.clone()),
        path_in_container: Some(inside.unwrap_or(host).clone()),
        cgroup_permissions: Some(permissions.map_or("rwm", String::as_str).into()),
    };
    let named =
        docker.devices.iter().map(|it| mapping(&it.host_path, it.container_path.as_ref(), it.permissions.as_ref()));
    let given = pinned.devices.values().flatten().filter(|id| id.starts_with("/dev/"));
    named.chain(given.map(|path| mapping(path, None, None))).collect()
}

fn logging(text: &Texts<'_>, docker: &DockerConfig) -> Result<HostConfigLogConfig, String> {
    let (driver, mut options) = match &docker.logging {
        Some(logging) => (logging.driver.as_str(), text.map(&logging.options)?),
        None => ("json-file", HashMap::new()),
    };
    // Left to itself, this driver fills the disk.
    if driver == "json-file" {
        let limits = logs::limits(&text.task.logs);
        for (name, value) in [("max-file", limits.files), ("max-size", limits.file_size)] {
            options.entry(name.into()).or_insert_with(|| value.to_string());
        }
    }
    Ok(HostConfigLogConfig { typ: Some(driver.into()), config: Some(options) })
}

fn port_bindings(assignment: &Assignment, docker: &DockerConfig) -> HashMap<String, Option<Vec<PortBinding>>> {
    let mut bindings = HashMap::<String, Option<Vec<PortBinding>>>::new();
    for (name, host) in assignment.allocation.spec.ports.iter().filter(|(name, _)| docker.ports.contains(name)) {
        let inside = assignment.container_port(name).unwrap_or(*host);
        for protocol in ["tcp", "udp"] {
            let binding = PortBinding { host_ip: None, host_port: Some(host.to_string()) };
            bindings.entry(format!("{inside}/{protocol}")).or_default().get_or_insert_default().push(binding);
        }
    }
    bindings
}
