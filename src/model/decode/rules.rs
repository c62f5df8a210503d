//! Rules for a job's groups, ports, services, tasks and constraints.

use std::collections::{BTreeMap, BTreeSet};

use super::SPEC;
use super::limits::{MAX_COUNT, MAX_PER_GROUP};
use super::names::{self, NameRule, suggest};
use super::report::{Path, Report, quoted};
use crate::model::{
    Bytes, Check, Constraint, Duration, Group, JobSpec, JobType, Operator, Service, Task, compile_pattern,
};

/// Compiling is the one costly step of decoding.
const MAX_PATTERNS: usize = 64;

/// Docker refuses to create a container with less.
const LEAST_CONTAINER_MEMORY: Bytes = Bytes::from_mib(6);

const VARIABLES_OF_ORCH: [&str; 7] = [
    "ORCH_ALLOC_ID",
    "ORCH_ALLOC_INDEX",
    "ORCH_NAMESPACE",
    "ORCH_JOB_NAME",
    "ORCH_GROUP_NAME",
    "ORCH_TASK_NAME",
    "ORCH_NODE_NAME",
];

pub(super) fn check(spec: &JobSpec, report: &mut Report) {
    let job_type = report.knows(&SPEC.field("type")).then_some(spec.job_type);
    let mut rules = Rules { report, job_type, patterns: BTreeMap::new() };
    for (index, datacenter) in spec.datacenters.iter().enumerate() {
        if datacenter.is_empty() || datacenter.contains(|c: char| c.is_control() || c.is_whitespace() || c == ',') {
            let message = format!("{} is not one datacenter's name, or a pattern such as eu-*", quoted(datacenter));
            rules.report.error(&SPEC.item("datacenters", index), message);
        }
    }
    rules.constraints(&spec.constraints, &SPEC);
    rules.names(&SPEC, "groups", spec.groups.iter().map(|group| &group.name), &names::PART);
    for (index, group) in spec.groups.iter().enumerate() {
        rules.group(group, &SPEC.item("groups", index));
    }
}

struct Rules<'a> {
    report: &'a mut Report,
    /// None if it could not be read.
    job_type: Option<JobType>,
    /// The patterns seen so far, and what is wrong with each.
    patterns: BTreeMap<&'a str, Option<String>>,
}

/// The names in one list, for resolving references to them.
struct Names<'a> {
    list: &'static str,
    sorted: Vec<&'a str>,
    /// Whether every item's name could be read.
    complete: bool,
}

impl Names<'_> {
    fn has(&self, name: &str) -> bool {
        self.sorted.binary_search(&name).is_ok()
    }
}

impl<'a> Rules<'a> {
    fn names(
        &mut self,
        parent: &Path,
        list: &'static str,
        names: impl Iterator<Item = &'a String>,
        rule: &NameRule,
    ) -> Names<'a> {
        let mut seen = BTreeMap::new();
        let mut complete = self.report.knows(&parent.field(list));
        for (index, name) in names.enumerate() {
            let item = parent.item(list, index);
            let first = *seen.entry(name.as_str()).or_insert(index);
            complete &= !name.is_empty();
            if let Err(message) = rule.check(name) {
                self.report.error(&item.field("name"), message);
            } else if first != index {
                self.report.error(&item.field("name"), format!("duplicate name: {list}[{first}] is {name:?} too"));
            }
        }
        Names { list, sorted: seen.into_keys().collect(), complete }
    }

    fn reference(&mut self, path: &Path, name: &str, names: &Names) {
        if names.complete && !names.has(name) && !self.report.is_full() {
            let hint = suggest(name, &names.sorted, names.list);
            self.report.error(path, format!("{} is not one of the group's {}; {hint}", quoted(name), names.list));
        }
    }

    fn group(&mut self, group: &'a Group, path: &Path) {
        match (group.count, self.job_type) {
            (Some(_), Some(job_type)) if job_type.runs_on_every_node() => {
                let message = format!("a {job_type} job runs once on every matching node, and takes no count");
                self.report.error(&path.field("count"), message);
            }
            (Some(count), _) if count > MAX_COUNT => {
                self.report.error(&path.field("count"), format!("{count} is more than the limit of {MAX_COUNT}"));
            }
            _ => {}
        }
        for (list, length) in [("ports", group.ports.len()), ("tasks", group.tasks.len())] {
            if length > MAX_PER_GROUP {
                self.report
                    .error(&path.field(list), format!("{length} {list} are more than the limit of {MAX_PER_GROUP}"));
            }
        }
        self.constraints(&group.constraints, path);
        let ports = self.names(path, "ports", group.ports.iter().map(|port| &port.name), &names::PORT);
        let tasks = self.names(path, "tasks", group.tasks.iter().map(|task| &task.name), &names::PART);
        self.names(path, "services", group.services.iter().map(|service| &service.name), &names::PART);
        self.ports(group, path, &ports);
        for (index, service) in group.services.iter().enumerate() {
            self.service(service, &path.item("services", index), &ports, &tasks);
        }
        for (index, task) in group.tasks.iter().enumerate() {
            self.task(task, &path.item("tasks", index), &ports);
        }
    }

    fn ports(&mut self, group: &Group, path: &Path, ports: &Names) {
        let mut publishers = BTreeMap::new();
        let mut publishers_known = self.report.knows(&path.field("tasks"));
        for (index, task) in group.tasks.iter().enumerate() {
            let task_path = path.item("tasks", index);
            let docker = task_path.field("docker");
            publishers_known &= self.report.knows(&docker.field("ports"));
            for (position, name) in task.docker.iter().flat_map(|docker| &docker.ports).enumerate() {
                let path = docker.item("ports", position);
                self.reference(&path, name, ports);
                publishers_known &= ports.has(name);
                let first = *publishers.entry(name).or_insert(index);
                if first != index && ports.has(name) {
                    self.report.error(&path, format!("tasks[{first}] already publishes {}", quoted(name)));
                }
            }
        }
        let mut taken = BTreeSet::new();
        for (index, port) in group.ports.iter().enumerate() {
            let path = path.item("ports", index);
            let mut refuse = |field, message: &str| self.report.error(&path.field(field), message);
            match port.fixed {
                Some(0) => refuse("static", "must be from 1 to 65535; leave it out to get a free port"),
                Some(number) if !taken.insert(number) => {
                    refuse("static", &format!("port {number} is used twice in this group"));
                }
                _ => {}
            }
            match port.to {
                Some(0) => refuse("to", "must be from 1 to 65535"),
                Some(_) if publishers_known && ports.complete && !publishers.contains_key(&port.name) => {
                    refuse("to", "has no effect unless a task lists this port in docker.ports");
                }
                _ => {}
            }
        }
    }

    fn service(&mut self, service: &Service, path: &Path, ports: &Names, tasks: &Names) {
        let connects = |check: &Check| check.command.is_none() && (check.http.is_some() || check.tcp.is_some());
        match &service.port {
            Some(port) => self.reference(&path.field("port"), port, ports),
            None if service.checks.iter().any(connects) => {
                self.report.error(&path.field("port"), "is required for an http or tcp check");
            }
            None => {}
        }
        for (index, check) in service.checks.iter().enumerate() {
            self.check(check, &path.item("checks", index), tasks);
        }
    }

    fn check(&mut self, check: &Check, path: &Path, tasks: &Names) {
        let kinds =
            [("http", check.http.is_some()), ("tcp", check.tcp.is_some()), ("command", check.command.is_some())];
        let has_one_kind = self.exactly_one(path, &kinds, "`http: {path: /}`, `tcp: {}` and `command`");
        if let Some(http) = &check.http
            && (!http.path.starts_with('/') || http.path.contains(|c: char| c.is_control() || c.is_whitespace()))
        {
            let message = format!("{} must start with / and have no spaces", quoted(&http.path));
            self.report.error(&path.field("http").field("path"), message);
        }
        for (field, duration) in [("interval", check.interval), ("timeout", check.timeout)] {
            if duration == Duration::ZERO {
                self.report.error(&path.field(field), "must be more than 0s");
            }
        }
        match &check.task {
            Some(task) => self.reference(&path.field("task"), task, tasks),
            None if has_one_kind && check.command.is_some() && tasks.sorted.len() > 1 => {
                self.report.error(&path.field("task"), "is required for a command check when the group has several");
            }
            None => {}
        }
        if check.restart_after > 0 || !self.report.knows(&path.field("restartAfter")) {
            return;
        }
        if let Some(job_type) = self.job_type.filter(|job_type| job_type.runs_to_completion()) {
            let message = format!("a {job_type} job has no rollout to gate, so a check needs restartAfter");
            return self.report.error(path, message);
        }
        if check.grace > Duration::ZERO {
            self.report.error(&path.field("grace"), "has no effect without restartAfter");
        }
        if has_one_kind && check.command.is_none() && check.task.as_ref().is_some_and(|task| tasks.has(task)) {
            self.report.error(&path.field("task"), "has no effect on an http or tcp check without restartAfter");
        }
    }

    fn exactly_one(&mut self, path: &Path, fields: &[(&str, bool)], choices: &str) -> bool {
        let given = fields.iter().filter(|(_, given)| *given).count();
        if given > 1 || (given == 0 && fields.iter().all(|(field, _)| self.report.knows(&path.field(field)))) {
            self.report.error(path, format!("needs exactly one of {choices}"));
        }
        given == 1
    }

    fn task(&mut self, task: &Task, path: &Path, ports: &Names) {
        let drivers = [("process", task.process.is_some()), ("docker", task.docker.is_some())];
        self.exactly_one(path, &drivers, "`process` and `docker`");
        if let Some(docker) = &task.docker
            && !docker.image.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@+[]".contains(c))
        {
            let message = format!("{} is not an image name such as nginx:1.27", quoted(&docker.image));
            self.report.error(&path.field("docker").field("image"), message);
        }
        for name in task.env.keys() {
            let is_port = name.strip_prefix("ORCH_PORT_").is_some_and(|port| ports.has(port));
            if let Err(message) = names::check_env_name(name) {
                self.report.error(&path.field("env").field(name), message);
            } else if is_port || VARIABLES_OF_ORCH.contains(&name.as_str()) {
                self.report.error(&path.field("env").field(name), "orch sets this variable itself");
            }
        }
        for (parent, field, amount) in [
            ("resources", "cpu", task.resources.cpu.as_millis()),
            ("resources", "memory", task.resources.memory.get()),
            ("logs", "maxFiles", task.logs.max_files.into()),
            ("logs", "maxFileSize", task.logs.max_file_size.get()),
        ] {
            if amount == 0 {
                self.report.unreadable(&path.field(parent).field(field), "must be more than 0");
            }
        }
        if task.docker.is_some() && task.resources.memory < LEAST_CONTAINER_MEMORY {
            let message = format!("a Docker container needs at least {LEAST_CONTAINER_MEMORY}");
            self.report.error(&path.field("resources").field("memory"), message);
        }
    }

    fn constraints(&mut self, constraints: &'a [Constraint], parent: &Path) {
        for (index, Constraint { attribute, operator, value }) in constraints.iter().enumerate() {
            if self.report.is_full() {
                return;
            }
            let path = parent.item("constraints", index);
            if let (Err(message), false) = (check_attribute(attribute), *operator == Operator::DistinctHosts) {
                self.report.error(&path.field("attribute"), message);
            }
            let fault = match (operator, value.as_str()) {
                _ if !self.report.knows(&path.field("operator")) => None,
                (Operator::IsSet | Operator::IsNotSet | Operator::DistinctHosts | Operator::DistinctProperty, "") => {
                    None
                }
                (Operator::IsSet | Operator::IsNotSet, _) => Some("isSet and isNotSet take no value".into()),
                (_, "") => Some("is required, unless the operator is isSet or isNotSet".into()),
                (Operator::Regexp, pattern) => self.pattern_fault(pattern),
                _ => None,
            };
            if let Some(message) = fault {
                self.report.error(&path.field("value"), message);
            }
        }
    }

    fn pattern_fault(&mut self, pattern: &'a str) -> Option<String> {
        if self.patterns.len() == MAX_PATTERNS && !self.patterns.contains_key(pattern) {
            return Some(format!("a job may have at most {MAX_PATTERNS} different regular expressions"));
        }
        let compile = || {
            if pattern.len() > 1024 {
                return Some("a regular expression may be at most 1024 bytes long".into());
            }
            let error = compile_pattern(pattern).err()?.to_string();
            // The lines before the last draw the pattern.
            let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Some(format!("{} is not a usable regular expression: {reason}", quoted(pattern)))
        };
        self.patterns.entry(pattern).or_insert_with(compile).clone()
    }
}

fn check_attribute(attribute: &str) -> Result<(), String> {
    const OF_NODE: [&str; 5] = ["node.name", "node.id", "node.datacenter", "node.class", "node.pool"];
    let is_valid = |attribute: &str| match attribute.split_once('.') {
        Some(("attr" | "meta", name)) => !name.is_empty() && !name.contains(|c: char| c.is_control() || c == ' '),
        _ => OF_NODE.contains(&attribute),
    };
    if is_valid(attribute) {
        return Ok(());
    }
    let bare = attribute.trim_start_matches("${").trim_end_matches('}').replace("node.unique.", "node.");
    let respelt = bare.split_once('.').and_then(|(prefix, name)| {
        Some(format!("{}.{name}", names::nearest(prefix, ["attr", "meta"])?)).filter(|respelt| is_valid(respelt))
    });
    let hint = match respelt.as_deref().or_else(|| names::nearest(&bare, OF_NODE)) {
        Some(meant) => format!("did you mean {}?", quoted(meant)),
        None => format!("write {}, attr.<name> or meta.<name>", OF_NODE.join(", ")),
    };
    Err(format!("unknown attribute {}; {hint}", quoted(attribute)))
}
