//! The allocation and the task that a request is about.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::Refusal;
use crate::agent::Node;
use crate::agent::handle::Handle;
use crate::model::{Group, Task, TaskState};

/// The allocation that the path names.
pub(super) struct Target(pub Arc<Handle>);

impl FromRequestParts<Arc<Node>> for Target {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, node: &Arc<Node>) -> Result<Self, Refusal> {
        let path = Path::<String>::from_request_parts(parts, node).await;
        let Path(id) = path.map_err(|rejection| Refusal::bad_request(rejection.body_text()))?;
        let handle = node.handles.lock().get(&id).cloned();
        handle.map(Self).ok_or_else(|| Refusal::conflict(format!("allocation {id} has not run on node {}", node.name)))
    }
}

impl Target {
    /// An empty name means the default task.
    pub fn task(&self, name: &str) -> Result<Task, Refusal> {
        choose(&self.0.assignment().group, name).cloned()
    }

    pub fn running_task(&self, name: &str) -> Result<Task, Refusal> {
        let task = self.task(name)?;
        let record = self.0.task(&task.name);
        if record.is(TaskState::Running) && record.exit.is_none() {
            Ok(task)
        } else {
            Err(self.not_running(&task.name))
        }
    }

    /// Says how the task stands, and why.
    pub fn not_running(&self, name: &str) -> Refusal {
        let task = self.0.task(name);
        let state = match (task.is(TaskState::Dead), task.status.started_at) {
            (true, Some(_)) => "has ended",
            (true, None) => "never started",
            (false, Some(_)) => "is not running",
            (false, None) => "has not started",
        };
        Refusal::conflict(format!("task {name} of allocation {} {state}{}", self.0.id, self.explanation()))
    }

    /// The allocation's message after a colon, if it has one.
    pub fn explanation(&self) -> String {
        let message = self.0.read(|record| record.status().message);
        if message.is_empty() { message } else { format!(": {message}") }
    }
}

fn choose<'a>(group: &'a Group, name: &str) -> Result<&'a Task, Refusal> {
    let names = || group.tasks.iter().map(|task| task.name.as_str()).collect::<Vec<_>>().join(", ");
    if !name.is_empty() {
        let missing = || Refusal(StatusCode::NOT_FOUND, format!("it has no task {name:?}, only: {}", names()));
        return group.task(name).ok_or_else(missing);
    }
    let main: Vec<_> = group.tasks.iter().filter(|task| task.lifecycle.is_none()).collect();
    match (group.tasks.iter().find(|task| task.leader), main.as_slice()) {
        (Some(task), _) | (None, &[task]) => Ok(task),
        _ => Err(Refusal::bad_request(format!("name one of its tasks: {}", names()))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn default_of(tasks: Value) -> Result<String, String> {
        let group: Group = serde_json::from_value(json!({"name": "g", "tasks": tasks})).unwrap();
        choose(&group, "").map(|task| task.name.clone()).map_err(|refusal| refusal.1)
    }

    #[test]
    fn the_default_task_is_the_leader_or_the_only_main_one() {
        let setup = json!({"name": "setup", "lifecycle": {"hook": "prestart"}});
        assert_eq!(default_of(json!([setup, {"name": "a"}])), Ok("a".into()));
        assert_eq!(default_of(json!([{"name": "a"}, {"name": "b", "leader": true}])), Ok("b".into()));
        assert_eq!(
            default_of(json!([setup, {"name": "a"}, {"name": "b"}])),
            Err("name one of its tasks: setup, a, b".into())
        );
    }
}
