//! A task's environment, and `${NAME}` in its command line.

use std::collections::BTreeMap;

use super::handle::Handle;
use super::record::Assignment;
use crate::model::Task;

pub(super) const ALLOCATION_ID: &str = "ORCH_ALLOC_ID";
pub(super) const TASK_NAME: &str = "ORCH_TASK_NAME";
/// Variables that refer to each other can grow without bound. Linux takes no more than this anyway.
const MOST_BYTES: usize = 2 << 20;
const DEEPEST: usize = 32;

/// A command line and its environment, with every known name replaced.
#[derive(Debug)]
pub(super) struct Invocation {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// The task's variables, without those of its templates.
pub(super) fn variables(handle: &Handle, task: &Task) -> Result<BTreeMap<String, String>, String> {
    Ok(Invocation::new(&handle.assignment(), task, None, [])?.env) // SKELETON
}

/// Replaces `${NAME}` in a text of the task's spec, as in its arguments.
pub(super) fn expand(handle: &Handle, task: &Task, text: &str) -> Result<String, String> {
    Ok(Invocation::new(&handle.assignment(), task, None, [&text.to_owned()])?.argv.concat()) // SKELETON
}

impl Invocation {
    /// With the variables of the task's templates.
    pub fn of<'a>(
        handle: &Handle,
        task: &Task,
        path: Option<&str>,
        argv: impl IntoIterator<Item = &'a String>,
    ) -> Result<Self, String> {
        let mut invocation = Self::new(&handle.assignment(), task, path, argv)?;
        invocation.env.extend(super::templates::variables(handle, task)?); // SKELETON: also usable as ${NAME}
        Ok(invocation)
    }

    /// `path` is the `PATH` to give when the task sets none. A container has its image's.
    pub fn new<'a>(
        assignment: &Assignment,
        task: &Task,
        path: Option<&str>,
        argv: impl IntoIterator<Item = &'a String>,
    ) -> Result<Self, String> {
        let resolved = defined_by_orch(assignment, task);
        let mut expander = Expander { written: &task.env, path, resolved, open: Vec::new(), budget: MOST_BYTES };
        for name in task.env.keys() {
            expander.value_of(name)?;
        }
        let argv = argv.into_iter().map(|text| expander.expand(text)).collect::<Result<_, _>>()?;
        let mut env = expander.resolved;
        if let Some(path) = path {
            env.entry("PATH".into()).or_insert_with(|| path.into());
        }
        Ok(Self { argv, env })
    }
}

fn defined_by_orch(assignment: &Assignment, task: &Task) -> BTreeMap<String, String> {
    let (metadata, spec) = (&assignment.allocation.metadata, &assignment.allocation.spec);
    let names = [
        (ALLOCATION_ID, metadata.name.clone()),
        ("ORCH_ALLOC_INDEX", spec.index.to_string()),
        ("ORCH_NAMESPACE", metadata.namespace.clone()),
        ("ORCH_JOB_NAME", spec.job_ref.name.clone()),
        ("ORCH_GROUP_NAME", spec.group.clone()),
        (TASK_NAME, task.name.clone()),
        ("ORCH_NODE_NAME", spec.node_name.clone()),
    ];
    let ports = spec.ports.iter().map(|(name, host)| {
        let inside = task.docker.as_ref().and_then(|_| assignment.container_port(name));
        (format!("ORCH_PORT_{name}"), inside.unwrap_or(*host).to_string())
    });
    names.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(ports).collect()
}

struct Expander<'a> {
    written: &'a BTreeMap<String, String>,
    path: Option<&'a str>,
    resolved: BTreeMap<String, String>,
    /// The variables that are being expanded, outermost first.
    open: Vec<&'a str>,
    budget: usize,
}

impl Expander<'_> {
    fn expand(&mut self, text: &str) -> Result<String, String> {
        let mut pieces = text.split("${");
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let known = match piece.split_once('}') {
                Some((name, rest)) => self.value_of(name)?.map(|value| (value, rest)),
                None => None,
            };
            let (value, rest) = known.unwrap_or_else(|| ("${".into(), piece));
            self.budget = self.budget.checked_sub(value.len()).ok_or("env and args expand to more than 2Mi")?;
            expanded.extend([&value, rest]);
        }
        Ok(expanded)
    }

    fn value_of(&mut self, name: &str) -> Result<Option<String>, String> {
        if let Some(value) = self.resolved.get(name) {
            return Ok(Some(value.clone()));
        }
        let Some((name, text)) = self.written.get_key_value(name) else { return Ok(None) };
        if self.open.contains(&name.as_str()) {
            // `PATH: ${PATH}:/opt/bin` extends the default. Any other cycle stays as it was written.
            return Ok(self.path.filter(|_| name == "PATH").map(str::to_owned));
        }
        if self.open.len() == DEEPEST {
            return Err(format!("env refers to itself more than {DEEPEST} levels deep, at {name}"));
        }
        self.open.push(name);
        let value = self.expand(text)?;
        self.open.pop();
        self.resolved.insert(name.clone(), value.clone());
        Ok(Some(value))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::record::tests::assignment;
    use super::*;

    fn invoke(task: Value, argument: &str) -> Result<Invocation, String> {
        let assignment = assignment("service", json!({"ports": [{"name": "http", "to": 80}], "tasks": [task]}));
        Invocation::new(&assignment, &assignment.group.tasks[0], Some("/bin"), [&argument.to_owned()])
    }

    #[test]
    fn only_names_that_orch_or_the_task_defines_are_replaced() {
        let env = json!({"ADDRESS": "${HOST}:${ORCH_PORT_http}", "HOST": "h", "LOOP": "${LOOP}"});
        let script = "${ADDRESS} $HOST ${HOME} ${PATH} ${x:-${HOST}} ${LOOP} ${";
        let invocation = invoke(json!({"name": "t", "env": env}), script).unwrap();
        assert_eq!(invocation.argv, ["h:20000 $HOST ${HOME} ${PATH} ${x:-h} ${LOOP} ${"]);
        assert_eq!(invocation.env["PATH"], "/bin");
    }

    #[test]
    fn a_task_can_extend_its_path() {
        let invocation = invoke(json!({"name": "t", "env": {"PATH": "${PATH}:/opt"}}), "").unwrap();
        assert_eq!(invocation.env["PATH"], "/bin:/opt");
    }

    #[test]
    fn a_container_is_told_its_own_side_of_a_port() {
        let invocation = invoke(json!({"name": "t", "docker": {"image": "i"}}), "${ORCH_PORT_http}").unwrap();
        assert_eq!(invocation.argv, ["80"]);
    }

    #[test]
    fn variables_that_double_each_other_are_refused() {
        let doubling = (0..30).map(|n| (format!("V{n}"), format!("x${{V{0}}}${{V{0}}}", n + 1)));
        let env: BTreeMap<String, String> = doubling.collect();
        assert!(invoke(json!({"name": "t", "env": env}), "").unwrap_err().contains("more than 2Mi"));
    }
}
