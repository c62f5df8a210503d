//! Runs a task as a Docker container: a new one for each run.

mod engine;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use bollard::exec::StartExecResults;
use bollard::models::{
    ContainerCreateBody, ContainerState, ContainerStateStatusEnum, ExecConfig, HostConfig, HostConfigLogConfig,
    PortBinding,
};
use bollard::query_parameters::{CreateContainerOptions, CreateImageOptions, KillContainerOptions};
use futures::{StreamExt, TryStreamExt};

pub(in crate::agent) use self::engine::Engine;
use self::engine::{ALLOCATION_LABEL, NODE_LABEL};
use super::{CommandOutput, Driver, keep_output, root_cause};
use crate::agent::environment::Invocation;
use crate::agent::handle::Handle;
use crate::agent::logs;
use crate::agent::record::{Assignment, Exit, Started, excerpt};
use crate::model::{CommandCheck, Task, Timestamp};
use crate::store::{Backoff, clock};

pub(in crate::agent) fn container_name(allocation: &str, task: &str, run: u64) -> String {
    format!("orch-{allocation}-{task}-{run}")
}

pub(in crate::agent) struct DockerTask {
    handle: Arc<Handle>,
    task: Task,
}

/// The engine's own no, as opposed to its silence.
struct Refusal {
    status: u16,
    message: String,
}

impl DockerTask {
    /// Nothing that it reads from `task` can change in place.
    pub fn new(handle: Arc<Handle>, task: &Task) -> Self {
        Self { handle, task: task.clone() }
    }

    fn container(&self, run: u64) -> String {
        container_name(&self.handle.id, &self.task.name, run)
    }

    fn waiting_for(&self, what: Option<String>) {
        self.handle.update_task(&self.task.name, |task, _| task.waiting_for = what.map(|what| excerpt(&what, 512)));
    }

    /// Repeats a call until the engine answers it.
    async fn ask<T, F>(&self, call: impl Fn(Docker) -> F) -> Result<T, Refusal>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut backoff = Backoff::reconnect();
        let (mut was_away, mut warned) = (false, false);
        loop {
            match self.handle.node.docker.client() {
                Err(why) => {
                    was_away = true;
                    self.waiting_for(Some(format!("waiting for the docker driver: {why}")));
                }
                Ok(docker) => {
                    if std::mem::take(&mut was_away) {
                        self.waiting_for(None);
                    }
                    match Box::pin(call(docker)).await.map_err(refusal) {
                        Ok(answer) => return Ok(answer),
                        Err(Ok(refusal)) => return Err(refusal),
                        Err(Err(_)) if std::mem::replace(&mut warned, true) => {}
                        Err(Err(why)) => tracing::warn!(allocation = self.handle.id, "will ask Docker again: {why}"),
                    }
                }
            }
            backoff.wait().await;
        }
    }

    /// `None` when the engine says that there is no such container.
    async fn inspect(&self, run: u64) -> Option<ContainerState> {
        let name = &self.container(run);
        loop {
            match self.ask(|docker| async move { docker.inspect_container(name, None).await }).await {
                Ok(container) => {
                    self.waiting_for(None);
                    return container.state;
                }
                Err(Refusal { status: 404, .. }) => return None,
                Err(Refusal { message, .. }) => {
                    self.waiting_for(Some(format!("cannot inspect its container: {message}")))
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn signal(&self, run: u64, signal: &str) {
        let name = &self.container(run);
        let options = || Some(KillContainerOptions { signal: signal.into() });
        // It is refused when the container has stopped already.
        let _ = self.ask(|docker| async move { docker.kill_container(name, options()).await }).await;
    }
}

impl Driver for DockerTask {
    async fn attach(&self, run: u64) -> Option<Result<Started, String>> {
        let state = self.inspect(run).await?;
        if state.status == Some(ContainerStateStatusEnum::CREATED) {
            // The last agent's start may be under way yet, so this run cannot be called off.
            return Some(self.start(run).await);
        }
        Some(Ok(started(&state)))
    }

    async fn prepare(&self) -> Result<(), String> {
        let image = self.task.docker.as_ref().map_or("", |docker| docker.image.as_str());
        // The name becomes a part of a URL's path.
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
        if !image.chars().all(plain) || image.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(format!("{image:?} is not the name of an image"));
        }
        if self.ask(|docker| async move { docker.inspect_image(image).await }).await.is_ok() {
            return Ok(());
        }
        self.waiting_for(Some(format!("pulling {image}")));
        // Without a tag the engine would pull every tag.
        let tagged = image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
        let options = &CreateImageOptions {
            from_image: Some(image.into()),
            tag: (!tagged).then(|| "latest".into()),
            ..Default::default()
        };
        let pull = |docker: Docker| async move {
            docker.create_image(Some(options.clone()), None, None).try_for_each(|_| std::future::ready(Ok(()))).await
        };
        self.ask(pull).await.map_err(|refusal| format!("cannot pull {image}: {}", refusal.message))
    }

    async fn start(&self, run: u64) -> Result<Started, String> {
        let (name, body) = (&self.container(run), &describe(&self.handle, &self.task)?);
        let options = || Some(CreateContainerOptions { name: Some(name.clone()), ..Default::default() });
        match self.ask(|docker| async move { docker.create_container(options(), body.clone()).await }).await {
            // A conflict is an earlier try whose answer was lost.
            Ok(_) | Err(Refusal { status: 409, .. }) => {}
            Err(refusal) => return Err(refusal.message),
        }
        // Starting a container that has exited would run it a second time.
        let start_once = |docker: Docker| async move {
            let state = docker.inspect_container(name, None).await?.state.unwrap_or_default();
            match state.status {
                Some(ContainerStateStatusEnum::CREATED) => docker.start_container(name, None).await,
                _ => Ok(()),
            }
        };
        self.ask(start_once).await.map_err(|refusal| refusal.message)?;
        Ok(started(&self.inspect(run).await.unwrap_or_default()))
    }

    async fn wait(&self, run: u64) -> Exit {
        let (name, mut backoff) = (self.container(run), Backoff::reconnect());
        loop {
            let Some(state) = self.inspect(run).await else {
                return Exit::lost("its container was removed", clock::now());
            };
            if state.running != Some(true) {
                return exit_of(&state, &self.task);
            }
            // However the wait ends, only the next inspection is believed.
            let mut changes = self.handle.node.docker.changes();
            let Ok(docker) = self.handle.node.docker.client() else { continue };
            let mut exits = docker.wait_container(&name, None).boxed();
            let answered = tokio::select! {
                exit = exits.next() => matches!(exit, Some(Ok(_) | Err(Error::DockerContainerWaitError { .. }))),
                _ = changes.changed() => false,
            };
            if !answered {
                backoff.wait().await;
            }
        }
    }

    async fn stop(&self, run: u64, kill_timeout: Duration) {
        self.signal(run, "SIGTERM").await;
        tokio::time::sleep(kill_timeout).await;
        loop {
            self.signal(run, "SIGKILL").await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn clear(&self, run: u64) {
        let (name, folder) = (&self.container(run), &self.handle.dir.task(&self.task.name).logs());
        let _ = self.ask(|docker| async move { logs::archive(&docker, name, folder, &self.task.logs).await }).await;
        while let Err(refusal) = self.ask(|docker| async move { engine::remove(&docker, name).await }).await {
            self.waiting_for(Some(format!("cannot remove its container: {}", refusal.message)));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

/// The engine's refusal, or why there was no answer. A proxy in front of it speaks with 502 to 504.
fn refusal(error: Error) -> Result<Refusal, String> {
    match error {
        Error::DockerResponseServerError { status_code: 502..=504, message } => Err(message),
        Error::DockerResponseServerError { status_code, message } => Ok(Refusal { status: status_code, message }),
        Error::DockerStreamError { error } => Ok(Refusal { status: 500, message: error }),
        other => Err(root_cause(&other)),
    }
}

fn describe(handle: &Handle, task: &Task) -> Result<ContainerCreateBody, String> {
    let assignment = handle.assignment();
    let docker = task.docker.as_ref().ok_or("it has no `docker`")?;
    let Invocation { argv, env } = Invocation::of(handle, task, None, docker.command.iter().chain(&docker.args))?;
    let ports = port_bindings(&assignment, &docker.ports);
    let labels = [
        (NODE_LABEL, &handle.node.data.node_id),
        (ALLOCATION_LABEL, &handle.id),
        ("io.orch.namespace", &assignment.allocation.metadata.namespace),
        ("io.orch.job", &assignment.allocation.spec.job_ref.name),
        ("io.orch.task", &task.name),
    ];
    let limits = logs::limits(&task.logs);
    let log_options = [("max-file", limits.files), ("max-size", limits.file_size)];
    let memory = i64::try_from(task.resources.memory.get()).ok();
    Ok(ContainerCreateBody {
        image: Some(docker.image.clone()),
        cmd: Some(argv).filter(|argv| !argv.is_empty()),
        env: Some(env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
        labels: Some(labels.into_iter().map(|(name, value)| (name.into(), value.clone())).collect()),
        exposed_ports: Some(ports.keys().cloned().collect()),
        host_config: Some(HostConfig {
            // 1024 shares to a core, within the kernel's bounds.
            cpu_shares: i64::try_from((task.resources.cpu.as_millis() * 1024 / 1000).clamp(2, 262_144)).ok(),
            memory,
            memory_swap: memory,
            port_bindings: Some(ports),
            log_config: Some(HostConfigLogConfig {
                typ: Some("json-file".into()),
                config: Some(log_options.into_iter().map(|(name, value)| (name.into(), value.to_string())).collect()),
            }),
            ..Default::default()
        }),
        ..Default::default()
    })
}

fn port_bindings(assignment: &Assignment, names: &[String]) -> HashMap<String, Option<Vec<PortBinding>>> {
    let mut bindings = HashMap::<String, Option<Vec<PortBinding>>>::new();
    for (name, host) in assignment.allocation.spec.ports.iter().filter(|(name, _)| names.contains(name)) {
        let inside = assignment.container_port(name).unwrap_or(*host);
        for protocol in ["tcp", "udp"] {
            let binding = PortBinding { host_ip: None, host_port: Some(host.to_string()) };
            bindings.entry(format!("{inside}/{protocol}")).or_default().get_or_insert_default().push(binding);
        }
    }
    bindings
}

fn started(state: &ContainerState) -> Started {
    let pid = state.pid.and_then(|pid| u32::try_from(pid).ok()).filter(|pid| *pid != 0);
    Started { pid, at: time_of(state.started_at.as_deref()) }
}

fn exit_of(state: &ContainerState, task: &Task) -> Exit {
    let code = state.exit_code.and_then(|code| i32::try_from(code).ok()).unwrap_or(-1);
    let exit = Exit::with_code(code, time_of(state.finished_at.as_deref()));
    match state.oom_killed {
        Some(true) if code != 0 => {
            Exit { how: format!("ran out of memory (OOM) at its limit of {}", task.resources.memory), ..exit }
        }
        _ => exit,
    }
}

/// Docker writes "never" as the year 1.
fn time_of(text: Option<&str>) -> Timestamp {
    text.and_then(|text| text.parse().ok()).filter(|time| *time > Timestamp::default()).unwrap_or_else(clock::now)
}

/// Runs a command in the task's container. `None` when the engine does not answer.
pub(super) async fn exec(handle: &Handle, task: &Task, check: &CommandCheck) -> Option<Result<CommandOutput, String>> {
    let docker = handle.node.docker.client().ok()?;
    let argv = match Invocation::of(handle, task, None, std::iter::once(&check.command).chain(&check.args)) {
        Ok(invocation) => invocation.argv,
        Err(why) => return Some(Err(why)),
    };
    let container = container_name(&handle.id, &task.name, handle.task(&task.name).run);
    let run = async {
        let config =
            ExecConfig { cmd: Some(argv), attach_stdout: Some(true), attach_stderr: Some(true), ..Default::default() };
        let id = docker.create_exec(&container, config).await?.id;
        let mut kept = Vec::new();
        if let StartExecResults::Attached { mut output, .. } = docker.start_exec(&id, None).await? {
            while let Some(chunk) = output.try_next().await? {
                keep_output(&mut kept, chunk.as_ref());
            }
        }
        // The streams can close a moment before the engine has the exit code.
        loop {
            match docker.inspect_exec(&id).await?.exit_code {
                Some(code) => return Ok(CommandOutput { code, output: kept }),
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    match run.await {
        Ok(output) => Some(Ok(output)),
        Err(error) => refusal(error).ok().map(|refusal| Err(refusal.message)),
    }
}

// SKELETON
pub(super) async fn signal(_: &Handle, _: &Task, _: crate::model::Signal) -> Result<(), String> {
    Err("SKELETON".into())
}

pub(super) async fn consumption(_: &Handle, _: &Task) -> Option<super::Consumption> {
    None
}

pub(super) async fn open_session(
    _: &Handle,
    _: &Task,
    _: Vec<String>,
    _: Option<super::TerminalSize>,
) -> Result<super::Session, String> {
    Err("SKELETON".into())
}
