//! Decides when each object is looked at: never twice at once, and less often while that fails.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, sleep_until};

use crate::Key;
use crate::kubernetes::Overtaken;
use crate::sync::{Bridge, Outcome};
use crate::watch::News;

const AT_ONCE: usize = 8;
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Entry {
    is_running: bool,
    wait: Duration,
    /// After a failure, news waits until then. Otherwise a replica that is cut off from orch and one that is not would
    /// overwrite each other's status without pause.
    rests_until: Option<Instant>,
}

#[derive(Default)]
struct Queue {
    /// Everything that has an object, or a job of the bridge's.
    known: HashMap<Key, Entry>,
    due: HashMap<Key, Instant>,
}

pub async fn run(bridge: &Bridge, mut news: Receiver<News>) {
    let (mut queue, mut running) = (Queue::default(), FuturesUnordered::new());
    loop {
        let next = if running.len() < AT_ONCE { queue.next() } else { None };
        let (time, is_any_due) = (next.as_ref().map_or_else(Instant::now, |(_, time)| *time), next.is_some());
        tokio::select! {
            Some(first) = news.recv() => {
                queue.hear(first);
                while let Ok(more) = news.try_recv() {
                    queue.hear(more);
                }
            }
            Some((key, result)) = running.next() => queue.finish(key, result),
            () = sleep_until(time), if is_any_due => {
                if let Some((key, _)) = next {
                    queue.start(&key);
                    running.push(async move {
                        let result = bridge.sync(&key).await;
                        (key, result)
                    });
                }
            }
            else => return,
        }
    }
}

impl Queue {
    fn hear(&mut self, news: News) {
        match news {
            News::Changed(key) => self.look_at(key, Instant::now()),
            News::Foreign(key) if self.known.contains_key(&key) => self.look_at(key, Instant::now()),
            News::Foreign(_) => {}
            News::Anything => {
                for (key, entry) in &mut self.known {
                    (entry.wait, entry.rests_until) = (Duration::ZERO, None);
                    self.due.insert(key.clone(), Instant::now());
                }
            }
        }
    }

    fn look_at(&mut self, key: Key, time: Instant) {
        self.known.entry(key.clone()).or_default();
        self.due.entry(key).and_modify(|due| *due = time.min(*due)).or_insert(time);
    }

    fn next(&self) -> Option<(Key, Instant)> {
        let waiting = self.due.iter().filter_map(|(key, due)| {
            let entry = self.known.get(key).filter(|entry| !entry.is_running)?;
            Some((key, entry.rests_until.map_or(*due, |until| until.max(*due))))
        });
        waiting.min_by_key(|(_, time)| *time).map(|(key, time)| (key.clone(), time))
    }

    fn start(&mut self, key: &Key) {
        self.due.remove(key);
        self.known.entry(key.clone()).or_default().is_running = true;
    }

    fn finish(&mut self, key: Key, result: Result<Outcome>) {
        let wait =
            self.known.remove(&key).map_or(Duration::ZERO, |entry| entry.wait * 2).clamp(SHORTEST_WAIT, LONGEST_WAIT);
        let again = Instant::now() + wait;
        let entry = match result {
            Ok(Outcome::Gone) if !self.due.contains_key(&key) => return,
            Ok(Outcome::Gone | Outcome::Settled) => Entry::default(),
            Ok(Outcome::Refused) => Entry { wait, ..Entry::default() },
            Err(error) if error.is::<Overtaken>() => Entry { wait, ..Entry::default() },
            Err(error) => {
                tracing::warn!(job = %key, error = format!("{error:#}"), "will try again");
                Entry { wait, rests_until: Some(again), is_running: false }
            }
        };
        if !entry.wait.is_zero() {
            self.look_at(key.clone(), again);
        }
        self.known.insert(key, entry);
    }
}
