//! Waits between retries. The only user of the `backoff` crate, which is no longer maintained.

use std::time::Duration;

use backoff::backoff::Backoff as _;

/// Waits that double up to a limit, each varied by up to a half. It never gives up.
#[derive(Debug)]
pub(crate) struct Backoff(backoff::ExponentialBackoff);

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self(
            backoff::ExponentialBackoffBuilder::new()
                .with_initial_interval(first)
                .with_multiplier(2.0)
                .with_max_interval(longest)
                .with_max_elapsed_time(None)
                .build(),
        )
    }

    /// For reaching etcd again.
    pub fn reconnect() -> Self {
        Self::new(Duration::from_millis(50), Duration::from_secs(1))
    }

    pub fn next_wait(&mut self) -> Duration {
        self.0.next_backoff().unwrap_or(self.0.max_interval)
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_wait()).await;
    }

    pub fn reset(&mut self) {
        self.0.reset();
    }
}
