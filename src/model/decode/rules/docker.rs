//! Rules for a container's options.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::files::check_mount_point;
use super::{Rules, filled_in, has_blanks};
use crate::model::decode::names::{self, nearest, suggest};
use crate::model::decode::paths::{self, tidy};
use crate::model::decode::report::{Path, quoted};
use crate::model::decode::spelling::capability;
use crate::model::{DockerConfig, LogPolicy, Mount, MountType, PullPolicy, Task};

/// As in capabilities(7), and Docker's word for all of them.
const CAPABILITIES: &str = "ALL AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND BPF CHECKPOINT_RESTORE CHOWN \
    DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE \
    MKNOD NET_ADMIN NET_BIND_SERVICE NET_BROADCAST NET_RAW PERFMON SETFCAP SETGID SETPCAP SETUID SYSLOG SYS_ADMIN \
    SYS_BOOT SYS_CHROOT SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG \
    WAKE_ALARM";

const ULIMITS: &str = "core cpu data fsize locks memlock msgqueue nice nofile nproc rss rtprio rttime sigpending stack";

impl Rules<'_> {
    pub(super) fn docker(&mut self, docker: &DockerConfig, task: &Task, task_path: &Path) {
        let path = &task_path.field("docker");
        if !is_made_of(&filled_in(&docker.image), "._-/:@+[]") {
            let message = format!("{} is not an image name such as nginx:1.27", quoted(&docker.image));
            self.report.error(&path.field("image"), message);
        }
        if let Some(secret) = &docker.auth_secret {
            self.require(&path.field("authSecret"), names::JOB.check(secret));
            let unused = docker.pull_policy == PullPolicy::Never;
            self.refuse_if(unused, &path.field("authSecret"), "has no effect with `pullPolicy: never`");
        }
        if let Some(folder) = &docker.work_dir {
            self.require(&path.field("workDir"), paths::check_absolute(folder, true));
        }
        for key in docker.labels.keys() {
            let labels = path.field("labels");
            self.refuse_if(key.starts_with("io.orch."), &labels.field(key), "labels under io.orch. are orch's own");
            self.refuse_if(key.trim().is_empty(), &labels, "a label needs a name");
        }
        if let Some(logging) = &docker.logging {
            let message = format_args!("{} is not the name of a logging driver", quoted(&logging.driver));
            self.refuse_if(!is_made_of(&logging.driver, "._-/:"), &path.field("logging").field("driver"), message);
            let message = "has no effect with docker.logging, whose options say what is kept";
            self.refuse_if(task.logs != LogPolicy::default(), &task_path.field("logs"), message);
        }
        self.refuse_if(
            docker.shm_size.is_some_and(|size| size.get() == 0),
            &path.field("shmSize"),
            "must be more than 0",
        );
        self.network(docker, path);
        self.mounts(docker, task, path);
        self.devices(docker, path);
        self.capabilities(docker, path);
        self.ulimits(docker, path);
    }

    fn network(&mut self, docker: &DockerConfig, path: &Path) {
        let mode = docker.network_mode.as_deref().unwrap_or("bridge");
        if mode.starts_with("container:") {
            self.report.error(&path.field("networkMode"), "a task cannot join another container's network");
        } else if !is_made_of(mode, "._-") {
            let message = format!("{} is not bridge, host, none or a network's name", quoted(mode));
            self.report.error(&path.field("networkMode"), message);
        }
        let lists = [
            ("dnsServers", &docker.dns_servers, check_address as fn(&str) -> _),
            ("dnsSearchDomains", &docker.dns_search_domains, check_host_name),
            ("dnsOptions", &docker.dns_options, check_resolver_option),
        ];
        for (list, items, check) in lists {
            self.refuse_if(mode == "none" && !items.is_empty(), &path.field(list), NO_NETWORK);
            for (index, item) in items.iter().enumerate() {
                self.require(&path.item(list, index), check(item));
            }
        }
        if !docker.ports.is_empty() {
            self.refuse_if(mode == "none", &path.field("ports"), NO_NETWORK);
            let message = "has no effect with `networkMode: host`, where the task listens on the host's port itself";
            self.refuse_if(mode == "host", &path.field("ports"), message);
        }
        if let Some(name) = &docker.hostname {
            self.require(&path.field("hostname"), check_host_name(name));
            self.refuse_if(filled_in(name).len() > 64, &path.field("hostname"), "is longer than 64 characters");
        }
        for (name, address) in &docker.extra_hosts {
            let address = if address == "host-gateway" { Ok(()) } else { check_address(address) };
            let literal = if name.contains('$') { Err("only the address can have a ${NAME}".into()) } else { Ok(()) };
            self.require(&path.field("extraHosts").field(name), check_host_name(name).and(literal).and(address));
        }
    }

    fn mounts(&mut self, docker: &DockerConfig, task: &Task, parent: &Path) {
        let volumes: BTreeSet<_> = task.volume_mounts.iter().map(|mount| tidy(&mount.destination)).collect();
        for (index, mount) in docker.mounts.iter().enumerate() {
            let path = parent.item("mounts", index);
            let target = paths::check_absolute(&mount.target, true).and_then(|()| check_mount_point(&mount.target));
            self.require(&path.field("target"), target);
            let taken = volumes.contains(&tidy(&mount.target));
            self.refuse_if(taken, &path.field("target"), "is the destination of one of the task's volumeMounts too");
            if self.knows(&path, &["type"]) {
                self.require(&path.field("source"), check_source(mount));
                match (mount.mount_type, mount.size) {
                    (MountType::Tmpfs, Some(size)) => {
                        self.refuse_if(size.get() == 0, &path.field("size"), "must be more than 0");
                    }
                    (_, size) => self.refuse_if(size.is_some(), &path.field("size"), "is only for `type: tmpfs`"),
                }
            }
        }
        self.distinct(parent, "mounts", "target", docker.mounts.iter().map(|mount| tidy(&mount.target)));
    }

    fn devices(&mut self, docker: &DockerConfig, parent: &Path) {
        let mut inside = BTreeSet::new();
        for (index, device) in docker.devices.iter().enumerate() {
            let path = parent.item("devices", index);
            self.require(&path.field("hostPath"), paths::check_absolute(&device.host_path, false));
            if let Some(target) = &device.container_path {
                self.require(&path.field("containerPath"), paths::check_absolute(target, false));
            }
            let target = tidy(device.container_path.as_ref().unwrap_or(&device.host_path));
            let repeated = !target.is_empty() && !inside.insert(target);
            self.refuse_if(repeated, &path, "duplicate: another device has the same path in the container");
            let unknown = device.permissions.as_ref().is_some_and(|letters| letters.contains(|c| !"rwm".contains(c)));
            self.refuse_if(unknown, &path.field("permissions"), "may have only the letters r, w and m");
        }
    }

    fn capabilities(&mut self, docker: &DockerConfig, path: &Path) {
        let added: BTreeSet<_> = docker.cap_add.iter().map(|name| capability(name)).collect();
        for (list, names) in [("capAdd", &docker.cap_add), ("capDrop", &docker.cap_drop)] {
            let message = "has no effect with `privileged: true`, which gives every capability";
            self.refuse_if(docker.privileged && !names.is_empty(), &path.field(list), message);
            for (index, written) in names.iter().enumerate() {
                let name = capability(written);
                let fault = match CAPABILITIES.split(' ').any(|known| known == name) {
                    _ if self.report.is_full() => return,
                    true if list == "capDrop" && added.contains(&name) => "is in capAdd too".into(),
                    true => continue,
                    false => match nearest(&name, CAPABILITIES.split(' ')) {
                        Some(meant) => format!("is not a capability; did you mean {}?", quoted(meant)),
                        None => "is not a capability such as NET_ADMIN".to_owned(),
                    },
                };
                self.report.error(&path.item(list, index), format!("{} {fault}", quoted(written)));
            }
        }
    }

    fn ulimits(&mut self, docker: &DockerConfig, parent: &Path) {
        let known: Vec<_> = ULIMITS.split(' ').collect();
        for (index, limit) in docker.ulimits.iter().enumerate() {
            let path = parent.item("ulimits", index);
            if !known.contains(&limit.name.as_str()) && !self.report.is_full() {
                let hint = suggest(&limit.name, &known, "limits");
                self.report.error(&path.field("name"), format!("unknown limit {}; {hint}", quoted(&limit.name)));
            }
            let (soft, hard) = (limit.soft, limit.hard.unwrap_or(-1));
            for (field, value) in [("soft", soft), ("hard", hard)] {
                self.refuse_if(value < -1, &path.field(field), "must be 0 or more, or -1 for no limit");
            }
            self.refuse_if(hard >= 0 && (soft == -1 || soft > hard), &path.field("hard"), "must be at least soft");
        }
        self.distinct(parent, "ulimits", "name", docker.ulimits.iter().map(|limit| &limit.name));
    }
}

const NO_NETWORK: &str = "has no effect with `networkMode: none`";

fn is_made_of(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

fn check_source(mount: &Mount) -> Result<(), String> {
    match (mount.mount_type, mount.source.as_str()) {
        (MountType::Bind, "") => Err("is required for a bind mount".into()),
        (MountType::Bind, source) if source.starts_with('/') => paths::check_absolute(source, true),
        // Whether it needs the agent's consent must be known before any variable is.
        (MountType::Bind, source) => paths::check_in_task(source),
        (MountType::Volume, "") if mount.read_only => Err("is required for a read-only volume".into()),
        (_, "") => Ok(()),
        (MountType::Volume, name) if name.contains('/') => {
            Err(format!("{} is not a volume's name; a path needs `type: bind`", quoted(name)))
        }
        (MountType::Volume, name) => names::NODE.check(&filled_in(name)),
        (MountType::Tmpfs, _) => Err("has no effect with `type: tmpfs`".into()),
    }
}

fn check_address(text: &str) -> Result<(), String> {
    let valid = text.parse::<IpAddr>().is_ok() || filled_in(text) != text;
    if valid { Ok(()) } else { Err(format!("{} is not an IP address", quoted(text))) }
}

fn check_host_name(text: &str) -> Result<(), String> {
    let valid = !text.is_empty() && is_made_of(&filled_in(text), "._-");
    if valid { Ok(()) } else { Err(format!("{} is not a host or domain name", quoted(text))) }
}

fn check_resolver_option(text: &str) -> Result<(), String> {
    let valid = !text.is_empty() && !has_blanks(text);
    if valid { Ok(()) } else { Err(format!("{} is not one option, such as ndots:2", quoted(text))) }
}
