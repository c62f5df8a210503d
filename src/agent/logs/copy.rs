//! Sends one task's output to one client.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;

use super::files::{self, Position};
use super::{Stream, container};
use crate::agent::driver::container_name;
use crate::agent::handle::Handle;
use crate::agent::shim::rotation::LogFiles;
use crate::model::TaskState;

/// How often a follower looks for more.
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub(in crate::agent) struct Copier {
    pub handle: Arc<Handle>,
    pub task: String,
    pub in_container: bool,
    pub stream: Stream,
    pub client: mpsc::Sender<io::Result<Bytes>>,
}

/// How things stand at one moment. The files have every run but that of a live container.
struct Snapshot {
    end: Position,
    container_run: Option<u64>,
    dead: bool,
}

impl Copier {
    pub async fn run(&self, tail: Option<usize>, follow: bool) -> io::Result<()> {
        let mut now = self.snapshot().await;
        let (mut start, mut skip) = (Position::default(), 0);
        if let Some(mut lines) = tail {
            if let Some(run) = now.container_run {
                let live = self.count_lines(run).await?;
                (skip, lines) = (live.saturating_sub(lines), lines.saturating_sub(live));
            }
            let (files, end) = (self.files(), now.end);
            start = tokio::task::spawn_blocking(move || files::start_of_tail(&files, end, lines)).await??;
        }
        let mut reader = files::Reader::new(self.files(), start);
        loop {
            while let Some(chunk) = Some(reader.read(now.end)?).filter(|chunk| !chunk.is_empty()) {
                self.send(chunk.into()).await?;
            }
            let sent_container = match now.container_run {
                Some(run) => self.copy_container(run, std::mem::take(&mut skip), follow).await?,
                None => false,
            };
            if now.dead || (!follow && (sent_container || now.container_run.is_none())) {
                return Ok(());
            }
            if now.container_run.is_none() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
            let before = std::mem::replace(&mut now, self.snapshot().await);
            if sent_container {
                reader = files::Reader::new(self.files(), now.end);
            } else if !follow && now.container_run == before.container_run {
                return Ok(());
            }
        }
    }

    fn files(&self) -> LogFiles {
        self.stream.files(&self.handle.dir.task(&self.task).logs())
    }

    async fn snapshot(&self) -> Snapshot {
        loop {
            // Under the record's lock, a container's output cannot begin to move into the files.
            let snapshot = self.handle.read(|record| {
                let task = record.tasks.get(&self.task).filter(|task| !self.in_container || task.exit.is_none())?;
                let container_run = (self.in_container && task.is(TaskState::Running)).then_some(task.run);
                Some(Snapshot { end: files::end(&self.files()), container_run, dead: task.is(TaskState::Dead) })
            });
            match snapshot {
                Some(snapshot) => return snapshot,
                None => tokio::time::sleep(LOOK_EVERY).await,
            }
        }
    }

    fn container(&self, run: u64) -> io::Result<container::Reader> {
        let docker = self.handle.node.docker.client().map_err(io::Error::other)?;
        Ok(container::Reader::new(docker, container_name(&self.handle.id, &self.task, run), self.stream))
    }

    async fn count_lines(&self, run: u64) -> io::Result<usize> {
        let (mut reader, mut whole, mut unfinished) = (self.container(run)?, 0, false);
        reader.begin_pass(false);
        while let Some(text) = reader.next().await.map_err(io::Error::other)? {
            unfinished = !text.ends_with(b"\n");
            whole += usize::from(!unfinished);
        }
        Ok(whole + usize::from(unfinished))
    }

    /// Says whether the container had anything; if not, it may have been moved to the files first.
    async fn copy_container(&self, run: u64, mut skip: usize, follow: bool) -> io::Result<bool> {
        let mut reader = self.container(run)?;
        // Following can stop short of a container's last lines, so a plain pass comes after it.
        for following in [follow, false].into_iter().cycle() {
            reader.begin_pass(following);
            while let Some(text) = reader.next().await.map_err(io::Error::other)? {
                match skip {
                    0 => self.send(text).await?,
                    _ => skip -= usize::from(text.ends_with(b"\n")),
                }
            }
            if !following {
                if !follow || self.handle.task(&self.task).run != run {
                    break;
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
        Ok(reader.has_read())
    }

    async fn send(&self, bytes: Bytes) -> io::Result<()> {
        self.client.send(Ok(bytes)).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}
